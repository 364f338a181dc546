package pgsink

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/unfit"
)

// columnType gives the type of a column that Baton makes, spelled as format_type does.
func columnType(engine change.Engine, column change.Column) string {
	if column.Declared != "" {
		return column.Declared
	}
	if engine == change.Postgres {
		return column.Native.Type
	}
	const longestVarchar = 10 << 20
	switch t := column.Type; t.Kind {
	case change.Bool:
		return "boolean"
	case change.Int:
		return integerType(t)
	case change.Decimal:
		if t.Size == 0 {
			return "numeric"
		}
		return fmt.Sprintf("numeric(%d,%d)", t.Size, t.Scale)
	case change.Float:
		if t.Size == 32 {
			return "real"
		}
		return "double precision"
	case change.Text:
		if t.Size == 0 || t.Size > longestVarchar {
			return "text"
		}
		return fmt.Sprintf("character varying(%d)", t.Size)
	case change.Bytes:
		return "bytea"
	case change.Bits:
		return "bit varying"
	case change.JSON:
		return "jsonb"
	case change.UUID:
		return "uuid"
	case change.Date:
		return "date"
	case change.Timestamp:
		return fmt.Sprintf("timestamp(%d) without time zone", t.Scale)
	case change.Instant:
		return fmt.Sprintf("timestamp(%d) with time zone", t.Scale)
	case change.Time:
		return fmt.Sprintf("time(%d) without time zone", t.Scale)
	case change.Duration:
		return "interval"
	default:
		return "text"
	}
}

func integerType(t change.Type) string {
	bits := t.Size
	if t.Unsigned {
		bits++
	}
	switch {
	case bits <= 16:
		return "smallint"
	case bits <= 32:
		return "integer"
	case bits <= 64:
		return "bigint"
	default:
		return "numeric(20,0)"
	}
}

// takesIdentity reports whether another engine's column can go on being numbered in the sink.
func takesIdentity(column change.Column) bool {
	return column.Native.Counter && column.NotNull && column.Type.Kind == change.Int && !strings.HasPrefix(integerType(column.Type), "numeric")
}

// Limits implements unfit.Limited.
func (w *writer) Limits(table, column int) unfit.Column {
	t := w.targets[table]
	to := t.bound[column]
	limits := unfit.Column{NotNull: to.NotNull}
	if to.NotNull {
		limits.AllowNull = "ALTER TABLE " + pg.Qualified(t.source.Name) + " ALTER COLUMN " + pg.Ident(to.Name) + " DROP NOT NULL"
	}
	switch from, kind := t.source.Columns[column].Type.Kind, to.Logical().Kind; {
	case to.BaseOID == pgtype.JSONBOID:
		limits.Limits = []unfit.Limit{unfit.NoNULInJSON}
	case kind == change.Int:
		if limit := integerLimit(t.source.Columns[column].Type, to.Logical()); limit != nil {
			limits.Limits = []unfit.Limit{limit}
		}
	case kind == change.Date, kind == change.Timestamp, kind == change.Instant:
		limits.Limits = []unfit.Limit{unfit.Calendar}
	case from == change.Text, from == change.Other:
		limits.Limits = []unfit.Limit{unfit.NoNUL}
		// The server would cut trailing spaces off without a word.
		if size, fromSize := to.Logical().Size, t.source.Columns[column].Type.Size; size > 0 && (fromSize == 0 || fromSize > size) {
			limits.Limits = append(limits.Limits, unfit.Characters(size))
		}
	}
	if labels := t.labels(column); labels != nil {
		limits.Limits = append(limits.Limits, unfit.OneOf(labels))
	}
	if limit := t.choice(column).limit; limit != nil {
		limits.Limits = append(limits.Limits, limit)
	}
	return limits
}
