//go:build !linux

package pg

import (
	"syscall"
	"time"
)

func answeredWithin(syscall.RawConn, time.Duration) bool { return false }
