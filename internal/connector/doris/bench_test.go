package doris

import (
	"fmt"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/test/fakedoris"
)

// orders returns a job, and a delta of so many rows of about 200 bytes, a tenth of them deletes.
func orders(t testing.TB, count int) (*fixture, change.Delta) {
	table := pairs("orders")[0]
	for i, kind := range []change.Type{
		{Kind: change.Decimal, Size: 12, Scale: 2}, {Kind: change.Instant, Scale: 6}, {Kind: change.Bool}, {Kind: change.Bytes},
	} {
		table.Columns = append(table.Columns, change.Column{Name: fmt.Sprint("column", i), Type: kind})
	}
	delta, note := change.Delta{}, strings.Repeat(`a "quoted" wörd and `, 6)
	for id := range count {
		if id%10 == 0 {
			delta.Deletes = append(delta.Deletes, rows(fmt.Sprint(id))...)
		} else {
			delta.Upserts = append(delta.Upserts, rows(fmt.Sprint(id, "|", note, "|1234.50|2024-02-29 13:05:09.25+00|t|0123456789abcdef"))...)
		}
	}
	return newFixture(t, fakedoris.Options{Discard: true}, table), delta
}

func TestEncodingAllocatesNothing(t *testing.T) {
	f, delta := orders(t, 1000)
	w, _ := f.start().(*writer)
	allocations := testing.AllocsPerRun(5, func() {
		f.must(w.queue.add(w.targets[0], &delta, nil))
		w.queue.reset()
	})
	if allocations > 0 {
		t.Fatalf("%v allocations for 1,000 rows", allocations)
	}
}

// BenchmarkEncodeAndSend counts the bytes of the source's rows, which are fewer than those sent. The
// CPU time and the allocations include those of the server that discards them.
func BenchmarkEncodeAndSend(b *testing.B) {
	const count = 100_000
	f, delta := orders(b, count)
	w := f.start()
	size := 0
	for _, row := range append(delta.Deletes, delta.Upserts...) {
		for _, value := range row.Values(nil) {
			size += len(value.Data)
		}
	}
	b.SetBytes(int64(size))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := cpuSeconds(b)
	for b.Loop() {
		f.must(f.commit(w, offsets.LSN(2), delta))
	}
	b.ReportMetric(float64(b.N*size)/1e6/(cpuSeconds(b)-start), "MB/cpu-s")
	runtime.ReadMemStats(&after)
	b.ReportMetric(float64(after.Mallocs-before.Mallocs)/float64(b.N*count), "allocs/row")
}

func cpuSeconds(b *testing.B) float64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}
