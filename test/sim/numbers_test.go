package sim_test

import (
	"fmt"
	"maps"
	"time"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

const splitCount = 5

// numbers is one job's source and sink for a stand-in of the pipeline. The source's log is the numbers from 1 to head.
type numbers struct {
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

func newNumbers(w *world) databases { return &numbers{world: w, head: 1, sessions: map[task.ID]bool{}} }

func (*numbers) spec(name string) job.Spec {
	return job.Spec{Name: name, Mode: job.Initial, CopyParallelism: 4, SetupTimeout: time.Second}
}

func (d *numbers) launch(k *work) {
	k.servers = d
	k.then(k.connect)
}

func (d *numbers) holds(position offsets.Position) bool {
	return offsets.LSN(d.ledger[task.Stream].checkpoint).Covers(position)
}

func (d *numbers) behind(scheduler.Status) error {
	if checkpoint := d.ledger[task.Stream].checkpoint; checkpoint != d.head || len(d.sessions) != 1 {
		return fmt.Errorf("it is at %d of %d, with %d sessions", checkpoint, d.head, len(d.sessions))
	}
	return nil
}

// claim fences the unit, and then ends its predecessors' sessions.
func (d *numbers) claim(id task.ID) (entry, error) {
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
func (d *numbers) commit(id task.ID, after, through uint64) error {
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

func (d *numbers) evict(id task.ID) {
	maps.DeleteFunc(d.sessions, func(open task.ID, _ bool) bool { return open.Unit == id.Unit && open.Generation <= id.Generation })
}

func (d *numbers) drop() { d.dropped = true }
