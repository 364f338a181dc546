package chaos

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// cutoverBank opens a bank that is cut over in every round, back and forth. Its tellers write to whichever side lets
// them, so if both ever did, one side would lack transfers that were acknowledged.
func (w *world) cutoverBank(first, second *site) {
	b := w.sqlBank(first, second)
	b.job.Source, b.job.Sink = first.Database, second.Database
	b.job.GrantCutover()
	b.job.Source, b.job.Sink = first, second
	b.errands, b.sinkRefusesWrites = []func() errand{b.cutover}, true
	b.watch(first)

	// Nothing keeps the tellers from a sink that has never been the primary.
	guarded := &lateSite{site: second}
	b.startTellers(first, guarded)
	w.preparations = append(w.preparations, func() {
		if !guarded.open.Load() {
			b.finishCutover()
			guarded.open.Store(true)
		}
	})
}

var cutoverFlags = []string{"--reverse", "--timeout", "5s", "--then", "true"}

// cutoverStages holds what the command prints as each stage begins.
var cutoverStages = []string{
	"preparing", "ready to stop", "stopping writes at the source", "draining", "fencing", "letting the sink take writes",
	"switching the traffic", "making the sink the primary", "removing the job", "finishing",
}

// cutover is over so quickly that a storm would seldom hit it, so it brings faults of its own for one of its stages.
// Sometimes the command itself is killed there too.
func (b *bank) cutover() errand {
	stages, aimed, killed := cutoverStages[b.random.IntN(len(cutoverStages)):], b.deal(4), b.random.IntN(3) == 0
	run := func() {
		command := b.job.Launch("cutover", cutoverFlags...)
		reached := func(stage string) bool { return strings.Contains(command.Output(), b.job.Name+": "+stage) }
		for deadline := time.Now().Add(rig.Patience); command.Running() && !slices.ContainsFunc(stages, reached); time.Sleep(5 * time.Millisecond) {
			if time.Now().After(deadline) {
				b.t.Fatalf("baton cutover hangs: %s", command.Output())
			}
		}
		if command.Running() {
			b.report.count(operations, "cutover that met faults at a chosen stage", 1)
		}
		if killed {
			command.Kill()
		}
		var running sync.WaitGroup
		for _, f := range aimed {
			running.Go(func() { b.inject(f) })
		}
		running.Wait()
		b.t.Logf("baton cutover ended with %d: %s", command.ExitCode(), command.Output())
	}
	return errand{run: run, finish: b.finishCutover}
}

// finishCutover runs the same command again, as the docs say to, and goes on with the reverse job.
func (b *bank) finishCutover() {
	b.insist("cutover", append([]string{"cutover", b.job.Name}, cutoverFlags...)...)
	b.countTasks()
	b.job = b.job.Reversed()
}

// lateSite refuses connections until it is opened.
type lateSite struct {
	*site
	open atomic.Bool
}

func (s *lateSite) Dial(ctx context.Context) (servers.Conn, error) {
	if !s.open.Load() {
		return nil, errors.New("not yet")
	}
	return s.site.Dial(ctx)
}
