package pipeline

import (
	"bytes"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
)

// countingHost stands for a coordinator that knows how many of a job's splits are running.
type countingHost struct {
	Host
	running atomic.Int64
}

func (h *countingHost) RunningSplits() int { return int(h.running.Load()) }

func pacedSplit(host Host, rowsPerSecond int) *pacer {
	spec := job.Spec{CopyRowsPerSecond: rowsPerSecond, CopyParallelism: 4}
	return &New(Task{ID: task.ID{Unit: 1}, Spec: spec}, engine.Pair{}, host).pacer
}

// The clock here is simulated.
func TestSplitsTogetherCopyAtTheJobsRate(t *testing.T) {
	for name, sizes := range map[string][]int{"one": {4000}, "even": {1000, 1000, 1000, 1000}, "uneven": {3400, 500, 100, 0}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				host, began := new(countingHost), time.Now()
				host.running.Store(int64(len(sizes)))
				var splits sync.WaitGroup
				for _, rows := range sizes {
					splits.Go(func() {
						defer host.running.Add(-1)
						read := func(emit emitRow) error {
							for range rows {
								must(t, emit(0, nil))
							}
							if took := time.Since(began); took > 0 {
								t.Errorf("the snapshot was kept for %v", took)
							}
							return nil
						}
						must(t, pacedSplit(host, 200).pass(t.Context(), read, func(int, []byte) error { return nil }))
					})
				}
				splits.Wait()
				if took := time.Since(began); (took - 20*time.Second).Abs() > 200*time.Millisecond {
					t.Errorf("4,000 rows at 200 a second took %v", took)
				}
			})
		})
	}
}

func TestPacedRowsKeepTheirOrderWithOrWithoutADisk(t *testing.T) {
	for name, folder := range map[string]string{"with": t.TempDir(), "without": filepath.Join(t.TempDir(), "absent")} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("TMPDIR", folder)
			synctest.Test(t, func(t *testing.T) {
				const rows = 30
				row := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, spoolMemory/10+i) }
				p, began, passed := pacedSplit(new(countingHost), 1), time.Now(), 0
				read := func(emit emitRow) error {
					for i := range rows {
						must(t, emit(i, row(i)))
					}
					return nil
				}
				must(t, p.pass(t.Context(), read, func(table int, got []byte) error {
					if table != passed || !bytes.Equal(got, row(passed)) {
						t.Errorf("row %d is not as it was read", passed)
					}
					passed++
					return nil
				}))
				must(t, p.wait(t.Context(), 0))
				if took := time.Since(began); passed != rows || took.Round(time.Second) != rows*time.Second {
					t.Errorf("%d rows passed in %v", passed, took)
				}
			})
		})
	}
}
