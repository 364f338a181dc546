// Package test runs Baton's binaries against real servers.
package test

import (
	"flag"
	"os"
	"testing"

	"github.com/baton-cdc/baton/test/servers"
)

var (
	full       = flag.Bool("full", false, "run the slow tests too, and every combination of engines and orders")
	exhaustive = flag.Bool("exhaustive", false, "try every victim at every stage of a cutover, every filter, and every write mode across engines")
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them fit side by side than there are cores. The flag still overrides this.
	if err := flag.Set("test.parallel", "5"); err != nil {
		panic(err)
	}
	os.Exit(servers.Main(m))
}

func onlyInFullRun(t *testing.T) {
	t.Helper()
	if !*full {
		t.Skip("it is slow, and runs with -full")
	}
}
