package mysql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	protocol "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/internal/mysqlconn"
	"github.com/baton-cdc/baton/sink"
)

// During a swap there are two more tables, whose names are the shadow's with these endings.
const (
	retiredEnding = "_old"
	twinEnding    = "_new"
)

func shadowsOf(job uuid.UUID) sink.Shadows { return sink.ShadowsOf(reservedPrefix, job) }

// Shadow implements sink.Sink.
func (*Sink) Shadow(job uuid.UUID, run int, table change.Name) change.Name {
	return change.Name{Schema: table.Schema, Name: shadowsOf(job).Name(run, table.Name)}
}

func (w *writer) Discard(ctx context.Context, shadow change.Name) error {
	err := w.fence(ctx)
	if err == nil {
		err = w.discard(ctx, shadow.Name)
	}
	if err != nil {
		return fmt.Errorf("remove shadow table %s: %w", shadow.Name, err)
	}
	return nil
}

func (s *session) discard(ctx context.Context, shadow string) error {
	for _, table := range []string{shadow + twinEnding, shadow + retiredEnding, shadow} {
		if err := s.dropTable(ctx, table); err != nil {
			return err
		}
	}
	return s.disown(ctx, shadow)
}

func (s *session) dropTable(ctx context.Context, table string) error {
	return s.Run(ctx, "DROP TABLE IF EXISTS "+mysqlconn.Ident(table))
}

func (s *session) discardAll(ctx context.Context) error {
	owned, err := s.Query(ctx, "SELECT spelling FROM _baton_tables WHERE "+s.jobRows())
	for i := 0; i < len(owned) && err == nil; i++ {
		if shadowsOf(s.id.Job).Has(owned[i][0]) {
			err = s.discard(ctx, owned[i][0])
		}
	}
	return err
}

// swap replaces a table's rows by its shadow's. Where it can, it renames the shadow, having first
// given it whatever the user added to the table. Foreign keys would stay with the old table, so one
// that has any is refilled.
type swap struct {
	*writer
	shadow, table string
	before, after *change.Table
	linked        bool // by a foreign key, in either direction
}

func (w *writer) Swap(ctx context.Context, shadow change.Name, before, after change.Table) error {
	s := swap{writer: w, shadow: shadow.Name, table: after.Name.Name, before: &before, after: &after}
	err := w.fence(ctx)
	// Each step but the last leaves a state that a crash could have left too.
	for done := false; err == nil && !done; {
		done, err = s.step(ctx)
	}
	if err == nil {
		// Unless the shadow itself took its place, the table lacks the source's new indexes.
		err = w.buildIndexes(ctx, new(fault.Findings), &after)
	}
	if err == nil {
		err = w.discard(ctx, shadow.Name)
	}
	if err != nil {
		return fmt.Errorf("swap in the new copy of %s: %w", after.Name, err)
	}
	return nil
}

func (s *swap) step(ctx context.Context) (done bool, err error) {
	if err := s.dropRetired(ctx); err != nil {
		return false, err
	}
	if shadow, err := s.describe(ctx, s.shadow); shadow == nil {
		return true, err
	}
	found, made, err := s.takeTable(ctx)
	if err != nil {
		return false, err
	}
	if found == nil {
		return true, s.renameTables(ctx, [2]string{s.shadow, s.table})
	}
	c, err := s.newConformer(ctx, new(change.ByName(*s.before, *s.after)), found, made)
	if err != nil {
		return false, err
	}
	bare, err := s.examine(ctx, c)
	if err != nil {
		return false, err
	}
	if s.linked || !made || !bare {
		if c.reshape(); s.linked || len(c.clauses) == 0 {
			return true, s.refill(ctx, c.clauses)
		}
		if err := s.dressShadow(ctx, c.clauses); err != nil {
			return false, err
		}
	}
	return false, s.renameTables(ctx, [2]string{s.table, s.shadow + retiredEnding}, [2]string{s.shadow, s.table})
}

