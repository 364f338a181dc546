package pgsink

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

const shadowPrefix = pg.LedgerSchema + "_"

// Shadow implements sink.Store. A shadow has a schema of its own, so that it and its indexes and
// sequences already have the names that they will keep.
func (*Sink) Shadow(job uuid.UUID, run int, table change.Name) change.Name {
	return change.Name{Schema: fmt.Sprintf("%s%x_%d%s", shadowPrefix, job[:8], run, shadowSuffix(table)), Name: table.Name}
}

func shadowSuffix(table change.Name) string {
	return fmt.Sprintf("_%08x", crc32.ChecksumIEEE([]byte(table.Schema)))
}

func isShadow(table change.Name) bool { return strings.HasPrefix(table.Schema, shadowPrefix) }

func isShadowOf(shadow, table change.Name) bool {
	return isShadow(shadow) && shadow.Name == table.Name && strings.HasSuffix(shadow.Schema, shadowSuffix(table))
}

func (w *writer) Discard(ctx context.Context, shadow change.Name) error {
	return w.server.Explain(w.yielding(ctx, shadow, func() error { return w.discard(ctx, shadow) }), "removing shadow table %s", shadow)
}

func (w *writer) discard(ctx context.Context, shadow change.Name) error {
	return w.exec(ctx, "DROP TABLE IF EXISTS "+pg.Qualified(shadow),
		disown(w.id.Job, shadow),
		"DO "+pg.Literal("BEGIN DROP SCHEMA IF EXISTS "+pg.Ident(shadow.Schema)+"; EXCEPTION WHEN dependent_objects_still_exist THEN END"))
}

func (w *writer) Swap(ctx context.Context, shadow change.Name, before, after change.Table) error {
	return w.server.Explain(w.swap(ctx, shadow, &before, after), "swapping in the new copy of %s", after.Name)
}

func (w *writer) swap(ctx context.Context, shadow change.Name, before *change.Table, after change.Table) error {
	adapted, err := storeUncomputable(ctx, w.conn, after)
	if err != nil {
		return err
	}
	after = adapted[0]
	inShadow := after
	inShadow.Name = shadow
	from, _, err := w.ownedTarget(ctx, inShadow)
	if err != nil {
		return err
	}
	if from.OID == 0 {
		return w.execFenced(ctx) // the work is done, but a stale task must still learn that it is
	}
	to, made, err := w.ownedTarget(ctx, after)
	if err != nil {
		return err
	}
	replaces := to.OID == 0
	if made && !replaces {
		// Even to read a table's indexes waits for a session that has locked it against all others.
		err = w.yielding(ctx, shadow, func() (err error) {
			replaces, err = w.isBare(ctx, to, from, before)
			return err
		})
	}
	if err == nil && replaces {
		err = w.outlastSnapshots(ctx, from)
	}
	if err != nil {
		return err
	}
	err = w.yielding(ctx, after.Name, func() error {
		if err := w.takeOver(ctx, to); err != nil {
			return err
		}
		if replaces {
			err = w.replace(ctx, from, to, before)
		} else {
			err = w.refill(ctx, from, before, after)
		}
		if err != nil {
			return err
		}
		if err := w.discard(ctx, shadow); err != nil {
			return err
		}
		if err := w.restoreForeignKeys(ctx); err != nil {
			return err
		}
		return w.tidyDefinitions(ctx, &after)
	})
	if err == nil {
		delete(w.oldSnapshots, shadow)
	}
	return err
}

// replace puts a shadow in the place of a table that is missing or was found bare.
func (w *writer) replace(ctx context.Context, shadow, t *target, before *change.Table) error {
	if t.OID != 0 {
		// Only under the lock is it certain that nothing has been attached since.
		if err := w.exec(ctx, "LOCK TABLE "+t.only()); err != nil {
			return err
		}
		bare, err := w.isBare(ctx, t, shadow, before)
		if err != nil {
			return err
		}
		if !bare {
			return w.refill(ctx, shadow, before, *t.source)
		}
		// Something of the user's may depend on its sequence, for one.
		refusal, err := w.attempt(ctx, "DROP TABLE "+t.quoted())
		if err != nil {
			return err
		}
		if refusal != nil {
			return w.refill(ctx, shadow, before, *t.source)
		}
	}
	return w.move(ctx, shadow.OID, shadow.source.Name, t.source.Name)
}

