package compare

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
)

// mostExpected bounds the buckets that a comparison remembers for confirm, and so their memory.
const mostExpected = 1 << 14

// expectation is what the source held in a part that differed, and so what the sink must hold after a repair.
type expectation struct {
	part source.Part
	sums map[uint32]source.Sum
}

// expect keeps the source's sums of the buckets that differ in a part.
func (c *Comparison) expect(t *Table, part source.Part, sums map[uint32]source.Sum) {
	c.expectedBuckets += len(part.Buckets)
	if c.expectedBuckets > mostExpected {
		t.confirmable, t.expected = false, nil
		return
	}
	kept := map[uint32]source.Sum{}
	for _, bucket := range part.Buckets {
		if sum, hasRows := sums[bucket]; hasRows {
			kept[bucket] = sum
		}
	}
	t.expected = append(t.expected, expectation{part, kept})
}

// confirm says in the results which of the repaired tables now equal the source's snapshot.
func (c *Comparison) confirm(ctx context.Context, tables []*Table, how Repair, results []Result) error {
	// Other sessions read the sink, so they see only what is committed.
	if slices.ContainsFunc(tables, func(t *Table) bool { return len(t.expected) > 0 }) {
		if err := how.Commit(ctx); err != nil {
			return err
		}
	}
	for i, t := range tables {
		if t.confirmable && c.isAsExpected(ctx, t) {
			results[i].Written.Confirmed = task.Confirmation{Subject: t.Subject, Rows: t.sourceRows, Generation: c.ID.Generation}
		}
	}
	return nil
}

// isAsExpected has the sink hash again the parts that differed. The repair has found all others equal.
// After an error the answer is no: whoever wants a verdict then compares the table, and meets the error too.
func (c *Comparison) isAsExpected(ctx context.Context, t *Table) bool {
	equal, left := true, t.expected
	forAWhile := func(sink source.TableSnapshot) error {
		for began := time.Now(); equal && len(left) > 0 && time.Since(began) < holdTime; left = left[1:] {
			part := t.views[Sink].own(left[0].part)
			var sums map[uint32]source.Sum
			err := c.awaitSums(t, func() (err error) {
				sums, err = sink.Sums(ctx, part, part.Bits)
				return err
			})
			if err != nil {
				return err
			}
			equal = maps.Equal(sums, left[0].sums)
			c.Progress(t, 0, 0)
		}
		return nil
	}
	for equal && len(left) > 0 {
		if err := c.hold(ctx, t, Sink, forAWhile); err != nil {
			return false
		}
	}
	return equal
}

// subject is a digest of what a comparison of the table is about.
func (c *Comparison) subject(t *Table, mapped *transform.Table) string {
	about := []string{c.Spec.From.String(), c.SinkInstance, t.Name.String(), t.Compared.Name.String(),
		mapped.Filter, fmt.Sprint(mapped.Shapes, mapped.Omit, c.Spec.Scope())}
	for _, column := range t.Compared.Columns {
		about = append(about, column.Name)
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", about))
	return fmt.Sprintf("%x", digest[:12])
}
