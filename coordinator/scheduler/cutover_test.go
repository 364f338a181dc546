package scheduler

import (
	"errors"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/cutover"
	"github.com/baton-cdc/baton/internal/job"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

func specBetween(t *testing.T, name, from, to string) job.Spec {
	t.Helper()
	spec, err := job.FromProto(&batonv1.JobSpec{Name: name, From: "postgres://" + from + "/shop", To: "postgres://" + to + "/shop"})
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestAReverseJobReplacesOneThatWasCutOverEvenIfHalfStored(t *testing.T) {
	old := Job{ID: uuid.New(), Spec: specBetween(t, "shop", "a", "b"), Standing: CutOver, Cutover: cutover.Record{Stage: cutover.Done}}
	replacement := Job{ID: uuid.New(), Spec: old.Spec, Standing: Active}
	for _, stored := range [][]Job{{old, replacement}, {replacement, old}} {
		s := Restore(Records{Jobs: stored}, time.Second, time.Now())
		current, err := s.Status("shop")
		if dropped := s.Flush().Changes.Dropped; err != nil || current.ID != replacement.ID || len(dropped) != 1 || dropped[0] != old.ID {
			t.Errorf("the name leads to %s (%v), and %v is deleted", current.ID, err, dropped)
		}
	}
}

func TestAJobTakesOnlyNewCredentialsDuringItsCutover(t *testing.T) {
	record := Job{ID: uuid.New(), Spec: specBetween(t, "shop", "a", "b"), Standing: Active, Cutover: cutover.Record{Stage: cutover.Reopening}}
	s := Restore(Records{Jobs: []Job{record}}, time.Second, time.Now())
	slower := record.Spec
	slower.CopyRowsPerSecond = 5
	for _, err := range []error{s.Drop("shop"), s.Update(slower), s.names["shop"].CanResync()} {
		if !errors.Is(err, ErrRefused) {
			t.Errorf("want a refusal, got %v", err)
		}
	}
	if err := s.Update(specBetween(t, "shop", "other@a", "b")); err != nil {
		t.Error(err)
	}
}

func TestTheFileOfACutOverJobGivesItsReverseJobNewCredentials(t *testing.T) {
	reverse := Job{ID: uuid.New(), Spec: specBetween(t, "shop-reverse", "b", "a"), Standing: Failed}
	old := Job{ID: uuid.New(), Spec: specBetween(t, "shop", "a", "b"), Standing: CutOver}
	old.Cutover = cutover.Record{Stage: cutover.Done, Reverse: cutover.Reverse{ID: reverse.ID, Name: "shop-reverse"}}
	s := Restore(Records{Jobs: []Job{old, reverse}}, time.Second, time.Now())
	updated := specBetween(t, "shop", "other@a", "b")
	if err := s.Update(updated); err != nil {
		t.Fatal(err)
	}
	if current, _ := s.Status("shop-reverse"); current.Standing != Active || !current.Spec.To.Equal(updated.From) {
		t.Errorf("the reverse job is %s, and writes to %s", current.Standing, current.Spec.To)
	}
}
