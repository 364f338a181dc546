//go:build !linux

package servers

import "syscall"

// tieToParent has no parent-death signal to use here. The child stays in our process group, so Ctrl-C ends it.
func tieToParent(*syscall.SysProcAttr, syscall.Signal) {}

// awaitStop does not wait here.
func awaitStop(int) {}
