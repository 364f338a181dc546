package pgsink

import (
	"context"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

const shadowPrefix = pg.LedgerSchema + "_"

// Shadow implements sink.Store. A shadow has a schema of its own, so that it and its indexes and
// sequences already have the names that they will keep.
func (*Sink) Shadow(job uuid.UUID, run int, table change.Name) change.Name {
	return change.Name{Schema: fmt.Sprintf("%s%x_%d_%08x", shadowPrefix, job[:8], run, crc32.ChecksumIEEE([]byte(table.Schema))), Name: table.Name}
}

func isShadow(table change.Name) bool { return strings.HasPrefix(table.Schema, shadowPrefix) }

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
	both, err := w.lookUp(ctx, inShadow, after)
	if err != nil {
		return err
	}
	from, to := both[0], both[1]
	if from.OID == 0 {
		return w.execFenced(ctx) // the work is done, but a stale task must still learn that it is
	}
	replaces := to.OID == 0
	if to.made && !replaces {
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
		if replaces && to.OID != 0 {
			if replaces, err = w.dropIfBare(ctx, to, from, before); err != nil {
				return err
			}
		}
		if replaces {
			err = w.move(ctx, from.OID, shadow, after.Name)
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

// dropIfBare is for a table that was found bare. Only under the lock is it certain that nothing has been attached since.
func (w *writer) dropIfBare(ctx context.Context, t, shadow *target, before *change.Table) (dropped bool, err error) {
	if err := w.exec(ctx, "LOCK TABLE "+t.only()); err != nil {
		return false, err
	}
	if bare, err := w.isBare(ctx, t, shadow, before); !bare || err != nil {
		return false, err
	}
	// Something of the user's may depend on its sequence, for one.
	refusal, err := w.attempt(ctx, "DROP TABLE "+t.quoted())
	return refusal == nil && err == nil, err
}

// isBare reports whether replacing a table by its shadow would lose nothing that a user has added.
func (w *writer) isBare(ctx context.Context, t, shadow *target, before *change.Table) (bare bool, err error) {
	err = w.conn.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM pg_class c, pg_class s WHERE c.oid = $1 AND s.oid = $2 AND c.relowner = s.relowner AND c.relacl IS NOT DISTINCT FROM s.relacl
		                  AND c.reloptions IS NULL AND c.reltablespace = s.reltablespace AND c.relrowsecurity <= s.relrowsecurity AND NOT c.relforcerowsecurity
		   AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_type'::regclass AND deptype = 'n'
		                   AND refobjid IN (c.reltype, (SELECT typarray FROM pg_type WHERE oid = c.reltype))))
		   AND NOT EXISTS (SELECT FROM pg_description WHERE classoid = 'pg_class'::regclass AND objoid = $1)
		   AND NOT EXISTS (SELECT FROM pg_inherits WHERE $1 IN (inhrelid, inhparent))
		   AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND attacl IS NOT NULL)
		   AND NOT EXISTS (SELECT FROM pg_constraint WHERE $1 IN (conrelid, confrelid) AND contype IN ('c', 'f'))
		   AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = $1
		                   AND classid NOT IN ('pg_class'::regclass, 'pg_type'::regclass, 'pg_constraint'::regclass, 'pg_attrdef'::regclass))`,
		t.OID, shadow.OID).Scan(&bare)
	if err != nil || !bare {
		return false, err
	}
	clauses, err := w.readClauses(ctx, t.OID)
	if err != nil {
		return false, err
	}
	for _, column := range clauses {
		if column.isUsers(before, t.source) {
			return false, nil
		}
	}
	indexes, err := w.compareIndexes(ctx, t, shadow, before)
	return len(indexes.uncovered) == 0, err
}

// isUsers reports whether the user added the column, or gave one that the table is to keep a default or an expression.
func (s sinkClauses) isUsers(before, after *change.Table) bool {
	var was change.Column
	if at := before.ColumnIndex(s.Name); at >= 0 {
		was = before.Columns[at]
	}
	at := after.ColumnIndex(s.Name)
	if at < 0 {
		return was.Name == ""
	}
	now := after.Columns[at]
	if s.Generated {
		return !isGenerated(before.Engine, was) && !isGenerated(after.Engine, now)
	}
	return isUsersDefault(s.Default, plainDefault(before.Engine, was), plainDefault(after.Engine, now))
}
