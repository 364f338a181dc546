package pgsink

import (
	"bytes"
	"context"
	"encoding/hex"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

func (w *writer) Count(ctx context.Context, table int) (rows uint64, err error) {
	t := w.targets[table]
	err = w.scanning(ctx, func() error { return w.conn.QueryRow(ctx, "SELECT count(*) FROM "+t.only()).Scan(&rows) })
	return rows, w.server.Explain(err, "counting the rows of %s", t.source.Name)
}

func (w *writer) Scan(ctx context.Context, table int, columns []int, emit func(change.Row) error) error {
	t := w.targets[table]
	list := make([]string, len(columns))
	for i, column := range columns {
		list[i] = t.spelled(column, pg.Ident(t.bound[column].Name))
	}
	err := w.scanning(ctx, func() (err error) {
		// Closing a result reads it to its end, so an early exit cancels it first.
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		result := w.conn.PgConn().ExecParams(ctx, "SELECT "+strings.Join(list, ", ")+" FROM "+t.only(), nil, nil, nil, nil)
		var row change.Row
		for result.NextRow() {
			if row, err = t.scanned(row[:0], columns, result.Values()); err == nil {
				err = emit(row)
			}
			if err != nil {
				cancel()
				_, _ = result.Close()
				return err
			}
		}
		_, err = result.Close()
		return err
	})
	return w.server.Explain(err, "reading %s", t.source.Name)
}

// scanning lets the planner read a whole table in the middle of a transaction.
func (w *writer) scanning(ctx context.Context, read func() error) error {
	if err := w.removeAll(ctx); err != nil {
		return err
	}
	if err := w.exec(ctx, byIndex(false)); err != nil {
		return err
	}
	if err := read(); err != nil {
		return err
	}
	return w.exec(ctx, byIndex(true))
}

func (t *target) scanned(row change.Row, columns []int, values [][]byte) (_ change.Row, err error) {
	for i, text := range values {
		if text == nil {
			row = row.AppendNull()
			continue
		}
		if t.source.Columns[columns[i]].Type.Kind == change.Bytes {
			if text, err = hex.AppendDecode(nil, bytes.TrimPrefix(text, []byte(`\x`))); err != nil {
				return nil, err
			}
		}
		row = row.Append(text)
	}
	return row, nil
}
