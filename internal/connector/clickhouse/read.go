package clickhouse

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

// rowStart is a byte before each row. An error in the middle of a result comes as text, so a row counts
// only once the next has started or the result has ended properly.
const rowStart = 1

// selectRows reads the rows in the table's scope. The rest of the query follows a condition.
func (c *client) selectRows(ctx context.Context, t *target, rest string, rows *sent, emit func(change.Row) error) error {
	values := list(t.written, func(i int) string { return t.fields[i].asText(t.source.Columns[i].Type.Kind) })
	result, err := c.open(ctx, fmt.Sprintf("SELECT toUInt8(%d), %s %s %s", rowStart, values, t.current(t.source.Scope), rest), rows, true)
	if err != nil {
		return err
	}
	defer result.Close()
	r := proto.NewReader(result)
	var row change.Row
	for {
		start, err := r.Byte()
		ended := errors.Is(err, io.EOF)
		if !ended && (err != nil || start != rowStart) {
			return brokenOff(t, r, err)
		}
		if row != nil {
			if err := emit(row); err != nil {
				return err
			}
		}
		if ended {
			return nil
		}
		row = row[:0]
		for i := range t.fields {
			if t.fields[i] == nil {
				row = row.AppendNull()
			} else if row, err = readValue(r, row); err != nil {
				return brokenOff(t, r, err)
			}
		}
	}
}

// readValue adds a Nullable(String) to a row.
func readValue(r *proto.Reader, row change.Row) (change.Row, error) {
	if null, err := r.Bool(); null || err != nil {
		return row.AppendNull(), err
	}
	size, err := r.StrLen()
	if err != nil {
		return nil, err
	}
	row, data := row.Extend(size)
	return row, r.ReadFull(data)
}

func brokenOff(t *target, rest io.Reader, err error) error {
	if err != nil {
		return fmt.Errorf("read table %s: %w", t.name, err)
	}
	message, _ := io.ReadAll(io.LimitReader(rest, 500)) // the server breaks the connection after it
	return fmt.Errorf("read table %s: ClickHouse broke off with %q", t.name, message)
}

// keys encodes rows that have some of the source's columns. It leaves out those that no row of the table can match.
func (t *target) keys(columns []int, keys []change.Row) *sent {
	rows := &sent{structure: t.structure(columns)}
	for _, key := range keys {
		start := len(rows.Buf)
		for place, value := range key.Values(nil) {
			if t.fields[columns[place]].put(&rows.Buffer, value) != nil {
				rows.Buf = rows.Buf[:start]
				break
			}
		}
	}
	return rows
}

// latest is as in sink.Extras.
func (w *writer) latest(ctx context.Context, table int, columns []int, values change.Row, before uint64) (found change.Row, err error) {
	t := w.targets[table]
	// To send what is pending makes a part, so that is done only if the row could be among it.
	first := t.keys(columns[:1], []change.Row{change.Row(nil).AppendValue(values.At(0))}).Buf
	if slices.ContainsFunc(t.pending, func(in *insert) bool { return in.rows == nil || bytes.Contains(in.rows.Buf, first) }) {
		if err := w.flush(ctx); err != nil {
			return nil, err
		}
	}
	rest := fmt.Sprintf("AND %s AND %s < %d ORDER BY %[2]s DESC LIMIT 1", t.among(columns), change.SequenceColumn, before)
	err = w.selectRows(ctx, t, rest, t.keys(columns, []change.Row{values}), func(row change.Row) error {
		found = row
		return nil
	})
	return found, err
}

// reader implements source.Reader. It reads a table in one query, which sees the table as of one moment.
type reader struct {
	*Sink
	tables []change.Name
}

func (r reader) Inspect(ctx context.Context, id task.ID) (inspection source.Inspection, err error) {
	err = r.with(id, func(c *client) error {
		var names []string
		for _, name := range r.tables {
			names = append(names, name.Name)
		}
		found, err := c.describe(ctx, names...)
		for _, name := range r.tables {
			if t := found[name.Name]; t != nil {
				inspection.Tables = append(inspection.Tables, t.asSource(name))
			}
		}
		return err
	})
	return inspection, err
}

// asSource describes the columns that Baton can read. The one that tells jobs' rows apart comes last in the key.
func (t *table) asSource(name change.Name) change.Table {
	described := change.Table{Name: name, Engine: change.ClickHouse}
	for _, c := range t.ordinary() {
		if c.Kind == change.Other {
			continue
		}
		if c.inKey && c.name != change.SourceColumn {
			described.Key = append(described.Key, len(described.Columns))
		}
		described.Columns = append(described.Columns, change.Column{Name: c.name, Type: c.Type, NotNull: !c.nullable, Native: change.Native{Type: c.spelledType}})
	}
	if c := t.column(change.SourceColumn); c != nil && c.inKey {
		described.Key = append(described.Key, described.ColumnIndex(c.name))
	}
	return described
}

// readBack returns the target for a table that asSource described.
func readBack(described *change.Table) *target {
	t := &table{name: described.Name.Name}
	for _, c := range described.Columns {
		t.columns = append(t.columns, column{name: c.Name, columnType: parseType(c.Native.Type)})
	}
	return newTarget(described, t)
}

func (reader) Divide(_ context.Context, _ task.ID, tables []change.Table, _ []bool, _ int64) (ranges [][]change.Range, _ error) {
	for _, table := range tables {
		ranges = append(ranges, change.Ranges(table, nil, 0))
	}
	return ranges, nil
}

func (r reader) Copy(ctx context.Context, id task.ID, ranges []change.Range, _ bool, emit func(int, change.Row) error) (source.Boundary, error) {
	return nil, r.with(id, func(c *client) (err error) {
		for part := 0; part < len(ranges) && err == nil; part++ {
			t := readBack(&ranges[part].Table)
			err = c.selectRows(ctx, t, "", nil, func(row change.Row) error { return emit(part, row) })
		}
		return err
	})
}

func (r reader) Seek(_ context.Context, id task.ID) (source.Seeker, error) {
	c, err := newClient(r.spec.To, id.Session())
	if err != nil {
		return nil, err
	}
	return seeker{c}, nil
}

type seeker struct{ *client }

func (s seeker) Find(ctx context.Context, table *change.Table, keys []change.Row, emit func(change.Row) error) error {
	t := readBack(table)
	return s.selectRows(ctx, t, "AND "+t.among(table.Key), t.keys(table.Key, keys), emit)
}

func (s seeker) Close() { s.close() }
