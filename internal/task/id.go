// Package task holds the vocabulary that the coordinator, readers, sources and sinks share.
package task

import (
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/google/uuid"
)

// Generation numbers a task. It comes from one cluster-wide counter that never goes back.
type Generation uint64

// Unit is a piece of a job with one owner at a time: the change stream, or a split numbered from 1.
type Unit uint32

// Stream is the unit that plans the copy and follows the log.
const Stream Unit = 0

// ErrFenced means that a higher generation owns the unit, or that the job was dropped.
var ErrFenced = errors.New("a newer task owns this unit")

// ID identifies one task.
type ID struct {
	Job        uuid.UUID
	Unit       Unit
	Generation Generation
}

// JobTag spells a job's UUID for use in the names of slots, sessions and labels.
func JobTag(job uuid.UUID) string { return "baton_" + hex.EncodeToString(job[:]) }

// SessionPrefix starts the session name of every generation of the unit.
func (id ID) SessionPrefix() string { return fmt.Sprintf("%s_%d_", JobTag(id.Job), id.Unit) }

// Session is the name of the task's server sessions. It is the task's cancel handle: unlike a
// process or connection id, no later session has it.
func (id ID) Session() string { return fmt.Sprintf("%s%d", id.SessionPrefix(), id.Generation) }

// Predecessors names the newest task that id replaces, for evicting it and all before it.
func (id ID) Predecessors() ID {
	id.Generation--
	return id
}
