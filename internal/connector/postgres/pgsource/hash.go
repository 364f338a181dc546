package pgsource

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

// Snapshot implements source.Snapshotter.
func (s *Source) Snapshot(ctx context.Context, id task.ID, tables []change.Table, exact bool, use func([]source.TableSnapshot) error) (source.Boundary, error) {
	var failure error
	boundary, err := s.copyWith(ctx, id, tables, exact, func(conn *pg.Conn, relations []*relation) error {
		// A table that was just loaded has no statistics, and must not be scanned once for each range.
		if _, err := conn.Exec(ctx, "SET LOCAL enable_seqscan = off"); err != nil {
			return err
		}
		held := make([]source.TableSnapshot, len(tables))
		scans := &scanChoice{conn: conn}
		for i, r := range relations {
			if r.Partitioned && r.condition == "" {
				// No lock keeps a partition from being attached after the snapshot began.
				r.condition = inLeaves(slices.Values(r.partitions()))
			}
			held[i] = &tableSnapshot{source: s, id: id, conn: conn, table: tables[i], relation: r, scans: scans}
		}
		failure = use(held)
		return nil
	})
	if failure != nil {
		return nil, failure
	}
	return boundary, err
}

type tableSnapshot struct {
	source   *Source
	id       task.ID
	conn     *pg.Conn
	table    change.Table
	relation *relation
	scans    *scanChoice
}

// scanChoice tells the planner of a snapshot's session how to scan a range. A bitmap scan visits each
// page once and is the cheaper by a third. An index scan gives the rows in the order of their keys,
// which matters only if all of them are read, to be matched with the other side's.
type scanChoice struct {
	conn   *pg.Conn
	bitmap bool
}

func (s *scanChoice) choose(ctx context.Context, bitmap bool) error {
	if bitmap == s.bitmap {
		return nil
	}
	s.bitmap = bitmap
	_, err := s.conn.Exec(ctx, fmt.Sprint("SET LOCAL enable_indexscan = ", !bitmap))
	return err
}

func (t *tableSnapshot) explain(err error) error {
	return t.source.server.Explain(err, "reading %s", t.table.Name)
}

func (t *tableSnapshot) keys(part source.Part) *change.Range {
	return &change.Range{Table: t.table, Lower: part.Lower, Upper: part.Upper}
}

func (t *tableSnapshot) selectPart(list string, part source.Part) string {
	sql := selectRange(list, t.relation, t.keys(part))
	if part.Bits == 0 {
		return sql
	}
	buckets := strings.ReplaceAll(strings.Trim(fmt.Sprint(part.Buckets), "[]"), " ", ",")
	return fmt.Sprintf("%s AND %s = ANY('{%s}'::int8[])", sql, t.bucket(part.Hash, part.Bits), buckets)
}

func (t *tableSnapshot) Read(ctx context.Context, part source.Part, emit func(change.Row) error) error {
	if err := t.scans.choose(ctx, part.Bits > 0); err != nil {
		return t.explain(err)
	}
	if err := t.source.findLargeObject(ctx, t.conn, t.relation, t.keys(part)); err != nil {
		return t.explain(err)
	}
	sql := t.selectPart(selectList(&t.table), part)
	err := readRows(ctx, t.conn, &t.table, sql, nil, func(row change.Row, _ [][]byte) error { return emit(row) })
	return t.explain(t.source.explainUnsent(ctx, t.id, []change.Table{t.table}, false, err))
}

func (t *tableSnapshot) Hashing(ctx context.Context, columns []int, bounds []change.Row) (string, error) {
	if len(bounds) > 0 {
		if ascend, err := t.ascend(ctx, bounds); !ascend {
			return "", t.explain(err)
		}
	}
	// The same bytes are other characters in another encoding.
	parts := []string{t.conn.PgConn().ParameterStatus("server_encoding")}
	for _, i := range columns {
		parts = append(parts, t.relation.columns[i].Type, t.relation.columns[i].BaseType)
	}
	return strings.Join(parts, "\x00"), nil
}

