package mysqlsink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	protocol "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/check"
)

// During a swap there can be more tables, whose names are the shadow's with these endings.
const (
	retiredEnding = "_old"
	twinEnding    = "_new"
	// hiddenEnding is for the table itself, while it has neither its old rows nor its new ones.
	hiddenEnding = "_hid"
)

func shadowsOf(job uuid.UUID) sink.Shadows { return sink.ShadowsOf(reservedPrefix, job) }

// Shadow implements sink.Store.
func (*Sink) Shadow(job uuid.UUID, run int, table change.Name) change.Name {
	return change.Name{Schema: table.Schema, Name: shadowsOf(job).Name(run, table.Name)}
}

func (w *writer) Discard(ctx context.Context, shadow change.Name) error {
	if err := w.yielding(ctx, func() error { return w.discard(ctx, shadow.Name) }); err != nil {
		return fmt.Errorf("remove shadow table %s: %w", shadow.Name, err)
	}
	return nil
}

func (s *session) discard(ctx context.Context, shadow string) error {
	if err := s.unhide(ctx, shadow); err != nil {
		return err
	}
	for _, table := range []string{shadow + twinEnding, shadow + retiredEnding, shadow} {
		if err := s.dropTable(ctx, table); err != nil {
			return err
		}
	}
	return s.disown(ctx, shadow)
}

// unhide gives a table its name back if its swap was given up halfway.
func (s *session) unhide(ctx context.Context, shadow string) error {
	if hidden, err := s.describe(ctx, shadow+hiddenEnding); hidden == nil {
		return err
	}
	owned, err := s.readOwners(ctx, s.jobRows())
	at := slices.IndexFunc(owned, func(o check.Owner) bool { return shadowsOf(s.id.Job).IsFor(shadow, o.Table) })
	if at < 0 {
		return cmp.Or(err, fmt.Errorf("the ledger does not say which table %s is", shadow+hiddenEnding))
	}
	err = s.renameTables(ctx, [2]string{shadow + hiddenEnding, owned[at].Table})
	if mysqlconn.Code(err) == protocol.ER_TABLE_EXISTS_ERROR {
		return s.dropTable(ctx, shadow+hiddenEnding)
	}
	return err
}

func (s *session) dropTable(ctx context.Context, table string) error {
	return s.Run(ctx, "DROP TABLE IF EXISTS "+mysqlconn.Ident(table))
}

func (s *session) discardAll(ctx context.Context) error {
	owned, err := s.readOwners(ctx, s.jobRows())
	for i := 0; i < len(owned) && err == nil; i++ {
		if shadowsOf(s.id.Job).Has(owned[i].Table) {
			err = s.discard(ctx, owned[i].Table)
		}
	}
	return err
}

// shutOutOldSnapshots rebuilds a table that has all its rows. A snapshot from before would see only
// those that had come by its start; the server now answers it with an error.
func (s *session) shutOutOldSnapshots(ctx context.Context, table string) error {
	return s.Run(ctx, "ALTER TABLE "+mysqlconn.Ident(table)+" FORCE")
}

// swap replaces a table's rows by its shadow's. Where it can, it renames the shadow, or a twin of the
// table that has whatever the user added. Otherwise it refills the table itself.
type swap struct {
	*writer
	shadow, table string
	before, after *change.Table
	// stays means that no other table can take this one's place. Foreign keys, in either direction,
	// would stay with it; and MySQL counts the rows of a new partitioned table even for an old snapshot.
	stays bool
}

func (w *writer) Swap(ctx context.Context, shadow change.Name, before, after change.Table) error {
	s := swap{writer: w, shadow: shadow.Name, table: after.Name.Name, before: &before, after: &after}
	if err := w.yielding(ctx, func() error { return s.run(ctx) }); err != nil {
		return fmt.Errorf("swap in the new copy of %s: %w", after.Name, err)
	}
	return nil
}

func (s *swap) run(ctx context.Context) (err error) {
	// Each step but the last leaves a state that a crash could have left too.
	for done := false; !done; {
		if done, err = s.step(ctx); err != nil {
			return err
		}
	}
	// With the shadow gone, a repetition does not refill the table again.
	if err := s.discard(ctx, s.shadow); err != nil {
		return err
	}
	// Unless the shadow itself took its place, the table lacks the source's new indexes.
	found, err := s.lookUp(ctx, s.table)
	if !found.Exists || err != nil {
		return err
	}
	indexes := s.after.Indexes
	if !found.Owners.Made() {
		indexes = displacedIndexes(s.before, s.after, found.table)
	}
	return s.buildIndexes(ctx, new(fault.Findings), s.after, indexes)
}

