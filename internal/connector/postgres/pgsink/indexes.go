package pgsink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink"
)

// limitExceeded is what the server says of a value that is too long for a B-tree, at about 2,700 bytes.
const limitExceeded = "54000"

// digestKeyPrefix starts the name of an index that stands in for a key with such values.
const digestKeyPrefix = "_baton_key_"

// builtIndex is an index of a sink table.
type builtIndex struct {
	Name                        string
	Primary, Unique, Constraint bool
	Columns                     []string
	// Definition is a constraint's, or the part of CREATE INDEX from USING on.
	Definition string
}

type builtIndexes []builtIndex

func (w *writer) readIndexes(ctx context.Context, table uint32) (builtIndexes, error) {
	return pg.Collect[builtIndex](ctx, w.conn, `
		SELECT c.relname, i.indisprimary, i.indisunique, k.oid IS NOT NULL,
		       ARRAY(SELECT attname::text FROM unnest(i.indkey) WITH ORDINALITY p(attnum, place) JOIN pg_attribute USING (attnum)
		             WHERE attrelid = i.indrelid AND place <= i.indnkeyatts ORDER BY place),
		       coalesce(pg_get_constraintdef(k.oid), substr(def, strpos(def, owner || ' USING ') + length(owner) + 1))
		FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
		LEFT JOIN pg_constraint k ON conrelid = i.indrelid AND conindid = i.indexrelid AND contype IN ('p', 'u', 'x'),
		pg_get_indexdef(i.indexrelid) def, concat(i.indrelid::regclass) owner
		WHERE i.indrelid = $1 ORDER BY c.oid`, table)
}

// indexName is what the sink calls one of a table's indexes, unless that name is taken.
func indexName(table *change.Table, index change.Index) string {
	if table.Engine == change.Postgres {
		return index.Name
	}
	// Other engines name indexes within a table, and PostgreSQL within a schema.
	return pg.ShortName(table.Name.Name + "_" + index.Name)
}

// find returns the sink's index for one of the source's, or nil. It looks only among one table's own.
func (all builtIndexes) find(table *change.Table, index change.Index) *builtIndex {
	candidates := slices.DeleteFunc(slices.Clone(all), func(b builtIndex) bool { return b.Primary != isPrimary(index) })
	at := slices.IndexFunc(candidates, func(b builtIndex) bool { return standsFor(b.Name, indexName(table, index)) })
	if at < 0 && table.Engine != change.Postgres {
		// Earlier versions left an index's name as it was when they renamed its table.
		at = slices.IndexFunc(candidates, func(b builtIndex) bool {
			return strings.HasSuffix(b.Name, "_"+index.Name) && b.Unique == index.Unique &&
				slices.Equal(b.Columns, table.ColumnNames(index.Columns)) && !namesAnIndex(table, b.Name)
		})
	}
	if at < 0 {
		return nil
	}
	return &candidates[at]
}

func namesAnIndex(table *change.Table, name string) bool {
	return slices.ContainsFunc(table.Indexes, func(index change.Index) bool { return standsFor(name, indexName(table, index)) })
}

func isPrimary(index change.Index) bool { return strings.HasPrefix(index.Native, "PRIMARY KEY") }

func (t *target) createIndex(name string, unique bool, definition string) string {
	switch {
	case !strings.HasPrefix(definition, "USING "):
		return fmt.Sprintf("ALTER TABLE %s ADD CONSTRAINT %s %s", t.quoted(), pg.Ident(name), definition)
	case unique:
		return fmt.Sprintf("CREATE UNIQUE INDEX %s ON %s %s", pg.Ident(name), t.quoted(), definition)
	default:
		return fmt.Sprintf("CREATE INDEX %s ON %s %s", pg.Ident(name), t.quoted(), definition)
	}
}

func (t *target) dropIndex(index *builtIndex) string {
	if index.Constraint {
		return "ALTER TABLE " + t.quoted() + " DROP CONSTRAINT " + pg.Ident(index.Name)
	}
	return "DROP INDEX " + pg.Ident(t.source.Name.Schema) + "." + pg.Ident(index.Name)
}

// digest spells a value, or its digest if the column's values can be too long for a B-tree.
func digest(column change.Column, value string) string {
	const surelyFits = 64 // characters, in each of the 16 columns that a key of MySQL can have
	switch t := column.Type; {
	case t.Size > 0 && t.Size <= surelyFits:
		return value
	case t.Kind == change.Text:
		return `sha256(decode(replace(` + value + `::text, '\', '\\'), 'escape'))`
	case t.Kind == change.Bytes:
		return "sha256(" + value + ")"
	default:
		return value
	}
}

