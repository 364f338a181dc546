package scheduler

import (
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/task"
)

// Repair is Resync for tables that are to be repaired in place or, given none, for all of them. The job keeps its position.
func (s *Scheduler) Repair(name string, tables []change.Name) (task.Generation, error) {
	j, err := s.job(name)
	if err != nil {
		return 0, err
	}
	if err := j.CanResync(); err != nil {
		return 0, err
	}
	// A request for a new copy stays, since it may not have been taken up yet.
	all := len(tables) == 0 || len(j.Resyncs)+len(tables) >= maxResyncs
	requests := slices.DeleteFunc(slices.Clone(j.Resyncs), func(earlier task.Resync) bool {
		return earlier.Repair && (all || slices.Contains(tables, earlier.Table))
	})
	if all {
		tables = []change.Name{{}}
	}
	s.issue(s.issued + 1)
	for _, table := range tables {
		requests = append(requests, task.Resync{Serial: uint64(s.issued), Table: table, Repair: true})
	}
	j.Resyncs = requests
	s.replaceStream(j, "an operator asked for a repair")
	if j.Standing == Failed {
		s.activate(j)
	}
	return s.issued, nil
}
