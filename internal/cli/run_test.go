package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/baton-cdc/baton/test/servers"
)

// project is a job file and a data directory, with a real source and sink.
type project struct {
	shell
	source, sink *servers.Database
	file, dir    string
}

func newProject(t *testing.T, moreKeys string) *project {
	server := servers.Shared(t, servers.PostgreSQL)
	p := &project{source: server.Database(t), sink: server.Database(t)}
	p.shell = shell{t: t, env: map[string]string{"FROM": p.source.URL(), "TO": p.sink.URL()}}
	p.file, p.dir = filepath.Join(t.TempDir(), "shop.yaml"), filepath.Join(t.TempDir(), "state")
	if err := os.WriteFile(p.file, []byte("name: shop\nfrom: ${FROM}\nto: ${TO}\n"+moreKeys), 0o600); err != nil {
		t.Fatal(err)
	}
	p.source.Exec(t, "CREATE TABLE orders(id int PRIMARY KEY); INSERT INTO orders SELECT generate_series(1, 100)")
	return p
}

func (p *project) baton(args ...string) result { return p.run(append(args, "--data-dir", p.dir)...) }

// start runs the job in the background. Both functions wait for the end; the first sends a signal.
func (p *project) start(flags ...string) (interrupt, finish func() result) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	var end result
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		end = p.runUntil(ctx, append([]string{"run", p.file, "--data-dir", p.dir}, flags...)...)
	}()
	finish = func() result { <-ended; return end }
	interrupt = func() result { cancel(); return finish() }
	p.t.Cleanup(func() { interrupt() })
	return interrupt, finish
}

// awaitJob polls as a script would, which competes with a starting run for the data directory.
func (p *project) awaitJob(ready func(jobView) bool) jobView {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		r := p.baton("status", "shop", "--json")
		if r.status == 0 {
			if job := decode[jobView](r); ready(job) {
				return job
			}
		}
		if time.Now().After(deadline) {
			p.t.Fatalf("gave up at:\n%s%s", r.stdout, r.stderr)
		}
	}
}

func streaming(job jobView) bool { return job.State == "streaming" }

func (p *project) expectCounts(rows, slots int) {
	p.t.Helper()
	got := fmt.Sprint(p.sink.Exec(p.t, "SELECT count(*) FROM orders")[0][0], " rows, ",
		p.source.Exec(p.t, "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()")[0][0], " slots")
	if want := fmt.Sprint(rows, " rows, ", slots, " slots"); got != want {
		p.t.Fatalf("got %s, want %s", got, want)
	}
}

func TestOperatingARunningJob(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	p.baton("check", p.file).expect(0, "Job shop can start")
	_, finish := p.start()
	first := p.awaitJob(streaming)
	p.baton("run", p.file).expect(1, "another `baton run` is using")
	p.baton("apply", p.file).expect(0, "Updated job shop")

	p.baton("pause", "shop").expect(0)
	p.source.Exec(t, "INSERT INTO orders VALUES (101)")
	p.baton("status").expect(0, "paused")
	p.baton("resume", "shop").expect(0)
	p.baton("wait", "shop").expect(0)
	p.expectCounts(101, 1)

	p.baton("reschedule", "shop").expect(0, "now on reader local")
	owner := p.awaitJob(streaming).Generation
	p.baton("release", "shop", "--generation", strconv.FormatUint(first.Generation, 10)).expect(0, "Not released", "nothing changed")
	if now := p.awaitJob(streaming).Generation; now != owner {
		t.Errorf("a stale release moved the job from generation %d to %d", owner, now)
	}
	p.baton("release", "shop", "--generation", strconv.FormatUint(owner, 10)).expect(0, "Released generation")
	p.baton("tasks", "shop").expect(0, "stream", "released")
	p.baton("drain", "local").expect(0)
	if readers := decode[[]readerView](p.baton("readers", "--json")); len(readers) != 1 || !readers[0].Draining {
		t.Errorf("got %+v", readers)
	}

	p.baton("drop", "shop").expect(0)
	finish().expect(0, "shop: new job", "shop: dropped")
	p.expectCounts(101, 0)
}

func TestAStoppedJobCarriesOnOrIsDropped(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	interrupt, _ := p.start()
	p.awaitJob(streaming)
	interrupt().expect(0, "source keeps its log", "baton drop shop --data-dir "+p.dir)

	p.source.Exec(t, "INSERT INTO orders VALUES (101)")
	p.baton("run", p.file, "--until-caught-up").expect(0, "carrying on", "caught up")
	p.expectCounts(101, 1)

	// The port of a run that has ended can pass to another coordinator.
	other := scriptedShell(t).env["BATON_ADDR"]
	if err := os.WriteFile(dataDir(p.dir).addressFile(), []byte(other), 0o600); err != nil {
		t.Fatal(err)
	}
	p.baton("status", "shop").expect(0, "pending", "nothing is running")
	p.baton("wait", "shop").expect(1, "nothing is running")
	p.baton("drop", "shop").expect(0)
	p.expectCounts(101, 0)
}

func TestUntilCaughtUpFailsWhenInterrupted(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	p.runUntil(ctx, "run", p.file, "--data-dir", p.dir, "--until-caught-up").expect(1, "interrupted before")
}

func TestSnapshotJobEndsByItself(t *testing.T) {
	t.Parallel()
	p := newProject(t, "mode: snapshot")
	p.baton("run", p.file).expect(0, "shop: completed")
	p.expectCounts(100, 0)
	p.baton("run", p.file, "--until-caught-up").expect(0, "taken earlier")
}

func TestPreflightProblemsComeAllAtOnce(t *testing.T) {
	t.Parallel()
	p := newProject(t, "tables: [orders, keyless, typo]")
	p.source.Exec(t, "CREATE TABLE keyless(v int)")
	for _, command := range []string{"check", "run"} {
		p.baton(command, p.file).expect(1, "keyless", "typo", "fix:", "cannot start: 2 problems")
	}
	p.env["FROM"] = p.source.URLFor("nobody", secret, p.source.Server.Addr)
	p.baton("check", p.file).expect(1, "nobody")
}

func TestAFailedJobEndsTheRun(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	p.baton("run", p.file, "--until-caught-up").expect(0)
	p.source.Exec(t, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database()")
	p.baton("run", p.file).expect(1, "job shop failed", "slot")
	p.baton("run", p.file, "--until-caught-up").expect(1, "slot")
}
