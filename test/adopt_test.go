package test

import (
	"fmt"
	"os"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func requireAdoptionRemedy(t *testing.T, result rig.Result, phrases ...string) {
	t.Helper()
	if result.Code == 0 {
		t.Fatalf("the job was not refused: %v", result)
	}
	rig.Must(t, rig.Mentions(result.String(), append(phrases, "baton adopt")...))
}

func succeed(t *testing.T, result rig.Result) {
	t.Helper()
	if result.Code != 0 {
		t.Fatalf("%v", result)
	}
}

func TestStateRestoredAndThenLost(t *testing.T) {
	t.Parallel()
	for _, p := range []pair{{source: "postgresql", sink: "postgresql"}, {source: "mysql", sink: "mysql"}, {source: "postgresql", sink: "doris"}} {
		t.Run(p.source+"-to-"+p.sink, func(t *testing.T) {
			t.Parallel()
			job, hasLedger := rig.NewJob(t, rig.Source(t, p.source), rig.Sink(t, p.sink)), p.sink != "doris"
			job.Source.Exec(t, "CREATE TABLE t(id int PRIMARY KEY, v int)")
			if !hasLedger {
				job.Options = "mode: latest" // which would otherwise copy nothing
			}
			rows := 0
			write := func() {
				rows++
				job.Source.Exec(t, fmt.Sprintf("INSERT INTO t VALUES (%d, 0); UPDATE t SET v = v + 1; DELETE FROM t WHERE id = %[1]d - 2", rows))
			}
			old := rig.NewCluster(t, rig.Options{})
			job.Start(old)
			id := job.Status().ID
			adopt := func(outrank uint64) {
				t.Helper()
				write()
				succeed(t, job.Try("adopt", job.File()))
				job.RequireEqual()
				if now := job.Status(); now.ID != id || now.Generation <= outrank {
					t.Fatalf("job %s at generation %d was adopted as %+v", id, outrank, now)
				}
			}
			succeed(t, job.Try("check", job.File()))

			backup := servers.TempDir(t)
			old.Coordinator.Kill()
			rig.Must(t, os.CopyFS(backup, os.DirFS(old.DataDir)))
			old.Coordinator.Restart()
			old.AwaitReader(old.Readers[0])
			job.Do("resync")
			write()
			job.Wait()
			before := job.Status()
			old.Coordinator.Kill()
			rig.Must(t, os.RemoveAll(old.DataDir))
			rig.Must(t, os.CopyFS(old.DataDir, os.DirFS(backup)))
			if hasLedger {
				old.Readers[0].Restart() // so that only the ledger can tell
			}
			old.Coordinator.Restart()
			job.AwaitState("failed")
			requireAdoptionRemedy(t, job.Apply(old), "out of date")
			adopt(before.Generation)

			before = job.Status()
			old.Coordinator.Kill()
			old.Readers[0].Freeze()
			fresh := rig.NewCluster(t, rig.Options{})
			requireAdoptionRemedy(t, job.Apply(fresh), "belongs to", id)
			adopt(before.Generation)
			if copies := job.CopyRuns(); (copies == 0) != hasLedger {
				t.Fatalf("the adoption led to %d copies", copies)
			}
			old.Readers[0].Thaw()

			// A request must count as new, although the ledger has taken up one of a lost coordinator.
			copies := job.CopyRuns()
			job.Do("resync")
			write()
			job.RequireEqual()
			if job.CopyRuns() == copies {
				t.Fatal("the resync was ignored")
			}
			old.Readers[0].Kill()
			job.Drop()
		})
	}
}

func TestRunAfterTheDataDirectoryWasLost(t *testing.T) {
	t.Parallel()
	job, dir := postgresJob(t, oneRow), servers.TempDir(t)+"/data"
	baton := func(args ...string) rig.Result { return rig.Baton(t, nil, append(args, "--data-dir", dir)...) }
	succeed(t, baton("run", job.File(), "--until-caught-up"))
	succeed(t, baton("check", job.File()))
	rig.Must(t, os.RemoveAll(dir))
	job.Source.Exec(t, "UPDATE t SET v = 1")

	requireAdoptionRemedy(t, baton("run", job.File(), "--until-caught-up"), "belongs to another job")
	requireAdoptionRemedy(t, baton("check", job.File()))
	rig.Must(t, os.RemoveAll(dir))
	succeed(t, baton("adopt", job.File()))
	succeed(t, baton("run", job.File(), "--until-caught-up"))
	rig.Expect(t, job.Sink, "SELECT v FROM t", "1")
	succeed(t, baton("drop", job.Name))
	if left := job.Source.Belongings(t); len(left) > 0 {
		t.Fatalf("%q is left at the source", left)
	}
}