// isBare reports whether replacing a table by its shadow would lose nothing that a user has added.
func (w *writer) isBare(ctx context.Context, t, shadow *target, before *change.Table) (bare bool, err error) {
	var columns, defaulted []string
	for _, column := range slices.Concat(before.Columns, t.source.Columns) {
		columns = append(columns, column.Name)
	}
	for _, column := range before.Columns {
		if plainDefault(before.Engine, column) != "" || isGenerated(before.Engine, column) || t.source.ColumnIndex(column.Name) < 0 {
			defaulted = append(defaulted, column.Name)
		}
	}
	for _, column := range shadow.columns {
		if column.HasDefault || column.Identity != "" {
			defaulted = append(defaulted, column.Name)
		}
	}
	err = w.conn.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM pg_class c, pg_class s WHERE c.oid = $1 AND s.oid = $2 AND c.relowner = s.relowner AND c.relacl IS NOT DISTINCT FROM s.relacl
		                  AND c.reloptions IS NULL AND c.reltablespace = s.reltablespace AND c.relrowsecurity <= s.relrowsecurity AND NOT c.relforcerowsecurity
		   AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_type'::regclass AND deptype = 'n'
		                   AND refobjid IN (c.reltype, (SELECT typarray FROM pg_type WHERE oid = c.reltype))))
		   AND NOT EXISTS (SELECT FROM pg_description WHERE classoid = 'pg_class'::regclass AND objoid = $1)
		   AND NOT EXISTS (SELECT FROM pg_inherits WHERE $1 IN (inhrelid, inhparent))
		   AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
		                   AND (attacl IS NOT NULL OR attname <> ALL($3) OR atthasdef AND attname <> ALL(coalesce($4, '{}'::name[]))))
		   AND NOT EXISTS (SELECT FROM pg_constraint WHERE $1 IN (conrelid, confrelid) AND contype IN ('c', 'f'))
		   AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = $1
		                   AND classid NOT IN ('pg_class'::regclass, 'pg_type'::regclass, 'pg_constraint'::regclass, 'pg_attrdef'::regclass))`,
		t.OID, shadow.OID, columns, defaulted).Scan(&bare)
	if err != nil || !bare {
		return false, err
	}
	if changed, err := w.hasUsersDefault(ctx, t, before); err != nil || changed {
		return false, err
	}
	return w.coversIndexes(ctx, t, shadow, before)
}

// hasUsersDefault reports whether a column that the table is to keep has a default of the user's.
func (w *writer) hasUsersDefault(ctx context.Context, t *target, before *change.Table) (bool, error) {
	clauses, err := w.readClauses(ctx, t.OID)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(t.source.Columns, func(after change.Column) bool {
		var was string
		if at := before.ColumnIndex(after.Name); at >= 0 {
			was = plainDefault(before.Engine, before.Columns[at])
		}
		return isUsersDefault(clauses[after.Name].Default, was, plainDefault(t.source.Engine, after))
	}), nil
}

// coversIndexes reports whether each index of a table is the key, is in the shadow too, or is gone from the source.
func (w *writer) coversIndexes(ctx context.Context, t, shadow *target, before *change.Table) (bool, error) {
	old, err := w.readIndexes(ctx, t.OID)
	if err != nil {
		return false, err
	}
	fresh, err := w.readIndexes(ctx, shadow.OID)
	if err != nil {
		return false, err
	}
	covered := map[string]bool{}
	for _, index := range before.Indexes {
		if built := old.find(before, index); built != nil {
			covered[built.Name] = true
		}
	}
	for _, index := range t.source.Indexes {
		if built := old.find(t.source, index); built != nil {
			covered[built.Name] = fresh.find(t.source, index) != nil
		}
	}
	return !slices.ContainsFunc(old, func(index builtIndex) bool {
		return !index.Primary && !strings.HasPrefix(index.Name, digestKeyPrefix) && !covered[index.Name]
	}), nil
}
