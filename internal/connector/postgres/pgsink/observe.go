package pgsink

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/unfit"
)

var _ ledger.Reader = (*Sink)(nil)

// ColumnLimits implements sink.Store.
func (s *Sink) ColumnLimits(ctx context.Context, id task.ID, table change.Table) (limits []unfit.Column, err error) {
	err = s.server.Do(ctx, id.Session(), "describing "+table.Name.String(), func(conn *pg.Conn) error {
		targets, err := readTargets(ctx, conn, []change.Table{table})
		if err != nil {
			return err
		}
		t := targets[0]
		t.bind(new(fault.Findings))
		if t.OID == 0 {
			for _, column := range table.Columns {
				t.bound = append(t.bound, plannedColumn(column))
			}
		}
		for i := range table.Columns {
			if i >= len(t.bound) || t.bound[i] == nil {
				return fmt.Errorf("column %s is gone", table.Columns[i].Name)
			}
			limits = append(limits, (&writer{targets: targets}).Limits(0, i))
		}
		return nil
	})
	return limits, err
}

// Streams implements ledger.Reader.
func (s *Sink) Streams(ctx context.Context, id task.ID, tables []change.Name) (map[uuid.UUID]ledger.Entry, error) {
	streams := map[uuid.UUID]ledger.Entry{}
	return streams, s.eachOwner(ctx, id, tables, func(conn *pg.Conn, job uuid.UUID) error {
		rows, err := pg.Collect[ledger.Row](ctx, conn, `SELECT unit, format, position, state FROM _baton.ledger WHERE job = $1 AND unit = 0`, job)
		if err != nil {
			return err
		}
		entries, err := ledger.Entries(rows...)
		for _, entry := range entries {
			streams[job] = entry
		}
		return err
	})
}
