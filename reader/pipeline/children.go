package pipeline

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/tally"
	"github.com/baton-cdc/baton/offsets"
)

// A sink that may be sent a change twice cannot carry out a cascade: the second time it would meet
// rows that came after it. So the child tables that a cascade can have reached are compared with the
// source as it is now, and repaired, before the checkpoint passes the cascade.
//
// That is right although the source is ahead of the log. If the last change to a row is in the log,
// it is applied whole after every repair that could have read something older. If it is a cascade,
// its repair comes after all of the row's changes in the log. The same holds over splits that were
// read at different times, and over whatever a crash repeats, so such a copy needs no settling.

// children is what an applier keeps for such a sink.
type children struct {
	effects []*change.Effect // by table; nil unless a cascade has come since the last repair
	// restUntil is when the log has had as much time as the last repair took.
	restUntil time.Time
}

// repairsChildren reports whether the sink leaves cascades to be repaired.
func (p *Pipeline) repairsChildren() bool { return !p.ends.Sink.Needs().Cascades }

// noteCascades notes the cascades among the changes, if the sink cannot carry them out.
func (a *applier) noteCascades(changes *change.Buffer) {
	if !a.repairsChildren() {
		return
	}
	for c := range changes.All() {
		if c.Op == change.Cascade {
			a.noteCascade(c.Cause())
		}
	}
}

func (a *applier) noteCascade(cause change.Cause) {
	if a.children.effects == nil {
		for range a.tables {
			a.children.effects = append(a.children.effects, new(change.Effect))
		}
	}
	a.children.effects[cause.Table].Add(&a.tables[cause.Table].Source.References[cause.Reference], cause.New == nil)
}

// repairChildren reports whether the checkpoint may move to a position. While more transactions wait
// it lets one repair serve several batches, or else a backlog could take a repair for each and never end.
func (a *applier) repairChildren(ctx context.Context, position offsets.Position) (done bool, err error) {
	effects, began := a.children.effects, time.Now()
	if effects == nil {
		return true, nil
	}
	if a.queue.holdsCommit() && began.Before(a.children.restUntil) {
		return false, nil
	}
	change.Spread(a.set.Sources(), effects)
	for i, effect := range effects {
		if effect.None() {
			continue
		}
		r := childRepairer{repairer: (&settler{Pipeline: a.Pipeline, writer: a.writer}).repairer(nil, a.tables, i), position: position}
		err := r.repair(ctx, effect)
		if errors.Is(err, source.ErrChanged) {
			return false, doubtGroup(a.set.Sources(), i)
		}
		if err != nil {
			return false, err
		}
	}
	a.children = children{restUntil: time.Now().Add(time.Since(began))}
	return true, nil
}

// doubtGroup is for a child whose definition is ahead of the log. The tables that share its cascades
// are copied again with it, since without it the log no longer shows what reaches them.
func doubtGroup(tables []change.Table, changed int) *source.Reshaped {
	groups, reshaped := change.CascadeGroups(tables), new(source.Reshaped)
	doubt := "the definition of " + tables[changed].Name.String() + " changed before a cascade into it was repaired"
	for i, group := range groups {
		if group == groups[changed] {
			reshaped.Revisions = append(reshaped.Revisions, source.Revision{Table: i, Doubt: doubt})
		}
	}
	return reshaped
}

// doubtRenamedChildren has a child table copied again if it or one of its columns was renamed.
// A repair reads by name and ahead of the log, so it may have read whatever had the name next.
func (p *Pipeline) doubtRenamedChildren(ending error) {
	reshaped, ok := errors.AsType[*source.Reshaped](ending)
	if !ok || !p.repairsChildren() {
		return
	}
	for i, revision := range reshaped.Revisions {
		if a := revision.Altered; a != nil && len(a.Before.References) > 0 && renames(a) {
			reshaped.Revisions[i] = source.Revision{Table: revision.Table, Doubt: "it has a cascading foreign key, and it or one of its columns was renamed"}
		}
	}
}

func renames(a *change.Alteration) bool {
	for i, origin := range a.Origins {
		if origin.Column >= 0 && a.Before.Columns[origin.Column].Name != a.After.Columns[i].Name {
			return true
		}
	}
	return a.Before.Name != a.After.Name
}

