package postgres

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/internal/pg"
)

const shadowPrefix = pg.LedgerSchema + "_"

// Shadow implements sink.Sink. A shadow has a schema of its own, so that it and its indexes and
// sequences already have the names that they will keep.
func (*Sink) Shadow(job uuid.UUID, run int, table change.Name) change.Name {
	return change.Name{Schema: fmt.Sprintf("%s%x_%d_%08x", shadowPrefix, job[:8], run, crc32.ChecksumIEEE([]byte(table.Schema))), Name: table.Name}
}

func isShadow(table change.Name) bool { return strings.HasPrefix(table.Schema, shadowPrefix) }

func (w *writer) Discard(ctx context.Context, shadow change.Name) error {
	return w.server.Explain(w.fenced(ctx, func() error { return w.discard(ctx, shadow) }), "removing shadow table %s", shadow)
}

func (w *writer) discard(ctx context.Context, shadow change.Name) error {
	return w.exec(ctx, "DROP TABLE IF EXISTS "+pg.Qualified(shadow),
		"DELETE FROM _baton.tables WHERE schema_name = "+pg.Literal(shadow.Schema)+" AND table_name = "+pg.Literal(shadow.Name),
		"DO "+pg.Literal("BEGIN DROP SCHEMA IF EXISTS "+pg.Ident(shadow.Schema)+"; EXCEPTION WHEN dependent_objects_still_exist THEN END"))
}

func (w *writer) Swap(ctx context.Context, shadow change.Name, before, after change.Table) error {
	err := w.fenced(ctx, func() error {
		inShadow := after
		inShadow.Name = shadow
		from, _, err := w.ownedTarget(ctx, inShadow)
		if err != nil || from.OID == 0 {
			return err
		}
		to, made, err := w.ownedTarget(ctx, after)
		if err != nil {
			return err
		}
		var findings fault.Findings
		if err := w.own(ctx, to, &findings); err != nil || findings.Err() != nil {
			return cmp.Or(err, findings.Err())
		}
		if err := w.exec(ctx, briefLocks); err != nil {
			return err
		}
		bare, err := w.isBare(ctx, to, from, &before)
		switch {
		case err != nil:
		case to.OID == 0:
			err = w.move(ctx, shadow, after.Name)
		case made && bare:
			if err = w.exec(ctx, "DROP TABLE "+to.quoted()); err == nil {
				err = w.move(ctx, shadow, after.Name)
			}
		default:
			err = w.refill(ctx, from, to, &before, made)
		}
		if err != nil {
			return err
		}
		return w.discard(ctx, shadow)
	})
	return w.server.Explain(err, "swapping in the new copy of %s", after.Name)
}

// isBare reports whether replacing a table by its shadow would lose nothing that a user has added.
func (w *writer) isBare(ctx context.Context, t, shadow *target, before *change.Table) (bare bool, err error) {
	var columns, indexes []string
	for _, table := range []*change.Table{before, t.source} {
		for _, column := range table.Columns {
			columns = append(columns, column.Name)
		}
		for _, index := range table.Indexes {
			name, _ := (&target{source: table}).indexStatement(index)
			indexes = append(indexes, name)
		}
	}
	err = w.conn.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM pg_class c, pg_class s WHERE c.oid = $1 AND s.oid = $2 AND c.relowner = s.relowner AND c.relacl IS NOT DISTINCT FROM s.relacl
		                  AND c.reloptions IS NULL AND c.reltablespace = s.reltablespace AND NOT c.relrowsecurity
		   AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_type'::regclass AND deptype = 'n'
		                   AND refobjid IN (c.reltype, (SELECT typarray FROM pg_type WHERE oid = c.reltype))))
		   AND NOT EXISTS (SELECT FROM pg_description WHERE classoid = 'pg_class'::regclass AND objoid = $1)
		   AND NOT EXISTS (SELECT FROM pg_inherits WHERE $1 IN (inhrelid, inhparent))
		   AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND (attacl IS NOT NULL OR attname <> ALL($3)))
		   AND NOT EXISTS (SELECT FROM pg_index JOIN pg_class x ON x.oid = indexrelid WHERE indrelid = $1 AND NOT indisprimary AND x.relname <> ALL($4))
		   AND NOT EXISTS (SELECT FROM pg_constraint WHERE $1 IN (conrelid, confrelid) AND contype IN ('c', 'f'))
		   AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = $1
		                   AND classid NOT IN ('pg_class'::regclass, 'pg_type'::regclass, 'pg_constraint'::regclass, 'pg_attrdef'::regclass))`,
		t.OID, shadow.OID, columns, indexes).Scan(&bare)
	return bare, err
}

// refill replaces a table's rows with its shadow's, for a table that has to stay the same object.
func (w *writer) refill(ctx context.Context, shadow, t *target, before *change.Table, made bool) error {
	statements := []string{"SET CONSTRAINTS ALL DEFERRED", "DELETE FROM " + t.only(), "SET CONSTRAINTS ALL IMMEDIATE"}
	old := &target{source: before}
	rekeyed := !slices.Equal(old.keyNames(), t.keyNames())
	if rekeyed {
		if at := slices.IndexFunc(t.indexes, old.isKey); at >= 0 {
			drop := conformer{target: t}
			drop.dropIndex(t.indexes[at].Name)
			statements = append(statements, drop.statements...)
		}
	}
	if err := w.exec(ctx, statements...); err != nil {
		return err
	}
	if err := w.conform(ctx, new(change.ByName(*before, *t.source)), true); err != nil {
		return err
	}
	t, _, err := w.ownedTarget(ctx, *t.source)
	if err != nil {
		return err
	}
	var findings fault.Findings
	shadow.bind(&findings)
	if t.bind(&findings); !made && !rekeyed {
		t.checkKey(&findings)
	}
	if !w.replica {
		t.checkReactions(w.conn, &findings)
	}
	if err := findings.Err(); err != nil {
		return err
	}
	values := make([]string, len(t.written))
	for i, column := range t.written {
		if values[i] = pg.Ident(t.bound[column].Name); t.bound[column].Type != shadow.bound[column].Type {
			values[i] = fmt.Sprintf("CASE WHEN num_nonnulls(%s) = 1 THEN format('%%s', %[1]s) END::%s", values[i], t.bound[column].BaseType)
		}
	}
	statements = []string{fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s",
		t.quoted(), pg.ColumnList(t.source, t.written), strings.Join(values, ", "), shadow.quoted())}
	if (made || rekeyed) && len(t.source.Key) > 0 && !t.hasKey() {
		statements = append(statements, t.addKey())
	}
	return w.exec(ctx, statements...)
}

func (t *target) keyNames() (names []string) {
	for _, column := range t.source.Key {
		names = append(names, t.source.Columns[column].Name)
	}
	return names
}
