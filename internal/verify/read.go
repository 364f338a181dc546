package verify

import (
	"context"
	"fmt"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/tally"
	"github.com/baton-cdc/baton/internal/task"
)

const (
	// rangeBytes is about how much of a table with a key one transaction reads.
	rangeBytes    = 32 << 20
	keysPerLookup = 500
)

// end reads the rows of one side.
type end struct {
	side   side
	id     task.ID
	reader source.Reader
	seeker source.Seeker // nil until it is needed
}

func (e *end) close() {
	if e.seeker != nil {
		e.seeker.Close()
		e.seeker = nil
	}
}

func (e *end) failed(t *table, err error) error {
	return fmt.Errorf("read %s in the %s: %w", t.views[e.side].table.Name, e.side, err)
}

// divide plans the scans of a table.
func (e *end) divide(ctx context.Context, t *table) error {
	v := &t.views[e.side]
	ranges, err := e.reader.Divide(ctx, e.id, []change.Table{v.table}, []bool{len(v.table.Key) == 0}, rangeBytes)
	if err != nil {
		return e.failed(t, err)
	}
	v.ranges = ranges[0]
	return nil
}

// scan passes on every row of the table, as a row of the shared one.
func (e *end) scan(ctx context.Context, t *table, each func(change.Row) error) error {
	v := &t.views[e.side]
	for i := range v.ranges {
		if _, err := e.reader.Copy(ctx, e.id, v.ranges[i:i+1], false, func(_ int, row change.Row) error { return each(v.share(row)) }); err != nil {
			return e.failed(t, err)
		}
	}
	return nil
}

// look reads the suspects' rows afresh, and leaves in each what the side holds.
func (e *end) look(ctx context.Context, t *table, suspects []*suspect) error {
	v := &t.views[e.side]
	if v.key != nil {
		if e.lookUp(ctx, t, suspects) == nil {
			return nil
		}
		// The other side may have keys that this one refuses even to look for. Any other error comes again in the scan.
		e.close()
		v.key = nil
	}
	return e.scan(ctx, t, collector(t, suspects))
}

func (e *end) lookUp(ctx context.Context, t *table, suspects []*suspect) (err error) {
	if e.seeker == nil {
		if e.seeker, err = e.reader.Seek(ctx, e.id); err != nil {
			return err
		}
	}
	v := &t.views[e.side]
	for some := range slices.Chunk(suspects, keysPerLookup) {
		keys := make([]change.Row, len(some))
		for i, s := range some {
			for _, place := range v.key {
				value := s.key.At(place)
				if value.State != change.Present {
					return source.ErrCannotSeek
				}
				keys[i] = keys[i].AppendValue(value)
			}
		}
		collect := collector(t, some)
		if err := e.seeker.Find(ctx, &v.table, keys, func(row change.Row) error { return collect(v.share(row)) }); err != nil {
			return err
		}
	}
	return nil
}

// collector starts a reading of the suspects, and returns what takes its rows.
func collector(t *table, suspects []*suspect) func(change.Row) error {
	byID := make(map[tally.Identity]*suspect, len(suspects))
	for _, s := range suspects {
		byID[s.id] = s
		s.reading.reset()
	}
	var key change.Row
	return func(row change.Row) error {
		var id tally.Identity
		if key, id = t.identify(key[:0], row); byID[id] != nil {
			byID[id].take(t, row)
		}
		return nil
	}
}

// survey reads a table once on each side into a tally.
func (r *run) survey(ctx context.Context, t *table, into *tally.Tally) error {
	return into.Compare(ctx, r.ends[atSource].rows(t), r.ends[atSink].rows(t), func(fromSource, fromSink uint64) {
		t.report.SourceRows, t.report.SinkRows = t.report.SourceRows+fromSource, t.report.SinkRows+fromSink
		r.progress.Rows += fromSource
		r.tell("reading " + t.report.Name)
	})
}

func (e *end) rows(t *table) tally.Rows {
	return func(ctx context.Context, add tally.Add) error {
		var key change.Row
		return e.scan(ctx, t, func(row change.Row) error {
			var id tally.Identity
			key, id = t.identify(key[:0], row)
			return add(id, tally.Digest(row), key)
		})
	}
}
