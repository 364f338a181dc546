package test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// strayWriter is an application that writes to whichever of two databases lets it. If both ever did, the
// job between them would carry the writes of only one.
type strayWriter struct {
	// only, if it is set, is the one database that it tries.
	only     atomic.Pointer[rig.Database]
	stopping atomic.Bool
	running  sync.WaitGroup
	accepted atomic.Int64
}

func startStrayWriter(t *testing.T, databases ...rig.Database) *strayWriter {
	w := new(strayWriter)
	for _, db := range databases {
		w.running.Go(func() {
			conn, err := db.Dial(t.Context())
			if err != nil {
				t.Error(err)
				return
			}
			defer conn.Close()
			// The job's role may not end a superuser's session, so no commit is ever in doubt.
			if _, err := conn.Query(t.Context(), readWrite(db)); err != nil {
				t.Error(err)
			}
			for ; !w.stopping.Load(); time.Sleep(5 * time.Millisecond) {
				if only := w.only.Load(); only != nil && *only != db {
					continue
				}
				if _, err := conn.Query(t.Context(), newOrder); err == nil {
					w.accepted.Add(1)
				}
			}
		})
	}
	t.Cleanup(w.stop)
	return w
}

func (w *strayWriter) stop() {
	w.stopping.Store(true)
	w.running.Wait()
}

func (w *strayWriter) awaitWrite(t *testing.T) {
	t.Helper()
	before := w.accepted.Load()
	rig.Eventually(t, func() error {
		if w.accepted.Load() == before {
			return errors.New("neither side takes writes")
		}
		return nil
	})
}

// What the command prints as each stage begins.
var (
	forwardStages = []string{
		"preparing", "ready to stop", "stopping writes at the source", "draining", "fencing", "letting the sink take writes",
		"switching the traffic", "making the sink the primary", "removing the job", "finishing",
	}
	backwardStages = []string{"undoing: stopping writes at the sink", "undoing: letting the source", "undoing: removing"}
)

func TestCutoverSurvivesAKillAtEveryStage(t *testing.T) {
	t.Parallel()
	killAtEveryStage(t, servers.PostgreSQL, postgresOrders, *exhaustive)
}

func TestCutoverOfMySQLSurvivesAKillAtEveryStage(t *testing.T) {
	onlyInFullRun(t)
	t.Parallel()
	killAtEveryStage(t, servers.MySQL, mysqlOrders, false)
}

// killAtEveryStage kills the coordinator, the command and the reader in turn, or else each of them at each stage.
func killAtEveryStage(t *testing.T, engine servers.Engine, schema string, each bool) {
	t.Helper()
	server := cutoverServer(t, engine)
	job := rig.NewJob(t, databaseOn(t, server), databaseOn(t, server))
	job.Source.Exec(t, schema)
	job.GrantCutover()
	cluster := rig.NewCluster(t, rig.Options{})
	job.Start(cluster)
	job.Do("cutover", "--reverse")
	job = job.Reversed()
	writer := startStrayWriter(t, job.Source, job.Sink)

	// A nil victim is the command.
	victims := []*rig.Node{cluster.Coordinator, nil, cluster.Readers[0]}
	round := func(stages []string, then string, victim *rig.Node) {
		command := job.Launch("cutover", "--reverse", "--timeout", "1m", "--then", then)
		// A stage can pass so quickly that the command prints only a later one.
		awaitOutput(t, command, stages...)
		if victim == nil {
			command.Kill()
		} else {
			victim.Restart()
			command.ExitCode()
		}
		t.Logf("after a kill at %q:\n%s", stages[0], command.Output())
		if victim != nil {
			cluster.AwaitReader(cluster.Readers[0])
		}
		writer.awaitWrite(t)
		writer.only.Store(nil)
		job.Do("cutover", "--reverse", "--timeout", "1m", "--then", "true")
		job = job.Reversed()
		writer.awaitWrite(t)
	}
	for turn, victim := range victims {
		for i := range forwardStages {
			if each || i%len(victims) == turn {
				round(forwardStages[i:], "sleep 0.05", victim)
			}
		}
		for i := range backwardStages {
			if each || i == turn {
				writer.only.Store(new(job.Source))
				round(backwardStages[i:], "sleep 0.05; false", victim)
			}
		}
	}
	writer.stop()
	job.RequireEqual()
	rig.Expect(t, job.Source, "SELECT sum(n) FROM orders", fmt.Sprint(writer.accepted.Load()))
	job.Drop()
	if left := job.Sink.Belongings(t); len(left) > 0 {
		t.Fatalf("the cutovers left %q", left)
	}
}

func TestCutoverIsUndoneWhenItsRunIsKilled(t *testing.T) {
	t.Parallel()
	server := cutoverServer(t, servers.PostgreSQL)
	job := rig.NewJob(t, rig.NewPostgres(t, server), rig.NewPostgres(t, server))
	job.Source.Exec(t, postgresOrders)
	job.GrantCutover()
	dataDir := t.TempDir()
	run := rig.Launch(t, "baton run", "baton", nil, "run", job.File(), "--data-dir", dataDir)
	awaitOutput(t, run, "streaming")
	result := rig.Baton(t, nil, "cutover", job.Name, "--data-dir", dataDir, "--then", fmt.Sprintf("kill -9 %d; sleep 0.2; false", run.Pid()))
	rig.Must(t, rig.Mentions(result.String(), "undone"))
	job.Source.Exec(t, newOrder)
	requireRefused(t, job.Sink, newOrder)

	run.Restart()
	awaitOutput(t, run, "streaming")
	if result := rig.Baton(t, nil, "cutover", job.Name, "--data-dir", dataDir); result.Code != 0 || run.ExitCode() != 0 {
		t.Fatalf("%v\n%s", result, run.Output())
	}
	rig.Must(t, rig.Compare(t, job.Source, job.Sink))
	job.Sink.Exec(t, newOrder)
}
