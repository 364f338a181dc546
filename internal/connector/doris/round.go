package doris

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/streamload"
)

// parallelism is how many requests a task has under way at once.
const parallelism = 8

// round is prepared loads that are recorded together, and then committed.
type round struct {
	// Tables holds each table's loads in the order of committing, which decides whose row wins.
	Tables [][]streamload.Txn `json:"tables"`
	// Entry is the unit's entry once all are committed. It is nil if that is not enough: if more
	// rounds follow, or a table must be swapped, which nobody can tell afterwards from its shadow
	// having been dropped.
	Entry *ledger.Stored `json:"entry,omitempty"`
}

// label names a task's nth load, counting from 1.
func label(id task.ID, n int) string { return fmt.Sprintf("%s_%d", id.Session(), n) }

// sideBySide calls do for each item, and stops at the first error.
func sideBySide[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, ctx := guard.WithContext(ctx)
	group.SetLimit(parallelism)
	for _, item := range items {
		group.Go(func() error { return do(ctx, item) })
	}
	return group.Wait()
}

// commit is safe for anyone to call once the round is recorded, however late and however many at
// once: a load that a successor has found is by then committed or aborted.
func (c *cluster) commit(ctx context.Context, r *round) error {
	return sideBySide(ctx, r.Tables, func(ctx context.Context, loads []streamload.Txn) error {
		for _, txn := range loads {
			if err := c.loads.Commit(ctx, txn); err != nil {
				return err
			}
		}
		return nil
	})
}

// awaitVisible needs only each table's last load, since Doris publishes versions in order.
func (c *cluster) awaitVisible(ctx context.Context, r *round) error {
	return sideBySide(ctx, r.Tables, func(ctx context.Context, loads []streamload.Txn) error {
		return c.loads.AwaitVisible(ctx, loads[len(loads)-1].Label)
	})
}

// abort returns when none of the loads can be committed any more. A load without a number is one
// that was never recorded, and that nobody will commit even if Doris leaves it open until it expires.
func (c *cluster) abort(ctx context.Context, loads []streamload.Txn) error {
	return sideBySide(ctx, loads, func(ctx context.Context, txn streamload.Txn) error {
		_, err := c.loads.AbortTxn(ctx, txn)
		// Some releases neither commit nor abort a load whose table is gone.
		if missing(err) || txn.ID == 0 && errors.Is(err, streamload.ErrStillOpen) {
			return nil
		}
		return err
	})
}

// endWork ends all that the task that wrote last has left, and reports whether its round is
// complete. It drops the shadows of id's unit up to and including id's generation.
func (c *cluster) endWork(ctx context.Context, id task.ID, last head) (complete bool, err error) {
	writer := id
	writer.Generation = last.Generation
	doomed, err := c.unrecorded(ctx, writer, last.Work.Loads)
	if err != nil {
		return false, err
	}
	if r := last.Work.Round; r != nil {
		// Finishing spares the readers of Doris a replay, in which rows can go back in time. Whatever
		// keeps a round from being finished, such as a table that was dropped, it is right to abort it.
		complete = r.Entry != nil && c.commit(ctx, r) == nil
		if !complete {
			doomed = append(doomed, slices.Concat(r.Tables...)...)
		}
	}
	if err := c.abort(ctx, doomed); err != nil {
		return false, err
	}
	return complete, c.dropShadows(ctx, id)
}

// unrecorded finds the open loads that a task began after it had used so many labels. They could
// never be committed, but would take up room until they expire. Labels are used in order, so
// before the last that Doris has seen, fewer are missing than can be under way at once.
func (c *cluster) unrecorded(ctx context.Context, id task.ID, used int) (open []streamload.Txn, err error) {
	for n, unseen := used+1, 0; unseen < parallelism; n++ {
		switch state, err := c.loads.State(ctx, label(id, n)); {
		case err != nil:
			return nil, err
		case state == streamload.Unknown:
			unseen++
		case state.Open():
			open = append(open, streamload.Txn{Label: label(id, n)})
		}
	}
	return open, nil
}
