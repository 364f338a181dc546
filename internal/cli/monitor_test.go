package cli

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/wire"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/test/servers"
)

func notes(states ...task.TableState) *batonv1.TableNotes {
	var all []task.TableNote
	for _, state := range states {
		all = append(all, task.TableNote{Table: change.Name{Schema: "s", Name: string(state)}, State: state, Reason: "why"})
	}
	return wire.Notes(all, 0)
}

func TestRunLogsEachChangeToATableOnce(t *testing.T) {
	var out bytes.Buffer
	story := narrator{screen: newScreen(&out)}
	for _, tables := range []*batonv1.TableNotes{notes(task.TableCopying), notes(task.TableCopying, task.TableProblem), notes(task.TableProblem)} {
		story.tell(&batonv1.JobStatus{Name: "shop", State: batonv1.JobState_JOB_STATE_STARTING, Tables: tables}, time.Now())
	}
	var got string
	for line := range strings.Lines(out.String()) {
		got += line[len(time.DateTime)+1:]
	}
	if want := "shop: table s.copying: copying: why\nshop: table s.problem: problem: why\nshop: table s.copying: no longer copying\n"; got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestTablesInStatusAndAfterWait(t *testing.T) {
	sh := scriptedShell(t)
	sh.run("status", "shop").expect(0, "1m30s (2.0 KiB)", "1,500 rows/s", "s.problem  problem  why",
		"COPYING  DONE  ROWS  ESTIMATE  SPLITS\ns.begun  25%   50    200       0 of 2\ns.waits  0%    0     0         0 of 1\n\n")
	job := decode[map[string]any](sh.run("status", "shop", "--json"))
	if got := fmt.Sprint(job["tables"], job["lag_seconds"]); got != "[map[name:s.problem reason:why state:problem]] 90" {
		t.Errorf("got %s", got)
	}
	if r := sh.run("wait", "shop").expect(0); r.stderr != "Warning: table s.problem is not replicated: why\n" {
		t.Errorf("got %q", r.stderr)
	}
}

func TestWatchPrintsAnObjectOnEachLineUntilInterrupted(t *testing.T) {
	t.Parallel()
	sh := scriptedShell(t)
	sh.run("status", "typo", "--watch").expect(1, "no job")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	from, to := io.Pipe()
	defer from.Close()
	status := make(chan int, 1)
	go func() {
		defer to.Close()
		status <- Main(ctx, []string{"status", "shop", "-w", "--json", "--addr", sh.env["BATON_ADDR"]},
			Process{Stdout: to, Stderr: to, Env: func(string) (string, bool) { return "", false }})
	}()
	seen := 0
	for lines := bufio.NewScanner(from); lines.Scan(); {
		var job jobView
		if err := json.Unmarshal(lines.Bytes(), &job); err != nil || job.Name != "shop" {
			t.Fatalf("%v in %s", err, lines.Text())
		}
		if seen++; seen == 2 {
			interrupt()
		}
	}
	if code := <-status; code != 0 || seen < 2 {
		t.Errorf("exit status %d after %d lines", code, seen)
	}
}

func TestWatchingARun(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	addr := servers.FreeAddr(t)
	interrupt, _ := p.start("--web", addr)
	p.awaitJob(func(job jobView) bool {
		return streaming(job) && job.LagSeconds != nil && *job.LagSeconds == 0 && job.RetainedBytes > 0
	})
	response, err := http.Get("http://" + addr + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err != nil || !bytes.Contains(body, []byte(`baton_job_copied_rows_total{job_name="shop"} 100`)) {
		t.Errorf("%v in:\n%s", err, body)
	}

	for typed, want := range map[string]string{"status s": "shop\n", "resync ": "shop\n", "pause x": "", "drain ": "local\n", "reschedule shop --to l": "local\n"} {
		words := strings.Split(typed, " ")
		args := append([]string{"__complete", words[0], "--data-dir", p.dir}, words[1:]...)
		if got := p.run(args...).expect(0).stdout; got != want+":4\n" {
			t.Errorf("%q completes to %q", typed, got)
		}
	}
	interrupt().expect(0, "dashboard: http://"+addr+"/")

	const written = 1 << 20
	p.source.Exec(t, fmt.Sprintf("SELECT pg_logical_emit_message(true, 'filler', repeat('x', %d))", written))
	if job := decode[jobView](p.baton("status", "shop", "--json")); job.RetainedBytes < written || job.LagBytes < written || job.LagSeconds == nil || *job.LagSeconds == 0 {
		t.Errorf("a stopped job shows %+v", job)
	}
	p.baton("resync", "shop", "typo").expect(1, "typo is not among")
	p.baton("resync", "shop", "orders").expect(0, "will copy public.orders again once it has a reader", "start `baton run` again")
	p.baton("drop", "shop").expect(0)
}
