// Package scheduler decides which reader owns which unit. It is a state machine with no I/O, clock
// or goroutine: the caller sets the time, delivers an event, and carries out what Flush returns.
// The cost of an event does not depend on the number of jobs.
package scheduler

import (
	"cmp"
	"container/heap"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/task"
)

const (
	splitsPerReader = 4

	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 10 * time.Second
	// maxSetupDoublings caps a lengthened setup timeout at 32 times the job's own.
	maxSetupDoublings = 5
	evictAttempts     = 5
	guardInterval     = 3 * time.Second
	saveInterval      = 30 * time.Second // of a running stream's position
)

// Scheduler is not safe for concurrent use.
type Scheduler struct {
	lease  time.Duration
	now    time.Time
	issued task.Generation

	jobs    map[uuid.UUID]*jobState
	names   map[string]*jobState
	tasks   map[task.Generation]*taskState // those that own a unit
	readers []*readerState                 // by name
	// Units that need only a reader, oldest first.
	waitingStreams, waitingSplits []*unitState

	timers  timers
	effects Effects
}

// Restore resumes from stored records. It adopts the tasks that were running, finishes the handoffs
// that were under way, and gives every reader a full lease in which to come back.
func Restore(stored Records, lease time.Duration, now time.Time) *Scheduler {
	s := &Scheduler{
		lease: lease, now: now, issued: stored.Issued,
		jobs: map[uuid.UUID]*jobState{}, names: map[string]*jobState{}, tasks: map[task.Generation]*taskState{},
	}
	for _, record := range stored.Readers {
		s.probe(s.addReader(record))
	}
	for _, record := range stored.Jobs {
		s.addJob(record)
	}
	s.removeReplaced(stored.Jobs)
	for _, record := range stored.Splits {
		if j := s.jobs[record.Job]; j != nil {
			j.addSplit(record)
		}
	}
	for _, record := range stored.Copies {
		if j := s.jobs[record.Job]; j != nil {
			j.copies[record.Progress.Table] = record.Progress
		}
	}
	for _, record := range stored.Tasks {
		s.adopt(record)
	}
	for _, record := range stored.Jobs {
		if j := s.jobs[record.ID]; j != nil {
			s.requeueSplits(j)
			s.reconcile(j)
		}
	}
	for _, r := range s.readers {
		if r.Draining {
			s.drain(r, "the reader was drained")
		}
	}
	return s
}

// SetTime must precede every event. A long gap since the last one means that the coordinator itself
// was frozen or starved and could not have heard any reader, so it does not count against their leases.
func (s *Scheduler) SetTime(now time.Time) {
	if deaf := now.Sub(s.now) - s.lease/4; deaf > 0 {
		for _, r := range s.readers {
			r.expires = r.expires.Add(deaf)
		}
	}
	s.now = now
}

// TickInterval is how often Tick must be called.
func (s *Scheduler) TickInterval() time.Duration { return min(s.lease/10, 100*time.Millisecond) }

// Tick reaps the tasks of readers whose lease has ended, and retries whatever is due.
func (s *Scheduler) Tick() {
	for _, r := range slices.Clone(s.readers) {
		if s.now.After(r.expires) {
			s.removeReader(r, task.Reaped, "the reader's lease ended")
		}
	}
	for len(s.timers) > 0 && !s.timers[0].at.After(s.now) {
		heap.Pop(&s.timers).(timer).fire()
	}
}

// Flush places the units that can be placed, and returns the effects of the events since the last Flush.
func (s *Scheduler) Flush() Effects {
	s.waitingStreams = s.place(s.waitingStreams)
	s.waitingSplits = s.place(s.waitingSplits)
	effects := s.effects
	s.effects = Effects{}
	return effects
}

func (s *Scheduler) call(call Call) { s.effects.Calls = append(s.effects.Calls, call) }

func (s *Scheduler) touch(j *jobState) { s.effects.Touched = append(s.effects.Touched, j.Spec.Name) }

func (s *Scheduler) saveJob(j *jobState) {
	j.savedAt, j.Next = s.now, j.stream.next
	s.effects.Changes.Jobs = append(s.effects.Changes.Jobs, j.Job)
	s.touch(j)
}

func (s *Scheduler) saveTask(record Task) {
	s.effects.Changes.Tasks = append(s.effects.Changes.Tasks, record)
}

func (s *Scheduler) saveSplit(u *unitState) {
	s.effects.Changes.Splits = append(s.effects.Changes.Splits, u.Split)
}

func (s *Scheduler) saveReader(r *readerState) {
	s.effects.Changes.Readers = append(s.effects.Changes.Readers, r.Reader)
}

// backoff is the wait after that many failures in a row.
func backoff(failures int) time.Duration {
	return min(firstBackoff<<min(failures-1, 10), maxBackoff)
}

// after runs fire at the first Tick past the delay. Timers are never cancelled: each checks that it still applies.
func (s *Scheduler) after(delay time.Duration, fire func()) {
	heap.Push(&s.timers, timer{at: s.now.Add(delay), fire: fire})
}

type timer struct {
	at   time.Time
	fire func()
}

type timers []timer

func (t timers) Len() int           { return len(t) }
func (t timers) Less(i, j int) bool { return t[i].at.Before(t[j].at) }
func (t timers) Swap(i, j int)      { t[i], t[j] = t[j], t[i] }
func (t *timers) Push(x any)        { *t = append(*t, x.(timer)) }

func (t *timers) Pop() any {
	last := (*t)[len(*t)-1]
	*t = slices.Delete(*t, len(*t)-1, len(*t))
	return last
}

// sorted lists a map's values in key order, so that the same events always have the same effects.
func sorted[K cmp.Ordered, V any](m map[K]V) []V {
	keys := make([]K, 0, len(m))
	for key := range m {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	values := make([]V, len(keys))
	for i, key := range keys {
		values[i] = m[key]
	}
	return values
}