// ascend asks the server, because a collation of one name may order keys otherwise on another
// machine. Ranges whose bounds do not ascend would overlap.
func (t *tableSnapshot) ascend(ctx context.Context, bounds []change.Row) (ascend bool, err error) {
	key := t.table.Key[:len(bounds[0].Values(nil))]
	var columns, places []string
	for i, column := range key {
		if t.relation.columns[column].Enum { // it may lack a bound's label
			return false, nil
		}
		columns, places = append(columns, t.relation.columns[column].Comparable("")), append(places, fmt.Sprint("k", i))
	}
	orderVaries := func(column int) bool {
		kind := t.table.Columns[column].Type.Kind
		return kind == change.Text || kind == change.JSON || kind == change.Other
	}
	if !slices.ContainsFunc(key, orderVaries) {
		return true, nil
	}
	rows := make([]string, len(bounds))
	for n, bound := range bounds {
		rows[n] = fmt.Sprintf("(%d, %s)", n+1, strings.Join(boundLiterals(t.relation, &t.table, bound), ", "))
	}
	// The union gives the bounds the collations of the table's columns.
	sql := fmt.Sprintf(`SELECT bool_and(n = place) FROM (
		SELECT n, rank() OVER (ORDER BY %[1]s) AS place FROM (SELECT 0, %[2]s FROM %[3]s WHERE false UNION ALL VALUES %[4]s) b(n, %[1]s)) ranked`,
		strings.Join(places, ", "), strings.Join(columns, ", "), t.relation.from(), strings.Join(rows, ", "))
	err = t.conn.QueryRow(ctx, sql, pgx.QueryExecModeExec).Scan(&ascend)
	return ascend, err
}

func (t *tableSnapshot) Sums(ctx context.Context, part source.Part, bits int) (map[uint32]source.Sum, error) {
	if err := t.scans.choose(ctx, true); err != nil {
		return nil, t.explain(err)
	}
	bucket, grouping := "0", " HAVING count(*) > 0"
	if bits > 0 {
		bucket, grouping = t.bucket(part.Hash, bits), " GROUP BY 1"
	}
	// Hashing the row's hash again keeps values that two rows have traded from cancelling in the sum.
	list := fmt.Sprintf("%s, count(*), sum(hashint8extended(0, %s))::text", bucket, t.hash(part.Hash.Columns, part.Hash.Seed))
	rows, _ := t.conn.Query(ctx, t.selectPart(list, part)+grouping, pgx.QueryExecModeExec)
	sums := map[uint32]source.Sum{}
	var at uint32
	var sum source.Sum
	_, err := pgx.ForEachRow(rows, []any{&at, &sum.Rows, &sum.Hash}, func() error {
		sums[at] = sum
		return nil
	})
	return sums, t.explain(err)
}

func (t *tableSnapshot) bucket(hash source.Hash, bits int) string {
	return fmt.Sprintf("(%s) & %d", t.hash(hash.Key, hash.Seed), 1<<bits-1)
}

// directHashes are the types whose own hash function tells all values apart, each as a format for a column
// and a seed. That of a bigint sees only the XOR of its halves, so a bigint changes places with its seed.
var directHashes = map[uint32]string{
	pgtype.Int2OID:    "hashint2extended(%[1]s,%[2]d)",
	pgtype.Int4OID:    "hashint4extended(%[1]s,%[2]d)",
	pgtype.Int8OID:    "hashint4extended(-%[2]d,%[1]s)",
	pgtype.BoolOID:    "hashint4extended(%[1]s::int,%[2]d)",
	pgtype.TextOID:    `hashtextextended(%[1]s COLLATE "C",%[2]d)`,
	pgtype.VarcharOID: `hashtextextended(%[1]s COLLATE "C",%[2]d)`,
	pgtype.UUIDOID:    "uuid_hash_extended(%[1]s,%[2]d)",
}

// sendFunctions give the binary form of types whose own hash ignores something: the scale and sign
// of a number, padding, or half of a time's bits. That is much cheaper than their text.
var sendFunctions = map[uint32]string{
	pgtype.NumericOID: "numeric_send", pgtype.Float4OID: "float4send", pgtype.Float8OID: "float8send",
	pgtype.DateOID: "date_send", pgtype.TimeOID: "time_send", pgtype.TimestampOID: "timestamp_send",
	pgtype.TimestamptzOID: "timestamptz_send", pgtype.BPCharOID: "bpcharsend", pgtype.ByteaOID: "byteasend",
}

// hash spells a 64-bit hash of the columns. Each has a seed of its own, and a NULL adds nothing.
// Any other type is hashed as the text that a copy would read.
func (t *tableSnapshot) hash(columns []int, seed uint32) string {
	terms := make([]string, len(columns))
	for n, i := range columns {
		column, own := &t.relation.columns[i], int(seed>>2)+n+1
		name := column.Comparable("")
		var term string
		if format, direct := directHashes[column.BaseOID]; direct {
			term = fmt.Sprintf(format, name, own)
		} else if send, binary := sendFunctions[column.BaseOID]; binary {
			term = fmt.Sprintf("hash_array_extended(ARRAY[%s(%s)],%d)", send, name, own)
		} else {
			term = fmt.Sprintf(`hashtextextended(ROW(%s)::text COLLATE "C",%d)`, name, own)
		}
		terms[n] = "coalesce(" + term + ",0)"
	}
	return strings.Join(terms, "#")
}