// byDigests defines an index that keeps columns unique however long their values are.
func (t *target) byDigests(columns []int) string {
	parts := commaList(columns, func(column int) string {
		return digest(t.source.Columns[column], pg.Ident(t.source.Columns[column].Name))
	})
	return "USING btree (" + parts + ")"
}

// building is yielding for one build of many. Its commit need not wait for the disk: the ledger's next one
// does, and until then a crash only has the build repeated.
func (w *writer) building(ctx context.Context, t *target, build func() error) error {
	return w.yielding(ctx, t.source.Name, func() error {
		err := build()
		if lostName(err) {
			return &sink.Blocked{By: "another build, which took the same name"}
		}
		if err != nil {
			return err
		}
		return w.exec(ctx, "SET LOCAL synchronous_commit = off")
	})
}

// lostName reports whether another session has given a relation the name that was free a moment ago.
func lostName(err error) bool {
	const duplicateTable = "42P07"
	server, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (server.Code == duplicateTable || server.Code == pg.UniqueViolation && server.SchemaName == "pg_catalog")
}

func (w *writer) BuildKeys(ctx context.Context, tables []change.Table) error {
	targets, err := w.lookUp(ctx, tables...)
	if err != nil {
		return w.server.Explain(err, "building keys")
	}
	for _, t := range targets {
		if !t.made || len(t.source.Key) == 0 || t.hasKey() {
			continue
		}
		if err := w.building(ctx, t, func() error { return w.buildKey(ctx, t) }); err != nil {
			return w.server.Explain(err, "building the key of %s", t.source.Name)
		}
	}
	return nil
}

// buildKey runs in the open transaction.
func (w *writer) buildKey(ctx context.Context, t *target) error {
	table, kind := t.source, "PRIMARY KEY"
	if table.Scope.Shared() { // another job may have built it meanwhile
		if err := w.lockNames(ctx, *table); err != nil {
			return err
		}
		if now, err := readTargets(ctx, w.conn, []change.Table{*table}); err != nil || now[0].hasKey() {
			return err
		}
	}
	if table.Engine == change.Postgres && slices.ContainsFunc(table.Indexes, isPrimary) {
		kind = "UNIQUE"
	}
	create := fmt.Sprintf("ALTER TABLE %s ADD %s (%s)", t.quoted(), kind, pg.ColumnList(table, table.Key))
	// A replica identity other than the primary key is among the source's indexes.
	at := slices.IndexFunc(table.Indexes, func(i change.Index) bool { return i.Unique && slices.Equal(i.Columns, table.Key) })
	if at >= 0 && kind == "UNIQUE" {
		name, err := w.freeName(ctx, table.Indexes[at].Name, table.Name.Schema)
		if err != nil {
			return err
		}
		create = t.createIndex(name, true, table.Indexes[at].Native)
	}
	refusal, err := w.attempt(ctx, create)
	if pg.Code(refusal) == limitExceeded {
		return w.exec(ctx, t.createIndex(fmt.Sprint(digestKeyPrefix, t.OID), true, t.byDigests(table.Key)), t.identifyByRow())
	}
	if refusal != nil {
		return refusal
	}
	return err
}

func (w *writer) BuildIndexes(ctx context.Context, tables []change.Table) (advice fault.Findings, err error) {
	targets, err := w.lookUp(ctx, tables...)
	if err != nil {
		return nil, w.server.Explain(err, "building indexes")
	}
	for _, t := range targets {
		if !t.made || len(t.source.Indexes) == 0 {
			continue
		}
		built, err := w.readIndexes(ctx, t.OID)
		if err != nil {
			return nil, w.server.Explain(err, "reading the indexes of %s", t.source.Name)
		}
		for _, index := range t.source.Indexes {
			if built.find(t.source, index) != nil {
				continue
			}
			if err := w.building(ctx, t, func() error { return w.buildIndex(ctx, t, index, &advice) }); err != nil {
				return nil, w.server.Explain(err, "building index %s of %s", index.Name, t.source.Name)
			}
		}
	}
	return advice, nil
}

