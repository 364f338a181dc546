package cli

import (
	"bytes"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

func TestPlainLogIsSparse(t *testing.T) {
	var out bytes.Buffer
	story := narrator{screen: newScreen(&out)}
	now := time.Now()
	forSeconds := func(seconds int, state batonv1.JobState, rows func(second uint64) uint64, failure string) {
		for second := range uint64(seconds) {
			copied := &batonv1.CopyProgress{Rows: rows(second), EstimatedRows: 40_000, Splits: 4, SplitsDone: uint32(rows(second) / 10_000)}
			story.tell(&batonv1.JobStatus{Name: "shop", State: state, Copy: copied, Error: failure}, now)
			now = now.Add(time.Second)
		}
	}
	all := func(uint64) uint64 { return 40_000 }
	forSeconds(15, batonv1.JobState_JOB_STATE_COPYING, func(second uint64) uint64 { return second * 1000 }, "")
	forSeconds(300, batonv1.JobState_JOB_STATE_STREAMING, all, "")
	log := slog.New(newWarnings(story.screen, "shop")).With("job", "shop")
	for generation := range 3 {
		log.Info("task started")
		log.Warn("task ended", "generation", generation, "outcome", "interrupted", "reason", "sink\nis down")
		log.Warn("could not end a task's sessions", "error", errors.New("sink\nis down"))
		forSeconds(100, batonv1.JobState_JOB_STATE_RETRYING, all, "sink\nis down")
	}
	forSeconds(1, batonv1.JobState_JOB_STATE_STREAMING, all, "")

	var got []string
	for line := range strings.Lines(out.String()) {
		got = append(got, strings.TrimSpace(line[len(time.DateTime):]))
	}
	want := []string{
		"shop: copying",
		"shop: copying 25%, 10,000 rows, 1,000/s, 31s left",
		"shop: copied 40,000 rows",
		"shop: streaming",
		`shop: task ended: interrupted: sink\u000ais down`,
		"shop: retrying",
		"shop: streaming",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s", strings.Join(got, "\n"))
	}
}

func TestNoTimeLeftPastTheEstimate(t *testing.T) {
	line := copyLine("copying", &batonv1.CopyProgress{Rows: 12, EstimatedRows: 10}, 3)
	if want := (liveLine{left: "copying, 12 rows, 3/s"}); line != want {
		t.Errorf("got %+v", line)
	}
}

func TestMeterFollowsRecentGrowth(t *testing.T) {
	var m meter
	start := time.Now()
	for _, step := range []struct{ second, value, want uint64 }{{0, 500, 0}, {5, 1000, 100}, {15, 1100, 10}, {16, 20, 0}, {18, 60, 20}} {
		if got := m.rate(step.value, start.Add(time.Duration(step.second)*time.Second)); got != step.want {
			t.Errorf("at %d s: got %d/s, want %d/s", step.second, got, step.want)
		}
	}
}
