package mysql

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/sink"
	"github.com/baton-cdc/baton/task"
	"github.com/baton-cdc/baton/unfit"
)

var _ sink.Ledger = (*Sink)(nil)

// ColumnLimits implements sink.Observer.
func (s *Sink) ColumnLimits(ctx context.Context, id task.ID, table change.Table) ([]unfit.Column, error) {
	session, err := s.connect(ctx, id)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	found, err := session.describe(ctx, table.Name.Name)
	if err != nil {
		return nil, err
	} else if found == nil {
		return nil, fmt.Errorf("sink table %s is gone", table.Name.Name)
	}
	w := writer{session: session, targets: []*target{newTarget(table, found, session.Version())}}
	limits := make([]unfit.Column, len(table.Columns))
	for i := range limits {
		limits[i] = w.Limits(0, i)
	}
	return limits, nil
}

// Streams implements sink.Ledger.
func (s *Sink) Streams(ctx context.Context, id task.ID, tables []change.Name) (map[uuid.UUID]sink.Entry, error) {
	session, err := s.connect(ctx, id)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	jobs, err := session.owners(ctx, tables)
	if err != nil {
		return nil, fmt.Errorf("read the ledger in %s: %w", s.url, err)
	}
	streams := map[uuid.UUID]sink.Entry{}
	for job := range jobs {
		entries, err := session.readEntries(ctx, fmt.Sprintf("job = '%s' AND unit = 0 AND format <= %d", job, ledgerFormat))
		if err != nil {
			return nil, fmt.Errorf("read the ledger in %s: %w", s.url, err)
		} else if len(entries) == 0 {
			return nil, fmt.Errorf("the ledger in %s has no entry for job %s that this version of Baton can read", s.url, job)
		}
		streams[job] = entries[0]
	}
	return streams, nil
}
