package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
)

// splitBatchBytes is smaller than a stream's budget, because a reader runs several splits at once.
const splitBatchBytes = 4 << 20

// runSplit does one task of a copy run. It writes a split's rows and marks it done in one sink transaction.
func (p *Pipeline) runSplit(ctx context.Context, writer *output, entry ledger.Entry) error {
	split, err := decodeState[splitState](entry.State)
	if err != nil {
		return err
	}
	if !split.Done {
		if err := p.doSplit(ctx, writer, &split); err != nil {
			return err
		}
		split.Done = true
		if entry.State, err = json.Marshal(split); err != nil {
			return err
		}
		if err := writer.Commit(ctx, entry); err != nil {
			return err
		}
		if err := p.pacer.wait(ctx, 0); err != nil {
			return err
		}
	}
	p.report(func(progress *task.Progress) { progress.Rows, progress.Advanced = split.Rows, true })
	return nil
}

func (p *Pipeline) doSplit(ctx context.Context, writer *output, split *splitState) error {
	switch split.Stage {
	case keying:
		return p.persist(ctx, "building keys", func() error { return writer.store.BuildKeys(ctx, transform.Sinks(split.Tables)) })
	case settling:
		return p.settleSplits(ctx, writer, split)
	case chasing:
		return p.chase(ctx, writer, split)
	case indexing:
		return p.buildIndexes(ctx, writer, split)
	}
	err := p.copyRows(ctx, writer, split)
	// A source finds that out before it gives the first row.
	if split.Obsolete = errors.Is(err, source.ErrChanged) && split.Rows == 0; split.Obsolete {
		return nil
	}
	split.Mapped = writer.takeMapped()
	return err
}

// copyRows reads into one buffer while it writes the other.
func (p *Pipeline) copyRows(ctx context.Context, writer *output, split *splitState) error {
	ranges := make([]change.Range, len(split.Ranges))
	for i, keys := range split.Ranges {
		ranges[i] = change.Range{Table: split.Tables[i].Source, Lower: keys.Lower, Upper: keys.Upper, EstimatedRows: keys.EstimatedRows}
	}
	if err := writer.Use(ctx, transform.Sinks(split.Tables)); err != nil {
		return err
	}
	if err := p.startOver(ctx, writer, split); err != nil {
		return err
	}
	if passage, ok := p.rawPassage(writer, ranges); ok {
		return passage.copy(ctx, split)
	}
	projector := transform.NewProjector(split.Tables)
	group, ctx := guard.WithContext(ctx)
	full := make(chan *change.Buffer)
	read := func(emit emitRow) (err error) {
		split.Boundary, err = p.ends.Source.Copy(ctx, p.task.ID, ranges, split.Exact, func(part int, row change.Row) error {
			return emit(part, projector.Project(change.Change{Table: part, Op: change.Insert, New: row}).New)
		})
		return err
	}
	group.Go(func() error {
		defer close(full)
		snapshot := &change.Txn{Time: time.Now()}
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
			if err := writer.Write(ctx, sink.Events{Buffer: rows, Copied: true}); err != nil {
				return err
			}
			split.Rows += uint64(rows.Len())
			p.watchdog.beat()
		}
		return nil
	})
	return group.Wait()
}
