// Package claim decides which tasks a reader runs. It has no I/O, clock or goroutine, so each
// decision is one step under whatever lock its caller holds.
package claim

import (
	"cmp"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/task"
)

// maxTombstones bounds the memory that releases of unknown generations can take.
const maxTombstones = 1024

// Work is a task's source session, sink writer and cancel function. No method may block or call the Table.
type Work interface {
	// Launch begins the work, which is over when Table.Ended is called.
	Launch()
	// Cancel asks launched work to stop. It can be called more than once.
	Cancel()
	// Finish is called last, exactly once, even if the work was never launched.
	Finish(task.Result)
	Progress() task.Progress
}

// Claim is one task, from its start until the coordinator has stored its result.
type Claim[W Work] struct {
	ID     task.ID
	Job    string
	Work   W
	Result task.Result // without an outcome until the task has ended

	launched bool
}

// Ended reports whether the task has stopped for good.
func (c *Claim[W]) Ended() bool { return c.Result.Outcome != "" }

// tombstone refuses a start that its release has overtaken.
type tombstone struct {
	job        string
	generation task.Generation
}

// Table holds a reader's claims. The zero value is empty and has no lease.
type Table[W Work] struct {
	claims     []*Claim[W] // by generation
	tombstones []tombstone // oldest first
	roster     task.Roster
	leaseEnd   time.Time
}

// Start claims a unit for id, and reports whether that task runs or has run here. It calls prepare
// only for a new claim. The work is launched once every older generation of the unit has ended.
func (t *Table[W]) Start(job string, id task.ID, prepare func() W) bool {
	for _, other := range t.claims {
		if other.ID == id {
			return true
		}
		if sameUnit(other.ID, id) && other.ID.Generation > id.Generation {
			return false
		}
	}
	if t.roster.Stale(id) || slices.Contains(t.tombstones, tombstone{job, id.Generation}) {
		return false
	}
	at, _ := slices.BinarySearchFunc(t.claims, id.Generation, func(c *Claim[W], generation task.Generation) int {
		return cmp.Compare(c.ID.Generation, generation)
	})
	t.claims = slices.Insert(t.claims, at, &Claim[W]{ID: id, Job: job, Work: prepare()})
	for _, older := range t.claims[:at] {
		if sameUnit(older.ID, id) {
			t.stop(older)
		}
	}
	t.launchNext(id)
	return true
}

// Find returns the claim of that generation, or nil.
func (t *Table[W]) Find(job string, generation task.Generation) *Claim[W] {
	for _, c := range t.claims {
		if c.ID.Generation == generation && c.Job == job {
			return c
		}
	}
	return nil
}

// Release stops exactly that generation, and returns its claim for the caller to wait on. If there
// is none it returns nil, and the generation will never start here.
func (t *Table[W]) Release(job string, generation task.Generation) *Claim[W] {
	if c := t.Find(job, generation); c != nil {
		t.stop(c)
		return c
	}
	if stone := (tombstone{job, generation}); t.mayYetStart(generation) && !slices.Contains(t.tombstones, stone) {
		t.tombstones = append(t.tombstones[max(len(t.tombstones)+1-maxTombstones, 0):], stone)
	}
	return nil
}

// ReleaseAll stops every task.
func (t *Table[W]) ReleaseAll() {
	for _, c := range t.claims {
		t.stop(c)
	}
}

// Ended records that launched work has stopped and left nothing behind.
func (t *Table[W]) Ended(id task.ID, result task.Result) {
	for _, c := range t.claims {
		if c.ID == id && !c.Ended() {
			c.finish(result)
			t.launchNext(id)
			break
		}
	}
	t.forgetStale()
}

// Renew takes the coordinator's answer to the latest heartbeat. The tasks that it no longer assigns
// are stopped in the same step, so none of them gets the use of the new lease.
func (t *Table[W]) Renew(roster task.Roster, leaseEnd time.Time) {
	t.roster, t.leaseEnd = roster, leaseEnd
	for _, c := range t.claims {
		if roster.Stale(c.ID) {
			t.stop(c)
		}
	}
	t.forgetStale()
	t.tombstones = slices.DeleteFunc(t.tombstones, func(stone tombstone) bool { return !t.mayYetStart(stone.generation) })
}

// Leased reports whether tasks may open connections.
func (t *Table[W]) Leased(now time.Time) bool { return now.Before(t.leaseEnd) }

// Reports lists the progress of running tasks, and results that the coordinator may not have stored.
func (t *Table[W]) Reports() []task.Report {
	reports := make([]task.Report, len(t.claims))
	for i, c := range t.claims {
		reports[i] = task.Report{ID: c.ID, Result: c.Result}
		if !c.Ended() {
			reports[i].Progress = c.Work.Progress()
		}
	}
	return reports
}

// Idle reports whether every task has ended.
func (t *Table[W]) Idle() bool {
	return !slices.ContainsFunc(t.claims, func(c *Claim[W]) bool { return !c.Ended() })
}

// Len counts all that the table remembers: claims and tombstones.
func (t *Table[W]) Len() int { return len(t.claims) + len(t.tombstones) }

func (t *Table[W]) stop(c *Claim[W]) {
	switch {
	case c.Ended():
	case c.launched:
		c.Work.Cancel()
	default:
		c.finish(task.Result{Outcome: task.Released})
	}
}

func (c *Claim[W]) finish(result task.Result) {
	c.Result = result
	c.Work.Finish(result)
}

// launchNext launches the unit's oldest claim that has not ended, unless that is already running.
func (t *Table[W]) launchNext(unit task.ID) {
	for _, c := range t.claims {
		if sameUnit(c.ID, unit) && !c.Ended() {
			if !c.launched {
				c.launched = true
				c.Work.Launch()
			}
			return
		}
	}
}

// forgetStale drops the ended claims whose repeated start the roster can refuse in their place.
func (t *Table[W]) forgetStale() {
	t.claims = slices.DeleteFunc(t.claims, func(c *Claim[W]) bool { return c.Ended() && t.roster.Stale(c.ID) })
}

func (t *Table[W]) mayYetStart(generation task.Generation) bool {
	return generation > t.roster.Issued ||
		slices.ContainsFunc(t.roster.Assigned, func(id task.ID) bool { return id.Generation == generation })
}

func sameUnit(a, b task.ID) bool { return a.Job == b.Job && a.Unit == b.Unit }
