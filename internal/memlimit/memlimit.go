// Package memlimit keeps the heap of a process that moves rows close to its byte budgets.
package memlimit

import (
	"os"
	"runtime/debug"
)

const soft = 192 << 20

// Set gives the Go runtime a soft memory limit, unless the operator chose one with GOMEMLIMIT.
func Set() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(soft)
	}
}
