package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"text/tabwriter"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// peer is one side of a race.
type peer struct {
	name string
	sink rig.Database
	// daemons are the running processes that do its work, besides the two servers.
	daemons []int
	// run is what is timed. If that is a command, it returns how the command ended.
	run func() *os.ProcessState
	// stop, if set, ends what run has left running.
	stop func()
}

// cost is what one side of a race took, in seconds.
type cost struct {
	elapsed            float64
	source, tool, sink float64 // of CPU
	busiest            float64 // the CPU of the two servers' busiest process or thread
}

// limit is the least time in which this machine's cores could do the work.
func (c cost) limit() float64 { return (c.source + c.tool + c.sink) / float64(runtime.NumCPU()) }

func (c *cost) add(other cost, weight float64) {
	c.elapsed += weight * other.elapsed
	c.source += weight * other.source
	c.tool += weight * other.tool
	c.sink += weight * other.sink
	c.busiest += weight * other.busiest
}

// outcome is one round of Baton against one peer.
type outcome struct {
	ours, theirs cost
	mebibytes    float64 // Baton's peak RSS
}

// ratio is Baton's speed as a multiple of the peer's.
func (o outcome) ratio() float64 { return o.theirs.elapsed / o.ours.elapsed }

// pairing names a race.
type pairing struct{ workload, peer string }

// race has its rounds in the order of their ratios.
type race struct {
	pairing
	rounds []outcome
}

// mean returns the mean costs of the rounds, and their highest peak of memory. The side that goes first
// can have an advantage, so a median would show the result of one order only.
func (c race) mean() (mean outcome) {
	weight := 1 / float64(len(c.rounds))
	for _, o := range c.rounds {
		mean.ours.add(o.ours, weight)
		mean.theirs.add(o.theirs, weight)
		mean.mebibytes = max(mean.mebibytes, o.mebibytes)
	}
	return mean
}

func (c race) spread() string {
	if len(c.rounds) == 1 {
		return "one round"
	}
	return fmt.Sprintf("%.2f-%.2f", c.rounds[0].ratio(), c.rounds[len(c.rounds)-1].ratio())
}

type races []race

func (rs races) index(p pairing) int {
	return slices.IndexFunc(rs, func(c race) bool { return c.pairing == p })
}

func (rs *races) add(p pairing, o outcome) {
	if rs.index(p) < 0 {
		*rs = append(*rs, race{pairing: p})
	}
	c := &(*rs)[rs.index(p)]
	c.rounds = append(c.rounds, o)
	slices.SortFunc(c.rounds, func(a, b outcome) int { return cmp.Compare(a.ratio(), b.ratio()) })
}

func (rs races) print(out io.Writer) {
	if len(rs) == 0 {
		return
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\t\t\ttime, s\tsource CPU\ttool CPU\tsink CPU\tCPU / cores\tbusiest thread\t")
	line := func(workload, side string, c cost, note string) {
		fmt.Fprintf(table, "\t%s\t%s\t%.2f\t%.2f\t%.2f\t%.2f\t%.2f\t%.2f\t%s\n", workload, side, c.elapsed, c.source, c.tool, c.sink, c.limit(), c.busiest, note)
	}
	for _, c := range rs {
		o := c.mean()
		line(c.workload, "Baton", o.ours, fmt.Sprintf("%.2f times its peer's speed (%s), %.0f MiB", o.ratio(), c.spread(), o.mebibytes))
		line("", c.peer, o.theirs, "")
	}
	_ = table.Flush()
}

// catchUp runs the whole of `baton run --until-caught-up`, and returns the ended process.
func (r *round) catchUp(job *rig.Job) *rig.Node {
	node := job.Run(rig.Options{}, "--until-caught-up")
	if node.ExitCode() != 0 {
		r.Fatalf("baton run: %v", node.State())
	}
	return node
}

// race times a whole `baton run --until-caught-up` and each peer. From round to round they take turns at going first.
func (r *round) race(workload string, job *rig.Job, peers ...peer) {
	job.Grant()
	var mebibytes float64
	sides := append([]peer{{sink: job.Sink, run: func() *os.ProcessState {
		node := r.catchUp(job)
		mebibytes = r.peakOfEnded(node)
		return node.State()
	}}}, peers...)
	costs := make([]cost, len(sides))
	for turn := range sides {
		i := (turn + r.number) % len(sides)
		costs[i] = r.timeTurn(job.Source, sides[i])
	}
	for i, p := range peers {
		r.races.add(pairing{workload, p.name}, outcome{ours: costs[0], theirs: costs[i+1], mebibytes: mebibytes})
	}
}

func (r *round) timeTurn(from rig.Database, p peer) (c cost) {
	source, sink := serverOf(from).Pid(), serverOf(p.sink).Pid()
	before := cost{source: treeSeconds(source), tool: treeSeconds(p.daemons...), sink: treeSeconds(sink)}
	busiest := watchThreads(source, sink)
	var command *os.ProcessState
	c.elapsed = seconds(func() { command = p.run() })
	c.busiest = busiest()
	c.source, c.tool, c.sink = treeSeconds(source)-before.source, treeSeconds(p.daemons...)-before.tool, treeSeconds(sink)-before.sink
	if command != nil {
		c.tool += (command.UserTime() + command.SystemTime()).Seconds()
	}
	if p.stop != nil {
		p.stop()
	}
	settle(r, p.sink)
	return c
}

func serverOf(db rig.Database) *servers.Server {
	switch db := db.(type) {
	case rig.MySQL:
		return db.Server
	case subscription:
		return db.Server
	}
	return db.(rig.Postgres).Server
}
