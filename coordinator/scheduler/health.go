package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
)

const (
	// stalledAfter is how long a job that has work to do may get nowhere.
	stalledAfter = 20 * time.Second
	// highLag is the lag from which a job that moves still needs a look.
	highLag = time.Minute
)

// Health says whether a job needs attention.
type Health string

// The healths of a job, worst first.
const (
	HealthFailed  Health = "failed"  // it has an error that needs a person
	HealthStalled Health = "stalled" // it has work to do, and gets nowhere
	HealthWarning Health = "warning" // it is far behind, lacks a table, or is not running for now
	HealthPaused  Health = "paused"
	HealthOK      Health = "ok"
)

// health also gives a reason, unless the job's standing or its error is all there is to say.
func (j *jobState) health(now time.Time) (health Health, reason string) {
	switch {
	case j.Cutover.Error != "":
		return HealthStalled, "its cutover cannot go on"
	case j.Cutover.HoldsJob():
		return HealthOK, ""
	case j.Standing == Failed, j.Standing != Active && j.Error != "":
		return HealthFailed, ""
	case j.Standing == Paused:
		return HealthPaused, ""
	case j.Standing != Active:
		return HealthOK, ""
	}
	lag, known := j.lag(now)
	idle := now.Sub(j.movedAt)
	switch {
	case idle >= stalledAfter:
		return HealthStalled, fmt.Sprint("no progress for ", idle.Truncate(time.Second))
	case j.Error != "":
		return HealthWarning, "it is trying again after an error"
	case j.stream.task == nil:
		return HealthWarning, "it has no reader"
	case j.hasTable(task.TableProblem):
		return HealthWarning, "some tables are not replicated"
	case j.hasTable(task.TableBlocked):
		return HealthWarning, "some tables are blocked in the sink"
	case known && lag >= highLag:
		return HealthWarning, fmt.Sprint("the sink is ", lag.Truncate(time.Second), " behind")
	case !known && j.streaming() && j.Spec.Mode != job.Snapshot:
		return HealthWarning, "its lag is unknown"
	}
	return HealthOK, ""
}

func (j *jobState) hasTable(state task.TableState) bool {
	return slices.ContainsFunc(j.Tables.Notes, func(note task.TableNote) bool { return note.State == state })
}

func (j *jobState) streaming() bool {
	return j.stream.task != nil && j.stream.task.progress.Phase == task.Streaming
}

// moved reports whether a task's latest report shows that its job is getting on, or has nothing to do.
func (t *taskState) moved(before task.Progress) bool {
	latest := t.progress
	if t.ID.Unit != task.Stream {
		// A copy must not hide that the other tables are stuck. A build has no rows to show, and its
		// own timeout ends it if the sink is not working on it.
		return !t.unit.job.streaming() && (t.unit.Builds || latest.Rows > before.Rows || latest.Advanced)
	}
	committed := latest.Position != nil && before.Position != nil && !before.Position.Covers(latest.Position)
	return committed || latest.Rows > before.Rows || t.measuresLag() && latest.Lag == 0
}
