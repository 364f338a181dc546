package memory

import (
	"context"
	"maps"
	"sync"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/unfit"
)

// Sink is a database with a ledger. All its tables are the job's.
type Sink struct {
	hook Hook

	mu      sync.Mutex
	tables  map[change.Name]SinkTable
	locked  map[change.Name]bool
	ledger  map[task.Unit]ledger.Entry
	claimed map[task.Unit]task.Generation
	evicted map[task.Unit]task.Generation // the highest whose sessions have been ended
	job     uuid.UUID
	dropped bool
}

// SinkTable is a table of the sink, with how far it has been built.
type SinkTable struct {
	Table
	Keyed, Indexed bool
}

// NewSink returns a database without tables. The hook may be nil.
func NewSink(hook Hook) *Sink {
	return &Sink{
		hook: hook, tables: map[change.Name]SinkTable{}, locked: map[change.Name]bool{},
		ledger:  map[task.Unit]ledger.Entry{task.Stream: {}},
		claimed: map[task.Unit]task.Generation{}, evicted: map[task.Unit]task.Generation{},
	}
}

// Clone returns a database that starts with what this one has committed.
func (s *Sink) Clone(hook Hook) *Sink {
	s.mu.Lock()
	defer s.mu.Unlock()
	clone := NewSink(hook)
	clone.tables, clone.ledger, clone.claimed = maps.Clone(s.tables), maps.Clone(s.ledger), maps.Clone(s.claimed)
	clone.job, clone.dropped = s.job, s.dropped
	return clone
}

// Committed returns the tables, with the shadows, and the ledger as they are at one instant.
func (s *Sink) Committed() (map[change.Name]SinkTable, map[task.Unit]ledger.Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.tables), maps.Clone(s.ledger)
}

// SetLocked takes or gives up a lock like that of a long query, which holds up schema calls but not writes.
func (s *Sink) SetLocked(table change.Name, locked bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.locked[table] = locked
}

// call does the work with the database locked.
func (s *Sink) call(ctx context.Context, id task.ID, method string, work func() error) error {
	return s.hook.around(ctx, Call{Task: id, Method: method}, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		return work()
	})
}

// Needs implements sink.Store.
func (*Sink) Needs() sink.Needs { return sink.Needs{} }

// Inspect implements sink.Store.
func (s *Sink) Inspect(ctx context.Context, id task.ID, tables []change.Table) (found sink.Inspection, err error) {
	err = s.call(ctx, id, "Sink.Inspect", func() error {
		found.Whole = make([]bool, len(tables))
		for _, table := range tables {
			_, exists := s.tables[table.Name]
			found.Held = append(found.Held, exists)
		}
		return nil
	})
	return found, err
}

// Owners implements sink.Store.
func (s *Sink) Owners(ctx context.Context, id task.ID, tables []change.Name) (map[uuid.UUID]task.Generation, error) {
	owners := map[uuid.UUID]task.Generation{}
	err := s.call(ctx, id, "Sink.Owners", func() error {
		for _, name := range tables {
			if _, exists := s.tables[name]; !exists || s.dropped {
				continue
			}
			for _, generation := range s.claimed {
				owners[s.job] = max(owners[s.job], generation)
			}
		}
		return nil
	})
	return owners, err
}

// Shadow implements sink.Store.
func (*Sink) Shadow(job uuid.UUID, run int, table change.Name) change.Name {
	return change.Name{Schema: table.Schema, Name: sink.ShadowsOf("shadow_", job).Name(run, table.Name)}
}

// ColumnLimits implements sink.Store. Every column holds every value.
func (*Sink) ColumnLimits(_ context.Context, _ task.ID, table change.Table) ([]unfit.Column, error) {
	return make([]unfit.Column, len(table.Columns)), nil
}

// Claim implements sink.Store.
func (s *Sink) Claim(ctx context.Context, id task.ID) (sink.TableWriter, ledger.Entry, error) {
	var entry ledger.Entry
	err := s.call(ctx, id, "Sink.Claim", func() error {
		stored, recorded := s.ledger[id.Unit]
		if !recorded || s.dropped || id.Generation <= s.claimed[id.Unit] {
			return task.ErrFenced
		}
		entry, s.job, s.claimed[id.Unit] = stored, id.Job, id.Generation
		return nil
	})
	if err != nil {
		return nil, ledger.Entry{}, err
	}
	return &writer{sink: s, id: id}, entry, nil
}

// Evict implements sink.Store.
func (s *Sink) Evict(ctx context.Context, id task.ID) error {
	return s.call(ctx, id, "Sink.Evict", func() error {
		s.evicted[id.Unit] = max(s.evicted[id.Unit], id.Generation)
		return nil
	})
}

// Drop implements sink.Store.
func (s *Sink) Drop(context.Context, uuid.UUID) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropped = true
	return nil
}

func (s *Sink) store(entry ledger.Entry) {
	if entry.State == nil {
		entry.State = s.ledger[entry.Unit].State
	}
	definitions := map[ledger.Version][]byte{}
	maps.Copy(definitions, s.ledger[entry.Unit].Definitions)
	maps.Copy(definitions, entry.Definitions)
	maps.DeleteFunc(definitions, func(_ ledger.Version, content []byte) bool { return content == nil })
	entry.Definitions = definitions
	s.ledger[entry.Unit] = entry
}
