package memory

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// sourceState has, by OID, the position of the last DDL that the job knows of.
type sourceState map[uint32]offsets.LSN

func decodeSourceState(stored []byte) (sourceState, error) {
	m := sourceState{}
	if stored == nil {
		return m, nil
	}
	err := json.Unmarshal(stored, &m)
	return m, err
}

// call does the work with the database locked.
func (s *Source) call(ctx context.Context, id task.ID, method string, work func() error) error {
	return s.hook.around(ctx, Call{Task: id, Method: method}, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		return work()
	})
}

// current returns a table as it is now, unless that is no longer as described.
func (s *Source) current(described change.Table) (sourceTable, error) {
	table := s.at(s.end()).tables[described.OID]
	if table.Name != described.Name || !sameColumns(table.Table.Table, described) {
		return table, source.ErrChanged
	}
	return table, nil
}

// Inspect implements source.Source.
func (s *Source) Inspect(ctx context.Context, id task.ID) (found source.Inspection, err error) {
	err = s.call(ctx, id, "Source.Inspect", func() error {
		for _, table := range s.at(s.end()).tables {
			found.Tables = append(found.Tables, table.Table.Table)
		}
		return nil
	})
	return found, err
}

// Pin implements source.Source.
func (s *Source) Pin(ctx context.Context, id task.ID, tables []change.Table, admit func(context.Context) error) (start offsets.Checkpoint, err error) {
	if err := admit(ctx); err != nil {
		return start, err
	}
	err = s.call(ctx, id, "Source.Pin", func() (err error) {
		known := sourceState{}
		for _, described := range tables {
			table, err := s.current(described)
			if err != nil {
				return err
			}
			known[table.OID] = table.defined
		}
		if !s.pinned {
			s.pinned, s.freed = true, s.end()
		}
		start.Position = s.end()
		start.SourceState, err = json.Marshal(known)
		return err
	})
	return start, err
}

// Awaited implements source.Source. No transaction is ever open.
func (*Source) Awaited(context.Context, task.ID) (string, error) { return "", nil }

// Divide implements source.Source.
func (s *Source) Divide(ctx context.Context, id task.ID, tables []change.Table, whole []bool, splitBytes int64) (ranges [][]change.Range, err error) {
	rowsPerRange := max(int(splitBytes/rowBytes), 1)
	err = s.call(ctx, id, "Source.Divide", func() error {
		for i, described := range tables {
			table, err := s.current(described)
			if err != nil {
				return err
			}
			var bounds []change.Row
			if !whole[i] && len(table.Key) > 0 {
				rows := slices.SortedFunc(slices.Values(table.Rows), func(a, b change.Row) int {
					return number(table.identify(a)) - number(table.identify(b))
				})
				for n := rowsPerRange; n < len(rows); n += rowsPerRange {
					bounds = append(bounds, table.identify(rows[n]))
				}
			}
			ranges = append(ranges, change.Ranges(described, bounds, uint64(len(table.Rows))))
		}
		return nil
	})
	return ranges, err
}

func number(key change.Row) int {
	n, err := strconv.Atoi(string(key.At(0).Data))
	if err != nil {
		panic(err)
	}
	return n
}

// Copy implements source.Source.
func (s *Source) Copy(ctx context.Context, id task.ID, ranges []change.Range, exact bool, emit func(int, change.Row) error) (boundary source.Boundary, err error) {
	err = s.hook.around(ctx, Call{Task: id, Method: "Source.Copy"}, func() error {
		tables, position, err := s.snapshot(ranges)
		if err != nil {
			return err
		}
		if exact {
			boundary = source.BoundaryAt(position)
		}
		for part, keys := range ranges {
			within := source.Part{Lower: keys.Lower, Upper: keys.Upper}
			if err := (tableSnapshot{tables[part]}).Read(ctx, within, func(row change.Row) error { return emit(part, row) }); err != nil {
				return err
			}
		}
		return nil
	})
	return boundary, err
}

func (s *Source) snapshot(ranges []change.Range) (tables []Table, position offsets.LSN, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, keys := range ranges {
		table, err := s.current(keys.Table)
		if err != nil {
			return nil, 0, err
		}
		tables = append(tables, table.Table)
	}
	return tables, s.end(), nil
}

