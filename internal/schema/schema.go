// Package schema is the contract for carrying what a source has besides rows and columns: defaults,
// checks and indexes and, with `schema: all`, every other object.
//
// There is one rule. A Carrier compares the objects that the job wants with the sink's, and makes what is
// missing or different. It drops only what Baton made. Every call is therefore safe to repeat after a crash.
//
// Errors that need a person are fault.Stop; all others but task.ErrFenced are retried. Every call
// returns promptly when its context ends, and names its connections after the task that it was given,
// so that they are evicted with it.
package schema

import (
	"context"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
)

// Carrier is one job's schema, for a pair of engines. It holds no connection between calls, and is
// always given tables under their own names in the sink, never those of shadows.
type Carrier interface {
	// Inspect is preflight for tables that are about to be copied. It says what will not be carried, and changes nothing.
	Inspect(ctx context.Context, id task.ID, tables []transform.Table) (fault.Findings, error)
	// Follower returns the part that changes the sink, for a task that has claimed its unit. It does not connect.
	Follower(id task.ID) Follower
	// Differences lists every object of the source that the sink lacks or has differently, whether or
	// not the job carries it. It is given all the job's tables, and changes nothing.
	Differences(ctx context.Context, id task.ID, tables []transform.Table) ([]Difference, error)
	// Cutover takes one step of a cutover. The job can go on after any of them but Activate and StartEvents.
	Cutover(ctx context.Context, id task.ID, step Step, tables []transform.Table) error
}

// Follower keeps the sink's schema level with the source's. No two of its calls run at once: the
// stream cancels Follow, and waits for it, before it makes another. None comes inside a transaction of
// the stream's. Once a higher generation has claimed the stream, a Follower changes nothing.
type Follower interface {
	// Prepare runs before the sink's Create for tables that are about to be copied, and Created after it,
	// while those that it made are still empty.
	Prepare(ctx context.Context, tables []transform.Table) error
	Created(ctx context.Context, tables []transform.Table) error
	// Follow compares once and mends what it can, beside the stream and without holding it up. It runs
	// every few seconds, so it is cheap when nothing has changed. `baton wait` waits for one that began
	// after the call, and a job that only copies ends with one.
	Follow(ctx context.Context, stream Stream) (Outcome, error)
	// Release runs before the sink's Alter or Swap, and removes whatever of the Follower's making
	// would stand in their way. Follow puts it back. The alteration is in the sink's names, and for a
	// swap it is change.ByName.
	Release(ctx context.Context, alteration change.Alteration, swap bool) error
	// Relax runs when the sink has refused rows with a fault.Stop. If something of the Follower's making
	// was the cause, such as a check that the source has dropped since, it mends that and reports true,
	// and the rows are written again.
	Relax(ctx context.Context, tables []transform.Table, refusal error) (bool, error)
	// Close ends the Follower's connections.
	Close()
}

// Stream is what Follow knows of the stream beside it.
type Stream struct {
	// Tables are those that stream now, as the sink has them. Copying names the job's other tables, as
	// the source does: those that are being copied, or are suspended.
	Tables  []transform.Table
	Copying []change.Name
	// CaughtUp returns once the sink holds all that the source had committed when it was called. Follow
	// calls it between reading the source's catalog and adding a constraint, which rows that are still in
	// the log need not meet.
	CaughtUp func(ctx context.Context) error
	// Hold runs work while the stream waits between two transactions, for a change that the sink cannot
	// make beside writes. The stream calls Use again afterwards.
	Hold func(ctx context.Context, work func() error) error
}

// Outcome is the result of Follow.
type Outcome struct {
	// Changed means that a table has other constraints or triggers now, so the stream calls Use again.
	Changed bool
	// Waiting says what Follow has put off and will try again, such as a change that needs another
	// session's lock. The schema is level only if it is empty.
	Waiting string
	// Refused lists what the job should carry and the sink would not take. The job goes on, and reports it.
	Refused []Difference
}

// State is how an object of the sink differs.
type State string

// The states of a Difference.
const (
	Missing   State = "missing"
	Different State = "different"
	Extra     State = "extra" // only the sink has it
)

// Difference is an object that is not in the sink as it is at the source.
type Difference struct {
	Kind  string // in lower case, such as "index" or "foreign key"
	Name  string // with its schema or table
	State State
	// Table is the source table that the object belongs to, if there is one.
	Table change.Name
	// Carried means that the job is meant to make it. Otherwise it is left to the user.
	Carried bool
	// Reason says why the sink lacks it, if that is known.
	Reason string
	// Fix holds the statements that mend it, or prose if there are none.
	Fix fault.Remedy
}

// Step is a step of a cutover.
type Step int

// The steps of a cutover, in order.
const (
	// Approach runs while the application still writes, and does as much of Finish as can be done early.
	// It also refreshes materialized views.
	Approach Step = iota
	// Finish runs once writes have stopped and the stream has drained. It brings over what no log
	// carries: sequences, large objects and unlogged tables. With nothing to bring
	// over it takes milliseconds, however many tables there are.
	Finish
	// Activate runs once the job is fenced out of the sink, and brings the sink's triggers into action.
	Activate
	// StartEvents runs once the sink is the primary for good, since events write by themselves. It is given no tables.
	StartEvents
	// Deactivate undoes both. A job that streams back takes this step before it starts.
	Deactivate
)
