package pgsink

import (
	"context"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/sink/cascade"
)

// cascader implements cascade.Session.
type cascader struct{ w *writer }

func (w *writer) cascade(ctx context.Context, causes []change.Cause) error {
	if len(causes) == 0 {
		return nil
	}
	tables := make([]*change.Table, len(w.targets))
	for i, t := range w.targets {
		tables[i] = t.source
	}
	c := cascader{w}
	if _, err := c.Exec(ctx, byIndex(false)); err != nil {
		return err
	}
	if err := cascade.Run(ctx, c, tables, causes); err != nil {
		return err
	}
	_, err := c.Exec(ctx, byIndex(true))
	return err
}

func (c cascader) Exec(ctx context.Context, sql string) (int64, error) {
	tag, err := c.w.conn.PgConn().ExecParams(ctx, sql, nil, nil, nil, nil).Close()
	return tag.RowsAffected(), c.w.server.Explain(err, "changing child rows")
}

func (c cascader) Query(ctx context.Context, sql string) (rows [][]string, err error) {
	result := c.w.conn.PgConn().ExecParams(ctx, sql, nil, nil, nil, nil).Read()
	for _, values := range result.Rows {
		row := make([]string, len(values))
		for i, value := range values {
			row[i] = string(value)
		}
		rows = append(rows, row)
	}
	return rows, c.w.server.Explain(result.Err, "reading child rows")
}

func (c cascader) Table(table int) string { return c.w.targets[table].only() }

func (c cascader) Column(table, column int) string {
	return pg.Ident(c.w.targets[table].bound[column].Name)
}

func (c cascader) Literal(table, column int, value []byte) string {
	t := c.w.targets[table]
	literal := pg.Literal(string(pg.AppendText(nil, t.source.Columns[column].Type.Kind, value)))
	if t.choice(column).parse == "" {
		return literal
	}
	return t.parsed(column, literal) + "::" + t.bound[column].BaseType
}

func (c cascader) Spelling(table, column int) string {
	return "quote_nullable(" + c.Column(table, column) + "::text)"
}

func (cascader) Unchanged(int) []string { return nil }

// Collates is true where the source compares exactly, so that the column's index can serve.
func (c cascader) Collates(table, column int) bool {
	return c.w.targets[table].source.Columns[column].Native.Collation == "utf8mb4_0900_bin"
}

func (cascader) Bytewise(text string, trim, lower bool) string {
	text += `::text COLLATE "C"`
	if trim {
		text = "rtrim(" + text + ")"
	}
	if lower {
		text = "lower(" + text + ")"
	}
	return text
}

func (c cascader) BeyondASCII(text string) string {
	return c.Bytewise(text, false, false) + " ~ '[^ -~]'"
}
