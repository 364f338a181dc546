package memory

import (
	"slices"
	"sync"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// A row counts as rowBytes of a table, and a transaction as transactionBytes of the log.
const rowBytes, transactionBytes = 100, 100

// Source is a database with a log. This file has what a test does to it as its user.
type Source struct {
	hook Hook

	mu      sync.Mutex
	history []transaction // by position; the first is the empty database
	grown   chan struct{} // closed and replaced at each commit
	pinned  bool
	freed   offsets.LSN                   // the job cannot read the log before this
	evicted map[task.Unit]task.Generation // the highest whose sessions have been ended
}

// transaction is a record of the log, with the tables as it left them. A table's OID is its index.
type transaction struct {
	changes []change.Change
	tables  []sourceTable
}

type sourceTable struct {
	Table
	// defined is the position of its last DDL. That was the alteration or, without one, a rewrite.
	defined    offsets.LSN
	alteration *change.Alteration
}

// NewSource returns a database without tables. The hook may be nil.
func NewSource(hook Hook) *Source {
	return &Source{hook: hook, history: []transaction{{}}, grown: make(chan struct{}), evicted: map[task.Unit]task.Generation{}}
}

// Clone returns a database that starts as this one is now, so that many tests can share the way there.
func (s *Source) Clone(hook Hook) *Source {
	s.mu.Lock()
	defer s.mu.Unlock()
	clone := NewSource(hook)
	clone.history, clone.pinned, clone.freed = slices.Clone(s.history), s.pinned, s.freed
	return clone
}

func (s *Source) end() offsets.LSN { return offsets.LSN((len(s.history) - 1) * transactionBytes) }

func (s *Source) at(position offsets.LSN) transaction { return s.history[position/transactionBytes] }

func (s *Source) commit(edit func(tx *transaction, position offsets.LSN)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	tx := transaction{tables: slices.Clone(s.at(s.end()).tables)}
	edit(&tx, s.end()+transactionBytes)
	s.history = append(s.history, tx)
	close(s.grown)
	s.grown = make(chan struct{})
}

// Create makes a table with rows, and gives it the next OID, counting from 0.
func (s *Source) Create(table Table) {
	s.commit(func(tx *transaction, position offsets.LSN) {
		table.OID = uint32(len(tx.tables))
		tx.tables = append(tx.tables, sourceTable{Table: table, defined: position})
	})
}

// Write commits changes as one transaction. They name their tables by OID, and have whole rows, also in Old.
func (s *Source) Write(changes ...change.Change) {
	s.commit(func(tx *transaction, _ offsets.LSN) {
		tx.changes = changes
		for _, c := range changes {
			table := &tx.tables[c.Table]
			table.Rows = slices.Clone(table.Rows)
			if c.Op == change.Truncate {
				table.Rows = nil
			}
			if c.Old != nil {
				at := table.find(table.identify(c.Old))
				table.Rows = slices.Delete(table.Rows, at, at+1)
			}
			if c.New != nil {
				table.Rows = append(table.Rows, c.New)
			}
		}
	})
}

// Alter changes the names or columns of some tables in one transaction.
func (s *Source) Alter(alterations ...change.Alteration) {
	s.commit(func(tx *transaction, position offsets.LSN) {
		for _, a := range alterations {
			table := &tx.tables[a.Before.OID]
			*table = sourceTable{Table: table.altered(a), defined: position, alteration: &a}
		}
	})
}

// Rewrite changes every row of a table without logging the rows, as a change of a column's type does.
func (s *Source) Rewrite(oid int, convert func(change.Row) change.Row) {
	s.commit(func(tx *transaction, position offsets.LSN) {
		rewritten := Table{Table: tx.tables[oid].Table.Table}
		for _, row := range tx.tables[oid].Rows {
			rewritten.Rows = append(rewritten.Rows, convert(row))
		}
		tx.tables[oid] = sourceTable{Table: rewritten, defined: position}
	})
}

// End returns the position of the last transaction.
func (s *Source) End() offsets.Position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.end()
}

// Freed returns the position before which the job has let go of the log.
func (s *Source) Freed() offsets.Position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.freed
}

// TablesAt returns the tables as they were at a position, by OID.
func (s *Source) TablesAt(position offsets.Position) (tables []Table) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, table := range s.at(position.(offsets.LSN)).tables {
		tables = append(tables, table.Table)
	}
	return tables
}

// Tables returns the tables as they are now, by OID.
func (s *Source) Tables() []Table { return s.TablesAt(s.End()) }