// childRepairer repairs one table. It reads the source afresh for each comparison, and so holds no
// snapshot while it writes.
type childRepairer struct {
	*repairer
	position offsets.Position // which every read of the source must cover
}

// repair deletes before it writes, since the sink may spell a key otherwise than the source does.
// Such a row counts both as one too many and as missing.
func (r childRepairer) repair(ctx context.Context, effect *change.Effect) error {
	table := &r.table.Source
	moved := slices.ContainsFunc(table.Key, func(column int) bool { return slices.Contains(effect.Updated, column) })
	deleted := false
	if effect.Deleted || moved {
		err := r.compare(ctx, table.Key, table.Key, func(m tally.Mark) error {
			if m.Count >= 0 {
				return nil
			}
			deleted = true
			return r.add(ctx, &r.pending.Deletes, m.Key)
		})
		if err != nil {
			return err
		}
	}
	// Otherwise a row that the sink lacks is one that the log will bring, or one that was never copied.
	writeMissing := moved || !allOfKinds(table, table.Key, change.Int, change.Text, change.Bytes, change.UUID)
	mayHaveDeletedTooMany := deleted && writeMissing
	if len(effect.Updated) == 0 && !mayHaveDeletedTooMany {
		return nil
	}
	compared := slices.Concat(table.Key, effect.Updated)
	// Rows that have traded keys differ only in their other columns, and a float can print like another.
	if moved || slices.ContainsFunc(effect.Updated, func(column int) bool { return table.Columns[column].Type.Kind == change.Float }) {
		compared, writeMissing = nil, true
	}
	return r.compare(ctx, r.kept, compared, func(m tally.Mark) error {
		if m.Count < 0 || m.Count > 0 && !writeMissing {
			return nil
		}
		return r.add(ctx, &r.pending.Upserts, m.Key)
	})
}

func allOfKinds(table *change.Table, columns []int, kinds ...change.Kind) bool {
	return !slices.ContainsFunc(columns, func(column int) bool { return !slices.Contains(kinds, table.Columns[column].Type.Kind) })
}

// compare reads some columns from the source, and passes on each row that differs from the sink's in
// the compared ones, which start with the key's. With none to compare, every row counts as missing.
// A mark holds the columns that were read, unless only the sink has the row.
func (r childRepairer) compare(ctx context.Context, read, compared []int, differs func(tally.Mark) error) error {
	fromSink := func(context.Context, tally.Add) error { return nil }
	if compared == nil {
		compared = r.table.Source.Key
	} else {
		fromSink = func(ctx context.Context, add tally.Add) error {
			narrow := r.table.Source.Narrowed(compared)
			return r.writer.store.Scan(ctx, r.index, placesIn(r.kept, compared), marker(&narrow, add))
		}
	}
	found := tally.New(compareBytes)
	defer found.Close()
	found.Working = r.watchdog.beat
	fromSource := func(ctx context.Context, add tally.Add) error { return r.markSource(ctx, read, compared, add) }
	if err := found.Compare(ctx, fromSource, fromSink, func(_, _ uint64) { r.watchdog.beat() }); err != nil {
		return err
	}
	if err := found.Drain(differs); err != nil {
		return err
	}
	return r.flush(ctx)
}

func (r childRepairer) markSource(ctx context.Context, read, compared []int, add tally.Add) error {
	narrow, places := r.table.Source.Narrowed(compared), placesIn(read, compared)
	var whole, part change.Row
	mark := marker(&narrow, func(id tally.Identity, digest uint64, _ []byte) error { return add(id, digest, whole) })
	return r.ends.Source.(source.Cascading).Reread(ctx, r.task.ID, r.table.Source, r.position, read, func(row change.Row) error {
		whole, part = row, part[:0]
		for _, place := range places {
			part = part.AppendValue(row.At(place))
		}
		return mark(part)
	})
}

// placesIn finds each of the columns in a list of columns.
func placesIn(list, columns []int) []int {
	places := make([]int, len(columns))
	for i, column := range columns {
		places[i] = slices.Index(list, column)
	}
	return places
}
