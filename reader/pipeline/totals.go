package pipeline

import "github.com/baton-cdc/baton/internal/task"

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

func (t *totals) add(split *splitState) {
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