// dropRetired undoes the renaming if a foreign key followed the old table. The catalog does not show
// those in other databases, but the server does not forget them.
func (s *swap) dropRetired(ctx context.Context) error {
	retired := s.shadow + retiredEnding
	if err := s.Run(ctx, "SET foreign_key_checks = 1"); err != nil {
		return err
	}
	refusal := s.dropTable(ctx, retired)
	if err := s.Run(ctx, "SET foreign_key_checks = 0"); err != nil {
		return err
	}
	const cannotDropParent = 3730
	if !slices.Contains([]uint16{cannotDropParent, protocol.ER_ROW_IS_REFERENCED, protocol.ER_ROW_IS_REFERENCED_2}, mysqlconn.Code(refusal)) {
		return refusal
	}
	s.linked = true
	return s.renameTables(ctx, [2]string{s.table, s.shadow}, [2]string{retired, s.table})
}

// takeTable returns nil if the table is missing. One that is copied for the first time is not the job's yet.
func (s *swap) takeTable(ctx context.Context) (found *sinkTable, made bool, err error) {
	owner, err := s.owner(ctx, s.table)
	if err != nil {
		return nil, false, err
	}
	if found, err = s.describe(ctx, s.table); err != nil {
		return nil, false, err
	}
	var findings fault.Findings
	if found != nil {
		if found.checkWritable(&findings); !s.owns(owner) {
			err = s.checkEmpty(ctx, &findings, s.table)
		}
	}
	if err != nil {
		return nil, false, err
	} else if err := findings.Err(); err != nil {
		return nil, false, err
	}
	made = found == nil || owner.made
	return found, made, s.take(ctx, s.table, made)
}

var (
	foreignKeyPart = regexp.MustCompile("^CONSTRAINT `.*` FOREIGN KEY ")
	annotation     = regexp.MustCompile(` COMMENT '| INVISIBLE`)
)

// examine looks for foreign keys, and reports whether the table has nothing that a user added.
func (s *swap) examine(ctx context.Context, c *conformer) (bare bool, err error) {
	children, err := s.Query(ctx, "SELECT 1 FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE UNIQUE_CONSTRAINT_SCHEMA = DATABASE() AND REFERENCED_TABLE_NAME = "+mysqlconn.Literal(c.found.name))
	if err != nil {
		return false, err
	}
	s.linked = s.linked || len(children) > 0 || slices.ContainsFunc(c.shown.parts, foreignKeyPart.MatchString)
	shadow, err := s.show(ctx, s.shadow)
	// Besides columns and indexes, the parts can be constraints.
	bare = c.shown.options == shadow.options && len(c.shown.parts) == len(c.found.columns)+len(c.found.indexes)
	for _, part := range c.shown.parts {
		bare = bare && (!annotation.MatchString(part) || slices.Contains(shadow.parts, part))
	}
	for _, column := range c.found.columns {
		bare = bare && (c.was.column(column.name) != nil || c.now.column(column.name) != nil)
	}
	for _, index := range c.found.indexes {
		known := func(i change.Index) bool { return i.Name == index.name }
		bare = bare && (index.name == primaryIndex || index.name == counterIndex || slices.ContainsFunc(s.before.Indexes, known) || slices.ContainsFunc(s.after.Indexes, known))
	}
	return bare, err
}

const primaryIndex = "PRIMARY"

