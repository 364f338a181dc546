package memory

import (
	"fmt"
	"slices"
	"sync"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/reader/plan"
)

// Checker holds a job to what must be true at every moment.
type Checker struct {
	Source *Source
	Sink   *Sink
	// decoded has states by their stored form, because to decode one takes most of a check's time.
	decoded sync.Map
}

// Check is for a Hook. If the call has stored the stream's state, it returns that, without its position.
func (c *Checker) Check(call Call) (*plan.State, error) {
	switch {
	case call.Method == "Log.Confirm" && !call.After:
		return nil, c.checkStored(call.Task, call.Position)
	case call.Task.Unit == task.Stream && call.After && (call.Method == "Writer.Commit" || call.Method == "Writer.Plan"):
		return c.checkLedger()
	default:
		return nil, nil
	}
}

func (c *Checker) stateOf(entry ledger.Entry) (*plan.State, error) {
	if state, known := c.decoded.Load(string(entry.State)); known {
		return state.(*plan.State), nil
	}
	state, err := plan.Read(entry)
	if err == nil {
		c.decoded.Store(string(entry.State), &state)
	}
	return &state, err
}

// checkStored requires a position that the source is told to be the one that the task has stored.
func (c *Checker) checkStored(id task.ID, told offsets.Position) error {
	c.Sink.mu.Lock()
	entry, recorded := c.Sink.ledger[id.Unit]
	replaced := !recorded || c.Sink.claimed[id.Unit] != id.Generation
	c.Sink.mu.Unlock()
	if replaced || entry.Position == told {
		return nil
	}
	if id.Unit != task.Stream {
		if catchUp, err := plan.OpenTask(entry); err != nil || catchUp.Position.Position == told {
			return err
		}
	} else if state, err := c.stateOf(entry); err != nil || state.Run != nil && state.Run.Position.Position == told {
		return err
	}
	return fmt.Errorf("the source was told %s, which the sink has not stored", told)
}

// checkLedger requires the stream's entry to tell the truth about the sink's tables, and the source to
// have the log that they need.
func (c *Checker) checkLedger() (*plan.State, error) {
	freed := c.Source.Freed()
	tables, entries := c.Sink.Committed()
	entry := entries[task.Stream]
	state, err := c.stateOf(entry)
	if err != nil {
		return nil, err
	}
	// A table that was suspended learns of a rename only as it catches up. The new name may be copied before that.
	written, seen := state.Live.Tables, map[uint32]bool{}
	if state.Run != nil && state.Run.BehindSince.IsZero() {
		written = slices.Concat(written, state.Run.Tables)
	}
	for _, t := range written {
		if seen[t.Source.OID] {
			return nil, fmt.Errorf("the ledger has the source's table %s under two names", t.Name)
		}
		seen[t.Source.OID] = true
	}
	run, needed := state.Run, []offsets.Position{entry.Position}
	if run != nil && len(run.Tables) > 0 {
		needed = append(needed, run.Position.Position)
	}
	for _, suspended := range state.Suspended {
		needed = append(needed, suspended.Position.Position)
	}
	for _, position := range needed {
		if position != nil && !position.Covers(freed) {
			return nil, fmt.Errorf("the log is needed from %s, but the source has freed it up to %s", position, freed)
		}
	}
	if run != nil && run.Step != plan.Delegated && (run.Stage == plan.Indexing || run.Stage == plan.CatchingUp) {
		if err := c.checkExact(tables, &run.Set, run.Position.Position); err != nil {
			return nil, err
		}
	}
	return state, c.checkExact(tables, &state.Live, entry.Position)
}

// checkExact requires a set's tables to be as the source's were at a position.
func (c *Checker) checkExact(tables map[change.Name]SinkTable, set *plan.Set, position offsets.Position) error {
	for _, t := range set.Written() {
		got, want := tables[t.Into].Table, c.Source.TablesAt(position)[t.Source.OID]
		if t.Source.Name != want.Name || len(t.Source.Columns) != len(want.Columns) {
			continue // a table is altered just before the position of its DDL
		}
		if !got.Equal(want) {
			return fmt.Errorf("at %s the sink has\n%v, and the source had\n%v", position, got, want)
		}
	}
	return nil
}
