package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// round is one run of a workload.
type round struct {
	rig.T
	number  int // from 0
	rounds  int
	scale   float64
	results *results
	races   *races
}

// scaled returns a full-size count at this run's scale.
func (r *round) scaled(n int) int { return max(1, int(math.Round(float64(n)*r.scale))) }

// record adds a sample to a figure.
func (r *round) record(name string, value float64) {
	i := slices.IndexFunc(*r.results, func(f figure) bool { return f.name == name })
	if i < 0 {
		i, *r.results = len(*r.results), append(*r.results, figure{name: name})
	}
	(*r.results)[i].samples = append((*r.results)[i].samples, value)
}

// repeat runs every round of a long workload whose rounds share what it has set up.
func (r *round) repeat(f func(r *round)) {
	for number := range r.rounds {
		if !servers.Try(r.Context(), os.Stderr, func(t servers.T) {
			inner := *r
			inner.T, inner.number = t, number
			f(&inner)
		}) {
			r.Fatalf("round %d failed", number+1)
		}
	}
}

func seconds(f func()) float64 {
	start := time.Now()
	f()
	return time.Since(start).Seconds()
}

// poll is rig.Await without its growing pauses, which would blur a measurement.
func (r *round) poll(session *rig.Session, query string) {
	for deadline := time.Now().Add(rig.Patience); len(session.Exec(query)) == 0; rig.Sleep(r, 5*time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("still no row from: %s", query)
		}
	}
}

func (r *round) proc(node *rig.Node, file string) string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", node.Pid(), file))
	rig.Must(r, err)
	return string(text)
}

func (r *round) parse(text string) float64 {
	value, err := strconv.ParseFloat(text, 64)
	rig.Must(r, err)
	return value
}

func (r *round) cpuSeconds(node *rig.Node) float64 { return treeSeconds(node.Pid()) }

func (r *round) recordMemory(node *rig.Node) { r.record("reader peak RSS, MiB", r.peakMebibytes(node)) }

// mostMebibytes is the memory that the documentation promises for one job.
const mostMebibytes = 256

// peakMebibytes returns the peak RSS so far, and fails if it is too high.
func (r *round) peakMebibytes(node *rig.Node) float64 { return r.peakUnder(node, mostMebibytes) }

func (r *round) peakUnder(node *rig.Node, limit float64) float64 {
	_, rest, _ := strings.Cut(r.proc(node, "status"), "VmHWM:")
	mebibytes := r.parse(strings.Fields(rest)[0]) / 1024
	if mebibytes >= limit {
		r.Fatalf("%s used %.0f MiB; the limit is %.0f", node.Name, mebibytes, limit)
	}
	return mebibytes
}

// peakOfEnded is peakMebibytes for a process that has ended.
func (r *round) peakOfEnded(node *rig.Node) float64 {
	mebibytes := float64(node.State().SysUsage().(*syscall.Rusage).Maxrss) / 1024
	if mebibytes >= mostMebibytes {
		r.Fatalf("%s used %.0f MiB; the limit is %d", node.Name, mebibytes, mostMebibytes)
	}
	return mebibytes
}

type figure struct {
	name    string
	samples []float64
}

type results []figure

func (rs results) print(out io.Writer) {
	if len(rs) == 0 {
		return
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\t\tmedian\tleast\tmost\tsamples")
	for _, f := range rs {
		s := slices.Sorted(slices.Values(f.samples))
		n := len(s)
		fmt.Fprintf(table, "\t%s\t%s\t%s\t%s\t%d\n", f.name, format((s[(n-1)/2]+s[n/2])/2), format(s[0]), format(s[n-1]), n)
	}
	_ = table.Flush()
}

func format(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}
