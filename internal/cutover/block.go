package cutover

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
)

// BlockPrefix starts the name of everything that a write block makes in a database.
const BlockPrefix = "_baton_cutover"

// Refusal is the text of the error that a blocked write gets.
const Refusal = "this database is read-only: Baton is cutting it over, or has done so"

// Grace is how long a transaction that is open when writes stop may take to end, before its session is ended.
const Grace = time.Second

// blockName matches the name of a write block, which needs no quotes in SQL.
var blockName = regexp.MustCompile(`^` + BlockPrefix + `_[0-9a-f]{8}$`)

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
	// BatonWrites means that a job will have to write to the tables while they are blocked.
	BatonWrites bool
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
	// Counters are what keeps the tables' sequences from being read at a source, or moved at a sink.
	Counters fault.Findings
}

// Adopt sets Block, given the blocks that the tables' triggers belong to.
func (s *Survey) Adopt(end fault.End, blocks []string) error {
	blocks = slices.DeleteFunc(blocks, func(name string) bool { return !blockName.MatchString(name) })
	slices.Sort(blocks)
	switch blocks = slices.Compact(blocks); len(blocks) {
	case 0:
		s.Block = BlockPrefix + "_" + uuid.NewString()[:8]
	case 1:
		s.Block = blocks[0]
	default:
		return fault.Stopf("drop the triggers of all but one", "the job's tables at the %s have the triggers of several cutovers: %s", end, strings.Join(blocks, ", "))
	}
	return nil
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
