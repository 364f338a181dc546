package sink

import (
	"context"
	"errors"
	"time"

	"github.com/baton-cdc/baton/internal/await"
)

// LockPatience is how long a schema call waits for a lock, since a table's readers queue behind it.
const LockPatience = 500 * time.Millisecond

// Blocked is returned by a schema call that has given way to another session. The writer stays
// usable, with its tables in use, and the call is repeated later.
type Blocked struct {
	// By names the session for a DBA who may want to end it: its id, user, application and age.
	By string
}

func (b *Blocked) Error() string { return "blocked in the sink by " + b.By }

// WhileBlocked repeats a schema call, after a pause, for as long as it gives way to other sessions.
func WhileBlocked(ctx context.Context, pause time.Duration, call func() error) error {
	for {
		err := call()
		if !errors.As(err, new(*Blocked)) {
			return err
		}
		if err := await.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// Outdated is returned by Use if only a new copy can put some of its tables right. The writer stays usable.
type Outdated struct {
	// Reasons says why, by table index.
	Reasons map[int]string
	// Stop is the error for a caller that cannot have tables copied again.
	Stop error
}

func (o *Outdated) Error() string { return o.Stop.Error() }

func (o *Outdated) Unwrap() error { return o.Stop }
