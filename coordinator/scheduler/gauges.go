package scheduler

import (
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

const (
	rateSeconds = 5
	// reportLifetime is how long a report stands for the present. Readers send two a second.
	reportLifetime = 2 * time.Second
)

// gauges are a job's measurements. They are not stored, since the next report renews them.
type gauges struct {
	log             source.Backlog
	copied, applied uint64
	rate            meter
	// movedAt is when the job last got on or had nothing to do, or else when it was last set going.
	movedAt time.Time
}

// watched reports whether the job has a stream task that is past its setup, and so watches the source.
func (j *jobState) watched() bool {
	return j.stream.task != nil && j.stream.task.progress.Phase != task.Starting
}

// measuresLag reports whether the task's own figure can be trusted. A lag of zero counts only
// from a task that has got somewhere.
func (t *taskState) measuresLag() bool {
	if t.ID.Unit != task.Stream || t.unit.job.Spec.Mode == job.Snapshot || t.progress.LagUnknown {
		return false
	}
	return t.progress.Lag > 0 || t.progress.Phase >= task.CatchingUp && t.progress.Advanced
}

// lag goes on growing while no task measures it, or its reader is silent. It is unknown if no
// task has measured it yet, or the last measurement was lost with a coordinator.
func (j *jobState) lag(now time.Time) (lag time.Duration, known bool) {
	if t := j.stream.task; t != nil && t.measuresLag() {
		if now.Sub(t.reader.lastSeen) > reportLifetime {
			return now.Sub(t.currentAt()), true
		}
		return t.progress.Lag, true
	}
	if j.CurrentAt.IsZero() {
		return 0, false
	}
	// The time may be from another coordinator's clock.
	return max(now.Sub(j.CurrentAt), 0), true
}

// currentAt is when the sink last lacked nothing, by the report of a task that measures the lag.
func (t *taskState) currentAt() time.Time { return t.reportedAt.Add(-t.progress.Lag) }

// takeProgress replaces a task's report, and moves its job's gauges by the difference.
func (s *Scheduler) takeProgress(t *taskState, progress task.Progress) {
	j := t.unit.job
	rows := progress.Rows - min(t.progress.Rows, progress.Rows)
	if t.adopted && t.reportedAt.IsZero() {
		rows = 0 // they were counted by the last coordinator
	}
	before := t.progress
	t.progress, t.reportedAt = progress, s.now
	if t.moved(before) {
		j.movedAt = s.now
	}
	switch {
	case t.ID.Unit == task.Stream:
		j.applied += rows
	case t.unit.Builds:
		return
	default:
		j.copied += rows
	}
	j.rate.add(rows, s.now)
	if t.ID.Unit == task.Stream && j.watched() {
		j.log = source.Backlog{LagBytes: progress.LagBytes, RetainedBytes: progress.RetainedBytes}
	}
	if t.measuresLag() && !j.CurrentAt.IsZero() {
		j.CurrentAt = time.Time{}
		s.saveJob(j)
	}
}

// Measured takes the size of a job's log, as a guard found it.
func (s *Scheduler) Measured(id uuid.UUID, backlog source.Backlog) {
	switch j := s.jobs[id]; {
	case j == nil, j.watched():
	case backlog == source.Backlog{}:
		// A source that keeps no log for the job cannot measure its lag, so the last report of that stands.
		j.log.RetainedBytes = 0
	default:
		j.log = backlog
	}
}

// meter counts rows by the second in which they were reported.
type meter [rateSeconds + 1]struct {
	second int64
	rows   uint64
}

func (m *meter) add(rows uint64, now time.Time) {
	bucket := &m[now.Unix()%int64(len(m))]
	if bucket.second != now.Unix() {
		bucket.second, bucket.rows = now.Unix(), 0
	}
	bucket.rows += rows
}

// perSecond leaves out the second that is under way.
func (m *meter) perSecond(now time.Time) float64 {
	var rows uint64
	for _, bucket := range m {
		if age := now.Unix() - bucket.second; age >= 1 && age <= rateSeconds {
			rows += bucket.rows
		}
	}
	return float64(rows) / rateSeconds
}
