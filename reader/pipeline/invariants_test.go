package pipeline

import (
	"fmt"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/reader/plan"
	"github.com/baton-cdc/baton/test/memory"
)

// check holds a call to what must be true at every moment of a job.
func (j *testJob) check(call memory.Call) error {
	switch {
	case j.unchecked.Load():
		return nil
	case call.Method == "Log.Confirm" && !call.After:
		return j.checkStored(call.Task.Unit, call.Position)
	case call.Task.Unit == task.Stream && call.After && (call.Method == "Writer.Commit" || call.Method == "Writer.Plan"):
		return j.checkLedger()
	default:
		return nil
	}
}

// stateOf returns the state of the stream, as it was stored.
func (j *testJob) stateOf(entry ledger.Entry) (*plan.State, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	state, known := j.decoded[string(entry.State)]
	if !known {
		read, err := plan.Read(entry)
		if err != nil {
			return nil, err
		}
		state, j.decoded[string(entry.State)] = &read, &read
	}
	return state, nil
}

// checkStored requires a position that the source is told to be one that the unit has stored.
func (j *testJob) checkStored(unit task.Unit, told offsets.Position) error {
	_, ledger := j.sink.Committed()
	entry := ledger[unit]
	if entry.Position == told {
		return nil
	}
	if unit != task.Stream {
		catchUp, err := plan.OpenTask(entry)
		if err != nil || catchUp.Position.Position == told {
			return err
		}
	} else if state, err := j.stateOf(entry); err != nil || state.Run != nil && state.Run.Position.Position == told {
		return err
	}
	return fmt.Errorf("the source was told %s, which the sink has not stored", told)
}

// checkLedger requires the stream's entry to tell the truth about the sink's tables, and the source to
// have the log that they need. It also records the copy's stage.
func (j *testJob) checkLedger() error {
	tables, ledger := j.sink.Committed()
	entry := ledger[task.Stream]
	if entry.State == nil {
		return nil
	}
	state, err := j.stateOf(entry)
	if err != nil {
		return err
	}
	seen := map[uint32]bool{}
	for _, m := range state.Tables() {
		if seen[m.Source.OID] {
			return fmt.Errorf("the ledger has the source's table %s under two names", m.Source.Name)
		}
		seen[m.Source.OID] = true
	}
	run := state.Run
	j.recordStage(run)
	needed := entry.Position
	if run != nil && len(run.Tables) > 0 && needed.Covers(run.Position.Position) {
		needed = run.Position.Position
	}
	for _, suspended := range state.Suspended {
		if needed.Covers(suspended.Position.Position) {
			needed = suspended.Position.Position
		}
	}
	if needed != nil && !needed.Covers(j.source.Freed()) {
		return fmt.Errorf("the log is needed from %s, but the source has freed it up to %s", needed, j.source.Freed())
	}
	if run != nil && run.Step != plan.Delegated && (run.Stage == plan.Indexing || run.Stage == plan.CatchingUp) {
		if err := j.checkExact(tables, &run.Set, run.Position.Position); err != nil {
			return err
		}
	}
	return j.checkExact(tables, &state.Live, entry.Position)
}

// checkExact requires a set's tables to be as the source's were at a position.
func (j *testJob) checkExact(tables map[change.Name]memory.SinkTable, set *plan.Set, position offsets.Position) error {
	for _, m := range set.Written() {
		got, want := tables[m.Into].Table, j.source.TablesAt(position)[m.Source.OID]
		if m.Source.Name != want.Name || len(m.Source.Columns) != len(want.Columns) {
			continue // a table is altered just before the position of its DDL
		}
		if !got.Equal(want) {
			return fmt.Errorf("at %s the sink has\n%v, and the source had\n%v", position, got, want)
		}
	}
	return nil
}

func (j *testJob) recordStage(run *plan.Run) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if run != nil {
		j.stages, j.delegated = append(j.stages, run.Stage), j.delegated || run.Step == plan.Delegated
	} else if len(j.stages) > 0 {
		j.stages = append(j.stages, joined)
	}
	j.stages = slices.Compact(j.stages)
}
