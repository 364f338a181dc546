package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"net"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/baton-cdc/baton/internal/access"
	"github.com/baton-cdc/baton/internal/rpc"
	"github.com/baton-cdc/baton/internal/task"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/test/servers"
)

func TestMain(m *testing.M) { os.Exit(servers.Main(m)) }

const secret = `hunter"2`

// shell runs commands with an environment and a standard input.
type shell struct {
	t     *testing.T
	env   map[string]string
	stdin string
}

type result struct {
	t              *testing.T
	status         int
	stdout, stderr string
}

func (s shell) runUntil(ctx context.Context, args ...string) result {
	var stdout, stderr bytes.Buffer
	status := Main(ctx, args, Process{
		Stdin: strings.NewReader(s.stdin), Stdout: &stdout, Stderr: &stderr,
		Env: func(name string) (string, bool) { value, set := s.env[name]; return value, set },
	})
	if output := stdout.String() + stderr.String(); strings.Contains(output, "hunter") {
		s.t.Errorf("%v showed a password:\n%s", args, output)
	}
	return result{s.t, status, stdout.String(), stderr.String()}
}

func (s shell) run(args ...string) result {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	return s.runUntil(ctx, args...)
}

func (r result) expect(status int, texts ...string) result {
	r.t.Helper()
	output := r.stdout + r.stderr
	if r.status != status {
		r.t.Fatalf("exit status %d, want %d:\n%s", r.status, status, output)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			r.t.Fatalf("no %q in:\n%s", text, output)
		}
	}
	return r
}

func decode[T any](r result) (value T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.expect(0).stdout), &value); err != nil {
		r.t.Fatalf("%v in:\n%s", err, r.stdout)
	}
	return value
}

// scripted is a coordinator with fixed answers that a real one gives only in rare states.
type scripted struct {
	batonv1.UnimplementedCoordinatorServiceServer
	waits atomic.Int32
}

const hostileName = "t\x1b[2J\u009b\u202e\r\nx"

func (*scripted) GetJob(_ context.Context, request *batonv1.GetJobRequest) (*batonv1.GetJobResponse, error) {
	if request.GetJob() != "shop" {
		return nil, status.Errorf(codes.NotFound, "no job is named %q", request.GetJob())
	}
	return &batonv1.GetJobResponse{Job: &batonv1.JobStatus{
		Name: "shop", State: batonv1.JobState_JOB_STATE_CATCHING_UP, Generation: 7, Detail: hostileName, Tables: notes(task.TableProblem),
		Lag: durationpb.New(90 * time.Second), LagBytes: 2048, RowsPerSecond: 1500,
		Copy: &batonv1.CopyProgress{Splits: 4, SplitsDone: 1, Tables: []*batonv1.TableCopy{
			{Table: "s.waits", Splits: 1}, {Table: "s.done", Splits: 1, SplitsDone: 1}, {Table: "s.begun", Splits: 2, Rows: 50, EstimatedRows: 200},
		}},
	}}, nil
}

func (*scripted) ListJobs(context.Context, *batonv1.ListJobsRequest) (*batonv1.ListJobsResponse, error) {
	return &batonv1.ListJobsResponse{}, nil
}

func (*scripted) ListTasks(_ context.Context, request *batonv1.ListTasksRequest) (*batonv1.ListTasksResponse, error) {
	stream := []string{"shop", "stream"}
	if request.GetPageToken() == "" {
		return &batonv1.ListTasksResponse{NextPageToken: "more", Tasks: []*batonv1.TaskRecord{
			{Generation: 2, Reader: "b", Path: []string{"shop", "copy", "orders", "1"}, Outcome: batonv1.Outcome_OUTCOME_COMPLETED},
			{Generation: 1, Reader: "a", Path: stream, Outcome: batonv1.Outcome_OUTCOME_SETUP_TIMEOUT, Reason: "too slow"},
		}}, nil
	}
	return &batonv1.ListTasksResponse{Tasks: []*batonv1.TaskRecord{{Generation: 3, Reader: "b", Path: stream}}}, nil
}

func (s *scripted) Wait(ctx context.Context, request *batonv1.WaitRequest) (*batonv1.WaitResponse, error) {
	switch {
	case request.GetJob() == "stuck":
		<-ctx.Done()
		return nil, status.FromContextError(ctx.Err()).Err()
	case s.waits.Add(1) == 1:
		return nil, status.Error(codes.Unavailable, "no leader")
	}
	return &batonv1.WaitResponse{Position: "0/10", Tables: notes(task.TableLeft, task.TableProblem)}, nil
}

