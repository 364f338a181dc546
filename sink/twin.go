package sink

import "context"

// Twinned is a Writer whose server takes rows faster through two sessions than through one.
type Twinned interface {
	// InsertsApart reports whether two transactions that only insert into a table in use, and not
	// the same key, do not lock each other out.
	InsertsApart(table int) bool
	// Twin opens a second Writer for the task and the tables in use, which is fenced and evicted
	// with the first, and is on the same server. Either may apply while the other applies or commits.
	// Applying leaves a batch as it was, so that it can be applied again after a rollback.
	Twin(ctx context.Context) (Writer, error)
}
