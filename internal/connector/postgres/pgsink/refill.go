package pgsink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
)

var errNoPartition = fault.Stopf(fault.Remedyf("add the partitions that the sink's table lacks, then %s", fault.Resume),
	"some rows of a new copy belong in none of their sink table's partitions")

// refill replaces a table's rows with its shadow's, for a table that has to stay the same object.
func (w *writer) refill(ctx context.Context, shadow *target, before *change.Table, after change.Table) error {
	c, err := w.conformer(ctx, new(change.ByName(*before, after)), true)
	if err != nil {
		return err
	}
	indexes, err := w.compareIndexes(ctx, c.target, shadow, before)
	if err != nil {
		return err
	}
	if err := w.reshape(ctx, c, indexes.outdated); err != nil {
		return err
	}

	reshaped, err := w.lookUp(ctx, after)
	if err != nil {
		return err
	}
	t := reshaped[0]
	buildsKey := c.made || rekeyed(before, &after)
	var findings fault.Findings
	if t.check(w.conn, w.replica, &findings); !buildsKey {
		t.checkKey(&findings)
	}
	if shadow.bind(&findings); findings.HasProblem() {
		return findings.Err()
	}
	t.Files = c.Files
	if err := w.copyRows(ctx, shadow, t); err != nil {
		return err
	}
	if buildsKey && len(after.Key) > 0 && !t.hasKey() {
		if err := w.buildKey(ctx, t); err != nil {
			return err
		}
	}
	if c.made {
		if err := w.completeIndexes(ctx, t, after.Indexes); err != nil {
			return err
		}
	}
	if err := w.restoreIndexes(ctx, t, indexes.kept); err != nil {
		return err
	}
	return w.finish(ctx, c)
}

func rekeyed(before, after *change.Table) bool {
	return !slices.Equal(before.ColumnNames(before.Key), after.ColumnNames(after.Key))
}

// comparedIndexes is a table's indexes, by what a new copy means for them.
type comparedIndexes struct {
	// outdated has the key if the source has another now and, in a table that Baton made, the indexes
	// that the source has dropped or that the shadow defines in another way. All others are kept.
	outdated, kept builtIndexes
	// uncovered has those that are not the key, are not in the shadow too, and are not gone from the source.
	uncovered builtIndexes
}

func (w *writer) compareIndexes(ctx context.Context, t, shadow *target, before *change.Table) (c comparedIndexes, err error) {
	indexes, err := w.readIndexes(ctx, t.OID)
	if err != nil {
		return c, err
	}
	fresh, err := w.readIndexes(ctx, shadow.OID)
	if err != nil {
		return c, err
	}
	outdated, covered := map[string]bool{}, map[string]bool{}
	for _, index := range before.Indexes {
		if built := indexes.find(before, index); built != nil {
			outdated[built.Name], covered[built.Name] = t.made, true
		}
	}
	for _, index := range t.source.Indexes {
		if built, anew := indexes.find(t.source, index), fresh.find(t.source, index); built != nil {
			covered[built.Name] = anew != nil
			outdated[built.Name] = t.made && anew != nil && (anew.Definition != built.Definition || anew.Unique != built.Unique)
		}
	}
	if rekeyed(before, t.source) || t.made && shadow.hasDigestKey() != t.hasDigestKey() {
		old := &target{source: before}
		if at := slices.IndexFunc(t.indexes, old.isKey); at >= 0 {
			outdated[t.indexes[at].Name] = true
		}
	}
	for _, built := range indexes {
		// The source's primary key can also be another index than the key, of which a table has only one.
		displaced := built.Primary && t.made && slices.ContainsFunc(t.source.Indexes, isPrimary) &&
			!slices.ContainsFunc(fresh, func(f builtIndex) bool { return f.Definition == built.Definition })
		if displaced || outdated[built.Name] {
			c.outdated = append(c.outdated, built)
		} else {
			c.kept = append(c.kept, built)
		}
		if !built.Primary && !strings.HasPrefix(built.Name, digestKeyPrefix) && !covered[built.Name] {
			c.uncovered = append(c.uncovered, built)
		}
	}
	return c, nil
}

// reshape empties a table and gives it its new columns.
func (w *writer) reshape(ctx context.Context, c *conformer, outdated builtIndexes) error {
	var statements []string
	disturbed := c.disturbed
	for _, index := range outdated {
		if statements = append(statements, c.dropIndex(&index)); index.Unique {
			disturbed = append(disturbed, index.Columns...)
		}
	}
	statements = append(statements, c.statements...)
	if len(statements) > 0 && !c.Owned {
		return fault.Stopf(fault.Remedyf("make role %s a member of role %s, or run in the sink: DELETE FROM %s; %s; then %s",
			w.conn.Config().User, c.Owner, c.only(), strings.Join(statements, "; "), fault.Resume),
			"sink table %s has to change as the source's did, and role %s does not own it", c.source.Name, w.conn.Config().User)
	}
	if len(statements) > 0 {
		// To wait for the lock only after the DELETE would waste that work.
		if err := w.exec(ctx, "LOCK TABLE "+c.only()); err != nil {
			return err
		}
	}
	if err := w.suspendForeignKeys(ctx, c.target, disturbed); err != nil {
		return err
	}
	if err := w.exec(ctx, "SET CONSTRAINTS ALL DEFERRED", "DELETE FROM "+c.only(), "SET CONSTRAINTS ALL IMMEDIATE"); err != nil {
		return err
	}
	err := w.exec(ctx, statements...)
	const dependentObjects, notSupported = "2BP01", "0A000"
	if code := pg.Code(err); code == dependentObjects || code == notSupported {
		stop, _ := errors.AsType[*fault.Stop](w.server.Explain(err, "giving table %s the source's columns", c.source.Name))
		return fault.Stopf(fault.Remedyf("drop the view or other object that is named here, %s, and create the object again once the table has its new columns", fault.Resume),
			"%w", stop.Cause)
	}
	return err
}

// copyRows fills an emptied table from its shadow, in such a way that an older snapshot sees all of
// the old rows or, if the table has been rewritten without those, all of the new.
func (w *writer) copyRows(ctx context.Context, shadow, t *target) error {
	values := make([]string, len(t.written))
	for i, column := range t.written {
		if values[i] = pg.Ident(t.bound[column].Name); t.bound[column].Type != shadow.bound[column].Type {
			text := fmt.Sprintf("CASE WHEN num_nonnulls(%s) = 1 THEN format('%%s', %[1]s) END", values[i])
			values[i] = t.parsed(column, text) + "::" + t.bound[column].BaseType
		}
	}
	if err := w.checkChoices(ctx, shadow, t); err != nil {
		return err
	}
	columns, list := pg.ColumnList(t.source, t.written), strings.Join(values, ", ")
	leaves, err := w.rewritten(ctx, t)
	if err != nil {
		return err
	}
	if len(leaves) > 0 {
		return w.fillFrozen(ctx, shadow, leaves, columns, list)
	}
	return w.exec(ctx, fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s", t.quoted(), columns, list, shadow.quoted()))
}

// restoreIndexes makes again those that went with a generated column, unless the column is gone for good.
func (w *writer) restoreIndexes(ctx context.Context, t *target, wanted builtIndexes) error {
	built, err := w.readIndexes(ctx, t.OID)
	for i := 0; i < len(wanted) && err == nil; i++ {
		if index := wanted[i]; !slices.ContainsFunc(built, func(b builtIndex) bool { return b.Name == index.Name }) {
			_, err = w.attempt(ctx, t.createIndex(index.Name, index.Unique, index.Definition))
		}
	}
	return err
}
