// Package cutover holds the decisions of `baton cutover`, which makes a job's sink the primary. It is a
// state machine without I/O: the coordinator stores a Record, does the work of its stage, and asks Next
// for the record that follows. The work of every stage is safe to repeat.
//
//	Preparing → Ready → Stopping → Draining → Moving → Trying → Switching → Opening → Retiring → Finishing → Done
//	    │         │         │          │         │        └────┬────┘          ↑
//	    │         │         │          │         │         Retracting ─────────┘ (the sink has been written to)
//	    │         │         └──────────┴─────────┴─────────────┤
//	    └─────────┴──────────────── Cleaning ←──────────── Reopening
//	                                    └→ Undone
//
// Storing Opening is the point of no return. Switching occurs only with a command that switches the
// traffic: the sink takes writes while it runs, and the first of them rules out an undo.
package cutover

import (
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/offsets"
)

// Patience is how long a cutover with that timeout waits for the job or for a lock outside the pause.
func Patience(timeout time.Duration) time.Duration { return max(timeout, 10*time.Second) }

// Stage is the work that a cutover has to do next. The values are stored.
type Stage string

// The stages of a cutover.
const (
	Preparing Stage = "preparing" // do all slow work, while the application runs
	Ready     Stage = "ready"     // wait for the command, which pauses the pool
	Stopping  Stage = "stopping"  // make the source refuse writes
	Draining  Stage = "draining"  // wait until the sink has the last write, and the sequences
	Moving    Stage = "moving"    // fence the job, fix the reverse job's position, and move what is in no log
	Trying    Stage = "trying"    // bring the sink's triggers into action; for Switching, let it take writes and note them
	Switching Stage = "switching" // wait for the command, which switches the traffic
	Opening   Stage = "opening"   // let the sink take writes for good
	Retiring  Stage = "retiring"  // start the sink's events, remove the job from both servers, and store the reverse job's position
	Finishing Stage = "finishing" // start the reverse job, and remove the sink's write block
	Done      Stage = "done"

	Retracting Stage = "retracting" // make the sink refuse writes, unless it has had one
	Reopening  Stage = "reopening"  // let the source take writes again
	Cleaning   Stage = "cleaning"   // remove what Preparing made
	Undone     Stage = "undone"
)

// transitions has the stage that follows each stage's success, and its failure. A stage without the
// latter is repeated until it succeeds.
var transitions = map[Stage]struct{ succeeded, failed Stage }{
	Preparing: {Ready, Cleaning},
	Ready:     {Stopping, Cleaning},
	Stopping:  {Draining, Reopening},
	Draining:  {Moving, Reopening},
	Moving:    {Trying, Reopening},
	Trying:    {Switching, Retracting},
	Switching: {Opening, Retracting},
	Opening:   {succeeded: Retiring},
	Retiring:  {succeeded: Finishing},
	Finishing: {succeeded: Done},

	Retracting: {succeeded: Reopening},
	Reopening:  {succeeded: Cleaning},
	Cleaning:   {succeeded: Undone},
}

// Record is the stored state of one attempt at a cutover. It holds no password.
type Record struct {
	Stage Stage `json:"stage"`
	// Timeout bounds the pause, from Ready to Opening.
	Timeout time.Duration `json:"timeout"`
	// Switches means that the user has a command that switches the traffic, and Switched that it has succeeded.
	Switches bool `json:"switches,omitempty"`
	Switched bool `json:"switched,omitempty"`
	// SourceBlock and SinkBlock name the write blocks. A sink has one only if it has been a primary, or if Switches is set.
	SourceBlock string `json:"source_block"`
	SinkBlock   string `json:"sink_block,omitempty"`
	// Unblock and UnblockSink are the SQL that lifts them.
	Unblock     []string `json:"unblock"`
	UnblockSink []string `json:"unblock_sink,omitempty"`
	Reverse     Reverse  `json:"reverse,omitzero"`

	// Cause is why the attempt was given up. It stays if a write to the sink has overruled that.
	Cause string `json:"cause,omitempty"`
	// Error is why the stage is being repeated.
	Error string `json:"error,omitempty"`
	// Note has a line for each thing that the attempt has left behind.
	Note string `json:"note,omitempty"`
}

// Reverse is the job that streams from the new primary to the old one.
type Reverse struct {
	ID   uuid.UUID `json:"id"`
	Name string    `json:"name"`
	// Spec is the job in its protobuf form, without its URLs.
	Spec []byte `json:"spec"`
	// Position lies after the forward job's last write to the sink, and before the application's first.
	Position offsets.Stored `json:"position,omitzero"`
}

// Wanted reports whether the cutover has a reverse job.
func (r Reverse) Wanted() bool { return r.Name != "" }

// Outcome is the result of a stage's work.
type Outcome struct {
	Failure string // empty if it succeeded
	// Position is the reverse job's, from Moving.
	Position offsets.Position
	// Written is from Retracting, and means that the application has written to the sink.
	Written bool
	Note    string
}

// Next returns the record that follows the work of r's stage.
func (r Record) Next(outcome Outcome) Record {
	next := transitions[r.Stage]
	switch {
	case r.Over():
		return r
	case outcome.Failure != "" && r.Stage.Undoable():
		r.Stage, r.Cause = next.failed, outcome.Failure
		return r
	case outcome.Failure != "":
		r.Error = outcome.Failure
		return r
	}
	switch r.Stage {
	case Moving:
		r.Reverse.Position.Position = outcome.Position
	case Trying:
		if !r.Switches {
			next.succeeded = Opening
		}
	case Switching:
		r.Switched = true
	case Retracting:
		if outcome.Written {
			next.succeeded = Opening
		}
	}
	r.Stage, r.Error, r.Note = next.succeeded, "", strings.TrimSpace(r.Note+"\n"+outcome.Note)
	return r
}

// Undoable reports whether a failure in this stage turns the cutover back. Such a stage also ends at
// the timeout, and when the command or the coordinator is gone.
func (s Stage) Undoable() bool { return transitions[s].failed != "" }

// Over reports whether the attempt has ended, or there is none.
func (r Record) Over() bool { return r.Stage == "" || r.Stage == Done || r.Stage == Undone }

// HoldsJob reports whether the job must have no task.
func (r Record) HoldsJob() bool {
	switch r.Stage {
	case Moving, Trying, Switching, Retracting, Opening, Retiring, Finishing, Done:
		return true
	default:
		return false
	}
}

var activities = map[Stage]string{
	Preparing:  "preparing, while the application runs",
	Ready:      "ready to stop writes",
	Stopping:   "stopping writes at the source",
	Draining:   "draining the job and moving sequences",
	Moving:     "fencing the job out of the sink",
	Trying:     "letting the sink take writes",
	Switching:  "switching the traffic",
	Opening:    "making the sink the primary",
	Retiring:   "removing the job from both servers",
	Finishing:  "finishing",
	Done:       "done",
	Retracting: "undoing: stopping writes at the sink",
	Reopening:  "undoing: letting the source take writes",
	Cleaning:   "undoing: removing what was prepared",
	Undone:     "undone",
}

// Activity describes the stage to a user.
func (s Stage) Activity() string { return activities[s] }
