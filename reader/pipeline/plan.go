package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strconv"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/engine"
	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/job"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/sink"
	"github.com/baton-cdc/baton/task"
)

const (
	defaultSplitBytes = 32 << 20
	firstCopyRun      = "copy-1"
)

// plan is a job's first start. It fixes the log position, and then stores the tables and splits in
// the ledger. It returns the stream's entry.
func (p *Pipeline) plan(ctx context.Context, writer sink.Writer) (sink.Entry, error) {
	if p.task.Known != nil {
		return sink.Entry{}, fault.Stopf("point `to` at the database that the job was writing to, or "+fault.Recopy,
			"the job had reached %s, but the sink %s has no record of it", p.task.Known, p.task.Spec.To)
	}
	p.describe("running preflight")
	found := p.ends.Inspect(ctx, p.task.ID)
	if err := errors.Join(append(found.Errors, found.Findings.Err())...); err != nil {
		return sink.Entry{}, err
	}
	var start offsets.Checkpoint
	if p.task.Spec.Mode != job.Snapshot {
		p.describe("fixing the start position, which waits for transactions that are open at the source")
		var err error
		if start, err = p.ends.Source.Pin(ctx, p.task.ID, found.Tables, p.host.AwaitLease); err != nil {
			return sink.Entry{}, err
		}
	}
	p.describe("planning the copy")
	splits, err := p.divide(ctx, found)
	if err != nil {
		return sink.Entry{}, err
	}
	entries := make([]sink.Entry, 1+len(splits))
	entries[0].Position = start.Position
	entries[0].State, err = json.Marshal(streamState{versioned: currentFormat, Stage: copying, Tables: found.Tables, Memo: start.Memo})
	for i := 1; i < len(entries) && err == nil; i++ {
		entries[i].Unit = task.Unit(i)
		entries[i].State, err = json.Marshal(splits[i-1])
	}
	if err != nil {
		return sink.Entry{}, err
	}
	p.describe("creating tables in the sink")
	return entries[0], writer.Create(ctx, p.toCreate(found.Tables), entries)
}

func (p *Pipeline) divide(ctx context.Context, found engine.Preflight) ([]splitState, error) {
	mode := p.task.Spec.Mode
	if mode == job.Latest {
		return nil, nil
	}
	whole := make([]bool, len(found.Tables))
	for i, table := range found.Tables {
		whole[i] = mode == job.Snapshot || len(table.Key) == 0 || len(table.References) > 0 || i < len(found.Whole) && found.Whole[i]
	}
	size, err := splitBytes()
	if err != nil {
		return nil, err
	}
	byTable, err := p.ends.Source.Divide(ctx, p.task.ID, found.Tables, whole, size)
	if err != nil {
		return nil, err
	}
	if mode == job.Snapshot {
		// With no log to replay, only one snapshot makes the tables agree with each other.
		all := splitState{versioned: currentFormat, Path: []string{firstCopyRun, "*", "1"}}
		for _, ranges := range byTable {
			all.Ranges = append(all.Ranges, ranges...)
		}
		return []splitState{all}, nil
	}
	var splits []splitState
	// Cascades cannot be replayed over a copy, so the tables that one can pass through share a cut.
	groups, splitOfGroup := change.CascadeGroups(found.Tables), map[int]int{}
	for i, ranges := range byTable {
		if at, begun := splitOfGroup[groups[i]]; begun && groups[i] != 0 {
			splits[at].Ranges = append(splits[at].Ranges, ranges...)
			continue
		}
		splitOfGroup[groups[i]] = len(splits)
		for n, keys := range ranges {
			splits = append(splits, splitState{
				versioned: currentFormat,
				Path:      []string{firstCopyRun, keys.Table.Name.String(), strconv.Itoa(n + 1)},
				Ranges:    []change.Range{keys},
				Exact:     whole[i],
			})
		}
	}
	return splits, nil
}

func splitBytes() (int64, error) {
	text := os.Getenv("BATON_SPLIT_BYTES")
	if text == "" {
		return defaultSplitBytes, nil
	}
	size, err := strconv.ParseInt(text, 10, 64)
	if err != nil || size < 1 {
		return 0, fault.Stopf("set it to a number of bytes, or unset it", "BATON_SPLIT_BYTES on the reader is %q", text)
	}
	return size, nil
}
