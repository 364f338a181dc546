package rig

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/baton-cdc/baton/test/servers"
)

// Node is one of Baton's long-running processes. It keeps its name, address and data across restarts.
type Node struct {
	*servers.Process
	Name, Addr string

	t       T
	program string
	args    []string
	env     []string
}

// Launch starts a program, which is killed when t ends. If t has failed by then, its output is logged.
func Launch(t T, name, program string, env []string, args ...string) *Node {
	t.Helper()
	n := &Node{Name: name, t: t, program: program, args: args, env: env}
	n.Restart()
	return n
}

// Restart kills the process if it is running, and starts it again.
func (n *Node) Restart() {
	t := n.t
	t.Helper()
	if n.Process != nil {
		n.Kill()
	}
	process := servers.Spawn(t, command(context.Background(), t, n.program, n.env, n.args))
	n.Process = process
	t.Cleanup(func() {
		process.Kill()
		out := process.Output()
		err := scrutinize(out)
		if err != nil || t.Failed() {
			t.Logf("output of %s:\n%s", n.Name, out[max(0, len(out)-12000):])
		}
		Must(t, err)
	})
}

// Terminate sends SIGTERM and requires a clean exit.
func (n *Node) Terminate() {
	n.t.Helper()
	n.Signal(syscall.SIGTERM)
	if code := n.ExitCode(); code != 0 {
		n.t.Fatalf("%s ended with %v after SIGTERM", n.Name, n.State())
	}
}

// ExitCode waits for the process to end.
func (n *Node) ExitCode() int {
	n.t.Helper()
	select {
	case <-n.Done():
	case <-n.t.Context().Done():
		n.t.Fatalf("interrupted")
	case <-time.After(Patience):
		n.t.Fatalf("%s is still running after %v", n.Name, Patience)
	}
	return n.State().ExitCode()
}

// Result is the end of a command.
type Result struct {
	Code           int
	Stdout, Stderr string
}

func (r Result) String() string {
	return fmt.Sprintf("exit status %d\n%s%s", r.Code, r.Stdout, r.Stderr)
}

// Baton runs the baton command to its end.
func Baton(t T, env []string, args ...string) Result {
	t.Helper()
	Binary(t, "baton") // building does not count as waiting
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := command(ctx, t, "baton", env, args)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	result := Result{servers.Spawn(t, cmd).State().ExitCode(), stdout.String(), stderr.String()}
	err := scrutinize(result.String())
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		t.Fatalf("baton %s: %v: %v", strings.Join(args, " "), err, result)
	}
	return result
}

func command(ctx context.Context, t T, program string, env, args []string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(ctx, Binary(t, program), args...)
	cmd.Env = append(append(os.Environ(), "GORACE=atexit_sleep_ms=0"), env...)
	if bin := postgresBin.Load(); bin != nil && !slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") }) {
		cmd.Env = append(cmd.Env, "PATH="+*bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	}
	return cmd
}

func scrutinize(output string) error {
	for _, forbidden := range []string{secret, "WARNING: DATA RACE", "\ngoroutine "} {
		if strings.Contains(output, forbidden) {
			return fmt.Errorf("the output contains %q", forbidden)
		}
	}
	return nil
}
