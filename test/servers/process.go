package servers

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
)

// OwnSessions starts each child in a session of its own. Linux may divide the CPU evenly among sessions, and each PostgreSQL
// backend has one. On a busy machine, many children in one session therefore starve, and miss short timeouts.
var OwnSessions bool

// Process is a child that cannot outlive this process, even if this one is killed.
type Process struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

// Spawn starts cmd and kills it when t ends. Output goes to a file unless cmd directs it elsewhere.
func Spawn(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	p, err := spawn(cmd, filepath.Join(TempDir(t), "log"), syscall.SIGKILL)
	must(t, err)
	t.Cleanup(p.Kill)
	return p
}

func spawn(cmd *exec.Cmd, log string, onOurDeath syscall.Signal) (*Process, error) {
	out, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = out
	}
	if cmd.Stderr == nil {
		cmd.Stderr = out
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	tieToParent(cmd.SysProcAttr, onOurDeath)

	p := &Process{cmd: cmd, log: log, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The kernel sends the parent-death signal when the thread that forked ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // State has the outcome
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Freeze stops the process where it is, with its connections open. It waits for that, because
// the other threads run on until the one that takes the signal has had its turn.
func (p *Process) Freeze() {
	p.Signal(syscall.SIGSTOP)
	awaitStop(p.Pid())
}

// Thaw lets a frozen process go on.
func (p *Process) Thaw() { p.Signal(syscall.SIGCONT) }

// Kill sends SIGKILL and waits for the end.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// State waits for the end and says how it came.
func (p *Process) State() *os.ProcessState {
	<-p.done
	return p.cmd.ProcessState
}

// Output returns what the process has printed so far.
func (p *Process) Output() string {
	out, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(out)
}
