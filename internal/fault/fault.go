// Package fault separates errors that need a person from those that a retry can cure, and holds what
// that person should do about them.
package fault

import (
	"errors"
	"fmt"
)

// Stop is an error that no retry cures. Every other error is treated as transient.
type Stop struct {
	Cause  error
	Remedy Remedy
}

// Stopf returns a Stop whose cause is formatted as by fmt.Errorf. A string stands for a remedy that is only prose.
func Stopf[R string | Remedy](remedy R, format string, args ...any) error {
	return &Stop{Cause: fmt.Errorf(format, args...), Remedy: Remedyf("%s", remedy)}
}

// Error names no job in the remedy's commands. Job.Explain does.
func (s *Stop) Error() string { return s.explain(Job{}) }

func (s *Stop) explain(job Job) string {
	return s.Cause.Error() + ". To fix: " + s.Remedy.For(job).String()
}

func (s *Stop) Unwrap() error { return s.Cause }

// NeedsPerson reports whether err should stop the job instead of being retried.
func NeedsPerson(err error) bool {
	var stop *Stop
	return errors.As(err, &stop)
}

// Adopt is the remedy for a sink that knows more of a job than the coordinator does.
const Adopt = "if the coordinator's state or the data directory was lost, or restored from a backup, carry on by giving the job's file to `baton adopt`"
