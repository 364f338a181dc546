package pgsource

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// ReadSink returns a reader of some tables of a job's sink, which may be shadows.
func ReadSink(url job.URL, tables []change.Name) source.Reader {
	s := New(&job.Spec{From: url, Mode: job.Snapshot}, sink.Needs{})
	s.server.Side, s.sinkTables = "sink", tables
	return s
}

// Head implements source.Observer.
func (s *Source) Head(ctx context.Context, id task.ID, _ offsets.Position) (offsets.Position, error) {
	conn, err := s.server.Connect(ctx, id.Session())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return (&log{Source: s, conn: conn}).Head(ctx)
}

// Pending implements source.Observer. It decodes a copy of the job's slot that ends with the
// session, so the job can take its own at any time.
func (s *Source) Pending(ctx context.Context, id task.ID, job uuid.UUID, _ []change.Table, checkpoint, head offsets.Position) (pending bool, err error) {
	from, isLSN := checkpoint.(offsets.LSN)
	if !isLSN {
		return false, fmt.Errorf("the checkpoint %s is not that of a PostgreSQL source", checkpoint)
	}
	err = s.server.Do(ctx, id.Session(), "reading a copy of the job's slot", func(conn *pg.Conn) error {
		slot := task.JobTag(uuid.New())
		if _, err := conn.Exec(ctx, `SELECT pg_copy_logical_replication_slot($1, $2, true)`, task.JobTag(job), slot); err != nil {
			return err
		}
		if err := checkSlot(ctx, conn, slot, from); err != nil {
			return err
		}
		if _, err := conn.Exec(ctx, `SELECT pg_replication_slot_advance($1, $2::text::pg_lsn)`, slot, from.String()); err != nil {
			return err
		}
		// Some versions also send the transactions that leave the tables alone, so it may take several portions.
		for more := true; more && !pending; {
			err := conn.QueryRow(ctx, `
				SELECT count(*) >= 1000, coalesce(bool_or(chr(get_byte(data, 0)) IN ('I', 'U', 'D', 'T')), false)
				FROM pg_logical_slot_get_binary_changes($1, $2::text::pg_lsn, 1000, 'proto_version', '1', 'publication_names', $3)`,
				slot, head.String(), pg.Ident(s.publication(job))).Scan(&more, &pending)
			if err != nil {
				return err
			}
		}
		_, err := conn.Exec(ctx, `SELECT pg_drop_replication_slot($1)`, slot)
		return err
	})
	return pending, err
}

type seeker struct {
	*pg.Conn
	source    *Source
	relations map[change.Name]*relation
}

// Seek implements source.Reader.
func (s *Source) Seek(ctx context.Context, id task.ID) (source.Seeker, error) {
	conn, err := s.server.Connect(ctx, id.Session())
	if err != nil {
		return nil, err
	}
	return &seeker{conn, s, map[change.Name]*relation{}}, nil
}

func (s *seeker) Find(ctx context.Context, table *change.Table, keys []change.Row, emit func(change.Row) error) error {
	if s.relations[table.Name] == nil {
		found, err := s.source.filteredRelations(ctx, s.Conn, []change.Table{*table})
		if err != nil {
			return err
		}
		s.relations[table.Name] = found[0]
	}
	r := s.relations[table.Name]
	var params [][]byte
	tuples, conditions := make([]string, len(keys)), make([]string, len(r.Key))
	for i, key := range keys {
		var values []string
		values, params = keyParameters(r, table, key, params)
		tuples[i] = "(" + strings.Join(values, ", ") + ")"
	}
	for i, name := range r.Key {
		conditions[i] = fmt.Sprintf("%s%sk.column%d", r.column(name).Comparable("t."), r.column(name).Operator("="), i+1)
	}
	sql := fmt.Sprintf("SELECT %s FROM %s t WHERE EXISTS (SELECT FROM (VALUES %s) k WHERE %s) AND %s AND %s",
		selectList(table), r.from(), strings.Join(tuples, ", "), strings.Join(conditions, " AND "), table.Scope.Condition(pg.Literal), cmp.Or(r.filter, "true"))
	return readRows(ctx, s.Conn, table, sql, params, func(row change.Row, _ [][]byte) error { return emit(row) })
}