// Snapshot implements source.Snapshotter.
func (s *Source) Snapshot(ctx context.Context, id task.ID, described []change.Table, exact bool, use func([]source.TableSnapshot) error) (boundary source.Boundary, err error) {
	err = s.hook.around(ctx, Call{Task: id, Method: "Source.Snapshot"}, func() error {
		ranges := make([]change.Range, len(described))
		for i := range described {
			ranges[i].Table = described[i]
		}
		tables, position, err := s.snapshot(ranges)
		if err != nil {
			return err
		}
		if exact {
			boundary = source.BoundaryAt(position)
		}
		held := make([]source.TableSnapshot, len(tables))
		for i := range tables {
			held[i] = tableSnapshot{tables[i]}
		}
		return use(held)
	})
	return boundary, err
}

// tableSnapshot hashes nothing, so its rows are always read.
type tableSnapshot struct{ Table }

func (t tableSnapshot) Read(_ context.Context, part source.Part, emit func(change.Row) error) error {
	for _, row := range t.Rows {
		key := t.identify(row)
		if part.Lower != nil && number(key) < number(part.Lower) || part.Upper != nil && number(key) >= number(part.Upper) {
			continue
		}
		if err := emit(row); err != nil {
			return err
		}
	}
	return nil
}

func (tableSnapshot) Hashing(context.Context, []int, []change.Row) (string, error) { return "", nil }

func (tableSnapshot) Sums(context.Context, source.Part, int) (map[uint32]source.Sum, error) {
	return nil, breach("sums were asked of a table that cannot be hashed")
}

// Follow implements source.Source.
func (s *Source) Follow(ctx context.Context, id task.ID, tables []change.Table, from offsets.Checkpoint) (source.Log, error) {
	known, err := decodeSourceState(from.SourceState)
	if err != nil {
		return nil, err
	}
	// Its checkpoints speak only of its own tables, since Join gives them the last word.
	maps.DeleteFunc(known, func(oid uint32, _ offsets.LSN) bool {
		return !slices.ContainsFunc(tables, func(table change.Table) bool { return table.OID == oid })
	})
	if from.SourceState, err = json.Marshal(known); err != nil {
		return nil, err
	}
	l := &log{source: s, id: id, tables: tables, from: from, known: known}
	err = s.call(ctx, id, "Source.Follow", func() error {
		s.evict(id.Predecessors())
		l.audited = s.end()
		if !s.pinned || !from.Position.Covers(s.freed) {
			return breach("the log is wanted from %s, but is kept only from %s", from.Position, s.freed)
		}
		for _, table := range tables {
			if known[table.OID] == 0 {
				return breach("the source state lacks %s", table.Name)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

// Join implements source.Source.
func (*Source) Join(live, copied []byte) ([]byte, error) {
	joined, err := decodeSourceState(live)
	if err != nil {
		return nil, err
	}
	newer, err := decodeSourceState(copied)
	if err != nil {
		return nil, err
	}
	maps.Copy(joined, newer)
	return json.Marshal(joined)
}

// Counters implements source.Source.
func (s *Source) Counters(ctx context.Context, id task.ID, _ []change.Table) ([]change.Counter, error) {
	return nil, s.call(ctx, id, "Source.Counters", func() error { return nil })
}

// Evict implements source.Source.
func (s *Source) Evict(ctx context.Context, id task.ID) error {
	return s.call(ctx, id, "Source.Evict", func() error {
		s.evict(id)
		return nil
	})
}

func (s *Source) evict(id task.ID) { s.evicted[id.Unit] = max(s.evicted[id.Unit], id.Generation) }

// Guard implements source.Source.
func (s *Source) Guard(context.Context, uuid.UUID) (source.Backlog, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.backlog(), nil
}

func (s *Source) backlog() source.Backlog {
	if !s.pinned {
		return source.Backlog{}
	}
	kept := uint64(s.end() - s.freed)
	return source.Backlog{LagBytes: kept, RetainedBytes: kept}
}

// Drop implements source.Source.
func (s *Source) Drop(context.Context, uuid.UUID) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pinned = false
	return nil
}
