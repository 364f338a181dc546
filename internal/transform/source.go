package transform

import (
	"context"
	"errors"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// Source is the one way in which rows leave a job's source. It takes and describes tables as the source
// has them, but every row, key and counter that it takes or gives is one of the table that the sink
// has: of Of(spec, table).Sink(). The bounds of its ranges mean something only to itself, unless the table is Verbatim.
type Source struct {
	source.Source
	spec  *job.Spec
	needs sink.Needs
}

// Wrap puts the job's transform around a source that serves such a sink.
func Wrap(inner source.Source, spec *job.Spec, needs sink.Needs) *Source {
	return &Source{Source: inner, spec: spec, needs: needs}
}

func (s *Source) projectors(tables []change.Table) (all []*projector, err error) {
	all = make([]*projector, len(tables))
	for i := range tables {
		if all[i], err = newProjector(s.spec, tables[i]); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// into returns a function that passes on the sink's row for each of the source's.
func (p *projector) into(emit func(change.Row) error) func(change.Row) error {
	if p.same {
		return emit
	}
	return func(row change.Row) error {
		projected, err := p.project(row)
		if err != nil {
			return err
		}
		return emit(projected)
	}
}

// recode seals or opens bounds in place, if the table's key has a masked column.
func (s *Source) recode(table *change.Table, how func(sealer, change.Row) (change.Row, error), bounds ...*change.Row) error {
	if !slices.ContainsFunc(table.Key, func(i int) bool { return s.spec.Hides(table.Name, table.Columns[i].Name) }) {
		return nil
	}
	cipher, err := newSealer(s.spec.MaskKey)
	for _, bound := range bounds {
		if err == nil && *bound != nil {
			*bound, err = how(cipher, *bound)
		}
	}
	return err
}

// Divide implements source.Source.
func (s *Source) Divide(ctx context.Context, id task.ID, tables []change.Table, whole []bool, splitBytes int64) ([][]change.Range, error) {
	ranges, err := s.Source.Divide(ctx, id, tables, whole, splitBytes)
	if err != nil {
		return nil, err
	}
	for i := range ranges {
		var bounds []*change.Row
		for n := range ranges[i] {
			bounds = append(bounds, &ranges[i][n].Lower, &ranges[i][n].Upper)
		}
		if err := s.recode(&tables[i], sealer.seal, bounds...); err != nil {
			return nil, err
		}
	}
	return ranges, nil
}

// Copy implements source.Source.
func (s *Source) Copy(ctx context.Context, id task.ID, ranges []change.Range, exact bool, emit func(int, change.Row) error) (source.Boundary, error) {
	ranges = slices.Clone(ranges)
	emits := make([]func(change.Row) error, len(ranges))
	for part := range ranges {
		keys := &ranges[part]
		rows, err := newProjector(s.spec, keys.Table)
		if err != nil {
			return nil, err
		}
		if err := s.recode(&keys.Table, sealer.open, &keys.Lower, &keys.Upper); err != nil {
			return nil, err
		}
		emits[part] = rows.into(func(row change.Row) error { return emit(part, row) })
	}
	return s.Source.Copy(ctx, id, ranges, exact, func(part int, row change.Row) error { return emits[part](row) })
}

// CopiesRaw reports whether CopyRaw takes the table: whether the source has such a copy, and no value has to change.
func (s *Source) CopiesRaw(table change.Table) bool {
	_, can := s.Source.(source.RawCopier)
	mapped := Of(s.spec, table)
	return can && mapped.Verbatim()
}

// CopyRaw implements source.RawCopier, for columns by their names in the sink.
func (s *Source) CopyRaw(ctx context.Context, id task.ID, keys change.Range, columns []string, exact bool, emit func([]byte) error) (source.Boundary, error) {
	mapped := Of(s.spec, keys.Table)
	var own []string
	for _, name := range columns {
		for _, column := range mapped.Shown() {
			if mapped.Column(column.Name).Name == name {
				own = append(own, column.Name)
			}
		}
	}
	if !s.CopiesRaw(keys.Table) || len(own) != len(columns) {
		return nil, errors.New("a raw copy of " + keys.Table.Name.String() + " would bypass the job's masks, types or exclusions")
	}
	return s.Source.(source.RawCopier).CopyRaw(ctx, id, keys, own, exact, emit)
}

// Snapshot implements source.Source.
func (s *Source) Snapshot(ctx context.Context, id task.ID, tables []change.Table, exact bool, use func([]source.TableSnapshot) error) (source.Boundary, error) {
	rows, err := s.projectors(tables)
	if err != nil {
		return nil, err
	}
	return s.Source.Snapshot(ctx, id, tables, exact, func(held []source.TableSnapshot) error {
		wrapped := make([]source.TableSnapshot, len(held))
		for i := range held {
			wrapped[i] = &tableSnapshot{source: s, inner: held[i], rows: rows[i], kept: rows[i].table.Kept()}
		}
		return use(wrapped)
	})
}

type tableSnapshot struct {
	source *Source
	inner  source.TableSnapshot
	rows   *projector
	kept   []int
}

// own turns indexes of the sink's columns into those of the source's.
func (t *tableSnapshot) own(columns []int) (own []int) {
	for _, column := range columns {
		own = append(own, t.kept[column])
	}
	return own
}

func (t *tableSnapshot) ownPart(part source.Part) (source.Part, error) {
	part.Hash.Key, part.Hash.Columns = t.own(part.Hash.Key), t.own(part.Hash.Columns)
	err := t.source.recode(&t.rows.table.Source, sealer.open, &part.Lower, &part.Upper)
	return part, err
}

func (t *tableSnapshot) Read(ctx context.Context, part source.Part, emit func(change.Row) error) error {
	part, err := t.ownPart(part)
	if err != nil {
		return err
	}
	return t.inner.Read(ctx, part, t.rows.into(emit))
}

// Hashing lets the server hash only values that reach the sink as they are.
func (t *tableSnapshot) Hashing(ctx context.Context, columns []int, bounds []change.Row) (string, error) {
	if !t.rows.table.Verbatim() {
		return "", nil
	}
	return t.inner.Hashing(ctx, t.own(columns), bounds)
}

func (t *tableSnapshot) Sums(ctx context.Context, part source.Part, bits int) (map[uint32]source.Sum, error) {
	part, err := t.ownPart(part)
	if err != nil {
		return nil, err
	}
	return t.inner.Sums(ctx, part, bits)
}

// AwaitVisible implements source.Cascading, for a source whose tables have References.
func (s *Source) AwaitVisible(ctx context.Context, id task.ID, tables []change.Table, position offsets.Position) error {
	return s.Source.(source.Cascading).AwaitVisible(ctx, id, tables, position)
}

// Seek implements source.Source.
func (s *Source) Seek(ctx context.Context, id task.ID) (source.Seeker, error) {
	inner, err := s.Source.Seek(ctx, id)
	if err != nil {
		return nil, err
	}
	return seeker{Seeker: inner, spec: s.spec}, nil
}

type seeker struct {
	source.Seeker
	spec *job.Spec
}

func (s seeker) Find(ctx context.Context, table *change.Table, keys []change.Row, emit func(change.Row) error) error {
	rows, err := newProjector(s.spec, *table)
	if err != nil {
		return err
	}
	if !rows.table.Verbatim() {
		if keys, err = rows.table.sourceKeys(keys); err != nil {
			return err
		}
	}
	return s.Seeker.Find(ctx, table, keys, rows.into(emit))
}

// sourceKeys converts keys of the sink back, where each can have come from only one of the source's.
func (t *Table) sourceKeys(keys []change.Row) ([]change.Row, error) {
	own := make([]change.Row, len(keys))
	for place, index := range t.Source.Key {
		column := &t.Source.Columns[index]
		shape := t.shapeOf(column.Name)
		var back Convert
		if shape.respells(column) {
			// Text has several spellings of one UUID.
			if back = Converter(shape.Type, column.Type); back == nil || shape.Mask != "" || column.Type.Kind == change.Text {
				return nil, source.ErrCannotSeek
			}
		}
		for i, key := range keys {
			value := key.At(place)
			if back != nil {
				converted, err := back(nil, value.Data)
				if err != nil {
					return nil, source.ErrCannotSeek
				}
				value.Data = converted
			}
			own[i] = own[i].AppendValue(value)
		}
	}
	return own, nil
}

// Counters implements source.Source.
func (s *Source) Counters(ctx context.Context, id task.ID, tables []change.Table) ([]change.Counter, error) {
	counters, err := s.Source.Counters(ctx, id, tables)
	return s.sinkCounters(tables, counters), err
}

// sinkCounters leaves out those of columns whose numbers the sink does not get.
func (s *Source) sinkCounters(tables []change.Table, counters []change.Counter) (kept []change.Counter) {
	for _, counter := range counters {
		mapped := Of(s.spec, tables[counter.Table])
		column := &mapped.Source.Columns[counter.Column]
		counter.Column = slices.Index(mapped.Kept(), counter.Column)
		if counter.Column >= 0 && !mapped.shapeOf(column.Name).respells(column) {
			kept = append(kept, counter)
		}
	}
	return kept
}
