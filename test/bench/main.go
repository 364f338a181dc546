// Bench measures Baton's binaries against throwaway servers, and checks after every round that the sink equals the source.
//
//	go run ./test/bench [--scale 0.1] [--rounds 6] [WORKLOAD ...]
//	go run ./test/bench --peers [--chart FILE]
package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// workload is one benchmark. Each file adds its own to workloads.
type workload struct {
	about string
	// round measures once. What it starts through r ends with it.
	round func(r *round)
	// long is for a workload that takes many samples in a round, repeats its rounds itself, or only has to pass: it runs once.
	long bool
	// simulated is for a workload without source or sink.
	simulated bool
}

var workloads = map[string]workload{}

func main() {
	scale := flag.Float64("scale", 1, "multiplies the size of every workload")
	rounds := flag.Int("rounds", 6, "rounds of each workload; a multiple of 6 lets every side of a race go first equally often")
	peers := flag.Bool("peers", false, "in place of named workloads, run every race that has a target, and show them in one table")
	chartFile := flag.String("chart", "", "with --peers, draw the chart into this SVG `file`")
	all := slices.Sorted(maps.Keys(workloads))
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: bench [flags] [WORKLOAD ...]")
		flag.PrintDefaults()
		for _, name := range all {
			fmt.Fprintf(os.Stderr, "  %-16s %s\n", name, workloads[name].about)
		}
	}
	flag.Parse()
	names := flag.Args()
	if len(names) == 0 {
		names = all
	}
	unknown := slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(all, name) })
	if *scale <= 0 || *rounds < 1 || unknown || *peers && flag.NArg() > 0 || !*peers && *chartFile != "" {
		flag.Usage()
		os.Exit(2)
	}

	rig.Patience = 30 * time.Minute
	fmt.Printf("%d cores, scale %g\n", runtime.NumCPU(), *scale)
	if *peers {
		if err := racePeers(*scale, *rounds, *chartFile); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	for _, name := range names {
		measure(name, *scale, *rounds)
	}
}

// measure runs a workload, prints its figures, and returns its races. It exits if a round fails.
func measure(name string, scale float64, rounds int) races {
	w, began := workloads[name], time.Now()
	fmt.Printf("\n%s: %s\n", name, w.about)
	var results results
	var races races
	for number := range rounds {
		if servers.Run(func(t servers.T) {
			rig.Binary(t, "baton") // so that no clock runs during the build
			w.round(&round{T: t, number: number, rounds: rounds, scale: scale, results: &results, races: &races})
		}) != 0 {
			os.Exit(1)
		}
		if w.long {
			break
		}
	}
	races.print(os.Stdout)
	results.print(os.Stdout)
	if !w.simulated {
		fmt.Println("  the sink was equal to the source")
	}
	fmt.Printf("  with its set-up, this took %.0f s\n", time.Since(began).Seconds())
	return races
}
