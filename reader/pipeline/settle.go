package pipeline

import (
	"context"
	"encoding/json"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/reader/plan"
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

// settler is the work of the task.
type settler struct {
	*Pipeline
	*settlement
	writer *output
	split  *plan.Task
}

// repairTask is the work of the stage plan.Repairing.
func (p *Pipeline) repairTask(ctx context.Context, writer *output, t *plan.Task) (err error) {
	s := settler{p, &settlement{Position: t.Position, SourceState: t.SourceState}, writer, t}
	for _, table := range t.Tables {
		s.Tables = append(s.Tables, settledTable{Group: table.Group})
		if t.Position.Position != nil {
			s.Tables[len(s.Tables)-1].Boundary = table.Boundary
		}
	}
	if t.Progress != nil {
		if err := json.Unmarshal(t.Progress, s.settlement); err != nil {
			return err
		}
	}
	if s.Position.Position == nil {
		return s.settleByDate(ctx)
	}
	if err := s.settleCascades(ctx); err != nil {
		return err
	}
	var changed []change.Name
	for i, result := range s.Tables {
		if t.Tables[i].Boundary = result.Boundary; result.Outcome == outdated {
			changed = append(changed, t.Tables[i].Name)
		}
	}
	for _, name := range changed {
		t.GiveUp(plan.Removal{Name: name, Reason: source.ErrChanged.Error(), Fate: plan.Repair})
	}
	return nil
}

// save commits what was written, with the settlement.
func (s *settler) save(ctx context.Context) (err error) {
	s.split.Mapped += s.writer.takeMapped()
	if s.split.Progress, err = json.Marshal(s.settlement); err != nil {
		return err
	}
	return s.storeTask(ctx, s.writer, s.split)
}
