package sink

import "time"

// LockPatience is how long a schema call waits for a lock, since a table's readers queue behind it.
const LockPatience = 500 * time.Millisecond

// Blocked is returned by a schema call that has given way to another session. The writer stays
// usable, with its tables in use, and the call is repeated later.
type Blocked struct {
	// By names the session for a DBA who may want to end it: its id, user, application and age.
	By string
}

func (b *Blocked) Error() string { return "blocked in the sink by " + b.By }

// Outdated is returned by Use if only a new copy can put some of its tables right. The writer stays usable.
type Outdated struct {
	// Reasons says why, by table index.
	Reasons map[int]string
	// Stop is the error for a caller that cannot have tables copied again.
	Stop error
}

func (o *Outdated) Error() string { return o.Stop.Error() }

func (o *Outdated) Unwrap() error { return o.Stop }
