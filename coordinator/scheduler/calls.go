package scheduler

import (
	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// Effects is what the scheduler's caller must do: first store the changes, then make the calls.
type Effects struct {
	Changes Records
	Calls   []Call
	Ended   []Task   // for logs and metrics
	Touched []string // jobs whose status may have changed
}

// Call is work that needs the network. The caller answers each exactly once, with the method that
// its type names, and the scheduler asks again if it must.
type Call interface{ call() }

// StartCall asks a reader to run a task. Answer with StartAnswered or StartFailed.
type StartCall struct {
	Reader  Process
	Task    task.ID
	Spec    job.Spec
	Known   offsets.Position
	Resyncs []task.Resync
}

// ReleaseCall asks a reader to stop a task. Answer with ReleaseAnswered or ReleaseFailed.
type ReleaseCall struct {
	Reader Process
	Task   task.ID
	Job    string
}

// ProbeCall asks whether a reader's process still exists. Answer with Probed.
type ProbeCall struct{ Reader Process }

// EvictCall ends the server sessions of a task that is over. Answer with Evicted.
type EvictCall struct {
	Task task.ID
	Spec job.Spec
}

// GuardCall protects the source of a job that no task is watching. Answer with Guarded.
type GuardCall struct {
	Job  uuid.UUID
	Spec job.Spec
}

// DropCall removes what a job made at its source and sink. Answer with Dropped.
type DropCall struct {
	Job  uuid.UUID
	Spec job.Spec
}

func (StartCall) call()   {}
func (ReleaseCall) call() {}
func (ProbeCall) call()   {}
func (EvictCall) call()   {}
func (GuardCall) call()   {}
func (DropCall) call()    {}
