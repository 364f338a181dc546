package pipeline

import (
	"context"
	"errors"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/reader/plan"
)

// splitBatchBytes is smaller than a stream's budget, because a reader runs several splits at once.
const splitBatchBytes = 4 << 20

// runTask does one task of a run. It marks the task done in the sink transaction of its last rows.
func (p *Pipeline) runTask(ctx context.Context, writer *output, entry ledger.Entry) error {
	t, err := plan.OpenTask(entry)
	if err != nil {
		return err
	}
	if !t.Done {
		if err := p.doTask(ctx, writer, t); err != nil {
			return p.relax(ctx, writer, t.Written(), err)
		}
		t.Done, t.Mapped = true, t.Mapped+writer.takeMapped()
		if err := p.storeTask(ctx, writer, t); err != nil {
			return err
		}
		if err := p.pacer.wait(ctx, 0); err != nil {
			return err
		}
	}
	p.report(func(progress *task.Progress) { progress.Rows, progress.Advanced = t.Rows, true })
	return nil
}

// storeTask commits the writer's transaction with the task's entry.
func (p *Pipeline) storeTask(ctx context.Context, writer *output, t *plan.Task) error {
	entry, err := t.Entry()
	if err != nil {
		return err
	}
	if err := writer.Commit(ctx, entry); err != nil {
		return err
	}
	t.Stored(entry)
	p.watchdog.beat()
	p.report(func(progress *task.Progress) { progress.Advanced = true })
	return nil
}

// doTask does the task's work. Whenever some of its tables cannot go on, it gives them up and starts again with the others.
func (p *Pipeline) doTask(ctx context.Context, writer *output, t *plan.Task) error {
	t.TakeOrders(p.job())
	for len(t.Tables) > 0 {
		err := p.attempt(ctx, writer, t)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, source.ErrChanged) && t.Rows == 0: // a source finds that out before a copy's first row
			err = p.giveUpChanged(ctx, t)
		default:
			err = t.Abandon(err)
		}
		if err != nil {
			return err
		}
		if err := writer.Rollback(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *Pipeline) attempt(ctx context.Context, writer *output, t *plan.Task) error {
	switch t.Stage {
	case plan.Truncating:
		return p.truncate(ctx, writer, t)
	case plan.Keying:
		return p.persist(ctx, "building keys", func() error { return writer.store.BuildKeys(ctx, transform.Sinks(t.Written())) })
	case plan.Repairing:
		return recopyOutdated(p.repairTask(ctx, writer, t))
	case plan.Replaying, plan.CatchingUp:
		return p.catchUpTask(ctx, writer, t)
	case plan.Indexing:
		return p.buildIndexes(ctx, writer, t)
	default:
		return p.copyRows(ctx, writer, t)
	}
}

// giveUpChanged asks the source about each table, so that one that has changed does not cost the others their copies.
func (p *Pipeline) giveUpChanged(ctx context.Context, t *plan.Task) error {
	tables := t.Sources()
	for i, table := range tables {
		_, err := p.ends.Source.Snapshot(ctx, p.task.ID, tables[i:i+1], false, func([]source.TableSnapshot) error { return nil })
		if errors.Is(err, source.ErrChanged) {
			t.GiveUp(plan.Removal{Name: table.Name, Reason: source.ErrChanged.Error(), Fate: plan.Repair})
		} else if err != nil {
			return err
		}
		p.watchdog.beat()
	}
	if len(t.Tables) == len(tables) {
		t.GiveUpAll() // the change has been undone
	}
	return nil
}

// truncate tells a sink of events that the rows which follow replace all that it has had.
func (p *Pipeline) truncate(ctx context.Context, writer *output, t *plan.Task) error {
	if err := writer.Use(ctx, transform.Sinks(t.Written())); err != nil {
		return err
	}
	var truncates change.Buffer
	snapshot := snapshotOf(t)
	for table := range t.Tables {
		truncates.Add(change.Change{Table: table, Op: change.Truncate, Txn: snapshot})
	}
	return writer.Write(ctx, sink.Events{Buffer: &truncates, Copied: true, Working: p.watchdog.beat})
}

// snapshotOf stands for the transaction of a copy's rows. In the log it is where the copy began.
func snapshotOf(t *plan.Task) *change.Txn {
	return &change.Txn{Time: time.Now(), At: t.Position.Position}
}

// copyRows reads into one buffer while it writes the other.
func (p *Pipeline) copyRows(ctx context.Context, writer *output, split *plan.Task) error {
	tables, snapshot := transform.Sinks(split.Written()), snapshotOf(split)
	ranges := make([]change.Range, len(split.Ranges))
	for i, keys := range split.Ranges {
		ranges[i] = change.Range{Table: split.Tables[i].Source, Lower: keys.Lower, Upper: keys.Upper, EstimatedRows: keys.EstimatedRows}
		tables[i].CopyBytes = split.CopyBytes
	}
	if err := writer.Use(ctx, tables); err != nil {
		return err
	}
	if columns := p.rawColumns(writer, ranges); len(columns) > 0 && !split.Packed {
		return p.copyRaw(ctx, writer.extras.Raw, split, ranges[0], columns)
	}
	group, ctx := guard.WithContext(ctx)
	full := make(chan *change.Buffer)
	read := func(emit emitRow) error {
		boundary, err := p.ends.Source.Copy(ctx, p.task.ID, ranges, split.Exact, func(part int, row change.Row) error {
			if split.Packed {
				split.Ranges[part].Rows++
			}
			return emit(part, row)
		})
		split.SetBoundary(boundary)
		return err
	}
	group.Go(func() error {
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
		err := p.pacer.pass(ctx, read, func(part int, row []byte) error {
			filling.Add(change.Change{Table: part, Op: change.Insert, New: row, Txn: snapshot})
			if filling.Cost() < splitBatchBytes {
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
			if err := writer.Write(ctx, sink.Events{Buffer: rows, Copied: true, Working: p.watchdog.beat}); err != nil {
				return err
			}
			split.Rows += uint64(rows.Len())
			p.watchdog.beat()
		}
		return nil
	})
	return group.Wait()
}