// reshape works out the clauses for a table whose rows are not wanted.
func (c *conformer) reshape() {
	c.dropGone()
	for i := range c.now.columns {
		now := &c.now.columns[i]
		was := c.was.column(now.source.Name)
		if was == nil {
			was = now
		}
		if found := c.found.column(now.source.Name); found != nil {
			c.change(found, was, now)
		} else {
			c.add("ADD %s", now)
		}
	}
	// The old key need no longer be unique.
	old, current, primary := c.found.keyIndex(&c.Before), c.found.keyIndex(&c.After), c.found.index(primaryIndex)
	if old != nil && old != current {
		c.dropIndex(old)
	}
	for _, key := range c.now.keys {
		switch isPrimary := strings.HasPrefix(key, "PRIMARY KEY"); {
		case !isPrimary:
			if c.made && c.found.index(counterIndex) == nil && (old != current || !slices.ContainsFunc(c.found.columns, func(f *sinkColumn) bool { return f.counter })) {
				c.add("ADD %s", key)
			}
		case current != nil:
		case primary == nil || primary == old:
			c.add("ADD %s", key)
		default:
			c.add("ADD UNIQUE %s", strings.TrimPrefix(key, "PRIMARY KEY "))
		}
	}
}

// dressShadow replaces the shadow by one that has the table's definition, altered.
func (s *swap) dressShadow(ctx context.Context, clauses []string) error {
	twin := s.shadow + twinEnding
	if err := s.dropTable(ctx, twin); err != nil {
		return err
	}
	if err := s.Run(ctx, "CREATE TABLE "+mysqlconn.Ident(twin)+" LIKE "+mysqlconn.Ident(s.table)); err != nil {
		return err
	}
	if err := s.alterTable(ctx, twin, clauses); err != nil {
		return s.explainRefusal(err)
	}
	if err := s.copyRows(ctx, twin); err != nil {
		return err
	}
	if err := s.renameTables(ctx, [2]string{s.shadow, s.shadow + retiredEnding}, [2]string{twin, s.shadow}); err != nil {
		return err
	}
	return s.dropTable(ctx, s.shadow+retiredEnding)
}

// refill keeps the table itself. Readers see it empty only if its old rows do not fit its new definition.
func (s *swap) refill(ctx context.Context, clauses []string) error {
	err := s.alterTable(ctx, s.table, clauses)
	if fault.NeedsPerson(err) && refusedForRows(err) {
		if err = s.Run(ctx, "DELETE FROM "+mysqlconn.Ident(s.table)); err == nil {
			err = s.alterTable(ctx, s.table, clauses)
		}
	}
	if err != nil {
		return s.explainRefusal(err)
	}
	return s.copyRows(ctx, s.table)
}

// refusedForRows goes by the classes of truncation, bad data and broken constraints.
func refusedForRows(err error) bool {
	server, ok := mysqlconn.Cause(err).(*protocol.MyError) //nolint:errorlint // Cause has unwrapped it
	return ok && (slices.Contains([]string{"01", "22", "23"}, server.State[:min(2, len(server.State))]) || server.Code == protocol.ER_TRUNCATED_WRONG_VALUE_FOR_FIELD)
}

func (s *swap) explainRefusal(err error) error {
	if !fault.NeedsPerson(err) {
		return err
	}
	return fault.Stopf("remove what is in the way from the sink's table, or drop the table and let Baton make it; then run `baton resume`",
		"sink table %s cannot be given the source's columns and key: %w", s.table, mysqlconn.Cause(err))
}

// copyRows gives a table the shadow's rows in one transaction.
func (s *swap) copyRows(ctx context.Context, table string) error {
	found, err := s.describe(ctx, table)
	if err != nil {
		return err
	} else if found == nil {
		return fmt.Errorf("sink table %s is gone", table)
	}
	var findings fault.Findings
	found.name = s.table
	if found.check(&findings, s.after); findings.Err() != nil {
		return findings.Err()
	}
	t := newTarget(*s.after, found, s.Version())
	return s.fenced(ctx, func() error {
		if err := s.Run(ctx, "DELETE FROM "+mysqlconn.Ident(table)); err != nil {
			return err
		}
		result, err := s.Exec(ctx, fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s", mysqlconn.Ident(table), t.names(t.written), mysqlconn.Ident(s.shadow)))
		return explain(s.refuseWarnings(ctx, result, err), nil)
	})
}
