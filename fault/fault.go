// Package fault separates errors that need a person from those that a retry can cure.
package fault

import (
	"errors"
	"fmt"
	"regexp"
)

// Stop is an error that no retry cures. Every other error is treated as transient.
type Stop struct {
	Cause  error
	Remedy string
}

// Stopf returns a Stop whose cause is formatted as by fmt.Errorf.
func Stopf(remedy, format string, args ...any) error {
	return &Stop{Cause: fmt.Errorf(format, args...), Remedy: remedy}
}

func (s *Stop) Error() string { return s.Cause.Error() + ". To fix: " + s.Remedy }

func (s *Stop) Unwrap() error { return s.Cause }

// NeedsPerson reports whether err should stop the job instead of being retried.
func NeedsPerson(err error) bool {
	var stop *Stop
	return errors.As(err, &stop)
}

// Remedies for when the sink can no longer be kept equal from the log.
const (
	Recopy = "copy the tables again with `baton resync JOB`"
	// StartOver is for a ledger that is past saving.
	StartOver = "drop the job with `baton drop`, drop or empty its tables in the sink, and start it again"
)

// Adopt is the remedy for a sink that knows more of a job than the coordinator does.
const Adopt = "if the coordinator's state or the data directory was lost, or restored from a backup, carry on with `baton adopt JOB.yaml`"

// RecopyTable is Recopy for one table.
func RecopyTable(table fmt.Stringer) string {
	return fmt.Sprintf("copy the table again with `baton resync JOB %s`", table)
}

var recopies = regexp.MustCompile("copy the tables? again with `baton resync JOB[^`]*`")

// WithoutResync rewords a message for a job that takes no resync: it advises StartOver in place of Recopy and RecopyTable.
func WithoutResync(message string) string {
	return recopies.ReplaceAllLiteralString(message, StartOver)
}
