//go:build !linux

package pg

import "syscall"

// setUserTimeout does nothing on a system that has no such option, as in libpq.
func setUserTimeout(syscall.RawConn, int) error { return nil }