// buildIndex runs in the open transaction.
func (w *writer) buildIndex(ctx context.Context, t *target, index change.Index, advice *fault.Findings) error {
	table, definition := t.source, index.Native
	if table.Scope.Shared() { // another job may have built it meanwhile
		if err := w.lockNames(ctx, *table); err != nil {
			return err
		}
		if built, err := w.readIndexes(ctx, t.OID); err != nil || built.find(table, index) != nil {
			return err
		}
	}
	if table.Engine != change.Postgres || definition == "" {
		if len(index.Columns) == 0 {
			return nil // the schema's follower translates the index, or lists it
		}
		definition = "USING btree (" + pg.ColumnList(table, index.Columns) + ")"
	}
	name, err := w.freeName(ctx, indexName(table, index), table.Name.Schema)
	if err != nil {
		return err
	}
	create := t.createIndex(name, index.Unique, definition)
	refusal, err := w.attempt(ctx, create)
	if pg.Code(refusal) == limitExceeded && len(index.Columns) > 0 && !isPrimary(index) {
		if definition = t.byDigests(index.Columns); !index.Unique {
			definition = "USING hash (" + pg.ColumnList(table, index.Columns[:1]) + ")"
		}
		refusal, err = w.attempt(ctx, t.createIndex(name, index.Unique, definition))
	}
	// Rows that break a constraint of the source's show that something is wrong with them. Otherwise
	// they are right without the index, which may need a function of the user's or be past a limit.
	if strings.HasPrefix(pg.Code(refusal), "23") || lostName(refusal) {
		return refusal
	}
	if refusal != nil {
		advice.Advisef("create what it needs in the sink, then: "+create+";", "index %s of %s was left out: %v", index.Name, table.Name, refusal)
	}
	return err
}

// completeIndexes builds those of the wanted indexes that a table lacks, in the open transaction.
func (w *writer) completeIndexes(ctx context.Context, t *target, wanted []change.Index) error {
	if len(wanted) == 0 {
		return nil
	}
	built, err := w.readIndexes(ctx, t.OID)
	for i := 0; i < len(wanted) && err == nil; i++ {
		if built.find(t.source, wanted[i]) == nil {
			err = w.buildIndex(ctx, t, wanted[i], new(fault.Findings))
		}
	}
	return err
}

// followIndexes renames and drops the indexes of a table that Baton made, as the source did. It
// returns those that have a new definition, to be built once the table has its new columns.
func (w *writer) followIndexes(ctx context.Context, t *target, a *change.Alteration) (redefined []change.Index, err error) {
	gone := a.DroppedIndexes()
	for _, old := range a.Before.Indexes {
		built, err := w.readIndexes(ctx, t.OID)
		if err != nil {
			return nil, err
		}
		index := built.find(&a.Before, old)
		if index == nil {
			continue
		}
		named := func(i change.Index) bool { return i.Name == old.Name }
		namesake := slices.IndexFunc(a.After.Indexes, named)
		successor := namesake
		if slices.ContainsFunc(gone, named) {
			// The source may have renamed it, or have built another like it before dropping it.
			successor = slices.IndexFunc(a.After.Indexes, func(now change.Index) bool {
				return alike(a, old, now) && built.find(&a.After, now) == nil
			})
			if namesake >= 0 {
				redefined = append(redefined, a.After.Indexes[namesake])
			}
		}
		if successor < 0 {
			err = w.exec(ctx, t.dropIndex(index))
		} else {
			err = w.renameIndex(ctx, t, index.Name, indexName(&a.After, a.After.Indexes[successor]))
		}
		if err != nil {
			return nil, err
		}
	}
	return redefined, nil
}

// alike reports whether two indexes, from before and after an alteration, differ at most in their names.
func alike(a *change.Alteration, old, now change.Index) bool {
	if old.Unique != now.Unique {
		return false
	}
	if a.After.Engine == change.Postgres {
		return old.Native == now.Native
	}
	return slices.EqualFunc(old.Columns, now.Columns, func(was, is int) bool { return a.Origins[is].Column == was })
}

func (w *writer) renameIndex(ctx context.Context, t *target, name, wanted string) error {
	if standsFor(name, wanted) {
		return nil
	}
	schema := t.source.Name.Schema
	free, err := w.freeName(ctx, wanted, schema)
	if err != nil {
		return err
	}
	return w.exec(ctx, "ALTER INDEX "+pg.Ident(schema)+"."+pg.Ident(name)+" RENAME TO "+pg.Ident(free))
}

// isTooLongForIndex tells that limit from the others with its code by where the server raises it.
func isTooLongForIndex(err error) bool {
	server, ok := errors.AsType[*pgconn.PgError](err)
	return ok && server.Code == limitExceeded && (server.Routine == "_bt_check_third_page" || strings.HasPrefix(server.Routine, "index_form_tuple"))
}
