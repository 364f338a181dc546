package scheduler

import (
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

// Status is a view of a job at one moment.
type Status struct {
	Job                        // its Copy includes the rows of running splits
	SetupTimeout time.Duration // as the next task would get it
	Tasks        int           // running, the stream's included
	Stream       *StreamStatus // nil if the stream has no owner
	LastStarted  Owner         // the newest stream task that a reader has claimed
	DropFailures int
	Health       Health
	HealthReason string

	Unwatched     bool           // it has a place in the source's log, which no task is watching
	Log           source.Backlog // as last measured, by the stream or in its absence
	Lag           time.Duration
	LagKnown      bool
	RowsPerSecond float64
	// Copied and Applied count rows and changes since the coordinator started.
	Copied, Applied uint64
}

// StreamStatus describes the owner of a job's stream.
type StreamStatus struct {
	Reader   Process
	Started  bool
	Handoff  Handoff // zero unless it is being released
	Progress task.Progress
}

// ReaderStatus is a view of a reader at one moment.
type ReaderStatus struct {
	Reader
	Tasks    int
	LastSeen time.Time // zero if not since the coordinator started
}

// Status describes one job.
func (s *Scheduler) Status(name string) (Status, error) {
	j, err := s.job(name)
	if err != nil {
		return Status{}, err
	}
	return j.status(s.now), nil
}

// Statuses describes every job, by name.
func (s *Scheduler) Statuses() (statuses []Status) {
	for _, j := range sorted(s.names) {
		statuses = append(statuses, j.status(s.now))
	}
	return statuses
}

func (j *jobState) status(now time.Time) Status {
	status := Status{Job: j.Job, SetupTimeout: j.setupTimeout(), LastStarted: j.lastStarted, DropFailures: j.dropFailures}
	status.Log, status.RowsPerSecond = j.log, j.rate.perSecond(now)
	status.Lag, status.LagKnown = j.lag(now)
	status.Health, status.HealthReason = j.health(now)
	status.Unwatched = j.Spec.Mode != job.Snapshot && !j.watched() && !j.dropInFlight && !j.Cutover.HoldsJob()
	status.Copied, status.Applied = j.copied, j.applied
	var blocked []string
	for _, t := range j.running() {
		status.Tasks++
		if t.ID.Unit != task.Stream && strings.Contains(t.progress.Detail, task.BlockedBy) {
			blocked = append(blocked, t.progress.Detail)
		}
		if t.ID.Unit == task.Stream {
			status.Stream = &StreamStatus{Reader: t.reader.Process, Started: t.started, Handoff: t.Handoff, Progress: t.progress}
		} else if t.unit.copying() {
			status.Copy.Rows += t.progress.Rows
		}
	}
	// A stream that waits for the tasks of a copy does not know what is in their way.
	if len(blocked) > 0 && status.Stream != nil {
		status.Stream.Progress.Detail = slices.Min(blocked)
	}
	return status
}

// Readers describes every reader, by name.
func (s *Scheduler) Readers() (statuses []ReaderStatus) {
	for _, r := range s.readers {
		statuses = append(statuses, ReaderStatus{Reader: r.Reader, Tasks: len(r.tasks), LastSeen: r.lastSeen})
	}
	return statuses
}

// Owns reports whether the generation still owns a unit.
func (s *Scheduler) Owns(generation task.Generation) bool { return s.tasks[generation] != nil }

// Name returns the name of the job with that UUID, or nothing.
func (s *Scheduler) Name(id uuid.UUID) string {
	if j := s.jobs[id]; j != nil {
		return j.Spec.Name
	}
	return ""
}