func scriptedShell(t *testing.T) shell {
	server, err := startService(anyLoopbackPort, access.Credentials{}, func(ctx context.Context, listener net.Listener) error {
		server := rpc.NewServer()
		batonv1.RegisterCoordinatorServiceServer(server, &scripted{})
		return rpc.Serve(ctx, server, listener)
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := server.stop(); err != nil {
			t.Error(err)
		}
	})
	return shell{t: t, env: map[string]string{"BATON_ADDR": server.addr}}
}

func TestStatusJSON(t *testing.T) {
	sh := scriptedShell(t)
	job := decode[map[string]any](sh.run("status", "shop", "--json"))
	for key, want := range map[string]any{
		"name": "shop", "state": "catching_up", "generation": 7.0, "reader": "", "position": "", "error": "", "detail": hostileName,
	} {
		if job[key] != want {
			t.Errorf("%s is %#v, want %#v", key, job[key], want)
		}
	}
	if got := sh.run("status", "--json").expect(0).stdout; got != "[]\n" {
		t.Errorf("no jobs print as %q", got)
	}
}

func TestControlCharactersDoNotReachTheTerminal(t *testing.T) {
	sh := scriptedShell(t)
	for _, r := range []result{sh.run("status", "shop"), sh.run("status", "shop", "--json"), sh.run("check", hostileName)} {
		if output := r.stdout + r.stderr; !strings.Contains(output, `t\u001b[2J\u009b\u202e`) || strings.Contains(output, "\r") {
			t.Errorf("got %q", output)
		}
	}
}

func TestTasksFollowsPagesAndShowsChains(t *testing.T) {
	sh := scriptedShell(t)
	var outcomes []string
	for _, task := range decode[[]taskView](sh.run("tasks", "shop", "--json")) {
		outcomes = append(outcomes, strconv.FormatUint(task.Generation, 10)+" "+task.Outcome)
	}
	if got := strings.Join(outcomes, ", "); got != "1 setup_timeout, 2 completed, 3 running" {
		t.Errorf("got %s", got)
	}
	sh.run("tasks", "shop").expect(0, `
stream         1           a       -        -    setup_timeout  too slow
               3           b       -        -    running
copy/orders/1  2           b       -        -    completed
`)
}

func TestWait(t *testing.T) {
	sh := scriptedShell(t)
	sh.run("wait", "shop").expect(0, "caught up at 0/10")
	sh.run("wait", "stuck", "--timeout", "50ms").expect(1, "has not caught up after 50ms")
}

func TestMisplacedURLsShowNoPassword(t *testing.T) {
	sh := scriptedShell(t)
	host := servers.FreeAddr(t)
	for _, url := range []string{
		"postgres://cdc:" + secret + "@" + host + "/shop",
		"postgres://cdc:a@/" + secret + "@" + host + "/shop",
		"postgres://" + host + "/shop?password=" + secret,
		"cdc:" + secret + "@tcp(" + host + ")/shop",
	} {
		for _, args := range [][]string{
			{url}, {"run", url}, {"run", url, url}, {"run", "-from=" + url}, {"run", "--form=" + url}, {"run", "--from" + url},
			{"run", "--until-caught-up=" + url}, {"check", "--from", url}, {"status", url}, {"wait", "shop", "--timeout", url},
		} {
			sh.run(args...).expect(1)
		}
		sh.run("help", url)
	}
}

func TestUsageMistakes(t *testing.T) {
	sh := scriptedShell(t)
	sh.run("run").expect(1, "either a job file, or two URLs")
	sh.run("check", "a.yaml", "--from", "x").expect(1, "either a job file, or two URLs")
	sh.run("check", "--from", "${A}").expect(1, "--from: the variable A is not set", "--to: missing")
	sh.run("drop").expect(1, "an argument is missing", "baton drop JOB")
	sh.run("status", "").expect(1, "an argument is empty")
	sh.run("release", "shop").expect(1, "--generation is missing")
	sh.run("status", "--data-dir", t.TempDir()).expect(1, "not a data directory")
	sh.stdin = "name: shop\ntabels: [a]\n"
	sh.run("apply", "-").expect(1, "standard input: from: missing", `standard input: line 2: unknown key "tabels"`)
}

func TestUnreachableCoordinator(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	sh := scriptedShell(t)
	refusing := servers.FreeAddr(t)
	for _, addr := range []string{refusing, silent.Addr().String()} {
		sh.run("status", "--addr", addr).expect(1, "no coordinator answers at "+addr, "BATON_ADDR")
	}
	sh.run("status", "shop", "--addr", refusing+","+sh.env["BATON_ADDR"]).expect(0, "catching_up")
}
