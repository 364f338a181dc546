package scheduler

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/task"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

func TestOutrankedJobWaitsForAdoption(t *testing.T) {
	const ledger = 1 << 50 // above the clock
	for name, outrank := range map[string]func(*script){
		"by the ledger": func(s *script) { s.finish(1, task.Outranked) },
		"by a reader": func(s *script) {
			s.beat("a", task.Report{ID: task.ID{Job: s.shop, Generation: 7}})
			s.expect("release 1")
			s.ReleaseAnswered(s.id(1), task.Result{})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, "a")
			spec := s.spec("shop", func(*batonv1.JobSpec) {})
			s.expect("start 1 on a")
			outrank(s)
			s.restart()
			_, resyncErr := s.Resync("shop", change.Name{})
			for _, err := range []error{s.Update(spec), s.Resume("shop"), resyncErr} {
				if !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), "baton adopt") {
					t.Fatalf("got %v, want a refusal that names the command", err)
				}
			}
			s.pass(2 * maxBackoff)
			s.expect("probe a")

			s.ok(s.Adopt(spec, task.ID{Job: s.shop, Generation: ledger}))
			s.collect()
			if status := s.expectJob(Active, ""); status.Owner.Generation <= ledger+adoptionMargin || len(status.Resyncs) > 0 {
				t.Fatalf("adopted as %+v", status)
			}
		})
	}
}

func TestReplacedTaskIsOutrankedQuietly(t *testing.T) {
	s := newScript(t, "a", "b")
	s.expect("start 1 on a")
	s.silent["a"] = true
	s.pass(2 * lease)
	s.finish(1, task.Outranked)
	s.expectJob(Active, "")
}

func TestAdoptionWithoutALedgerCopiesAgain(t *testing.T) {
	s := newScript(t, "a")
	spec, owner := s.spec("lost", func(*batonv1.JobSpec) {}), task.ID{Job: uuid.New()}
	s.ok(s.Adopt(spec, owner))
	s.collect()
	status, err := s.Status("lost")
	s.ok(err)
	start := s.starts[status.Owner.Generation]
	if start.Task.Job != owner.Job || len(start.Resyncs) != 1 || start.Resyncs[0].Table != (change.Name{}) || start.Resyncs[0].Serial < adoptionMargin {
		t.Fatalf("started as %+v", start)
	}
	for _, other := range []uuid.UUID{s.shop, uuid.New()} {
		if err := s.Adopt(spec, task.ID{Job: other}); !errors.Is(err, ErrRefused) {
			t.Fatalf("a job took another's id: %v", err)
		}
	}
}
