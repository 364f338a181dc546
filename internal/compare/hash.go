package compare

import (
	"context"
	"maps"
	"math/bits"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/source"
)

const (
	// hashBytes is the size of a range. One that differs is scanned three more times.
	hashBytes = 2 << 20
	// A bucket that differs is divided into at least 1<<leastBits, until it has at most fewRows rows.
	leastBits, fewRows = 5, 32
	// mostBits is what every server's hash of a key has, and mostBuckets bounds the answer to one query.
	mostBits, mostBuckets = 32, 1 << 14
	// holdTime is how long a snapshot is used, unless the caller holds one.
	holdTime = 2 * time.Second
)

// planHashing finds the tables whose hashes can be compared.
func (c *Comparison) planHashing(ctx context.Context, tables []*Table) error {
	if _, can := c.readers[Sink].(source.Snapshotter); !can || c.Spec.From.Engine() != c.Spec.To.Engine() {
		return nil
	}
	if err := c.divide(ctx, Source, tables, hashBytes); err != nil {
		return err
	}
	seed := rand.Uint32()
	for _, t := range tables {
		t.chooseHashes(seed)
	}
	// The sink is asked about bounds only where its types are the source's, since it may be unable to read others.
	var hashing [2][]string
	for _, side := range Sides {
		_, err := c.readers[side].(source.Snapshotter).Snapshot(ctx, c.ID, described(side, tables), false, func(held []source.TableSnapshot) error {
			for i, t := range tables {
				how, err := held[i].Hashing(ctx, t.views[side].columns, nil)
				if err == nil && side == Sink && how != "" && how == hashing[Source][i] && t.bounds != nil {
					how, err = held[i].Hashing(ctx, t.views[side].columns, t.bounds)
				}
				if err != nil {
					return err
				}
				hashing[side] = append(hashing[side], how)
			}
			return nil
		})
		if err != nil {
			return failed(side, "prepare to hash the tables", err)
		}
	}
	for i, t := range tables {
		t.hashed = hashing[Source][i] != "" && hashing[Source][i] == hashing[Sink][i]
	}
	return nil
}

// chooseHashes gives both sides the source's ranges if they have the same key, and otherwise one range.
func (t *Table) chooseHashes(seed uint32) {
	for _, side := range Sides {
		v := &t.views[side]
		v.hash = source.Hash{Columns: v.columns, Seed: seed}
		for _, column := range t.Compared.Key {
			v.hash.Key = append(v.hash.Key, v.columns[column])
		}
		if !t.Keyed() {
			v.hash.Key = v.columns
		}
	}
	if sink := &t.views[Sink]; t.Keyed() && slices.Equal(sink.ownKey(), sink.hash.Key) {
		for _, keys := range t.views[Source].ranges[1:] {
			t.bounds = append(t.bounds, keys.Lower)
		}
	}
	t.views[Source].ranges = nil
}

// own spells a part for the side.
func (v *view) own(part source.Part) source.Part {
	part.Hash = v.hash
	return part
}

// hold lends the side's snapshot, or one of its own.
func (c *Comparison) hold(ctx context.Context, t *Table, side Side, use func(source.TableSnapshot) error) error {
	v := &t.views[side]
	if v.snapshot != nil {
		return use(v.snapshot)
	}
	var failure error
	_, err := c.readers[side].(source.Snapshotter).Snapshot(ctx, c.ID, []change.Table{v.read}, false, func(held []source.TableSnapshot) error {
		failure = use(held[0])
		return failure
	})
	if failure != nil {
		return failure
	}
	return t.failed(side, err)
}

