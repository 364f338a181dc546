// Package guard turns a panic into the failure of one job, so that the process and its other jobs go on.
//
// A panic can only be recovered on the goroutine where it happens. So all code that works for a task
// starts its goroutines with a Group, and releases its mutexes with defer.
package guard

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/baton-cdc/baton/internal/fault"
)

// deepestStack is how many calls a panic's message lists.
const deepestStack = 32

// Call runs work, and returns a fault.Stop with the stack if it panics.
func Call(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			remedy := fault.Remedyf("report this message. To try again, %s. If it happens again, %s", fault.Resume, fault.Resync)
			err = fault.Stopf(remedy, "Baton hit a bug (panic: %s)%s", describe(value), stack())
		}
	}()
	return work()
}

// describe quotes only the runtime's own messages, because any other may hold a row's values.
func describe(value any) string {
	if failure, ok := value.(runtime.Error); ok {
		return failure.Error()
	}
	return fmt.Sprintf("a value of type %T", value)
}

// stack lists the calls that led to the panic. Unlike debug.Stack it leaves out their arguments,
// which may be a row's values too.
func stack() string {
	const ownCalls = 3 // runtime.Callers, this function and the deferred one
	calls := make([]uintptr, deepestStack)
	frames := runtime.CallersFrames(calls[:runtime.Callers(ownCalls, calls)])
	var text strings.Builder
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if !strings.HasPrefix(frame.Function, "runtime.") {
			fmt.Fprintf(&text, "\n\tat %s (%s:%d)", frame.Function, frame.File, frame.Line)
		}
	}
	return text.String()
}

// Group is an errgroup.Group in which a goroutine that panics fails as in Call.
type Group struct {
	*errgroup.Group
}

// NewGroup returns a Group whose goroutines go on when one of them fails.
func NewGroup() Group { return Group{new(errgroup.Group)} }

// WithContext returns a Group, and a context that ends at its first error or when Wait returns.
func WithContext(ctx context.Context) (Group, context.Context) {
	group, ctx := errgroup.WithContext(ctx)
	return Group{group}, ctx
}

// Go runs work on a new goroutine.
func (g Group) Go(work func() error) {
	g.Group.Go(func() error { return Call(work) })
}

// Beside runs work while watch runs on a new goroutine. It then ends the context of watch, and waits for it.
func Beside(ctx context.Context, watch func(context.Context), work func() error) error {
	watching, stop := context.WithCancel(ctx)
	defer stop()
	watcher := NewGroup()
	watcher.Go(func() error {
		watch(watching)
		return nil
	})
	err := work()
	stop()
	return cmp.Or(watcher.Wait(), err)
}
