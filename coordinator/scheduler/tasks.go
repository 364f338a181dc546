package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// taskState is a task that owns its unit.
type taskState struct {
	Task
	unit       *unitState
	reader     *readerState
	started    bool // its reader is known to have claimed it
	progress   task.Progress
	reportedAt time.Time // zero until its first report
	adopted    bool      // it ran under an earlier coordinator
}

func (t *taskState) releasing() bool { return t.Handoff.Reason != "" }

// live returns the task if it still owns its unit. Every event about a task passes this
// comparison, which is what makes a late or repeated one harmless.
func (s *Scheduler) live(id task.ID) *taskState {
	if t := s.tasks[id.Generation]; t != nil && t.ID == id {
		return t
	}
	return nil
}

func (s *Scheduler) attach(u *unitState, r *readerState, record Task) *taskState {
	t := &taskState{Task: record, unit: u, reader: r}
	u.task, r.tasks[t.ID.Generation], s.tasks[t.ID.Generation] = t, t, t
	if u.Unit != task.Stream {
		r.splits++
		u.job.admitted[u.Unit] = u
	}
	return t
}

func (s *Scheduler) detach(t *taskState) {
	t.unit.task = nil
	delete(t.reader.tasks, t.ID.Generation)
	delete(s.tasks, t.ID.Generation)
	if t.ID.Unit != task.Stream {
		t.reader.splits--
	}
}

// adopt takes up a stored task where the last coordinator left it.
func (s *Scheduler) adopt(record Task) {
	j := s.jobs[record.ID.Job]
	if j == nil {
		return
	}
	if record.Outcome != "" {
		s.evict(j, &orphan{Task: record})
		return
	}
	u := j.stream
	if record.ID.Unit != task.Stream {
		if u = j.splits[record.ID.Unit]; u == nil {
			u = j.addSplit(Split{Job: j.ID, Unit: record.ID.Unit, Path: record.Path, Root: record.Root})
		}
	}
	r := s.reader(record.Reader)
	if r == nil {
		s.end(s.attach(u, &readerState{tasks: map[task.Generation]*taskState{}}, record), task.Reaped, "the reader is not registered", true)
		return
	}
	t := s.attach(u, r, record)
	t.adopted = true
	if record.ID.Unit == task.Stream {
		// A crash can fall between storing the job with its next owner, and storing the change of tasks.
		j.Owner = Owner{Reader: r.Name, Generation: record.ID.Generation}
	}
	switch {
	case t.releasing():
		s.askToRelease(t)
	case t.outdated():
		s.release(t, Handoff{Reason: specChanged})
	default:
		s.askToStart(t)
	}
}

func (s *Scheduler) askToStart(t *taskState) {
	if s.live(t.ID) == nil || t.started || t.releasing() {
		return
	}
	j := t.unit.job
	spec := j.Spec
	spec.SetupTimeout = j.setupTimeout()
	call := StartCall{Reader: t.reader.Process, Task: t.ID, Spec: spec, Known: j.Position.Position}
	// A task that serves a whole copy run must not be stopped again by a table that has since been resynced.
	if t.ID.Unit == task.Stream || t.unit.Builds {
		call.Resyncs = j.Resyncs
	}
	s.call(call)
}

// StartAnswered answers a StartCall. Not accepted means that the task never ran and never will.
func (s *Scheduler) StartAnswered(id task.ID, accepted bool) {
	switch t := s.live(id); {
	case t == nil:
	case accepted:
		s.markStarted(t)
	default:
		s.end(t, task.Released, "it was released before it started", false)
	}
}

// StartFailed answers a StartCall whose fate is unknown.
func (s *Scheduler) StartFailed(id task.ID, cause error) {
	if t := s.live(id); t != nil && !t.started {
		t.progress.Detail = "cannot reach reader " + t.Reader.Name + " at " + t.reader.Address + ": " + cause.Error()
		s.after(firstBackoff, func() { s.askToStart(t) })
	}
}

func (s *Scheduler) markStarted(t *taskState) {
	if t.started {
		return
	}
	t.started, t.progress.Detail = true, ""
	if j := t.unit.job; t.ID.Unit == task.Stream {
		j.lastStarted = Owner{Reader: t.Reader.Name, Generation: t.ID.Generation}
		s.touch(j)
	}
}

// release begins a handoff. The unit keeps its owner until the reader confirms, dies or falls silent.
func (s *Scheduler) release(t *taskState, handoff Handoff) {
	if t == nil || t.releasing() {
		return
	}
	t.Handoff = handoff
	s.saveTask(t.Task)
	s.touch(t.unit.job)
	s.askToRelease(t)
}

func (s *Scheduler) askToRelease(t *taskState) {
	if s.live(t.ID) != nil {
		s.call(ReleaseCall{Reader: t.reader.Process, Task: t.ID, Job: t.unit.job.Spec.Name})
	}
}

// ReleaseAnswered answers a ReleaseCall. The result has no outcome if the task never ran.
func (s *Scheduler) ReleaseAnswered(id task.ID, result task.Result) {
	switch t := s.live(id); {
	case t == nil:
	case result.Outcome == "":
		s.end(t, task.Released, "", false)
	default:
		s.report(t, result)
	}
}

