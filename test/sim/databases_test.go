package sim_test

import (
	"maps"

	"github.com/baton-cdc/baton/internal/task"
)

const splitCount = 5

// databases is one job's source and sink. The source's log is the numbers from 1 to head.
type databases struct {
	*world
	head     uint64
	ledger   [splitCount + 1]entry
	sessions map[task.ID]bool
	dropped  bool
}

type entry struct {
	generation task.Generation
	checkpoint uint64 // for a split, 1 once it is done
}

// claim fences the unit, and then ends its predecessors' sessions.
func (d *databases) claim(id task.ID) (entry, error) {
	unit := &d.ledger[id.Unit]
	if d.dropped || d.mutation != noSinkFence && unit.generation >= id.Generation {
		return entry{}, task.ErrFenced
	}
	unit.generation = max(unit.generation, id.Generation)
	d.evict(id.Predecessors())
	d.sessions[id] = true
	return *unit, nil
}

// commit makes rows durable along with the checkpoint. It ignores whether the session was evicted,
// so that safety is shown to rest on the fence alone.
func (d *databases) commit(id task.ID, after, through uint64) error {
	unit := &d.ledger[id.Unit]
	if d.dropped || d.mutation != noSinkFence && unit.generation != id.Generation {
		return task.ErrFenced
	}
	d.trace("generation %d commits %d to %d", id.Generation, after+1, through)
	d.require(unit.generation == id.Generation, "one writer", "generation %d wrote after %d had claimed the unit", id.Generation, unit.generation)
	d.require(unit.checkpoint == after, "nothing lost or repeated", "the sink ends at %d, and the batch follows %d", unit.checkpoint, after)
	unit.checkpoint = through
	return nil
}

func (d *databases) evict(id task.ID) {
	maps.DeleteFunc(d.sessions, func(open task.ID, _ bool) bool { return open.Unit == id.Unit && open.Generation <= id.Generation })
}

func (d *databases) drop() { d.dropped = true }
