package compare

import (
	"context"
	"slices"

	"github.com/baton-cdc/baton/internal/source"
)

// FinishSmall hashes the prepared tables that have only one range, many in each snapshot, since a
// snapshot costs more than such a table. Those that are equal are then Finished, and have no Differences.
func (c *Comparison) FinishSmall(ctx context.Context, tables []*Table) error {
	small := slices.DeleteFunc(slices.Clone(tables), func(t *Table) bool {
		// A table of any size is one range if it has no key, or another in the sink.
		const mostRows = 100_000
		return t.Finished() || len(t.bounds) > 0 || !t.Keyed() || t.EstimatedRows > mostRows
	})
	// At worst they make a snapshot last as long as two ranges of a table that is read.
	const tablesPerSnapshot = 2 * readBytes / hashBytes
	if len(small) < tablesPerSnapshot {
		return nil
	}
	for some := range slices.Chunk(small, tablesPerSnapshot) {
		err := c.holdAll(ctx, Source, some, func(from []source.TableSnapshot) error {
			return c.holdAll(ctx, Sink, some, func(to []source.TableSnapshot) error {
				for i, t := range some {
					if err := c.finishIfEqual(ctx, t, [2]source.TableSnapshot{from[i], to[i]}); err != nil {
						return err
					}
				}
				return nil
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Comparison) holdAll(ctx context.Context, side Side, tables []*Table, use func([]source.TableSnapshot) error) error {
	var failure error
	_, err := c.readers[side].(source.Snapshotter).Snapshot(ctx, c.ID, described(side, tables), false, func(held []source.TableSnapshot) error {
		failure = use(held)
		return failure
	})
	if failure != nil {
		return failure
	}
	return failed(side, "hash the tables", err)
}

func (c *Comparison) finishIfEqual(ctx context.Context, t *Table, held [2]source.TableSnapshot) error {
	sums, err := c.sums(ctx, t, held, source.Part{}, 0)
	if err != nil {
		return err
	}
	if buckets, _, _ := differingBuckets(sums); len(buckets) == 0 {
		rows := countRows(sums[Source])
		t.rangesDone, t.sourceRows = 1, rows
		c.Progress(t, rows, rows)
	}
	return nil
}
