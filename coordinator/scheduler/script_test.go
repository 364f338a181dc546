package scheduler

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

const lease = 3 * time.Second

// script drives a scheduler that has the job "shop", and checks the calls that it asks for.
type script struct {
	testing.TB
	*Scheduler
	shop   uuid.UUID
	silent map[string]bool
	starts map[task.Generation]StartCall
	calls  []string
	guards int
	stored []Records
}

func newScript(tb testing.TB, readers ...string) *script {
	s := &script{
		TB: tb, Scheduler: Restore(Records{}, lease, time.Unix(0, 0)),
		shop: uuid.New(), silent: map[string]bool{}, starts: map[task.Generation]StartCall{},
	}
	for _, name := range readers {
		s.beat(name)
	}
	s.Create(s.shop, s.spec("shop", func(*batonv1.JobSpec) {}))
	return s
}

func (s *script) spec(name string, edit func(*batonv1.JobSpec)) job.Spec {
	wire := &batonv1.JobSpec{Name: name, From: "postgres://cdc:old@db1/shop", To: "postgres://db2/replica"}
	edit(wire)
	spec, err := job.FromProto(wire)
	s.ok(err)
	return spec
}

func (s *script) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func process(name string) Process { return Process{Name: name, Incarnation: "1"} }

func (s *script) beat(reader string, reports ...task.Report) {
	_, err := s.Heartbeat(Heartbeat{Reader: process(reader), Reports: reports})
	s.ok(err)
}

func (s *script) id(generation task.Generation) task.ID { return s.starts[generation].Task }

func (s *script) progress(generation task.Generation, progress task.Progress) {
	s.beat(s.starts[generation].Reader.Name, task.Report{ID: s.id(generation), Result: task.Result{Progress: progress}})
}

func (s *script) finish(generation task.Generation, outcome task.Outcome) {
	result := task.Result{Outcome: outcome, Err: errors.New("why")}
	s.beat(s.starts[generation].Reader.Name, task.Report{ID: s.id(generation), Result: result})
}

// pass lets time go by, with heartbeats from every reader that is not silent.
func (s *script) pass(duration time.Duration) {
	s.collect()
	for end := s.now.Add(duration); s.now.Before(end); s.collect() {
		s.SetTime(s.now.Add(s.TickInterval()))
		for _, r := range s.Readers() {
			if !s.silent[r.Name] {
				s.beat(r.Name)
			}
		}
		s.Tick()
	}
}

func (s *script) collect() {
	effects := s.Flush()
	if !effects.Changes.Empty() {
		s.stored = append(s.stored, effects.Changes)
	}
	for _, call := range effects.Calls {
		switch call := call.(type) {
		case StartCall:
			s.starts[call.Task.Generation] = call
			s.calls = append(s.calls, fmt.Sprintf("start %d on %s", call.Task.Generation, call.Reader.Name))
		case ReleaseCall:
			s.calls = append(s.calls, fmt.Sprint("release ", call.Task.Generation))
		case ProbeCall:
			s.calls = append(s.calls, "probe "+call.Reader.Name)
		case EvictCall:
			s.calls = append(s.calls, fmt.Sprint("evict ", call.Task.Generation))
		case DropCall:
			s.calls = append(s.calls, "drop")
		case GuardCall:
			s.guards++
			s.Guarded(call, nil)
		}
	}
}

// expect takes all the calls since it was last used, apart from guards.
func (s *script) expect(calls ...string) {
	s.Helper()
	if s.collect(); !slices.Equal(s.calls, calls) {
		s.Fatalf("got calls %q, want %q", s.calls, calls)
	}
	s.calls = nil
}

func (s *script) expectJob(standing Standing, cause string) Status {
	s.Helper()
	status, err := s.Status("shop")
	if err != nil || status.Standing != standing || status.Error != cause {
		s.Fatalf("the job is %s with error %q (%v), want %s with %q", status.Standing, status.Error, err, standing, cause)
	}
	return status
}

func (s *script) order(stream task.Generation, sequence uint64, units ...task.Unit) {
	s.Helper()
	order := task.CopyOrder{Splits: len(units)}
	for _, unit := range units {
		order.Pending = append(order.Pending, task.SplitRef{Unit: unit, Path: []string{"copy", fmt.Sprint(unit)}})
	}
	s.ok(s.OrderSplits(s.id(stream), sequence, order))
}

func (s *script) expectSplitsDone(stream task.Generation, sequence uint64, want bool) {
	s.Helper()
	if done, err := s.SplitsDone(s.id(stream), sequence); done != want || err != nil {
		s.Fatalf("the order is done: %t, %v", done, err)
	}
}
