package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
)

type jobState struct {
	Job
	savedAt     time.Time
	stream      *unitState
	lastStarted Owner
	gauges
	copies map[string]task.TableCopy // by table

	splits    map[task.Unit]*unitState
	admitted  map[task.Unit]*unitState // splits that have one of the job's places
	backlog   []*unitState             // ordered splits that wait for a place
	remaining int                      // ordered splits

	orphans      map[task.Generation]*orphan
	evicting     int // calls in flight
	dropInFlight bool
	dropFailures int
}

func (j *jobState) setupTimeout() time.Duration {
	return min(j.Spec.SetupTimeout<<min(j.SetupTimeouts, maxSetupDoublings), job.MaxTimeout)
}

// running lists the job's tasks.
func (j *jobState) running() (tasks []*taskState) {
	for _, u := range append(sorted(j.admitted), j.stream) {
		if u.task != nil {
			tasks = append(tasks, u.task)
		}
	}
	return tasks
}

func (s *Scheduler) addJob(record Job) *jobState {
	j := &jobState{
		Job: record, savedAt: s.now, gauges: gauges{movedAt: s.now}, copies: map[string]task.TableCopy{},
		splits: map[task.Unit]*unitState{}, admitted: map[task.Unit]*unitState{}, orphans: map[task.Generation]*orphan{},
	}
	j.stream = &unitState{job: j, next: j.Next, Split: Split{Job: j.ID, Path: []string{j.Spec.Name, "stream"}, Root: j.Root}}
	s.jobs[j.ID], s.names[j.Spec.Name] = j, j
	if j.Spec.Mode != job.Snapshot {
		s.guardLater(j)
	}
	return j
}

func (s *Scheduler) job(name string) (*jobState, error) {
	if j := s.names[name]; j != nil {
		return j, nil
	}
	return nil, notFoundf("there is no job named %q: `baton status` lists them", name)
}

func (s *Scheduler) unfinishedJob(name string) (*jobState, error) {
	j, err := s.job(name)
	if err == nil && (j.Standing == Completed || j.Standing == Dropping || j.Standing == CutOver) {
		return nil, j.Halted()
	}
	return j, err
}

// Create adds a job that has passed preflight. It reports false, and changes nothing, if the name is taken.
func (s *Scheduler) Create(id uuid.UUID, spec job.Spec) bool {
	if s.names[spec.Name] != nil {
		return false
	}
	j := s.addJob(Job{ID: id, Spec: spec, Standing: Active})
	s.saveJob(j)
	s.schedule(j.stream)
	return true
}

// Pause releases the job's tasks and starts no more.
func (s *Scheduler) Pause(name string) error {
	j, err := s.unfinishedJob(name)
	if err != nil {
		return err
	}
	if j.Standing == Active {
		j.Error = ""
	}
	s.setStanding(j, Paused)
	return nil
}

// Resume starts a paused or failed job again.
func (s *Scheduler) Resume(name string) error {
	j, err := s.unfinishedJob(name)
	if err == nil {
		err = j.needsAdoption()
	}
	if err == nil && j.Standing != Active {
		s.activate(j)
	}
	return err
}

// Reschedule hands the job's stream to the named reader or, given none, to the least loaded other one.
func (s *Scheduler) Reschedule(name, to string) error {
	j, err := s.job(name)
	if err != nil {
		return err
	}
	if j.Standing != Active {
		return j.Halted()
	}
	switch r := s.readerNamed(to); {
	case to == "" && !slices.ContainsFunc(s.readers, (*readerState).takesHandoffs):
		return refusef("no reader can take job %q: start one with cdc-reader", name)
	case to != "" && r == nil:
		return unknownReader(to)
	case to != "" && !r.takesHandoffs():
		return refusef("reader %q is drained or out of reach: restart it, or choose another", to)
	}
	handoff := Handoff{Reason: "the job was rescheduled", To: to, Avoid: j.Owner.Reader}
	switch t := j.stream.task; {
	case t == nil:
		j.stream.next, j.stream.retryAt = handoff, time.Time{}
		s.saveJob(j)
		s.schedule(j.stream)
	case t.releasing():
		t.Handoff.To, t.Handoff.Avoid = handoff.To, handoff.Avoid
		s.saveTask(t.Task)
	default:
		s.release(t, handoff)
	}
	return nil
}

// Release stops one task, whose unit is then scheduled again. It reports false, and changes
// nothing, if that generation owns no unit of the job.
func (s *Scheduler) Release(name string, generation task.Generation) (bool, error) {
	j, err := s.job(name)
	if err != nil {
		return false, err
	}
	t := s.tasks[generation]
	if t == nil || t.unit.job != j {
		return false, nil
	}
	s.release(t, Handoff{Reason: "an operator released it"})
	return true, nil
}

func (s *Scheduler) activate(j *jobState) {
	j.Error, j.SetupTimeouts, j.movedAt = "", 0, s.now
	j.stream.failures, j.stream.retryAt = 0, time.Time{}
	s.setStanding(j, Active)
}

func (s *Scheduler) setError(j *jobState, cause string) {
	j.Error, j.LastError, j.LastErrorAt = cause, cause, s.now
}

func (s *Scheduler) fail(j *jobState, cause string) {
	s.setError(j, cause)
	s.setStanding(j, Failed)
}

func (s *Scheduler) setStanding(j *jobState, standing Standing) {
	j.Standing = standing
	if standing != Active {
		j.Order = OrderID{}
	}
	s.saveJob(j)
	s.reconcile(j)
	s.requeueSplits(j)
}

// reconcile starts or stops the job's work to suit its standing.
func (s *Scheduler) reconcile(j *jobState) {
	if j.Standing == Active {
		s.schedule(j.stream)
		return
	}
	for _, t := range j.running() {
		s.release(t, Handoff{Reason: "the job is " + string(j.Standing)})
	}
	s.tryDrop(j)
}

// Halted explains why the job is not running. It returns nil for an active job.
func (j *Job) Halted() error {
	name, cause := j.Spec.Name, ""
	if j.Error != "" {
		cause = fmt.Sprintf(" (%s)", j.Error)
	}
	switch j.Standing {
	case Paused:
		return refusef("job %q is paused%s: run `baton resume %s`", name, cause, name)
	case Failed:
		return refusef("job %q has failed: %s", name, j.Error)
	case Completed:
		return refusef("job %q has completed", name)
	case CutOver:
		return refusef("job %q has ended, because it was cut over to its sink", name)
	case Dropping:
		return refusef("job %q is being dropped%s", name, cause)
	default:
		return nil
	}
}
