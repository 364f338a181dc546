package servers

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// tieToParent also gives the child a process group, so that Ctrl-C reaches the parent alone and it can clean up in order.
func tieToParent(attr *syscall.SysProcAttr, signal syscall.Signal) {
	attr.Pdeathsig, attr.Setsid, attr.Setpgid = signal, OwnSessions, !OwnSessions
}

// awaitStop returns when every thread of a child has stopped, or the child has ended. It leaves the exit status to others.
func awaitStop(pid int) {
	_ = unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil) // it fails for a child that is gone
}
