package pipeline

import (
	"context"
	"encoding/json"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/offsets"
)

// To settle tables is to make splits that were read at different times into the source's state at
// one instant, where replaying the log cannot do that. It is one task, which compares the sink with
// a snapshot that it mostly only scans, and writes the few rows that differ.

// settlement is how far that task has come.
type settlement struct {
	// Position and SourceState are the checkpoint of the tables that have no outcome yet, if there is a log.
	Position    offsets.Stored `json:"position,omitzero"`
	SourceState []byte         `json:"memo,omitempty"`
	Tables      []settledTable `json:"tables"` // as in the split
}

type settledTable struct {
	Group int `json:"group"`
	// Boundary is that of the table's copy, if it has one, and in the end what the run has to skip.
	Boundary source.Boundary `json:"cut,omitempty"`
	Effect   change.Effect   `json:"effect,omitzero"`
	Outcome  verdict         `json:"outcome,omitempty"`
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
	split := splitState{Stage: settling, Path: []string{s.runName(), string(settling)}, Settling: &settlement{Position: run.Position, SourceState: run.SourceState}}
	for _, m := range run.Members {
		if m.Group != 0 {
			split.Tables = append(split.Tables, m.written())
			split.Settling.Tables = append(split.Settling.Tables, settledTable{Group: m.Group, Boundary: m.Boundary})
		}
	}
	return s.storeSplits(ctx, []splitState{split})
}

// settler is the work of the task.
type settler struct {
	*Pipeline
	*settlement
	writer *output
	split  *splitState
}

func (p *Pipeline) settleSplits(ctx context.Context, writer *output, split *splitState) error {
	s := settler{p, split.Settling, writer, split}
	if s.Position.Position == nil {
		return s.settleByDate(ctx)
	}
	return s.settleCascades(ctx)
}

// save commits what was written, with the settlement.
func (s *settler) save(ctx context.Context) error {
	s.split.Mapped += s.writer.takeMapped()
	state, err := json.Marshal(s.split)
	if err != nil {
		return err
	}
	return s.writer.Commit(ctx, ledger.Entry{Unit: s.task.ID.Unit, State: state})
}
