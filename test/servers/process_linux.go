package servers

import "syscall"

// tieToParent also gives the child a process group, so that Ctrl-C reaches the parent alone and it can clean up in order.
func tieToParent(attr *syscall.SysProcAttr, signal syscall.Signal) {
	attr.Pdeathsig, attr.Setsid, attr.Setpgid = signal, OwnSessions, !OwnSessions
}
