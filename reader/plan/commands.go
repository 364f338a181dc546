package plan

import (
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/engine"
)

// Command is something for the stream to do. Whenever the live tables are found changed meanwhile,
// the caller gives the command up and calls Revised instead.
type Command interface{ command() }

// Background is a command that directs a copy while the live tables stream. Any number of them
// can share one session with the source's log.
type Background interface {
	Command
	background()
}

// Survey removes some shadows, and reports to Discarded. It then streams the live tables, if the job
// follows the log, until other tables need a copy or a suspended one can go on. It reports to Surveyed.
type Survey struct{ Discard []change.Name }

// Prepare fixes where a copy starts in the log and divides its tables, as far as it is told to.
// It reports to Prepared, unless a table has changed.
type Prepare struct {
	Tables      []engine.Candidate
	Pin, Divide bool
	Whole       []bool // as for source.Source.Divide
}

// Create removes some shadows, and makes a copy's tables in the sink. It comes before Flush.
type Create struct {
	Discard []change.Name
	Tables  []change.Table
}

// RunTasks reads the tasks of a stage from the ledger, reports to TasksRead, and has its order carried out.
type RunTasks struct{ Stage Stage }

// AwaitCatchUp is RunTasks for a catch-up task. While that runs, its entry is reported to CatchUpMoved.
type AwaitCatchUp struct{ Stage Stage }

// FindEnd asks the source where its log ends, and reports to EndFound.
type FindEnd struct{}

// Overtake waits until the live tables are at the present end of the log, and reports to Overtaken.
type Overtake struct{}

// CatchUp applies the log to a copy's tables while the live ones wait. It reports to CaughtUp or Abandon.
type CatchUp struct{ Reading }

// Alter follows a schema change in the sink. It reports to Altered, Refused or Blocked.
type Alter struct {
	Table change.Name // at the source
	change.Alteration
}

// Swap puts a shadow in its table's place. It reports to Swapped or Blocked.
type Swap struct {
	Table  Definition
	Shadow change.Name
	Before change.Table // as the job last wrote it
	// Wait means that the job has nothing else to do, so that it tries until it is no longer blocked.
	Wait bool
}

// Join ends a copy. It is carried out by calling Joined while no table streams.
type Join struct{}

// Resume lets suspended tables catch up. It is carried out by calling Resumed while no table streams.
type Resume struct{}

// Finish ends a job that only copies.
type Finish struct{}

func (Survey) command()       {}
func (Prepare) command()      {}
func (RunTasks) command()     {}
func (AwaitCatchUp) command() {}
func (FindEnd) command()      {}
func (Overtake) command()     {}
func (CatchUp) command()      {}
func (Alter) command()        {}
func (Swap) command()         {}
func (Join) command()         {}
func (Resume) command()       {}
func (Finish) command()       {}

func (RunTasks) background()     {}
func (AwaitCatchUp) background() {}
func (FindEnd) background()      {}
func (Overtake) background()     {}
