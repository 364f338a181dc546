package verify

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/source"
	"github.com/baton-cdc/baton/task"
)

const (
	// rangeBytes is about how much of a table with a key one transaction reads.
	rangeBytes    = 32 << 20
	keysPerLookup = 500
	marksPerTurn  = 512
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
	byID := make(map[identity]*suspect, len(suspects))
	for _, s := range suspects {
		byID[s.id] = s
		s.reading.reset()
	}
	var key change.Row
	return func(row change.Row) error {
		var id identity
		if key, id = t.identify(key[:0], row); byID[id] != nil {
			byID[id].take(t, row)
		}
		return nil
	}
}

// survey reads a table once on each side into a tally. The sides take turns, so that as far as
// their orders agree, rows cancel at once.
func (r *run) survey(ctx context.Context, t *table, into *tally) error {
	group, ctx := errgroup.WithContext(ctx)
	var turns [2]chan []mark
	for _, s := range sides {
		turns[s] = make(chan []mark, 2)
		group.Go(func() error {
			defer close(turns[s])
			return r.ends[s].marks(ctx, t, turns[s])
		})
	}
	group.Go(func() error {
		for more := true; more; {
			more = false
			for s, rows := range [...]*uint64{&t.report.SourceRows, &t.report.SinkRows} {
				marks, open := <-turns[s]
				more, *rows = more || open, *rows+uint64(len(marks))
				for _, m := range marks {
					if err := into.add(m); err != nil {
						return err
					}
				}
				if side(s) == atSource {
					r.progress.Rows += uint64(len(marks))
				}
			}
			r.tell("reading " + t.report.Name)
		}
		return nil
	})
	return group.Wait()
}

func (e *end) marks(ctx context.Context, t *table, to chan<- []mark) error {
	sign := [...]int64{atSource: 1, atSink: -1}[e.side]
	var marks []mark
	var keys change.Row
	send := func() error {
		select {
		case to <- marks:
			marks, keys = make([]mark, 0, marksPerTurn), make(change.Row, 0, len(keys))
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err := e.scan(ctx, t, func(row change.Row) error {
		m, start := mark{count: sign, digest: uint64(sign) * digest(row)}, len(keys)
		keys, m.id = t.identify(keys, row)
		m.key = keys[start:]
		if marks = append(marks, m); len(marks) < marksPerTurn {
			return nil
		}
		return send()
	})
	if err != nil {
		return err
	}
	return send()
}
