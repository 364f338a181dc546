package scheduler

import (
	"errors"
	"fmt"
)

// The kinds of refusal. Every error from the scheduler is one of these, or task.ErrFenced.
var (
	ErrNotFound = errors.New("not found")
	ErrRefused  = errors.New("refused")
)

type refusal struct {
	kind    error
	message string
}

func (r refusal) Error() string { return r.message }
func (r refusal) Unwrap() error { return r.kind }

func notFoundf(format string, args ...any) error {
	return refusal{ErrNotFound, fmt.Sprintf(format, args...)}
}

func refusef(format string, args ...any) error {
	return refusal{ErrRefused, fmt.Sprintf(format, args...)}
}

// NameTakenError refuses a reader whose name belongs to another process that may still be alive.
type NameTakenError struct{ Holder Process }

func (e *NameTakenError) Error() string {
	return fmt.Sprintf("a reader named %q is already running at %s: stop it, or give this one another --name", e.Holder.Name, e.Holder.Address)
}
