package postgres

import (
	"fmt"

	"github.com/baton-cdc/baton/change"
)

// columnType gives the type of a column that Baton makes, spelled as format_type does.
func columnType(engine change.Engine, column change.Column) string {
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
