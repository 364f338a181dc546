package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
)

// target is a race, and the multiples of the peer's speed that Baton is meant to reach in it.
type target struct {
	pairing
	label       string
	least, goal float64
}

var targets = []target{
	{pairing{"insert", "subscription"}, "Inserts", 1.3, 2},
	{pairing{"oltp", "subscription"}, "OLTP", 1.5, 2},
	{pairing{"hot", "subscription"}, "Hot rows", 2, 3},
	{pairing{"oltp-indexed", "subscription"}, "OLTP, three indexes, small cache", 2, 4},
	{pairing{"copy", "subscription"}, "First copy", 1, 1.5},
	{pairing{"copy-indexed", "subscription"}, "First copy, three indexes", 1.5, 2},
	{pairing{"copy-indexed", "pgcopydb"}, "First copy, three indexes", 1, 1.3},
	{pairing{"copy-tables", "pgcopydb"}, "First copy, 2,000 tables", 1, 2},
	{pairing{"mysql-insert", "replica"}, "Inserts", 1.2, 2},
	{pairing{"mysql-oltp", "replica"}, "OLTP, replica not syncing", 4, 8},
	{pairing{"oltp-debezium", "Debezium"}, "OLTP", 5, 10},
}

// standing is a target with its result.
type standing struct {
	target
	result race
}

func (s standing) verdict() string {
	switch ratio := s.result.mean().ratio(); {
	case ratio >= s.goal:
		return "goal reached"
	case ratio >= s.least:
		return "reached"
	default:
		return "missed"
	}
}

// racePeers runs every race that has a target, prints a table, and draws the chart unless it has no file name.
func racePeers(scale float64, rounds int, chartFile string) error {
	var all races
	for _, name := range []string{"stream", "copy", "copy-indexed", "mysql-insert"} {
		all = append(all, measure(name, scale, rounds)...)
	}
	// A round of these takes more than a minute.
	for _, name := range []string{"copy-tables", "oltp-indexed", "mysql-oltp", "oltp-debezium"} {
		all = append(all, measure(name, scale, 1)...)
	}
	standings := make([]standing, len(targets))
	for i, t := range targets {
		standings[i] = standing{t, all[all.index(t.pairing)]}
	}
	printStandings(os.Stdout, standings)
	if chartFile == "" {
		return nil
	}
	return os.WriteFile(chartFile, chart(standings), 0o644)
}

// printStandings writes two tables in Markdown, as docs/performance.md has them.
func printStandings(out io.Writer, standings []standing) {
	fmt.Fprintln(out, "\n| Name | Peer | Baton's time | Peer's time | Speed, as a multiple of the peer's | Target; goal | Peak memory |\n|---|---|---|---|---|---|---|")
	for _, s := range standings {
		o := s.result.mean()
		fmt.Fprintf(out, "| `%s` | %s | %.2f s | %.2f s | **%.2f** (%s) | %g; %g: %s | %.0f MiB |\n",
			s.workload, s.peer, o.ours.elapsed, o.theirs.elapsed, o.ratio(), s.result.spread(), s.least, s.goal, s.verdict(), o.mebibytes)
	}
	fmt.Fprintf(out, "\n| Name | Peer | CPU seconds of source + Baton + sink | Their time on %d cores | The multiple that would give | Busiest thread "+
		"| CPU seconds of source + peer + sink | Busiest thread |\n|---|---|---|---|---|---|---|---|\n", runtime.NumCPU())
	cpu := func(c cost) string { return fmt.Sprintf("%.1f + %.1f + %.1f", c.source, c.tool, c.sink) }
	for _, s := range standings {
		o := s.result.mean()
		fmt.Fprintf(out, "| `%s` | %s | %s | %.2f s | %.2f | %.1f s | %s | %.1f s |\n",
			s.workload, s.peer, cpu(o.ours), o.ours.limit(), o.theirs.elapsed/o.ours.limit(), o.ours.busiest, cpu(o.theirs), o.theirs.busiest)
	}
}
