package memory

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// Head implements source.Observer.
func (s *Source) Head(context.Context, task.ID, offsets.Position) (offsets.Position, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.end(), nil
}

// Pending implements source.Observer.
func (s *Source) Pending(_ context.Context, _ task.ID, _ uuid.UUID, tables []change.Table, checkpoint, head offsets.Position) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	wanted := func(c change.Change) bool {
		return slices.ContainsFunc(tables, func(table change.Table) bool { return table.OID == uint32(c.Table) })
	}
	for i, tx := range s.history {
		position := offsets.LSN(i * transactionBytes)
		if head.Covers(position) && !checkpoint.Covers(position) && slices.ContainsFunc(tx.changes, wanted) {
			return true, nil
		}
	}
	return false, nil
}

// Seek implements source.Reader.
func (s *Source) Seek(context.Context, task.ID) (source.Seeker, error) { return seeker{s}, nil }

type seeker struct{ source *Source }

func (s seeker) Find(_ context.Context, table *change.Table, keys []change.Row, emit func(change.Row) error) error {
	tables, _, err := s.source.snapshot([]change.Range{{Table: *table}})
	if err != nil {
		return err
	}
	for _, key := range keys {
		if at := tables[0].find(key); at >= 0 {
			if err := emit(tables[0].Rows[at]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (seeker) Close() {}
