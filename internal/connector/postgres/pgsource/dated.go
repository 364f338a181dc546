package pgsource

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

var _ source.Dating = (*Source)(nil)

const (
	// pagesPerScan is how much of a table one query looks through, so that a long scan shows progress.
	pagesPerScan = 16384
	// longestAge is well within the transactions over which the 32 bits of a row's xmin can be compared.
	longestAge = 1 << 30
)

// dating is a boundary that says when a row's xmin shows that the row is as a copy read it.
type dating struct {
	// Horizon is a transaction before which all had ended.
	Horizon uint64 `json:"horizon"`
	// Epoch changes with all that can change values or undo transactions without writing a row:
	// another table of this name, its columns, a restart, another server. If empty, it matches none.
	Epoch string `json:"epoch"`
	// Leaves has a mark for each table that holds rows, which changes if that is rewritten or attached anew.
	Leaves map[uint32]string `json:"leaves"`

	next  uint64 // no transaction from here on had ended
	pages int64  // of the largest leaf
}

func readDating(ctx context.Context, conn *pg.Conn, r *relation) (dating, error) {
	d := dating{Leaves: map[uint32]string{}}
	for _, l := range r.leaves {
		d.Leaves[l.OID] = fmt.Sprint(l.File, "/", l.Attached)
	}
	var newestType uint32
	for _, column := range r.columns {
		newestType = max(newestType, column.TypeOID)
	}
	// Recovery from a crash resets the statistics, even if the postmaster lives on. A composite type
	// is altered without a trace in the tables that use it.
	err := conn.QueryRow(ctx, `
		SELECT pg_snapshot_xmin(s)::text::int8, pg_snapshot_xmax(s)::text::int8, pages,
		       CASE WHEN heaps THEN concat_ws(' ', $2::text, pg_postmaster_start_time(), (SELECT stats_reset FROM pg_stat_bgwriter),
		            (SELECT sum(a.xmin::text::int8) FROM pg_class c JOIN pg_attribute a ON attrelid = c.oid WHERE $3::oid >= `+pg.FirstUserOID+` AND relkind = 'c')) ELSE '' END
		FROM pg_current_snapshot() s, (
			SELECT bool_and(amname IS NOT DISTINCT FROM 'heap') AS heaps, coalesce(max(pg_relation_size(c.oid)), 0) / current_setting('block_size')::int AS pages
			FROM pg_class c LEFT JOIN pg_am m ON m.oid = relam WHERE c.oid = ANY($1)) leaves`,
		slices.Collect(maps.Keys(d.Leaves)), fmt.Sprint(r.OID, " ", r.Stamp), newestType).Scan(&d.Horizon, &d.next, &d.pages, &d.Epoch)
	return d, err
}

func datedBoundary(ctx context.Context, conn *pg.Conn, r *relation) (source.Boundary, error) {
	d, err := readDating(ctx, conn, r)
	if err != nil {
		return nil, err
	}
	return json.Marshal(d)
}

// with returns what holds of both d and a boundary.
func (d dating) with(boundary source.Boundary) (both dating, err error) {
	if err := json.Unmarshal(boundary, &both); err != nil {
		return both, fmt.Errorf("the record of a split's snapshot is damaged: %w", err)
	}
	if both.Horizon = min(both.Horizon, d.Horizon); both.Epoch != d.Epoch {
		both.Epoch = ""
	}
	maps.DeleteFunc(both.Leaves, func(oid uint32, mark string) bool { return d.Leaves[oid] != mark })
	return both, nil
}

// Earliest implements source.Dating.
func (*Source) Earliest(a, b source.Boundary) (source.Boundary, error) {
	var first dating
	err := json.Unmarshal(a, &first)
	if err == nil {
		first, err = first.with(b)
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(first)
}

// Hold implements source.Dating.
func (s *Source) Hold(ctx context.Context, id task.ID, tables []change.Table, use func(source.DatedSnapshot) error) error {
	return s.hold(ctx, id, tables, false, func(conn *pg.Conn, relations []*relation, _ source.Boundary) (err error) {
		h := held{conn: conn, tables: tables, relations: relations, now: make([]dating, len(tables))}
		for i, r := range relations {
			if h.now[i], err = readDating(ctx, conn, r); err != nil {
				return err
			}
			if err := s.findLargeObject(ctx, conn, r, &change.Range{Table: tables[i]}); err != nil {
				return err
			}
		}
		return use(&h)
	})
}

// held implements source.DatedSnapshot.
type held struct {
	conn      *pg.Conn
	tables    []change.Table
	relations []*relation
	now       []dating
}

// rows leaves out partitions that have been attached since the snapshot began, which no lock prevents.
func (h *held) rows(table int) string {
	return " FROM " + h.relations[table].from() + " WHERE " + inLeaves(maps.Keys(h.now[table].Leaves))
}

func (h *held) Read(ctx context.Context, table int, columns []int, emit func(change.Row) error) error {
	return h.read(ctx, table, columns, "true", emit)
}

func (h *held) read(ctx context.Context, table int, columns []int, condition string, emit func(change.Row) error) error {
	narrow := h.tables[table].Narrowed(columns)
	sql := "SELECT " + selectList(&narrow) + h.rows(table) + " AND " + condition
	return readRows(ctx, h.conn, &narrow, sql, nil, func(row change.Row, _ [][]byte) error { return emit(row) })
}

func (h *held) Quiet(table int, since source.Boundary) bool {
	now := h.now[table]
	then, err := now.with(since)
	return err == nil && then.Epoch != "" && then.Horizon == now.next && len(then.Leaves) == len(now.Leaves)
}

func (h *held) Recent(ctx context.Context, table int, columns []int, since source.Boundary, emit func(change.Row) error, scanned func()) (rows uint64, err error) {
	now := h.now[table]
	then, err := now.with(since)
	if err != nil {
		return 0, err
	}
	if then.Epoch == "" || len(then.Leaves) == 0 || now.next-then.Horizon > longestAge {
		return 0, source.ErrUndated
	}
	// Freezing keeps a row's xmin. One from before a wraparound may pass for recent, which does no harm.
	recent := fmt.Sprintf("(age(xmin) BETWEEN 0 AND age('%d'::xid) OR NOT %s)", uint32(then.Horizon), inLeaves(maps.Keys(then.Leaves)))
	step := max(pagesPerScan/int64(len(now.Leaves)), 1)
	for page := int64(0); page <= now.pages; page += step {
		within := fmt.Sprintf("ctid >= '(%d,0)'", page)
		if page+step <= now.pages {
			within += fmt.Sprintf(" AND ctid < '(%d,0)'", page+step)
		}
		var all, written uint64
		sql := "SELECT count(*), count(*) FILTER (WHERE " + recent + ")" + h.rows(table) + " AND " + within
		if err = h.conn.QueryRow(ctx, sql, pgx.QueryExecModeExec).Scan(&all, &written); err == nil && written > 0 {
			err = h.read(ctx, table, columns, within+" AND "+recent, emit)
		}
		if err != nil {
			return 0, err
		}
		rows += all
		scanned()
	}
	return rows, nil
}
