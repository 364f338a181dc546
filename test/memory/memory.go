// Package memory is a source and a sink that keep everything in memory, for tests of the pipeline
// that need no server. Each serves one job. They are strict: where a caller breaks a contract, they
// return a fault.Stop.
//
// The job must select every table, exclude no column and follow the log. Keys are one integer
// column, and there are no foreign keys, sequences or unique indexes.
package memory

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// Call is the start or the end of a task's call into the source or the sink.
type Call struct {
	Task   task.ID
	Method string // such as "Source.Copy" or "Writer.Commit"
	// After means that the call has done its work, and is about to return.
	After bool
	// Table is set for Writer.Alter, and Position for Log.Confirm.
	Table    change.Name
	Position offsets.Position
}

// Hook runs before and after each call that a task makes to a server, and may block or panic. The call
// returns its error: before the work, as if the request was lost, and after it, as if the answer was.
type Hook func(context.Context, Call) error

func (h Hook) around(ctx context.Context, call Call, work func() error) error {
	if err := h.run(ctx, call); err != nil {
		return err
	}
	result := work()
	call.After = true
	if err := h.run(ctx, call); err != nil {
		return err
	}
	return result
}

func (h Hook) run(ctx context.Context, call Call) error {
	if h == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	return h(ctx, call)
}

var errEvicted = errors.New("the session was ended")

func breach(format string, args ...any) error {
	return fault.Stopf("correct the caller", "a contract was broken: %s", fmt.Sprintf(format, args...))
}

// Table is a table at one moment. Its slices are never modified, so a copy of it is a snapshot.
type Table struct {
	change.Table
	Rows []change.Row
}

// Equal reports whether two tables have the same column names and rows.
func (t Table) Equal(other Table) bool {
	return sameColumns(t.Table, other.Table) && slices.EqualFunc(t.sorted(), other.sorted(), slices.Equal)
}

func (t Table) String() string {
	text := t.Name.String()
	for _, column := range t.Columns {
		text += " " + column.Name
	}
	for _, row := range t.sorted() {
		var values [][]byte
		for _, value := range row.Values(nil) {
			values = append(values, value.Data)
		}
		text += fmt.Sprintf(" %s", values)
	}
	return text
}

func (t Table) sorted() []change.Row { return slices.SortedFunc(slices.Values(t.Rows), slices.Compare) }

// identify returns a row's key or, in a table without one, the whole row.
func (t Table) identify(row change.Row) change.Row {
	if len(t.Key) == 0 {
		return row
	}
	return t.AppendKey(nil, row)
}

// find returns the index of a row for which identify gives that key, or -1.
func (t Table) find(key change.Row) int {
	return slices.IndexFunc(t.Rows, func(row change.Row) bool { return bytes.Equal(t.identify(row), key) })
}

// altered goes by the columns' names, so that it changes nothing the second time.
func (t Table) altered(a change.Alteration) Table {
	after := Table{Table: a.After}
	for _, row := range t.Rows {
		var next change.Row
		for i, origin := range a.Origins {
			from := t.ColumnIndex(a.After.Columns[i].Name)
			if from < 0 && origin.Column >= 0 {
				from = t.ColumnIndex(a.Before.Columns[origin.Column].Name)
			}
			if from < 0 {
				next = append(next, origin.Fill...)
			} else {
				next = next.AppendValue(row.At(from))
			}
		}
		after.Rows = append(after.Rows, next)
	}
	return after
}

func sameColumns(a, b change.Table) bool {
	return slices.EqualFunc(a.Columns, b.Columns, func(x, y change.Column) bool { return x.Name == y.Name })
}
