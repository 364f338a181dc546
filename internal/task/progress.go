package task

import (
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/offsets"
)

// Outcome is how a task ended. The values are stored, and shown by `baton tasks`.
type Outcome string

// The ways in which a task ends.
const (
	Completed    Outcome = "completed"
	Released     Outcome = "released"
	SetupTimeout Outcome = "setup_timeout"
	TaskTimeout  Outcome = "task_timeout"
	Interrupted  Outcome = "interrupted" // by a transient error
	Failed       Outcome = "failed"      // with an error that needs a person
	Fenced       Outcome = "fenced"
	Reaped       Outcome = "reaped"
	Outranked    Outcome = "outranked" // a stream found its unit claimed by a generation at least as high
)

// Phase is what a running task is doing.
type Phase uint8

// The phases of a stream task, in order. A split task is always Copying.
const (
	Starting Phase = iota
	Copying
	CatchingUp
	Streaming
)

// Progress is a task's report on itself.
type Progress struct {
	Phase    Phase
	Detail   string           // what it is doing or waiting for, if the phase does not say
	Position offsets.Position // the checkpoint; nil if there is none
	Rows     uint64           // rows copied by a split, or changes applied by a stream
	// Advanced is set once the task has made something durable or found itself level with the
	// source, which shows that whatever ended its predecessors has passed.
	Advanced      bool
	LagBytes      uint64
	RetainedBytes uint64
	// Lag is the age of the oldest change that the sink lacks: zero when it lacks none.
	Lag time.Duration
	// LagUnknown is set, and Lag is zero, until the task has found that out.
	LagUnknown bool
	// Tables is in order of name, and is replaced whole, never modified.
	Tables []TableNote
	// TablesOmitted counts the notes that did not fit in the report to the coordinator.
	TablesOmitted int
	// Repairs has what the last repair wrote to each table that has not been copied since. It is replaced
	// whole, and is sent only in answer to a Sync.
	Repairs map[change.Name]Repair
	// MappedValues is a stream task's count, from the ledger, of all unfit values that its job has mapped.
	MappedValues uint64
}

// BlockedBy stands in a Detail before the session of the sink that the task is waiting for.
const BlockedBy = "blocked by "

// Result is the last word of a task.
type Result struct {
	Outcome  Outcome
	Err      error // nil for Completed and Released
	Progress Progress
	// SessionsLeft is set if a server could not confirm that the task's sessions are gone.
	SessionsLeft bool
	// EndedAt is by the reader's clock, and is not sent. The lag grows from then until the result is.
	EndedAt time.Time
}

// CopyOrder is a stream task's request to have splits run as tasks of their own.
type CopyOrder struct {
	Pending []SplitRef
	// Splits and EstimatedRows describe the whole copy; DoneRows, the splits that are not pending.
	Splits        int
	EstimatedRows uint64
	DoneRows      uint64
	Tables        []TableCopy
}

// TableCopy is the progress of one table's copy. In a CopyOrder, Rows and SplitsDone cover the
// splits that are not pending.
type TableCopy struct {
	Table               string // as in Path[1] of its splits
	Rows, EstimatedRows uint64
	Splits, SplitsDone  int
}

// SplitRef names a split. Its key range stays in the sink's ledger.
type SplitRef struct {
	Unit Unit
	Path []string // its lineage below the job: copy run, table, split
}

// TableState is why a table of a job is not simply streaming.
type TableState string

// The states of a TableNote.
const (
	TableCopying TableState = "copying" // or waiting to be copied; the sink may show its old rows meanwhile
	TableProblem TableState = "problem" // it matches the job, and cannot be replicated
	TableLeft    TableState = "left"    // it is gone from the source or the job, and stays in the sink
	// TableLacksIndex is for a table whose rows are replicated, but that lacks an index which the sink would not take.
	TableLacksIndex TableState = "lacks_index"
	// TableLacksObject is the same for any other part of the schema. What belongs to no table is noted under *.*.
	TableLacksObject TableState = "lacks_object"
	// TableBlocked is for a table that waits to be altered or swapped, while another session of the sink is in the way.
	TableBlocked TableState = "blocked"
)

// TableNote is a stream's report on one table.
type TableNote struct {
	Table  change.Name
	State  TableState
	Reason string // for a problem, with its fix
}

// Resync is an operator's request to copy a table again.
type Resync struct {
	// Serial grows with each request. The sink's ledger has the highest that was taken up.
	Serial uint64
	// Table is zero for the whole job, which then also starts from a new position unless it is to be repaired.
	Table change.Name
	// Repair asks for the rows that differ to be written in place, instead of a new copy.
	Repair bool `json:",omitempty"`
}