// readDiffering has both servers hash each range, and passes on the rows of the parts that differ.
func (c *Comparison) readDiffering(ctx context.Context, t *Table, far extent, add func(rows) error) error {
	edges := slices.Concat([]change.Row{nil}, t.bounds, []change.Row{nil})
	more := func() bool { return !t.Finished() && (far == toEnd || t.differing == nil) }
	forAWhile := func(held [2]source.TableSnapshot) error {
		for began := time.Now(); more() && time.Since(began) < holdTime; t.rangesDone++ {
			part, differs, err := c.narrow(ctx, t, held, source.Part{Lower: edges[t.rangesDone], Upper: edges[t.rangesDone+1]})
			if err == nil && differs {
				t.remember(part)
				err = add(func(ctx context.Context, side Side, emit func(change.Row) error) error {
					return held[side].Read(ctx, t.views[side].own(part), emit)
				})
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	for more() {
		err := c.hold(ctx, t, Source, func(from source.TableSnapshot) error {
			return c.hold(ctx, t, Sink, func(to source.TableSnapshot) error { return forAWhile([2]source.TableSnapshot{from, to}) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// remember keeps a part for Scan. Where there are ranges, rows can nearly always be looked up instead, so the buckets are not worth their memory.
func (t *Table) remember(part source.Part) {
	if t.bounds != nil {
		part.Bits, part.Buckets = 0, nil
	}
	t.differing = append(t.differing, part)
}

// narrow returns the buckets of a range that differ. It divides them until they are small, or too many.
func (c *Comparison) narrow(ctx context.Context, t *Table, held [2]source.TableSnapshot, part source.Part) (_ source.Part, differs bool, _ error) {
	depth := 0
	if 2*len(t.differing) > t.rangesDone+1 {
		depth = leastBits // most ranges differ, so hashing this one whole would be a wasted scan
	}
	for whole := true; ; whole = false {
		sums, err := c.sums(ctx, t, held, part, depth)
		if err != nil {
			return part, false, err
		}
		if whole {
			t.sourceRows += countRows(sums[Source])
			c.Progress(t, countRows(sums[Source]), countRows(sums[Sink]))
		}
		buckets, rows, shared := differingBuckets(sums)
		if len(buckets) == 0 {
			return part, false, nil
		}
		part.Bits, part.Buckets = depth, buckets
		finer := finerBits(uint64(len(buckets)), rows)
		if shared <= fewRows*uint64(len(buckets)) || finer < 1 || depth+finer > mostBits {
			if t.confirmable {
				c.expect(t, part, sums[Source])
			}
			return part, true, nil
		}
		depth += finer
	}
}

func countRows(sums map[uint32]source.Sum) (rows uint64) {
	for _, sum := range sums {
		rows += sum.Rows
	}
	return rows
}

// differingBuckets also returns the most rows that a side has in them, and the most that may be the same on both.
func differingBuckets(sums [2]map[uint32]source.Sum) (buckets []uint32, rows, shared uint64) {
	all := maps.Clone(sums[Source])
	maps.Copy(all, sums[Sink])
	for bucket := range all {
		if from, to := sums[Source][bucket], sums[Sink][bucket]; from != to {
			buckets = append(buckets, bucket)
			rows, shared = rows+max(from.Rows, to.Rows), shared+min(from.Rows, to.Rows)
		}
	}
	return buckets, rows, shared
}

// finerBits is by how many bits to divide so many buckets. Each step is a scan, so a large table takes large steps.
func finerBits(buckets, rows uint64) int {
	const rowsPerBucket = 512
	wanted := max(bits.Len64(rows/buckets/rowsPerBucket), leastBits)
	return min(wanted, bits.Len64(mostBuckets/buckets)-1)
}

// sums asks both servers at once.
func (c *Comparison) sums(ctx context.Context, t *Table, held [2]source.TableSnapshot, part source.Part, depth int) (sums [2]map[uint32]source.Sum, err error) {
	group, ctx := guard.WithContext(ctx)
	for _, side := range Sides {
		group.Go(func() (err error) {
			sums[side], err = held[side].Sums(ctx, t.views[side].own(part), depth)
			return t.failed(side, err)
		})
	}
	err = c.awaitSums(t, group.Wait)
	return sums, err
}

// awaitSums calls wait, which returns when the servers have answered.
func (c *Comparison) awaitSums(t *Table, wait func() error) error {
	if t.bounds != nil {
		return wait()
	}
	// A table that is one range may take any time, and a server says nothing until it has hashed all of it.
	done, waiter := make(chan struct{}), guard.NewGroup()
	waiter.Go(func() error {
		defer close(done)
		return wait()
	})
	for tick := time.Tick(time.Second / 4); ; {
		select {
		case <-done:
			return waiter.Wait()
		case <-tick:
			c.Progress(t, 0, 0)
		}
	}
}
