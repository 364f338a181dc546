// Package compare finds the rows in which a sink's table differs from the source's, and repairs them.
//
// Within one engine the servers hash their rows, and only the few around a difference are read. Any
// other table is read on both sides. Either way the rows meet in a tally, which needs bounded memory
// and no common order, and which alone decides what differs.
package compare

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/tally"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/internal/unfit"
)

const (
	// readBytes is about how much of a table with a key one transaction reads.
	readBytes = 32 << 20
	// tablesPerPlan bounds the locks that preparing takes at once.
	tablesPerPlan = 100
)

// Comparison compares tables of one job. It is not for concurrent use.
type Comparison struct {
	Spec *job.Spec
	Ends engine.Pair
	// ID names the sessions.
	ID task.ID
	// Budget is the memory for rows that one side has given and the other has not yet. More go to files.
	Budget int
	// Progress is called often and never concurrently, with the rows that each side has got through since the last call.
	Progress func(t *Table, source, sink uint64)

	// SinkInstance is as in source.Inspection, once tables have been paired.
	SinkInstance string

	readers [2]source.Reader
	seekers [2]source.Seeker // nil until they are needed

	expectedBuckets int
}

// Pair describes the sink's tables, and matches them with the source's.
func (c *Comparison) Pair(ctx context.Context, mapped []transform.Table, which Columns) ([]*Table, error) {
	names := make([]change.Name, len(mapped))
	for i := range mapped {
		names[i] = mapped[i].Into
	}
	c.readers = [2]source.Reader{c.Ends.Source, c.Ends.ReadSink(names)}
	to, err := c.readers[Sink].Inspect(ctx, c.ID)
	if err != nil {
		return nil, fmt.Errorf("describe the sink: %w", err)
	}
	c.SinkInstance = to.Instance
	if encoded, ok := c.readers[Sink].(source.Encoded); ok {
		return pairEncoded(mapped, encoded, to.Tables)
	}
	tables := make([]*Table, len(mapped))
	for i := range mapped {
		tables[i] = pair(&mapped[i], to.Tables, c.Spec.To.Engine(), c.Spec.Scope(), which)
		tables[i].Subject = c.subject(tables[i], &mapped[i])
	}
	return tables, nil
}

// Prepare decides how each of the tables is read. They must be Comparable.
func (c *Comparison) Prepare(ctx context.Context, tables []*Table) error {
	for some := range slices.Chunk(tables, tablesPerPlan) {
		if err := c.planHashing(ctx, some); err != nil {
			return err
		}
		if err := c.planReading(ctx, slices.DeleteFunc(slices.Clone(some), func(t *Table) bool { return t.hashed })); err != nil {
			return err
		}
		c.Progress(some[0], 0, 0)
	}
	return nil
}

func (c *Comparison) planReading(ctx context.Context, tables []*Table) error {
	for _, side := range Sides {
		if err := c.divide(ctx, side, tables, readBytes); err != nil {
			return err
		}
	}
	if c.Ends.Store == nil || len(c.Spec.UnfitValues) == 0 || c.Spec.From.Engine() == c.Spec.To.Engine() {
		return nil
	}
	for _, t := range tables {
		columns, err := c.Ends.Store.ColumnLimits(ctx, c.ID, t.Compared)
		if err != nil {
			return err
		}
		t.views[Source].mapper = unfit.NewMapper(c.Spec.UnfitValues, []change.Table{t.Compared}, limits(columns))
	}
	return nil
}

// described lists the tables as a side describes them.
func described(side Side, tables []*Table) []change.Table {
	list := make([]change.Table, len(tables))
	for i, t := range tables {
		list[i] = t.views[side].read
	}
	return list
}

func (c *Comparison) divide(ctx context.Context, side Side, tables []*Table, bytes int64) error {
	if len(tables) == 0 {
		return nil
	}
	whole := make([]bool, len(tables))
	for i, t := range tables {
		whole[i] = len(t.views[side].table.Key) == 0
	}
	ranges, err := c.readers[side].Divide(ctx, c.ID, described(side, tables), whole, bytes)
	if err != nil {
		return failed(side, "divide the tables", err)
	}
	for i, t := range tables {
		if t.views[side].ranges = ranges[i]; side == Source {
			t.EstimatedRows = ranges[i][0].EstimatedRows * uint64(len(ranges[i]))
		}
	}
	return nil
}

// failed says where an error happened. To callers ErrChanged is about the source, so the sink's is not passed on.
func failed(side Side, doing string, err error) error {
	switch {
	case err == nil:
		return nil
	case side == Sink && errors.Is(err, source.ErrChanged):
		return fmt.Errorf("%s in the sink: a table was altered meanwhile", doing)
	default:
		return fmt.Errorf("%s in the %s: %w", doing, side, err)
	}
}

func (t *Table) failed(side Side, err error) error {
	return failed(side, "read "+t.views[side].read.Name.String(), err)
}