func (s *swap) step(ctx context.Context) (done bool, err error) {
	if err := s.dropRetired(ctx); err != nil {
		return false, err
	}
	shadow, err := s.describe(ctx, s.shadow)
	if shadow == nil {
		return true, err
	}
	found, err := s.lookUp(ctx, s.table)
	if err != nil {
		return false, err
	}
	if hidden, err := s.describe(ctx, s.shadow+hiddenEnding); err != nil {
		return false, err
	} else if hidden != nil {
		return true, s.refillHidden(ctx, hidden, found.Owners.Made())
	}
	if err := s.takeTable(ctx, found); err != nil {
		return false, err
	}
	if !found.Exists {
		return true, s.renameTables(ctx, [2]string{s.shadow, s.table})
	}
	c, err := s.newConformer(ctx, new(change.ByName(*s.before, *s.after)), found.table, found.Owners.Made())
	if err != nil {
		return false, err
	}
	children, err := s.Query(ctx, "SELECT 1 FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE UNIQUE_CONSTRAINT_SCHEMA = DATABASE() AND REFERENCED_TABLE_NAME = "+mysqlconn.Literal(s.table))
	if err != nil {
		return false, err
	}
	partitioned := strings.Contains(c.found.options(), "PARTITION BY") && !s.Version().MariaDB
	s.stays = s.stays || len(children) > 0 || c.found.hasParents || partitioned
	retire := [2]string{s.table, s.shadow + retiredEnding}
	if !s.stays && c.made && c.bare(shadow) {
		return false, s.renameTables(ctx, retire, [2]string{s.shadow, s.table})
	}
	if c.reshape(); s.stays || len(c.clauses) == 0 {
		return s.refill(ctx, c.clauses)
	}
	twin := s.shadow + twinEnding
	if err := s.fillTwin(ctx, c.clauses); err != nil {
		return false, err
	}
	if err := s.shutOutOldSnapshots(ctx, twin); err != nil {
		return false, err
	}
	// The shadow gives up its name in the same step, since that is what says that the work is done.
	return false, s.renameTables(ctx, retire, [2]string{twin, s.table}, [2]string{s.shadow, twin})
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
	s.stays = true
	return s.renameTables(ctx, [2]string{s.table, s.shadow}, [2]string{retired, s.table})
}

// takeTable is needed because a table that is copied for the first time is not the job's yet.
func (s *swap) takeTable(ctx context.Context, found foundTable) (err error) {
	var findings fault.Findings
	if found.Exists {
		if found.table.checkWritable(&findings); !found.Owners.Has(s.id.Job) {
			err = s.checkEmpty(ctx, &findings, s.after, found.table)
		}
	}
	if err = cmp.Or(err, findings.Err()); err != nil {
		return err
	}
	return s.take(ctx, s.after, !found.Exists || found.Owners.Made())
}

var encodingOptions = regexp.MustCompile(` DEFAULT CHARSET=\w+| COLLATE=\w+`)

// options returns what follows the columns, indexes and constraints in the table's definition.
func (t *sinkTable) options() string {
	_, options, _ := strings.Cut(t.createText, "\n)")
	return options
}

// bare reports whether all that the table has, and its shadow lacks, is what the source used to have.
func (c *conformer) bare(shadow *sinkTable) bool {
	options := func(t *sinkTable) string {
		if c.now.collation == "" {
			return t.options()
		}
		return encodingOptions.ReplaceAllString(t.options(), "")
	}
	// Each column, index and constraint has a line.
	body := strings.TrimSuffix(c.found.createText, c.found.options())
	hasConstraints := strings.Count(body, "\n  ") != len(c.found.columns)+len(c.found.indexes)
	if hasConstraints || options(c.found) != options(shadow) {
		return false
	}
	for _, column := range c.found.columns {
		if column != c.rowID() && !c.bareColumn(column, shadow) {
			return false
		}
	}
	outdated := c.outdatedIndexes()
	for _, index := range c.found.indexes {
		own := index.name == primaryIndex || index.name == counterIndex || slices.Contains(outdated, index)
		if fresh := shadow.index(index.name); !own && (fresh == nil || fresh.clause != index.clause) {
			return false
		}
	}
	return true
}

