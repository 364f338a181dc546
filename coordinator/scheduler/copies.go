package scheduler

import (
	"maps"

	"github.com/baton-cdc/baton/internal/task"
)

// copying reports whether the split's rows count towards the copy that is being carried out.
func (u *unitState) copying() bool { return u.ordered() && !u.Builds }

// tableOf takes a path below the job: copy run, table, split.
func tableOf(path []string) string {
	if len(path) < 2 {
		return ""
	}
	return path[1]
}

// countOrder takes the copy's progress from an order. It returns the pending splits that copy
// nothing: those that name none of its tables. An order that counts splits without listing any
// table has none of those, and one that counts no split leaves the last copy's figures standing.
func (s *Scheduler) countOrder(j *jobState, order task.CopyOrder) (builds map[task.Unit]bool) {
	if order.Splits > 0 {
		s.setCopies(j, order.Tables)
	}
	builds = map[task.Unit]bool{}
	for _, ref := range order.Pending {
		if _, listed := j.copies[tableOf(ref.Path)]; order.Splits == 0 || !listed && len(order.Tables) > 0 {
			builds[ref.Unit] = true
		}
	}
	if order.Splits > 0 {
		j.Copy = Copy{
			Splits:     uint32(order.Splits),
			SplitsDone: uint32(max(order.Splits-len(order.Pending)+len(builds), 0)),
			Rows:       order.DoneRows, EstimatedRows: order.EstimatedRows,
		}
	}
	return builds
}

// setCopies replaces the progress of the job's tables, and stores what differs.
func (s *Scheduler) setCopies(j *jobState, tables []task.TableCopy) {
	gone := maps.Clone(j.copies)
	for _, table := range tables {
		if delete(gone, table.Table); j.copies[table.Table] != table {
			s.saveCopy(j, table)
		}
	}
	for _, table := range sorted(gone) {
		delete(j.copies, table.Table)
		s.effects.Changes.Copies = append(s.effects.Changes.Copies, TableCopy{Job: j.ID, Progress: table, Gone: true})
	}
}

func (s *Scheduler) saveCopy(j *jobState, table task.TableCopy) {
	j.copies[table.Table] = table
	s.effects.Changes.Copies = append(s.effects.Changes.Copies, TableCopy{Job: j.ID, Progress: table})
}

// countSplit adds a completed split to the progress of its job and table.
func (s *Scheduler) countSplit(t *taskState) {
	j := t.unit.job
	if t.unit.Builds {
		return
	}
	j.Copy.SplitsDone++
	j.Copy.Rows += t.progress.Rows
	if table, listed := j.copies[tableOf(t.Path[1:])]; listed {
		table.SplitsDone++
		table.Rows += t.progress.Rows
		s.saveCopy(j, table)
	}
}

// TableCopies gives the progress of each table of a job's copy, by name, with the rows of running splits.
func (s *Scheduler) TableCopies(name string) []task.TableCopy {
	j := s.names[name]
	if j == nil {
		return nil
	}
	tables := maps.Clone(j.copies)
	for _, t := range j.running() {
		if table, listed := tables[tableOf(t.Path[1:])]; listed && t.unit.copying() {
			table.Rows += t.progress.Rows
			tables[table.Table] = table
		}
	}
	return sorted(tables)
}
