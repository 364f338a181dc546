package pg

import (
	"context"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/baton-cdc/baton/internal/change"
)

// Column is a column as the catalog has it.
type Column struct {
	Table   uint32
	Number  int16
	Name    string
	TypeOID uint32
	Typmod  int32
	Type    string // in SQL
	// The base type is the type, or what lies beneath its domains. BaseType has no length or
	// precision, so that a cast to it cuts nothing off.
	BaseOID    uint32
	BaseTypmod int32
	BaseType   string
	Enum       bool
	// Operators is the schema of the base type's comparison operators.
	Operators  string
	NotNull    bool
	HasDefault bool
	Identity   string // a (always), d (by default) or empty
	Generated  string // s (stored), v (virtual) or empty
}

// Columns describes the columns of some tables, in order.
func (c *Conn) Columns(ctx context.Context, tables []uint32) (map[uint32][]Column, error) {
	columns, err := Collect[Column](ctx, c, `
		SELECT a.attrelid, a.attnum, a.attname, a.atttypid, a.atttypmod, format_type(a.atttypid, a.atttypmod),
		       base.oid, base.typmod, format_type(base.oid, -1), base.typtype = 'e',
		       coalesce((SELECT oprnamespace::regnamespace::text FROM pg_operator
		                 WHERE oprname = '=' AND oprleft = base.oid AND oprright = base.oid ORDER BY oid LIMIT 1), 'pg_catalog'),
		       a.attnotnull, a.atthasdef, a.attidentity::text, a.attgenerated::text
		FROM pg_attribute a, LATERAL (
			WITH RECURSIVE chain AS (
				SELECT oid, typtype, typbasetype, typtypmod, a.atttypmod AS typmod FROM pg_type WHERE oid = a.atttypid
				UNION ALL
				SELECT t.oid, t.typtype, t.typbasetype, t.typtypmod, chain.typtypmod FROM chain JOIN pg_type t ON t.oid = chain.typbasetype)
			SELECT * FROM chain WHERE typtype <> 'd') base
		WHERE a.attrelid = ANY($1) AND a.attnum > 0 AND NOT a.attisdropped
		ORDER BY a.attrelid, a.attnum`, tables)
	byTable := map[uint32][]Column{}
	for _, column := range columns {
		byTable[column.Table] = append(byTable[column.Table], column)
	}
	return byTable, err
}

// Comparable spells the column, with a prefix such as "t.", so that its operators apply to it.
func (c *Column) Comparable(prefix string) string {
	if c.BaseOID != c.TypeOID {
		return prefix + Ident(c.Name) + "::" + c.BaseType
	}
	return prefix + Ident(c.Name)
}

// Operator spells a comparison for a session without a search path.
func (c *Column) Operator(symbol string) string {
	return " OPERATOR(" + c.Operators + "." + symbol + ") "
}

var fixedTypes = map[uint32]change.Type{
	pgtype.BoolOID:   {Kind: change.Bool},
	pgtype.Int2OID:   {Kind: change.Int, Size: 16},
	pgtype.Int4OID:   {Kind: change.Int, Size: 32},
	pgtype.Int8OID:   {Kind: change.Int, Size: 64},
	pgtype.Float4OID: {Kind: change.Float, Size: 32},
	pgtype.Float8OID: {Kind: change.Float, Size: 64},
	pgtype.TextOID:   {Kind: change.Text},
	pgtype.ByteaOID:  {Kind: change.Bytes},
	pgtype.JSONOID:   {Kind: change.JSON},
	pgtype.JSONBOID:  {Kind: change.JSON},
	pgtype.UUIDOID:   {Kind: change.UUID},
	pgtype.DateOID:   {Kind: change.Date},
}

var timeKinds = map[uint32]change.Kind{
	pgtype.TimestampOID: change.Timestamp, pgtype.TimestamptzOID: change.Instant, pgtype.TimeOID: change.Time,
}

// Logical returns the column's type without regard to the engine.
func (c *Column) Logical() change.Type {
	const (
		typmodHeader = 4
		labelBytes   = 63
		microseconds = 6
	)
	if fixed, ok := fixedTypes[c.BaseOID]; ok {
		return fixed
	}
	typmod := int(c.BaseTypmod)
	if kind, ok := timeKinds[c.BaseOID]; ok {
		if typmod < 0 {
			typmod = microseconds
		}
		return change.Type{Kind: kind, Scale: typmod}
	}
	switch size := max(typmod-typmodHeader, 0); {
	case c.Enum:
		return change.Type{Kind: change.Text, Size: labelBytes}
	case c.BaseOID == pgtype.VarcharOID, c.BaseOID == pgtype.BPCharOID:
		return change.Type{Kind: change.Text, Size: size}
	case c.BaseOID == pgtype.BitOID, c.BaseOID == pgtype.VarbitOID:
		return change.Type{Kind: change.Bits, Size: max(typmod, 0)}
	case c.BaseOID == pgtype.NumericOID:
		// The scale is a signed number of 11 bits.
		return change.Type{Kind: change.Decimal, Size: size >> 16, Scale: (size&0x7ff ^ 0x400) - 0x400}
	default:
		return change.Type{Kind: change.Other}
	}
}

// OwnedSequence selects from pg_sequence the serial or identity sequence of the row a of pg_attribute.
var OwnedSequence = `
	SELECT s.* FROM ` + DependentsOnColumn("a.attrelid", "a.attnum") + ` d JOIN pg_sequence s ON s.seqrelid = d.objid
	WHERE d.classid = 'pg_class'::regclass AND d.deptype IN ('a', 'i')
	ORDER BY s.seqrelid DESC LIMIT 1`

// LedgerSchema holds a sink's ledger, and starts the names of its shadows' schemas. A job that
// reads such a database leaves them out.
const LedgerSchema = "_baton"
