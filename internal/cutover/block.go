package cutover

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
)

// BlockPrefix starts the name of everything that a write block makes in a database.
const BlockPrefix = "_baton_cutover"

// Refusal is the text of the error that a blocked write gets.
const Refusal = "this database is read-only: Baton is cutting it over, or has done so"

// Grace is how long a transaction that is open when writes stop may take to end, before its session is ended.
const Grace = time.Second

// NewBlockName returns a name that no other write block has.
func NewBlockName() string {
	var random [4]byte
	_, _ = rand.Read(random[:]) // it never fails
	return fmt.Sprintf("%s_%x", BlockPrefix, random)
}

// Mode is what a write block does with the application's writes. The values are stored in the database.
type Mode string

// The modes of a write block.
const (
	Allow  Mode = "allow"
	Note   Mode = "note" // allow them, and remember that there was one
	Refuse Mode = "refuse"
)

// ErrLocked means that other sessions kept a table locked for longer than Baton would wait.
var ErrLocked = errors.New("other sessions kept it locked")

// Scope is what a write block has to cover.
type Scope struct {
	Tables []change.Name
	// Whole means that the job takes every table, so that the rest of the database may be blocked too.
	Whole bool
	// Reverse means that a job of Baton's will have to write to the tables while they are blocked.
	Reverse bool
}

// Survey is what Blocker.Survey found.
type Survey struct {
	// Block names the write block that the tables have, or else one to make. Mode is empty for the latter.
	Block string
	Mode  Mode
	// Unblock is the SQL with which an administrator lifts the block.
	Unblock []string
	// Findings are what keeps the block from being made, or from refusing writes.
	Findings fault.Findings
}

// Blocker is a session that manages the write blocks of one database. A write block is kept in the
// database, so it outlasts Baton and a restart of the server. Making one is slow, and changing its mode
// is quick. It holds for every session but Baton's own, whatever its role and settings.
//
// Every method is safe to repeat. After an error the session can only be closed.
type Blocker interface {
	// Survey changes nothing.
	Survey(ctx context.Context, scope Scope) (Survey, error)
	// LongTransactions finds the transactions in the way of a block that are open now, and still are after patience.
	LongTransactions(ctx context.Context, scope Scope, patience time.Duration) (fault.Findings, error)
	// Install makes the block cover the tables. A new block allows writes, and an existing one keeps its
	// mode. It holds up a table's writers only for a moment, and fails with ErrLocked after patience.
	Install(ctx context.Context, block string, scope Scope, patience time.Duration) error
	// Refuse returns when no transaction can commit a write to the tables any more, prepared ones
	// included. It fails if the block does not cover them all.
	Refuse(ctx context.Context, block string, scope Scope) error
	// Admit gives the block, if it exists, the mode Allow or Note. The latter starts with nothing noted.
	Admit(ctx context.Context, block string, mode Mode) error
	// Written reports whether the block has noted a write.
	Written(ctx context.Context, block string) (bool, error)
	// Remove removes the block, unless it refuses writes. It waits for locks as Install does.
	Remove(ctx context.Context, block string, patience time.Duration) error
	Close()
}
