package plan

import (
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/task"
)

// Notes describes the tables that are not simply streaming.
func (p *Planner) Notes() []task.TableNote {
	notes := task.Notes{}
	note := func(table change.Name, state task.TableState, reason string) {
		if reason != "" {
			notes[table] = task.TableNote{Table: table, State: state, Reason: reason}
		}
	}
	for i := range p.Live.Tables {
		note(p.Live.Tables[i].Name, task.TableLacksIndex, p.Live.Tables[i].lackedIndexes())
	}
	for _, d := range p.Detached {
		if d.awaited() {
			note(d.Name, task.TableCopying, d.Reason)
		} else {
			note(d.Name, task.TableLeft, d.Reason)
		}
	}
	for name, problem := range p.problems {
		note(name, task.TableProblem, problem)
	}
	for _, u := range p.Suspended {
		for _, t := range u.Tables {
			note(t.Name, task.TableBlocked, u.Reason)
		}
	}
	if p.Run != nil {
		for _, t := range p.Run.Tables {
			note(t.Name, task.TableCopying, t.Reason)
		}
	}
	return notes.Sorted()
}

// Repairs returns what was written to each of the live tables that were repaired in place.
func (p *Planner) Repairs() map[change.Name]task.Repair {
	repairs := map[change.Name]task.Repair{}
	for i := range p.Live.Tables {
		if t := &p.Live.Tables[i]; t.Repaired != nil {
			repairs[t.Name] = *t.Repaired
		}
	}
	return repairs
}

// lackedIndexes describes the indexes that a table lacks in the sink and still has at the source, if there are any.
func (t *Table) lackedIndexes() string {
	var causes, fixes []string
	for _, missing := range t.MissingIndexes {
		if missing.Name == "" || slices.ContainsFunc(t.Source.Indexes, func(index change.Index) bool { return index.Name == missing.Name }) {
			causes, fixes = append(causes, missing.Cause), append(fixes, missing.Fix)
		}
	}
	if len(causes) == 0 {
		return ""
	}
	return strings.Join(causes, " | ") + ". To fix: " + strings.Join(slices.Compact(fixes), " | ")
}

// totals adds up the progress of a copy.
type totals struct {
	order   task.CopyOrder
	byTable map[string]int
}

func newTotals(copied []task.TableCopy) *totals {
	t := &totals{byTable: map[string]int{}}
	for _, table := range copied {
		t.count(table)
	}
	return t
}

func (t *totals) add(split *Task) {
	if !split.Done {
		t.order.Pending = append(t.order.Pending, task.SplitRef{Unit: split.Unit, Path: split.Path})
	}
	if split.Stage != Copying {
		return
	}
	if split.Packed && split.Done {
		// Until now its tables were listed together, as the coordinator counts them.
		for i, keys := range split.Ranges {
			t.count(task.TableCopy{Table: split.Tables[i].Name.String(), Splits: 1, SplitsDone: 1, Rows: keys.Rows, EstimatedRows: keys.EstimatedRows})
		}
		t.order.Splits -= len(split.Ranges) - 1
		return
	}
	part := task.TableCopy{Table: split.Path[1], Splits: 1, Rows: split.Rows}
	if split.Done {
		part.SplitsDone = 1
	}
	for _, keys := range split.Ranges {
		part.EstimatedRows += keys.EstimatedRows
	}
	t.count(part)
}

func (t *totals) count(part task.TableCopy) {
	at, known := t.byTable[part.Table]
	if !known {
		at, t.byTable[part.Table] = len(t.order.Tables), len(t.order.Tables)
		t.order.Tables = append(t.order.Tables, task.TableCopy{Table: part.Table})
	}
	table := &t.order.Tables[at]
	table.Splits, table.SplitsDone = table.Splits+part.Splits, table.SplitsDone+part.SplitsDone
	table.Rows, table.EstimatedRows = table.Rows+part.Rows, table.EstimatedRows+part.EstimatedRows
	t.order.Splits += part.Splits
	t.order.DoneRows += part.Rows
	t.order.EstimatedRows += part.EstimatedRows
}
