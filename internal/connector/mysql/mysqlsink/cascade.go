package mysqlsink

import (
	"context"
	"fmt"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/sink/cascade"
)

// cascader implements cascade.Session.
type cascader struct{ *writer }

func (w *writer) cascade(ctx context.Context, causes []change.Cause) error {
	tables := make([]*change.Table, len(w.targets))
	for i, t := range w.targets {
		tables[i] = &t.source
	}
	return cascade.Run(ctx, cascader{w}, tables, causes)
}

func (c cascader) Exec(ctx context.Context, sql string) (int64, error) {
	result, err := c.Conn.Exec(ctx, sql)
	return int64(result.Affected), err
}

func (c cascader) Table(table int) string { return c.targets[table].name }

func (c cascader) Column(table, column int) string { return c.targets[table].columns[column].quoted }

func (c cascader) Literal(table, column int, value []byte) string {
	return string(c.targets[table].columns[column].encode(nil, value))
}

func (c cascader) Spelling(table, column int) string {
	t := c.targets[table]
	spelling := "QUOTE(CAST(%s AS CHAR))"
	switch kind := t.source.Columns[column].Type.Kind; {
	case t.columns[column].collation != "":
		spelling = "QUOTE(CONVERT(%s USING utf8mb4))"
	case kind == change.Bytes:
		spelling = "CONCAT('X''', HEX(%s), '''')"
	case kind == change.Float:
		spelling = "%s * 1e0"
	case kind == change.Int, kind == change.Decimal, kind == change.Bits:
		spelling = "CAST(%s + 0 AS CHAR)"
	}
	return "IFNULL(" + fmt.Sprintf(spelling, c.Column(table, column)) + ", 'NULL')"
}

func (c cascader) Unchanged(table int) (assignments []string) {
	for _, column := range c.targets[table].columns {
		if column.sinkColumn != nil && column.setWhenUpdated {
			assignments = append(assignments, column.quoted+" = "+column.quoted)
		}
	}
	return assignments
}

func (c cascader) Collates(table, column int) bool {
	t := c.targets[table]
	return t.columns[column].collation == t.source.Columns[column].Native.Collation
}

func (cascader) Bytewise(text string, trim, lower bool) string {
	text = "CONVERT(" + text + " USING utf8mb4)"
	if trim {
		text = "RTRIM(" + text + ")"
	}
	if lower {
		text = "LOWER(" + text + ")"
	}
	return "CAST(" + text + " AS BINARY)"
}

func (cascader) BeyondASCII(text string) string {
	return "CONVERT(" + text + " USING utf8mb4) COLLATE utf8mb4_bin REGEXP '[^ -~]'"
}
