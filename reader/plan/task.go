package plan

import (
	"encoding/json"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

// Task is the ledger entry of a task of a run. The task records its results in it:
//
//   - Copying: Rows and, if it is Exact, each table's Boundary.
//   - Repairing: each table's Boundary, if the job follows the log, and Repaired.
//   - Indexing: each table's MissingIndexes.
//   - Replaying and CatchingUp: the checkpoint.
//
// In any stage it may give up tables.
type Task struct {
	Format int       `json:"format"`
	Unit   task.Unit `json:"-"`
	Path   []string  `json:"path"`
	Stage  Stage     `json:"stage"`
	Set
	// Ranges has the keys to copy, for each of the tables.
	Ranges []Range `json:"ranges,omitempty"`
	// CopyBytes is the rough size of all that the run copies.
	CopyBytes int64 `json:"copy_bytes,omitempty"`
	// Exact asks a copy for a snapshot boundary, because changes cannot be applied twice to its tables.
	Exact bool `json:"exact,omitempty"`
	// Packed marks a split of small tables that, unlike those of a group, do not depend on each other.
	Packed bool `json:"packed,omitempty"`
	// Resynced is the stream's, and tells the task which requests are new.
	Resynced uint64 `json:"resynced,omitempty"`

	Done    bool      `json:"done,omitempty"`
	Rows    uint64    `json:"rows,omitempty"`
	Mapped  uint64    `json:"mapped,omitempty"`
	GivenUp []Removal `json:"given_up,omitempty"`

	versions versions
	// ignoresOrders is set by the migration of a task that lacks Resynced and its tables' final names.
	ignoresOrders bool
}

// Truncating is the stage only of a task, which comes before the splits of a copy into a sink of events.
const Truncating Stage = "truncating"

// Range is a change.Range without its table.
type Range struct {
	Lower         change.Row `json:"lower,omitempty"`
	Upper         change.Row `json:"upper,omitempty"`
	EstimatedRows uint64     `json:"estimated_rows"`
	// Rows is how many were copied, in a split that is Packed.
	Rows uint64 `json:"rows,omitempty"`
}

// OpenTask takes over the entry that a task has claimed.
func OpenTask(entry ledger.Entry) (*Task, error) {
	t, err := readTask(entry)
	if err != nil {
		return nil, err
	}
	return &t, t.versions.load(entry, t.definitions)
}

// Entry returns the task's ledger entry.
func (t *Task) Entry() (entry ledger.Entry, err error) {
	entry.Unit, t.Format = t.Unit, format
	if entry.Definitions, err = t.versions.changes(t.definitions); err != nil {
		return entry, err
	}
	entry.State, err = json.Marshal(t)
	return entry, err
}

// Stored reports that an entry of the task is durable.
func (t *Task) Stored(entry ledger.Entry) { t.versions.stored(entry) }

// SetBoundary records the snapshot from which all of the task's tables have their rows.
func (t *Task) SetBoundary(boundary source.Boundary) {
	for i := range t.Tables {
		t.Tables[i].Boundary = boundary
	}
}

// GiveUp leaves a table to the next run, with the rest of its group, and of its split unless that is
// Packed. It removes them from Tables.
func (t *Task) GiveUp(removal Removal) {
	before := slices.Clone(t.Tables)
	if len(t.remove(removal.Name)) == 0 {
		return
	}
	t.GivenUp = append(t.GivenUp, removal)
	if t.Packed {
		var kept []Range
		for i := range before {
			if t.find(before[i].Name) != nil {
				kept = append(kept, t.Ranges[i])
			}
		}
		t.Ranges = kept
	} else if t.Stage == Copying {
		for _, other := range t.Tables {
			t.GivenUp = append(t.GivenUp, removal.takesAlong(other.Name))
		}
		t.Tables = nil
	}
}

// GiveUpAll is for a task that cannot work, because the definition of one of its tables has changed.
func (t *Task) GiveUpAll() {
	for len(t.Tables) > 0 {
		t.GiveUp(Removal{t.Tables[0].Name, source.ErrChanged.Error(), Repair})
	}
}

// Abandon gives up the tables that cannot go on after an error from the log or the sink. It returns any other error.
func (t *Task) Abandon(cause error) error {
	removals, err := t.lost(cause)
	for _, removal := range removals {
		t.GiveUp(removal)
	}
	return err
}

// TakeOrders gives up the tables that the job file or a new resync request forbids going on with. The
// stream has done the same, but still orders a task that has other tables too.
func (t *Task) TakeOrders(j Job) {
	if t.ignoresOrders {
		return
	}
	for _, removal := range j.overrule(t.Tables, t.Resynced, func(table *Table) bool { return table.InPlace }) {
		t.GiveUp(removal)
	}
	j.redact(&t.Set)
}
