package doris

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/baton-cdc/baton/streamload"
)

// send prepares the queued loads, which have no key in common, and adds them to the open round.
func (w *writer) send(ctx context.Context) error {
	pending := w.queue.bodies
	if err := w.makeRoom(ctx, len(pending)); err != nil {
		return err
	}
	for len(pending) > 0 {
		err := w.reopen(ctx)
		if err != nil {
			return err
		}
		if pending, err = w.prepare(ctx, pending, true); err != nil {
			return err
		}
		if len(pending) == 0 {
			break
		}
		// Doris allows no more open transactions. Waiting is safe only when none of them is ours.
		if err := w.commitRound(ctx, nil, nil); err != nil {
			return err
		}
		if _, err := w.prepare(ctx, pending[:1], false); err != nil {
			return err
		}
		pending = pending[1:]
	}
	w.queue.reset()
	return nil
}

// prepare loads side by side, and returns the bodies for which Doris had no room.
func (w *writer) prepare(ctx context.Context, bodies []body, impatient bool) (left []body, err error) {
	var mu sync.Mutex // guards left, the round's parts and the count of labels
	begin := func(b body) (load streamload.Load, ok bool) {
		mu.Lock()
		defer mu.Unlock()
		if len(left) > 0 {
			left = append(left, b)
			return load, false
		}
		w.labels++
		load = streamload.Load{
			Table: b.target.name, Label: label(w.id, w.labels),
			Body: w.queue.text[b.start:b.end], Rows: b.rows, Signed: b.signed, Impatient: impatient,
		}
		if part := w.parts[b.target]; part != nil && part.shadow != "" {
			load.Table = part.shadow
		}
		return load, true
	}
	err = sideBySide(ctx, bodies, func(ctx context.Context, b body) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		load, ok := begin(b)
		if !ok {
			return nil
		}
		txn, err := w.cluster.loads.Prepare(ctx, load)
		mu.Lock()
		defer mu.Unlock()
		switch {
		case errors.Is(err, streamload.ErrCrowded):
			left = append(left, b)
		case err != nil:
			return fmt.Errorf("%s: %w", b.target.source.Name, err)
		default:
			part := w.extend(b.target)
			part.loads = append(part.loads, txn)
		}
		return nil
	})
	return left, err
}
