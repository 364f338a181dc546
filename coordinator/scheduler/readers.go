package scheduler

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/task"
)

type readerState struct {
	Reader
	connected bool // its heartbeat stream is open
	probing   bool
	lastSeen  time.Time
	expires   time.Time
	tasks     map[task.Generation]*taskState
	splits    int
	held      []*unitState // handoffs that wait for it to find this coordinator
}

func (r *readerState) takesTasks() bool { return r.connected && !r.Draining }

// takesHandoffs also holds for a reader that an earlier coordinator knew, until it is heard from or given up.
func (r *readerState) takesHandoffs() bool {
	return (r.connected || r.lastSeen.IsZero()) && !r.Draining
}

func (s *Scheduler) scheduleHeld(r *readerState) {
	for _, u := range r.held {
		s.schedule(u)
	}
	r.held = nil
}

// Heartbeat is a reader's report on itself and its tasks.
type Heartbeat struct {
	Reader   Process
	Reports  []task.Report
	Draining bool
	Leaving  bool // all its tasks have stopped, and it will start no more
}

// Renewal answers a heartbeat. It may be sent only after the heartbeat's effects are stored.
type Renewal struct {
	Lease    time.Duration
	Roster   task.Roster
	Draining bool
	// RunningSplits has, for the reader's jobs that have a copy rate, the splits on all readers that share it.
	RunningSplits map[uuid.UUID]int
}

// Heartbeat registers a reader or renews its lease. It fails only with a *NameTakenError.
func (s *Scheduler) Heartbeat(beat Heartbeat) (Renewal, error) {
	r := s.readerNamed(beat.Reader.Name)
	switch {
	case r == nil:
		r = s.addReader(Reader{Process: beat.Reader})
		s.saveReader(r)
	case r.Incarnation != beat.Reader.Incarnation:
		return Renewal{}, &NameTakenError{Holder: r.Process}
	case r.Address != beat.Reader.Address:
		r.Address = beat.Reader.Address
		s.saveReader(r)
	}
	r.connected, r.lastSeen, r.expires = true, s.now, s.now.Add(s.lease)
	s.scheduleHeld(r)
	if beat.Draining && !r.Draining {
		s.drain(r, "the reader is shutting down")
	}
	for _, report := range beat.Reports {
		if t := s.live(report.ID); t != nil && t.reader == r {
			s.report(t, report.Result)
		}
		// Only a store that was lost or restored can be behind a reader.
		if report.ID.Generation > s.issued {
			s.issue(report.ID.Generation)
			if j := s.jobs[report.ID.Job]; j != nil {
				s.outrank(j, fmt.Sprintf("reader %q runs it at generation %d, which this coordinator has not issued", r.Name, report.ID.Generation))
			}
		}
	}
	if beat.Leaving {
		s.removeReader(r, task.Released, "the reader shut down")
	}
	renewal := Renewal{Lease: s.lease, Roster: task.Roster{Issued: s.issued}, Draining: r.Draining, RunningSplits: map[uuid.UUID]int{}}
	for _, t := range sorted(r.tasks) {
		renewal.Roster.Assigned = append(renewal.Roster.Assigned, t.ID)
		if j := t.unit.job; j.Spec.CopyRowsPerSecond > 0 {
			renewal.RunningSplits[j.ID] = j.runningSplits()
		}
	}
	return renewal, nil
}

// Disconnected notes that a reader's heartbeat stream broke. It keeps its tasks until it is found
// dead or its lease ends.
func (s *Scheduler) Disconnected(process Process) {
	if r := s.reader(process); r != nil {
		r.connected = false
		s.probe(r)
	}
}

func (s *Scheduler) probe(r *readerState) {
	if !r.probing && !r.connected && !r.Gone {
		r.probing = true
		s.call(ProbeCall{Reader: r.Process})
	}
}

// Probed answers a ProbeCall. Dead means proof that the process is gone, not mere silence.
func (s *Scheduler) Probed(process Process, dead bool) {
	r := s.reader(process)
	if r == nil {
		return
	}
	if dead {
		s.removeReader(r, task.Reaped, "the reader's process is gone")
		return
	}
	r.probing = false
	s.after(firstBackoff, func() { s.probe(r) })
}

// Drain moves every task off a reader and gives it no more. It returns the jobs of the tasks to wait for.
func (s *Scheduler) Drain(name string) (map[task.Generation]string, error) {
	r := s.readerNamed(name)
	if r == nil {
		return nil, unknownReader(name)
	}
	s.drain(r, "the reader was drained")
	leaving := map[task.Generation]string{}
	for generation, t := range r.tasks {
		leaving[generation] = t.unit.job.Spec.Name
	}
	return leaving, nil
}

func (s *Scheduler) drain(r *readerState, reason string) {
	r.Draining = true
	s.saveReader(r)
	for _, t := range sorted(r.tasks) {
		s.release(t, Handoff{Reason: reason})
	}
}

func (s *Scheduler) addReader(record Reader) *readerState {
	r := &readerState{Reader: record, expires: s.now.Add(s.lease), tasks: map[task.Generation]*taskState{}}
	at, _ := s.findReader(r.Name)
	s.readers = slices.Insert(s.readers, at, r)
	return r
}

func (s *Scheduler) removeReader(r *readerState, outcome task.Outcome, reason string) {
	r.Gone = true
	s.saveReader(r)
	at, _ := s.findReader(r.Name)
	s.readers = slices.Delete(s.readers, at, at+1)
	s.scheduleHeld(r)
	for _, t := range sorted(r.tasks) {
		s.end(t, outcome, reason, outcome == task.Reaped)
	}
}

func (s *Scheduler) findReader(name string) (int, bool) {
	return slices.BinarySearchFunc(s.readers, name, func(r *readerState, name string) int { return strings.Compare(r.Name, name) })
}

func (s *Scheduler) readerNamed(name string) *readerState {
	if at, found := s.findReader(name); found {
		return s.readers[at]
	}
	return nil
}

func (s *Scheduler) reader(process Process) *readerState {
	if r := s.readerNamed(process.Name); r != nil && r.Incarnation == process.Incarnation {
		return r
	}
	return nil
}

func unknownReader(name string) error {
	return notFoundf("there is no reader named %q: `baton readers` lists them", name)
}