// Differences passes on each identity that the two sides do not hold alike, with its compared key.
// Unless the source is quiet and the job has caught up, many of them are only lag.
func (c *Comparison) Differences(ctx context.Context, t *Table, each func(tally.Mark) error) error {
	return c.differences(ctx, t, toEnd, carryKey, each)
}

// FirstDifferences is Differences, but may stop after the first range that differs. Differences goes on from there.
func (c *Comparison) FirstDifferences(ctx context.Context, t *Table, each func(tally.Mark) error) error {
	return c.differences(ctx, t, toFirst, carryKey, each)
}

// extent says how far a table is compared.
type extent int

const (
	toEnd extent = iota
	toFirst
)

func carryKey(_ Side, key change.Row) []byte { return key }

// payload returns what a mark is to carry of the row that a side has just given.
type payload func(side Side, key change.Row) []byte

// rows passes on some of a side's rows, as the side gives them.
type rows func(ctx context.Context, side Side, emit func(change.Row) error) error

func (c *Comparison) differences(ctx context.Context, t *Table, far extent, carry payload, each func(tally.Mark) error) error {
	marks := tally.New(c.Budget)
	defer marks.Close()
	marks.Working = func() { c.Progress(t, 0, 0) }
	add := func(read rows, turned func(source, sink uint64)) error {
		return marks.Compare(ctx, t.marks(Source, read, carry), t.marks(Sink, read, carry), turned)
	}
	var err error
	if t.hashed {
		// The sums have counted these rows.
		err = c.readDiffering(ctx, t, far, func(read rows) error { return add(read, func(_, _ uint64) { c.Progress(t, 0, 0) }) })
	} else {
		err = add(c.allRows(t), func(source, sink uint64) { c.Progress(t, source, sink) })
	}
	if err != nil {
		return err
	}
	return marks.Drain(each)
}

func (t *Table) marks(side Side, read rows, carry payload) tally.Rows {
	return func(ctx context.Context, add tally.Add) error {
		var key change.Row
		return t.failed(side, read(ctx, side, func(row change.Row) error {
			var id tally.Identity
			row = t.views[side].compared(row)
			key, id = t.Identify(key[:0], row)
			return add(id, tally.Digest(row), carry(side, key))
		}))
	}
}

// allRows reads range by range, so that the two sides give their rows in about the same order.
func (c *Comparison) allRows(t *Table) rows {
	return func(ctx context.Context, side Side, emit func(change.Row) error) (err error) {
		v := &t.views[side]
		for i := 0; i < len(v.ranges) && err == nil; i++ {
			if v.snapshot != nil {
				err = v.snapshot.Read(ctx, source.Part{Lower: v.ranges[i].Lower, Upper: v.ranges[i].Upper}, emit)
			} else {
				_, err = c.readers[side].Copy(ctx, c.ID, v.ranges[i:i+1], false, func(_ int, row change.Row) error { return emit(row) })
			}
		}
		return err
	}
}

// Scan reads again, as they are compared, at least the rows of a side whose identities were among the Differences.
func (c *Comparison) Scan(ctx context.Context, t *Table, side Side, each func(change.Row) error) error {
	v := &t.views[side]
	emit := func(row change.Row) error { return each(v.compared(row)) }
	if !t.hashed {
		return t.failed(side, c.allRows(t)(ctx, side, emit))
	}
	return c.hold(ctx, t, side, func(snapshot source.TableSnapshot) error {
		for _, part := range t.differing {
			if err := snapshot.Read(ctx, v.own(part), emit); err != nil {
				return t.failed(side, err)
			}
		}
		return nil
	})
}

// Find is Scan for the rows with these compared keys. After an error the side is no longer Seekable.
func (c *Comparison) Find(ctx context.Context, t *Table, side Side, keys []change.Row, each func(change.Row) error) error {
	v := &t.views[side]
	err := c.find(ctx, v, side, keys, each)
	if err != nil {
		c.Close()
		v.key = nil
	}
	return err
}

func (c *Comparison) find(ctx context.Context, v *view, side Side, keys []change.Row, each func(change.Row) error) (err error) {
	own := make([]change.Row, len(keys))
	for i, key := range keys {
		for _, place := range v.key {
			value := key.At(place)
			if value.State != change.Present {
				return source.ErrCannotSeek
			}
			own[i] = own[i].AppendValue(value)
		}
		if len(v.key) < len(v.table.Key) {
			own[i] = own[i].AppendString(v.table.Scope.Source)
		}
	}
	if c.seekers[side] == nil {
		if c.seekers[side], err = c.readers[side].Seek(ctx, c.ID); err != nil {
			return err
		}
	}
	return c.seekers[side].Find(ctx, &v.read, own, func(row change.Row) error { return each(v.compared(row)) })
}

// Close ends the sessions that Find has opened. The comparison can still be used.
func (c *Comparison) Close() {
	for side, seeker := range c.seekers {
		if seeker != nil {
			seeker.Close()
			c.seekers[side] = nil
		}
	}
}