func (c *conformer) bareColumn(found *sinkColumn, shadow *sinkTable) bool {
	was, fresh := c.was.column(found.name), shadow.column(found.name)
	if fresh == nil {
		return was != nil
	}
	has := found.plan
	same := func(plan columnPlan) bool {
		return sameType(has.sqlType, plan.sqlType) && has.collation == plan.collation && has.defaults == plan.defaults && has.attributes == plan.attributes
	}
	return same(fresh.plan) || was != nil && same(*was)
}

// fillTwin makes a table like the real one, alters it, and gives it the shadow's rows.
func (s *swap) fillTwin(ctx context.Context, clauses []string) error {
	twin := s.shadow + twinEnding
	if err := s.dropTable(ctx, twin); err != nil {
		return err
	}
	// This changes nothing, but finds a lock in the way before the long work and not after it.
	if err := s.renameTables(ctx, [2]string{s.table, twin}, [2]string{twin, s.table}); err != nil {
		return err
	}
	if err := s.Run(ctx, "CREATE TABLE "+mysqlconn.Ident(twin)+" LIKE "+mysqlconn.Ident(s.table)); err != nil {
		return err
	}
	if err := s.alterTable(ctx, twin, clauses); err != nil {
		return s.explainRefusal(err)
	}
	return s.copyRows(ctx, twin)
}

// refill keeps the table itself. If its old rows do not fit its new definition, it has to be empty
// for a time. It is then hidden under another name, once a twin has shown that the new rows fit.
func (s *swap) refill(ctx context.Context, clauses []string) (done bool, err error) {
	switch err := s.alterTable(ctx, s.table, clauses); {
	case err == nil:
		return true, s.copyRows(ctx, s.table)
	case !fault.NeedsPerson(err) || !refusedForRows(err):
		return false, s.explainRefusal(err)
	}
	if err := s.fillTwin(ctx, clauses); err != nil {
		return false, err
	}
	return false, s.renameTables(ctx, [2]string{s.table, s.shadow + hiddenEnding})
}

func (s *swap) refillHidden(ctx context.Context, hidden *sinkTable, made bool) error {
	c, err := s.newConformer(ctx, new(change.ByName(*s.before, *s.after)), hidden, made)
	if err != nil {
		return err
	}
	c.reshape()
	if err := s.Run(ctx, "DELETE FROM "+mysqlconn.Ident(hidden.name)); err != nil {
		return err
	}
	if err := s.alterTable(ctx, hidden.name, c.clauses); err != nil {
		return s.explainRefusal(err)
	}
	if err := s.copyRows(ctx, hidden.name); err != nil {
		return err
	}
	if err := s.shutOutOldSnapshots(ctx, hidden.name); err != nil {
		return err
	}
	return s.renameTables(ctx, [2]string{hidden.name, s.table})
}

// refusedForRows goes by the classes of truncation, bad data and broken constraints.
func refusedForRows(err error) bool {
	server, ok := errors.AsType[*protocol.MyError](err)
	return ok && (slices.Contains([]string{"01", "22", "23"}, server.State[:min(2, len(server.State))]) || server.Code == protocol.ER_TRUNCATED_WRONG_VALUE_FOR_FIELD)
}

func (s *swap) explainRefusal(err error) error {
	if !fault.NeedsPerson(err) {
		return err
	}
	return fault.Stopf(fault.Remedyf("remove what is in the way from the sink's table, or drop the table and let Baton make it; then %s", fault.Resume),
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
	if found.check(&findings, s.after); findings.HasProblem() {
		return findings.Err()
	}
	t := newTarget(*s.after, found, s.Version())
	load := func(into string, names []string, columns []int) error {
		result, err := s.Exec(ctx, fmt.Sprintf("INSERT INTO %s (%s) SELECT %s FROM %s", into, strings.Join(names, ", "), t.names(columns), mysqlconn.Ident(s.shadow)))
		return explain(s.refuseWarnings(ctx, result, err), nil)
	}
	replace := func() error {
		return s.fenced(ctx, func() error {
			if err := s.Run(ctx, "DELETE FROM "+mysqlconn.Ident(table)); err != nil {
				return err
			}
			return load(mysqlconn.Ident(table), t.quoted(t.written), t.written)
		})
	}
	if differing, err := s.findMiscomputed(ctx, t, load); err != nil {
		return err
	} else if differing >= 0 {
		return t.miscomputed(differing)
	}
	if !t.needsLeniency() {
		return replace()
	}
	if err := s.tryStrictly(ctx, t, load); err != nil {
		return err
	}
	return s.leniently(ctx, replace)
}
