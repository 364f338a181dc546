package scheduler

import (
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/cutover"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// MaxPathDepth limits a task's path, the job's name included.
const MaxPathDepth = 8

// Standing says whether a job should be running, and if not, why.
type Standing string

// The standings of a job.
const (
	Active    Standing = "active"
	Paused    Standing = "paused"
	Failed    Standing = "failed"
	Completed Standing = "completed"
	Dropping  Standing = "dropping"
	CutOver   Standing = "cut over"
)

// Job is the stored state of a job.
type Job struct {
	ID       uuid.UUID `json:"id"`
	Spec     job.Spec  `json:"-"`
	Standing Standing  `json:"standing"`
	// Error stands until the unit that raised it advances, or the job is resumed.
	Error         string          `json:"error,omitempty"`
	ErrorUnit     task.Unit       `json:"error_unit,omitempty"`
	Position      offsets.Stored  `json:"position"`
	Root          task.Generation `json:"root"`          // of the stream's family
	Owner         Owner           `json:"owner"`         // the stream's current or last task
	Next          Handoff         `json:"next,omitzero"` // where the stream should go, while it has no owner
	SetupTimeouts uint32          `json:"setup_timeouts,omitempty"`
	Order         OrderID         `json:"order"` // the copy order being carried out
	Copy          Copy            `json:"copy"`
	MappedValues  uint64          `json:"mapped_values,omitempty"`
	// Outdated is the highest generation that was issued before the last change of settings or resync.
	Outdated task.Generation `json:"outdated,omitempty"`
	Resyncs  []task.Resync   `json:"resyncs,omitempty"` // oldest first; replaced whole, never modified
	Tables   TableNotes      `json:"tables,omitzero"`
	// Outranked says how the job is known to have gone on past this record. Only Adopt clears it.
	Outranked string `json:"outranked,omitempty"`
	// LastError outlasts Error.
	LastError   string    `json:"last_error,omitempty"`
	LastErrorAt time.Time `json:"last_error_at,omitzero"`
	// CurrentAt is when the sink was last known to hold all that the source had. It is zero while
	// a task measures the lag, and until one has.
	CurrentAt time.Time `json:"current_at,omitzero"`
	// Cutover is the latest attempt at one.
	Cutover cutover.Record `json:"cutover,omitzero"`
}

// TableNotes is a stream's report on its tables.
type TableNotes struct {
	Notes   []task.TableNote `json:"notes"`
	Omitted int              `json:"omitted,omitempty"`
}

// Owner names a task as an operator sees it.
type Owner struct {
	Reader     string          `json:"reader"`
	Generation task.Generation `json:"generation"`
}

// OrderID tells one copy order from another.
type OrderID struct {
	Generation task.Generation `json:"generation"`
	Sequence   uint64          `json:"sequence"`
}

// Copy is the progress of a job's copy.
type Copy struct {
	Splits        uint32 `json:"splits"`
	SplitsDone    uint32 `json:"splits_done"`
	Rows          uint64 `json:"rows"`
	EstimatedRows uint64 `json:"estimated_rows"`
}

// Split is the stored state of a split that was ordered and has not completed.
type Split struct {
	Job    uuid.UUID       `json:"job"`
	Unit   task.Unit       `json:"unit"`
	Path   []string        `json:"path"`
	Root   task.Generation `json:"root"`
	Order  OrderID         `json:"order"`
	Builds bool            `json:"builds,omitempty"` // keys or indexes, so it is no part of the copy's progress
	Gone   bool            `json:"-"`                // delete the record
}

// TableCopy is the stored progress of one table's copy. It is a record of its own, so that the end
// of a split costs the same however many tables the job has.
type TableCopy struct {
	Job      uuid.UUID      `json:"job"`
	Progress task.TableCopy `json:"progress"`
	Gone     bool           `json:"-"` // delete the record
}

// Process is one run of a reader.
type Process struct {
	Name        string `json:"name"`
	Incarnation string `json:"incarnation"`
	Address     string `json:"address"`
}

// Reader is the stored state of a reader.
type Reader struct {
	Process
	Draining bool `json:"draining,omitempty"`
	Gone     bool `json:"-"` // delete the record
}

// Task is one assignment of a unit to a reader. Its ID is also its cancel handle.
type Task struct {
	ID        task.ID         `json:"id"`
	Reader    Process         `json:"reader"`
	Root      task.Generation `json:"root"`
	Path      []string        `json:"path"`
	StartedAt time.Time       `json:"started_at"`
	// Handoff is set before the reader is asked to release the task.
	Handoff  Handoff        `json:"handoff,omitzero"`
	Outcome  task.Outcome   `json:"outcome,omitempty"` // empty while it owns the unit
	Reason   string         `json:"reason,omitempty"`
	Position offsets.Stored `json:"position,omitzero"`
	EndedAt  time.Time      `json:"ended_at,omitzero"`
	// Orphaned is set while the reaper has yet to end the task's server sessions.
	Orphaned bool `json:"orphaned,omitempty"`
}

// Handoff says why a task is being released, and where its unit should go.
type Handoff struct {
	Reason string `json:"reason"`
	To     string `json:"to,omitempty"`
	Avoid  string `json:"avoid,omitempty"`
}

// Records is either all that a scheduler needs to resume, or the part of it that has changed.
// Changes may be stored in several steps, in the order of these fields: a scheduler can resume
// from any prefix, as long as each record is stored whole.
type Records struct {
	Issued  task.Generation // zero if unchanged
	Splits  []Split
	Jobs    []Job
	Tasks   []Task
	Readers []Reader
	Copies  []TableCopy
	Dropped []uuid.UUID // jobs of which every record is to be deleted
}

// Empty reports whether there is nothing to store.
func (r Records) Empty() bool {
	return r.Issued == 0 && len(r.Splits)+len(r.Jobs)+len(r.Tasks)+len(r.Readers)+len(r.Copies)+len(r.Dropped) == 0
}