// ReleaseFailed answers a ReleaseCall whose fate is unknown.
func (s *Scheduler) ReleaseFailed(id task.ID) {
	if t := s.live(id); t != nil {
		s.after(firstBackoff, func() { s.askToRelease(t) })
	}
}

func (s *Scheduler) report(t *taskState, result task.Result) {
	s.markStarted(t)
	s.takeProgress(t, result.Progress)
	j := t.unit.job
	if t.progress.Advanced {
		s.recovered(t.unit)
	}
	if t.ID.Unit == task.Stream {
		j.MappedValues = max(j.MappedValues, t.progress.MappedValues)
		// Until a task has taken up a resync of the job, it repeats the void position in the ledger.
		if t.progress.Advanced || j.restartedAt() == 0 {
			s.reached(j, t.ID.Generation, t.progress.Position)
		}
		// A task that is still starting has yet to read what its predecessor knew.
		if t.progress.Phase != task.Starting || len(t.progress.Tables) > 0 {
			s.noteTables(j, TableNotes{Notes: t.progress.Tables, Omitted: t.progress.TablesOmitted})
		}
	}
	if result.Outcome == "" {
		return
	}
	reason := ""
	if result.Err != nil {
		reason = result.Err.Error()
	}
	s.end(t, result.Outcome, reason, result.SessionsLeft)
}

// Synced takes a stream task's answer to a wait, which is newer than its last heartbeat.
func (s *Scheduler) Synced(id task.ID, position offsets.Position, tables TableNotes) {
	if j := s.jobs[id.Job]; j != nil {
		s.reached(j, id.Generation, position)
		if s.live(id) != nil {
			s.noteTables(j, tables)
		}
	}
}

func (s *Scheduler) noteTables(j *jobState, tables TableNotes) {
	if tables.Omitted != j.Tables.Omitted || !slices.Equal(tables.Notes, j.Tables.Notes) {
		j.Tables = tables
		s.saveJob(j)
	}
}

// reached moves a job's position forward. Most moves are not stored, since the sink's ledger has them.
func (s *Scheduler) reached(j *jobState, by task.Generation, position offsets.Position) {
	if position == nil || by < j.restartedAt() {
		return
	}
	known := j.Position.Position
	if known != nil && known.Covers(position) {
		return
	}
	j.Position = offsets.Stored{Position: position}
	if known == nil || s.now.Sub(j.savedAt) >= saveInterval {
		s.saveJob(j)
	}
}

// recovered forgets a unit's failures, now that one of its tasks has got somewhere.
func (s *Scheduler) recovered(u *unitState) {
	u.failures = 0
	j := u.job
	if j.Standing == Active && j.Error != "" && j.ErrorUnit == u.Unit {
		j.Error = ""
		s.saveJob(j)
	}
	if u.Unit == task.Stream && j.SetupTimeouts > 0 {
		j.SetupTimeouts = 0
		s.saveJob(j)
	}
}

// end takes the unit from its task, and decides what follows.
func (s *Scheduler) end(t *taskState, outcome task.Outcome, reason string, orphaned bool) {
	u, j := t.unit, t.unit.job
	s.detach(t)
	if outcome == task.Released {
		reason = cmp.Or(t.Handoff.Reason, reason, "it was released on its reader")
	}
	t.Outcome, t.Reason, t.EndedAt, t.Orphaned = outcome, reason, s.now, orphaned
	t.Position = offsets.Stored{Position: t.progress.Position}
	s.saveTask(t.Task)
	s.effects.Ended = append(s.effects.Ended, t.Task)
	if orphaned {
		s.evict(j, &orphan{Task: t.Task})
	}
	if t.measuresLag() {
		j.CurrentAt = t.currentAt()
	}
	u.next = t.Handoff
	s.conclude(t)
	s.saveJob(j)
	if u.Unit != task.Stream {
		s.freeSplit(u)
	}
	s.schedule(u)
	s.tryDrop(j)
}

// conclude applies the outcome of a task to its job.
func (s *Scheduler) conclude(t *taskState) {
	u, j := t.unit, t.unit.job
	if t.Outcome == task.Completed {
		s.complete(t)
		return
	}
	// After a change of credentials, say, or a resync, only the successor's failure counts.
	if !u.wanted() || t.outdated() {
		return
	}
	switch t.Outcome {
	case task.Released, task.Reaped:
	case task.SetupTimeout:
		j.SetupTimeouts++
	case task.Outranked:
		s.outrank(j, fmt.Sprintf("the sink's ledger has generation %d or a higher one, which this coordinator has only just issued", t.ID.Generation))
	case task.Failed:
		s.fail(j, cmp.Or(t.Reason, string(t.Outcome)))
	default:
		s.setError(j, cmp.Or(t.Reason, string(t.Outcome)))
		j.ErrorUnit = u.Unit
		s.retryLater(u)
	}
}

func (s *Scheduler) complete(t *taskState) {
	u, j := t.unit, t.unit.job
	s.recovered(u)
	switch {
	case u.Unit != task.Stream:
		s.completeSplit(t)
	case j.Standing != Dropping:
		j.Error = ""
		s.setStanding(j, Completed)
	}
}
