package histories

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// A session runs one history's statements at a server. The server judges them: a step that it refuses, or that would
// leave a table which Baton's docs rule out, is rolled back and forgotten. So any part of a history is a valid history.
type session struct {
	t       rig.T
	conn    servers.Conn
	dialect dialect
	plan    plan
	prefix  string

	transcript []string // the steps that committed, and what became of the job between them
	cached     []*table // nil once the schema may have changed

	// These describe the step that is open.
	statements []string
	reshaped   bool
	refusal    error
}

var prefixes atomic.Int64

func newSession(t rig.T, conn servers.Conn, d dialect, p plan) *session {
	return &session{t: t, conn: conn, dialect: d, plan: p, prefix: fmt.Sprintf("h%d_", prefixes.Add(1))}
}

func connect(t rig.T, db rig.Database, d dialect) servers.Conn {
	conn := dial(t, db, d)
	t.Cleanup(conn.Close)
	return conn
}

func dial(t rig.T, db rig.Database, d dialect) servers.Conn {
	conn, err := db.Dial(t.Context())
	rig.Must(t, err)
	d.open(newSession(t, conn, d, plan{}))
	return conn
}

func (s *session) try(sql string) (servers.Rows, error) {
	rows, err := s.conn.Query(s.t.Context(), strings.ReplaceAll(sql, "@", s.prefix))
	for _, row := range rows {
		for i := range row {
			row[i] = strings.ReplaceAll(row[i], s.prefix, "@")
		}
	}
	return rows, err
}

// query runs a statement that has to succeed.
func (s *session) query(sql string) servers.Rows {
	rows, err := s.try(sql)
	if err != nil {
		s.t.Fatalf("%v\nin: %s", err, sql)
	}
	return rows
}

// tables describes the history's tables. It finds none in a step that has failed.
func (s *session) tables() []*table {
	if s.refusal != nil {
		return nil
	}
	if s.cached == nil {
		s.cached = s.dialect.describe(s)
	}
	return s.cached
}

// exec runs a statement in the open step.
func (s *session) exec(statement string) {
	if s.refusal != nil {
		return
	}
	if len(s.statements) == 0 && s.dialect.transactional(statement) {
		s.query("BEGIN")
	}
	s.statements = append(s.statements, statement)
	if _, err := s.try(statement); err != nil {
		s.refusal = fmt.Errorf("%s: %w", statement, err)
	}
	if !isDML(statement) {
		s.cached, s.reshaped = nil, true
	}
}

func isDML(statement string) bool {
	verb, _, _ := strings.Cut(statement, " ")
	return slices.Contains([]string{"INSERT", "UPDATE", "DELETE", "SAVEPOINT", "RELEASE"}, verb)
}

// commit ends the open step. It returns the step's statements, or why they were rolled back.
func (s *session) commit() ([]string, error) {
	defer func() { s.statements, s.reshaped, s.refusal = nil, false, nil }()
	own := slices.Clone(s.statements)
	if len(own) == 0 {
		return nil, nil
	}
	if s.refusal == nil && s.reshaped && !s.dialect.conclude(s) {
		s.refusal = errors.New("it leaves a table that cannot be replicated")
	}
	if s.refusal == nil {
		_, s.refusal = s.try("COMMIT")
	}
	if s.refusal != nil {
		s.query(s.dialect.rollback())
		s.cached = nil
		return nil, s.refusal
	}
	if len(s.statements) == 1 {
		s.transcript = append(s.transcript, s.statements[0]+";")
	} else {
		s.transcript = append(s.transcript, "BEGIN;\n  "+strings.Join(s.statements, ";\n  ")+";\nCOMMIT;")
	}
	return own, nil
}

// replay runs a history's steps of one round.
func (s *session) replay(h history, round int) {
	for _, step := range h.steps {
		if step.round != round {
			continue
		}
		for _, statement := range step.statements {
			s.exec(statement)
		}
		_, _ = s.commit() // a shrunk history has steps that no longer make sense
	}
}

// compare says how the history's tables differ in the sink, or returns nil. It uses none of Baton's code. Tables that
// only the sink has are in order, since one that is dropped stays there.
func (s *session) compare(sink *session) error {
	copies := sink.dialect.describe(sink)
	for _, original := range s.tables() {
		if !original.isRoot() || original.isExcluded() {
			continue
		}
		at := slices.IndexFunc(copies, func(c *table) bool {
			return c.Name == original.Name && (c.Schema == original.Schema || original.Schema == "")
		})
		if at < 0 {
			return fmt.Errorf("the sink has no table %s", original)
		}
		want, got := slices.Sorted(slices.Values(names(original.Columns))), slices.Sorted(slices.Values(names(copies[at].Columns)))
		if !slices.Equal(want, got) {
			return fmt.Errorf("%s has the columns %v in the source, and %v in the sink", original, want, got)
		}
		wantRows, gotRows := s.rows(original, want), sink.rows(copies[at], want)
		if !slices.Equal(wantRows, gotRows) {
			return fmt.Errorf("%s %v differs\nin the source:\n%.1500s\nin the sink:\n%.1500s",
				original, want, strings.Join(wantRows, "\n"), strings.Join(gotRows, "\n"))
		}
	}
	return nil
}

func (s *session) rows(t *table, columns []string) (lines []string) {
	for _, row := range s.query(s.dialect.dump(t, columns)) {
		lines = append(lines, "  "+rig.Format(servers.Rows{row}))
	}
	slices.Sort(lines)
	return lines
}
