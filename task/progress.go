package task

import "github.com/baton-cdc/baton/offsets"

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
	// MappedValues is a stream task's count, from the ledger, of all unfit values that its job has mapped.
	MappedValues uint64
}

// Result is the last word of a task.
type Result struct {
	Outcome  Outcome
	Err      error // nil for Completed and Released
	Progress Progress
	// SessionsLeft is set if a server could not confirm that the task's sessions are gone.
	SessionsLeft bool
}

// CopyOrder is a stream task's request to have splits run as tasks of their own.
type CopyOrder struct {
	Pending []SplitRef
	// Splits and EstimatedRows describe the whole copy; DoneRows, the splits that are not pending.
	Splits        int
	EstimatedRows uint64
	DoneRows      uint64
}

// SplitRef names a split. Its key range stays in the sink's ledger.
type SplitRef struct {
	Unit Unit
	Path []string // its lineage below the job: copy run, table, split
}
