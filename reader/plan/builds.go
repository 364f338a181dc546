package plan

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/baton-cdc/baton/internal/change"
)

// The cost of a build is counted in the rows that it sorts.
const (
	// buildOverhead is what a build costs even in an empty table.
	buildOverhead = 2000
	// leastBuildCost is the work that repays a task of its own.
	leastBuildCost = 200_000
)

// build is the key, some indexes or all indexes of one table.
type build struct {
	table Table
	cost  uint64
}

// shareBuilds divides the one task of the stage Keying or Indexing into several, if there is enough work.
func (p *Planner) shareBuilds() {
	// A table without indexes goes to no task of a divided stage, so its shadow would not be finished.
	if !p.job.Needs.BuildsInParallel || p.job.Needs.InPlace || p.job.Needs.FinishesShadows {
		return
	}
	whole := p.tasks[0]
	builds := p.builds(&whole)
	var total uint64
	for _, b := range builds {
		total += b.cost
	}
	count := min(int(total/leastBuildCost), len(builds), p.job.Spec.CopyParallelism)
	if count < 2 {
		return
	}
	whole.Tables = nil
	tasks, costs := slices.Repeat([]Task{whole}, count), make([]uint64, count)
	for i := range tasks {
		tasks[i].Path = []string{p.runName(), string(whole.Stage) + "-" + strconv.Itoa(i+1)}
	}
	// Each build, from the largest on, goes to the task that has the least so far.
	slices.SortStableFunc(builds, func(a, b build) int { return cmp.Compare(b.cost, a.cost) })
	for _, b := range builds {
		least := slices.Index(costs, slices.Min(costs))
		costs[least] += b.cost
		if has := tasks[least].find(b.table.Name); has != nil {
			*has = has.withIndexes(slices.Concat(has.Source.Indexes, b.table.Source.Indexes))
		} else {
			tasks[least].Tables = append(tasks[least].Tables, b.table)
		}
	}
	p.replan(tasks...)
}

func (p *Planner) builds(t *Task) (builds []build) {
	rows := map[string]uint64{}
	for _, copied := range p.Run.Copied {
		rows[copied.Table] = copied.Rows
	}
	for _, table := range t.Tables {
		cost, indexes := rows[table.Name.String()]+buildOverhead, table.Source.Indexes
		// A unique index may be a constraint, whose build locks out all others.
		constrained := slices.ContainsFunc(indexes, func(index change.Index) bool { return index.Unique })
		switch {
		case t.Stage == Keying:
			builds = append(builds, build{table, cost})
		case constrained, cost < leastBuildCost && len(indexes) > 0:
			builds = append(builds, build{table, cost * uint64(len(indexes))})
		default:
			for i := range indexes {
				builds = append(builds, build{table.withIndexes(indexes[i : i+1]), cost})
			}
		}
	}
	return builds
}

// withIndexes describes a table to a task that is to build only these of its indexes.
func (t Table) withIndexes(indexes []change.Index) Table {
	t.Source.Indexes, t.Version = indexes, 0
	return t
}
