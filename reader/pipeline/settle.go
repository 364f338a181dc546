package pipeline

import (
	"context"
	"encoding/json"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/sink"
	"github.com/baton-cdc/baton/source"
)

// To settle tables is to make splits that were read at different times into the source's state at
// one instant, where replaying the log cannot do that. It is one task, which compares the sink with
// a snapshot that it mostly only scans, and writes the few rows that differ.

// settlement is how far that task has come.
type settlement struct {
	// Position and Memo are the checkpoint of the tables that have no outcome yet, if there is a log.
	Position offsets.Stored `json:"position,omitzero"`
	Memo     []byte         `json:"memo,omitempty"`
	Tables   []settledTable `json:"tables"` // as in the split
}

type settledTable struct {
	Group int `json:"group"`
	// Cut is that of the table's copy, if it has one, and in the end what the run has to skip.
	Cut     source.Cut    `json:"cut,omitempty"`
	Effect  change.Effect `json:"effect,omitzero"`
	Outcome verdict       `json:"outcome,omitempty"`
}

type verdict string

const (
	settled  verdict = "settled"
	outdated verdict = "outdated" // a definition in its group has changed
)

// beginSettling stores the stage with its task.
func (s *stream) beginSettling(ctx context.Context) error {
	run := s.state.Run
	run.Stage = settling
	split := splitState{Stage: settling, Path: []string{s.runName(), string(settling)}, Settling: &settlement{Position: run.Position, Memo: run.Memo}}
	for _, m := range run.Members {
		if m.Group != 0 {
			split.Tables = append(split.Tables, m.written())
			split.Settling.Tables = append(split.Settling.Tables, settledTable{Group: m.Group, Cut: m.Cut})
		}
	}
	return s.create(ctx, nil, []splitState{split})
}

// settler is the work of the task.
type settler struct {
	*Pipeline
	*settlement
	writer sink.Writer
	split  *splitState
}

func (p *Pipeline) settleSplits(ctx context.Context, writer sink.Writer, split *splitState) error {
	s := settler{p, split.Settling, writer, split}
	if s.Position.Position == nil {
		return s.settleByDate(ctx)
	}
	return s.settleCascades(ctx)
}

// save commits what was written, with the settlement.
func (s *settler) save(ctx context.Context) error {
	s.split.Mapped, s.mapped = s.split.Mapped+s.mapped, 0
	state, err := json.Marshal(s.split)
	if err != nil {
		return err
	}
	return s.writer.Commit(ctx, sink.Entry{Unit: s.task.ID.Unit, State: state})
}
