package scheduler

import (
	"slices"
	"strings"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

const (
	specChanged = "the job's settings changed"
	// maxResyncs bounds the tables whose latest request a job's record holds.
	maxResyncs = 1000
)

// Update gives a job new settings, and retries it if it has failed. A change to any key that the
// scheduler does not apply by itself has every task of the job released and started again.
func (s *Scheduler) Update(spec job.Spec) error {
	j, err := s.job(spec.Name)
	if err != nil {
		return err
	}
	if err := j.needsAdoption(); err != nil {
		return err
	}
	return s.update(j, spec)
}

func (s *Scheduler) update(j *jobState, spec job.Spec) error {
	changed := j.Spec.ChangedKeys(&spec)
	fixed := fixedKeys(changed, &j.Spec, &spec)
	switch {
	case j.Standing == Dropping:
		// New credentials may be all that a stuck drop needs.
		if len(changed) > 0 && len(fixed) == 0 {
			j.Spec = spec
			s.saveJob(j)
			s.tryDrop(j)
		}
		return refusef("job %q is being dropped: run `baton drop %s` to finish that, then apply again", spec.Name, spec.Name)
	case len(fixed) > 0:
		return refusef("job %q exists, and its %s cannot change: apply this under another name, "+
			"or run `baton drop %s`, empty its tables in the sink or keep their rows with `mode: existing`, and apply again", spec.Name, strings.Join(fixed, " and "), spec.Name)
	case j.Standing == CutOver:
		return s.updateAfterCutover(j, spec)
	case !j.Cutover.Over() && slices.ContainsFunc(changed, func(key string) bool { return key != "from" && key != "to" }):
		return j.duringCutover()
	case slices.Equal(changed, []string{"copy_parallelism"}):
		j.Spec = spec
		s.saveJob(j)
		s.requeueSplits(j)
	case len(changed) > 0:
		j.Spec = spec
		s.stopCopy(j, specChanged)
		s.replaceStream(j, specChanged)
	}
	if j.Standing == Failed {
		s.activate(j)
	}
	return nil
}

// fixedKeys names the changes that would leave the sink's contents or the source's slot wrong.
func fixedKeys(changed []string, old, updated *job.Spec) (keys []string) {
	sameDatabase := func(a, b job.URL) bool { return a.Engine() == b.Engine() && a.Database() == b.Database() }
	for _, key := range changed {
		switch key {
		case "from":
			if !sameDatabase(old.From, updated.From) {
				keys = append(keys, "source database")
			}
		case "to":
			if !sameDatabase(old.To, updated.To) {
				keys = append(keys, "sink database")
			}
		case "mode", "publication", "schema", "write", "source_id":
			keys = append(keys, key)
		case "tables", "exclude", "exclude_columns", "rename", "names", "columns", "mask_key", "where":
			// A snapshot is one read at one moment, so nothing can join it later.
			if old.Mode == job.Snapshot {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// Resync has the job's next stream task copy a table again or, given the zero name, all of them
// from a new position. It retries a failed job. Every task with a generation above the one that it
// returns knows of the request.
func (s *Scheduler) Resync(name string, table change.Name) (task.Generation, error) {
	j, err := s.job(name)
	if err != nil {
		return 0, err
	}
	if err := j.CanResync(); err != nil {
		return 0, err
	}
	return s.resync(j, table)
}

func (s *Scheduler) resync(j *jobState, table change.Name) (task.Generation, error) {
	whole := table == change.Name{}
	resyncs := slices.DeleteFunc(slices.Clone(j.Resyncs), func(earlier task.Resync) bool { return whole || earlier.Table == table })
	if len(resyncs) >= maxResyncs {
		return 0, refusef("job %q has had the limit of %d tables resynced one by one: run `baton resync %[1]s` for all of them", j.Spec.Name, maxResyncs)
	}
	s.issue(s.issued + 1)
	resyncs = append(resyncs, task.Resync{Serial: uint64(s.issued), Table: table})
	j.Resyncs = resyncs
	reason := "an operator asked to resync " + table.String()
	if whole {
		reason = "an operator asked to resync the job"
		j.Position, j.Copy = offsets.Stored{}, Copy{}
		s.setCopies(j, nil)
		s.stopCopy(j, reason)
	}
	s.replaceStream(j, reason)
	if j.Standing == Failed {
		s.activate(j)
	}
	return s.issued, nil
}

// CanResync explains why the job takes no resync, or returns nil.
func (j *Job) CanResync() error {
	switch {
	case j.Standing == Dropping, j.Standing == CutOver:
		return j.Halted()
	case !j.Cutover.Over():
		return j.duringCutover()
	case j.Spec.Mode == job.Snapshot:
		return refusef("job %q is a snapshot, which cannot be resynced or repaired: run `baton drop %[1]s`, "+
			"empty its tables in the sink or keep their rows with `mode: existing`, and apply it again", j.Spec.Name)
	}
	return j.needsAdoption()
}

// restartedAt is the serial of the last resync of the whole job. Positions from before it are void.
func (j *Job) restartedAt() task.Generation {
	if len(j.Resyncs) > 0 && j.Resyncs[0].Table == (change.Name{}) && !j.Resyncs[0].Repair {
		return task.Generation(j.Resyncs[0].Serial)
	}
	return 0
}

// outdated reports whether the task was started with instructions that have since been replaced.
func (t *taskState) outdated() bool {
	if t.ID.Unit == task.Stream {
		return t.ID.Generation <= t.unit.job.Outdated
	}
	return t.Handoff.Reason == specChanged || t.ID.Generation < t.unit.job.restartedAt()
}

// stopCopy releases the job's splits, and starts none until a stream task orders them again.
func (s *Scheduler) stopCopy(j *jobState, reason string) {
	j.Order = OrderID{}
	for _, u := range sorted(j.admitted) {
		s.release(u.task, Handoff{Reason: reason})
	}
	s.requeueSplits(j)
}

// replaceStream has a new task take the stream as soon as the old one has let go.
func (s *Scheduler) replaceStream(j *jobState, reason string) {
	j.Outdated, j.SetupTimeouts, j.stream.retryAt = s.issued, 0, time.Time{}
	s.saveJob(j)
	s.release(j.stream.task, Handoff{Reason: reason})
	s.schedule(j.stream)
}
