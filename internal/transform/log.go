package transform

import (
	"context"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/condition"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// Follow implements source.Source.
func (s *Source) Follow(ctx context.Context, id task.ID, tables []change.Table, from offsets.Checkpoint) (source.Log, error) {
	inner, err := s.Source.Follow(ctx, id, tables, from)
	if err != nil {
		return nil, err
	}
	return &log{Log: inner, source: s, tables: tables}, nil
}

type log struct {
	source.Log
	source *Source
	tables []change.Table
}

func (l *log) Counters(ctx context.Context) ([]change.Counter, error) {
	counters, err := l.Log.Counters(ctx)
	return l.source.sinkCounters(l.tables, counters), err
}

func (l *log) Read(ctx context.Context, options source.ReadOptions, to source.Receiver) error {
	r := &receiver{Receiver: to, source: l.source, tables: make([]followed, len(l.tables))}
	projectors, err := l.source.projectors(l.tables)
	if err != nil {
		return err
	}
	mapped := make([]Table, len(l.tables))
	options.WholeOld, options.NeedsComplete = map[int]bool{}, r.needsComplete
	for i := range l.tables {
		t := &r.tables[i]
		t.projector, mapped[i] = projectors[i], projectors[i].table
		if t.filter, err = FilterOf(l.source.spec, &l.tables[i]); err != nil {
			return err
		}
		options.WholeOld[i] = t.filter != nil
		t.ask = func(test *condition.Test, values change.Row) (bool, error) {
			to.Heard(false)
			return l.Log.(source.Judge).Judge(ctx, i, test, values)
		}
	}
	if options.Splits, err = l.openSplits(options.Splits); err != nil {
		return err
	}
	r.cascades, r.mapped = newCascades(l.source.spec, mapped), mapped
	return l.Log.Read(ctx, options, r)
}

// openSplits gives the splits bounds that the source can read.
func (l *log) openSplits(sealed map[int][]source.Split) (map[int][]source.Split, error) {
	opened := map[int][]source.Split{}
	for table, splits := range sealed {
		opened[table] = slices.Clone(splits)
		var bounds []*change.Row
		for i := range splits {
			bounds = append(bounds, &opened[table][i].Lower)
		}
		if err := l.source.recode(&l.tables[table], sealer.open, bounds...); err != nil {
			return nil, err
		}
	}
	return opened, nil
}

// receiver filters and projects the changes of one Read.
type receiver struct {
	source.Receiver
	source   *Source
	tables   []followed
	mapped   []Table
	cascades cascades
	// repeatable has the cascades that the sink has been found able to repeat.
	repeatable map[event]bool

	values   []change.Value
	old, new change.Row
}

type followed struct {
	*projector
	filter *condition.Filter // nil if the sink gets every row
	ask    condition.Ask
}

func (r *receiver) Change(c change.Change) (err error) {
	t := &r.tables[c.Table]
	if c.Op == change.Cascade {
		return r.cascade(t, c.Cause(), c)
	}
	if t.filter != nil && c.Op != change.Truncate {
		var passes bool
		if c, passes, err = r.filter(t, c); !passes {
			r.Heard(false)
			return err
		}
	}
	if t.same {
		return r.Receiver.Change(c)
	}
	keyOnly := len(t.table.Source.Key) > 0 && !r.source.needs.Events
	if c.Old, err = t.projectInto(&r.old, c.Old, keyOnly); err != nil {
		return err
	}
	if c.New, err = t.projectInto(&r.new, c.New, false); err != nil {
		return err
	}
	return r.Receiver.Change(c)
}

// side is where a row is with regard to a filter.
type side uint8

const (
	outside side = iota
	inside
	unknown // the log lacks a value that the filter reads
)

// sideOf takes a nil row to be outside.
func (r *receiver) sideOf(t *followed, row change.Row) (side, error) {
	if row == nil {
		return outside, nil
	}
	r.values = row.Values(r.values)
	defer clear(r.values) // the row may be large
	if !t.filter.Decides(r.values) {
		return unknown, nil
	}
	met, err := t.filter.Match(r.values, t.ask)
	if met {
		return inside, err
	}
	return outside, err
}

// sides returns where a change's row was, and where it is.
func (r *receiver) sides(t *followed, c change.Change) (was, is side, err error) {
	if is, err = r.sideOf(t, c.New); err != nil {
		return was, is, err
	}
	switch {
	case c.Op != change.Update || c.Old != nil:
		was, err = r.sideOf(t, c.Old)
	case ReadsOnlyKey(t.filter, &t.table.Source): // the log leaves out an old row whose key has stayed
		was = is
	default:
		was = unknown
	}
	return was, is, err
}

// needsComplete is true of an update that may bring a row into the filter, for the sink then has none of
// its values. It is also true of one that moves a row, which an earlier completion may have found gone.
func (r *receiver) needsComplete(c change.Change) (bool, error) {
	t := &r.tables[c.Table]
	if t.filter == nil || r.source.needs.Events {
		return false, nil
	}
	was, is, err := r.sides(t, c)
	return is != outside && (was != inside || is == unknown || c.Old != nil), err
}

// filter makes an insert of a row that enters the filter, and a delete of one that leaves it. Where the
// log does not say where the row was, the change stays what it is, and the sink may lack the row.
func (r *receiver) filter(t *followed, c change.Change) (_ change.Change, passes bool, err error) {
	was, is, err := r.sides(t, c)
	enters := was == outside && is == inside
	switch {
	case err != nil:
		return c, false, err
	case is == unknown, was == unknown && r.source.needs.Events, enters && c.Op == change.Update && !c.New.Complete():
		name := t.table.Source.Name
		return c, false, fault.Stopf(fault.Remedyf("give the table REPLICA IDENTITY FULL, and %s", fault.ResyncTable(fault.Source, name)),
			"%s: the log lacks values that it takes to tell whether a row entered or left the filter", DescribeFilter(r.source.spec, name))
	case enters:
		c.Op, c.Old = change.Insert, nil
	case is == outside && c.Old == nil:
		c.Op, c.Old, c.New = change.Delete, c.New, nil
	case is == outside:
		c.Op, c.New = change.Delete, nil
	case !r.source.needs.Events && len(t.table.Source.Key) > 0 && !t.table.Source.Rekeys(c):
		c.Old = nil
	}
	return c, was != outside || is != outside, nil
}

// cascade gives a cause the values that the sink has, or has the tables repaired if the sink cannot repeat it.
func (r *receiver) cascade(t *followed, cause change.Cause, c change.Change) (err error) {
	child := &r.mapped[c.Table]
	e := event{link{child, &child.Source.References[cause.Reference]}, cause.New == nil}
	if r.source.needs.Cascades && !r.repeatable[e] {
		if obstacle := r.cascades.obstacle(e); obstacle != "" {
			return r.doubtGroup(c.Table, "the sink cannot repeat a cascade of the foreign key "+e.Name+": "+obstacle)
		}
		if r.repeatable == nil {
			r.repeatable = map[event]bool{}
		}
		r.repeatable[e] = true
	}
	if t.same {
		return r.Receiver.Change(c)
	}
	if cause.Old, err = t.projectValues(e.Columns, cause.Old); err != nil {
		return err
	}
	if cause.New, err = t.projectValues(e.Columns, cause.New); err != nil {
		return err
	}
	packed := cause.Change(nil)
	c.Old, c.New = packed.Old, packed.New
	return r.Receiver.Change(c)
}

// doubtGroup doubts every table that shares cascades with one.
func (r *receiver) doubtGroup(table int, reason string) error {
	sources := make([]change.Table, len(r.mapped))
	for i := range r.mapped {
		sources[i] = r.mapped[i].Source
	}
	return source.DoubtGroup(sources, table, reason)
}
