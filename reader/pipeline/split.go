package pipeline

import (
	"context"
	"encoding/json"

	"golang.org/x/sync/errgroup"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/sink"
	"github.com/baton-cdc/baton/task"
)

// splitBatchBytes is smaller than a stream's budget, because a reader runs several splits at once.
const splitBatchBytes = 2 << 20

// runSplit copies the split's rows and marks it done, in one sink transaction.
func (p *Pipeline) runSplit(ctx context.Context, writer sink.Writer, entry sink.Entry) error {
	split, err := decodeState[splitState](entry.State)
	if err != nil {
		return err
	}
	if !split.Done {
		if err := p.copyRows(ctx, writer, &split); err != nil {
			return err
		}
		split.Done, split.Mapped = true, p.mapped
		if entry.State, err = json.Marshal(split); err != nil {
			return err
		}
		if err := writer.Commit(ctx, entry); err != nil {
			return err
		}
	}
	p.report(func(progress *task.Progress) { progress.Rows, progress.Advanced = split.Rows, true })
	return nil
}

// copyRows reads into one buffer while it writes the other.
func (p *Pipeline) copyRows(ctx context.Context, writer sink.Writer, split *splitState) error {
	tables := make([]change.Table, len(split.Ranges))
	for i, keys := range split.Ranges {
		tables[i] = keys.Table
	}
	if err := p.use(ctx, writer, tables); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	full := make(chan *change.Buffer)
	group.Go(func() (err error) {
		defer close(full)
		filling, spare := new(change.Buffer), new(change.Buffer)
		handOver := func() error {
			select {
			case full <- filling:
				// The writer takes a buffer only when it has finished with the one before.
				filling, spare = spare, filling
				filling.Reset()
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		split.Cut, err = p.ends.Source.Copy(ctx, p.task.ID, split.Ranges, split.Exact, func(part int, row change.Row) error {
			p.watchdog.beat()
			if filling.Add(change.Change{Table: part, Op: change.Insert, New: row}); filling.Cost() < splitBatchBytes {
				return nil
			}
			return handOver()
		})
		if err != nil || filling.Len() == 0 {
			return err
		}
		return handOver()
	})
	group.Go(func() error {
		for rows := range full {
			if err := p.write(ctx, writer, inserts(rows)); err != nil {
				return err
			}
			split.Rows += uint64(rows.Len())
			p.watchdog.beat()
			p.report(func(progress *task.Progress) { progress.Rows = split.Rows })
		}
		return nil
	})
	return group.Wait()
}

// inserts makes a batch of rows that arrived table by table and need no folding.
func inserts(rows *change.Buffer) *change.Batch {
	var batch change.Batch
	var delta *change.Delta
	left := rows.Len()
	for c := range rows.All() {
		if delta == nil || delta.Table != c.Table {
			delta = &change.Delta{Table: c.Table, Inserts: make([]change.Row, 0, left)}
			batch.Deltas = append(batch.Deltas, delta)
		}
		delta.Inserts = append(delta.Inserts, c.New)
		left--
	}
	return &batch
}
