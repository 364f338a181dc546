package pgsink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
)

// functions are the system functions that the sink calls, besides those that package pg checks.
var functions = []string{
	"pg_advisory_xact_lock", "pg_available_extension_versions", "pg_blocking_pids", "pg_partition_root", "pg_partition_tree",
	"pg_size_bytes", "pg_try_advisory_xact_lock_shared",
}

// sinkFix returns the remedy of running statements at the sink.
func sinkFix(statements ...string) fault.Remedy { return pg.Fix(fault.Sink, statements...) }

// alterability says which statements would succeed on a table that the user made, and take only a
// moment. Its zero value, which a running job has, allows none that could fail or rewrite rows.
type alterability struct {
	// Empty means that the table has no pages, partitions, parents or heirs.
	Empty bool
	// Retypable lists the columns on which no view, default or the like depends.
	Retypable []string
	// Nullable lists the columns that may lose their NOT NULL.
	Nullable []string
}

func (t *target) readAlterability(ctx context.Context, conn *pg.Conn) error {
	found, err := pg.Collect[alterability](ctx, conn, `
		SELECT relkind = 'r' AND pg_relation_size(c.oid) IS NOT DISTINCT FROM 0 AND NOT EXISTS (SELECT FROM pg_inherits WHERE c.oid IN (inhrelid, inhparent)),
		       ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT EXISTS (
		           SELECT FROM pg_depend d LEFT JOIN pg_constraint k ON d.classid = 'pg_constraint'::regclass AND k.oid = d.objid
		           WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid AND refobjsubid = attnum AND coalesce(contype, '?') NOT IN ('p', 'u', 'n'))),
		       ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND attinhcount = 0 AND NOT EXISTS (
		           SELECT FROM pg_index WHERE indrelid = c.oid AND (indisprimary OR indisreplident) AND attnum = ANY(indkey)))
		FROM pg_class c WHERE oid = $1`, t.OID)
	if len(found) > 0 {
		t.alterable = found[0]
	}
	return err
}

func (t *target) alter(clause string) fault.Remedy {
	return sinkFix(pg.BriefLock, "ALTER TABLE "+t.quoted()+" "+clause)
}

// refilled is for a fix after which a column lacks the values that the job has already written.
func (t *target) refilled(fix fault.Remedy) fault.Remedy {
	if t.alterable.Empty {
		return fix
	}
	return fix.Then(fault.Remedyf("if the job has written to the table, %s", fault.ResyncTable(fault.Sink, t.source.Name)))
}

// misspelled returns the sink's column that differs from a source column only in case, and stands for no other.
func (t *target) misspelled(name string) *pg.Column {
	// If the source has two such columns, the first gets it.
	first := slices.IndexFunc(t.source.Columns, func(c change.Column) bool { return strings.EqualFold(c.Name, name) && !t.hasColumn(c.Name) })
	at := slices.IndexFunc(t.columns, func(c pg.Column) bool { return strings.EqualFold(c.Name, name) && t.source.ColumnIndex(c.Name) < 0 })
	if first < 0 || at < 0 || t.source.Columns[first].Name != name {
		return nil
	}
	return &t.columns[at]
}

func (t *target) hasColumn(name string) bool {
	return slices.ContainsFunc(t.columns, func(c pg.Column) bool { return c.Name == name })
}

// isBuiltIn tells the types that every sink has: any other is spelled with its schema.
func isBuiltIn(sqlType string) bool { return !strings.Contains(sqlType, ".") }

// canAdd reports whether a plain ADD gives the table a source column.
func (t *target) canAdd(from change.Column) bool {
	return isBuiltIn(columnType(t.source.Engine, from)) && !from.Absent && !slices.Contains(systemColumns, from.Name) && len(from.Name) <= longestName
}

func (t *target) reportMissing(from change.Column, findings *fault.Findings) {
	name, wanted := t.source.Name, columnType(t.source.Engine, from)
	if to := t.misspelled(from.Name); to != nil {
		findings.Problem(t.alter("RENAME "+pg.Ident(to.Name)+" TO "+pg.Ident(from.Name)),
			"sink table %s lacks column %s: it has %s, and case counts", name, from.Name, to.Name)
		if !holds(to, t.source.Engine, from) {
			t.reportType(from, to, findings)
		}
		return
	}
	fix := t.alter("ADD " + pg.Ident(from.Name) + " " + wanted)
	if !t.canAdd(from) {
		fix = fault.Remedyf("add it as the source defines it, with the type %s", wanted)
	}
	findings.Problem(t.refilled(fix), "sink table %s lacks column %s", name, from.Name).
		Among("sink tables lack these columns", name.String()+"."+from.Name)
}

func (t *target) reportType(from change.Column, to *pg.Column, findings *fault.Findings) {
	wanted := columnType(t.source.Engine, from)
	fix := fault.Remedyf("give it the type %s, which rewrites the table and needs any view, default or index that is in the way dropped first", wanted)
	if t.alterable.Empty && isBuiltIn(wanted) && slices.Contains(t.alterable.Retypable, to.Name) {
		fix = t.alter(fmt.Sprintf("ALTER %s TYPE %s USING %[1]s::text::%[2]s", pg.Ident(from.Name), wanted))
	}
	findings.Problem(t.refilled(fix), "column %s of sink table %s is %s, which would not keep the source's %s exactly", from.Name, t.source.Name, to.Type, from.Native.Type)
}

// reportRequired is for a column that only the sink has, and that needs a value.
func (t *target) reportRequired(column *pg.Column, findings *fault.Findings) {
	renamed := func(from change.Column) bool { return t.misspelled(from.Name) == column }
	if slices.ContainsFunc(t.source.Columns, renamed) {
		return
	}
	fix := fault.Remedyf("give it a default, or let it be NULL")
	if slices.Contains(t.alterable.Nullable, column.Name) {
		fix = t.alter("ALTER " + pg.Ident(column.Name) + " DROP NOT NULL").Notef("or give it a default")
	}
	findings.Problem(fix, "column %s of sink table %s needs a value, and the source has no such column", column.Name, t.source.Name)
}

// makeOrdinary is the fix for a generated column. Only a stored one can lose its expression in place.
func (t *target) makeOrdinary(name string) fault.Remedy {
	if slices.ContainsFunc(t.columns, func(c pg.Column) bool { return c.Name == name && c.Generated == "s" }) {
		return t.alter("ALTER " + pg.Ident(name) + " DROP EXPRESSION")
	}
	return t.refilled(fault.Remedyf("replace it with an ordinary column"))
}

func (t *target) reportGenerated(to *pg.Column, findings *fault.Findings) {
	findings.Problem(t.makeOrdinary(to.Name), "column %s of sink table %s is generated, so it cannot take the source's values", to.Name, t.source.Name)
}

func (t *target) checkKey(findings *fault.Findings) {
	if len(t.source.Key) == 0 || t.hasKey() || t.bound == nil {
		return
	}
	var spelled []string // the key, as the sink has it now
	possible := t.alterable.Empty
	for _, i := range t.source.Key {
		from := t.source.Columns[i]
		if to := t.misspelled(from.Name); to != nil {
			spelled = append(spelled, to.Name)
			continue
		}
		spelled = append(spelled, from.Name)
		possible = possible && (t.bound[i] != nil || t.canAdd(from))
	}
	slices.Sort(spelled)
	if slices.ContainsFunc(t.indexes, func(index uniqueIndex) bool {
		return slices.Equal(slices.Sorted(slices.Values(index.Columns)), spelled)
	}) {
		return // it has one once its columns are renamed
	}
	columns := pg.ColumnList(t.source, t.source.Key)
	fix := fault.Remedyf("build a unique index on (%s), concurrently if the table is in use", columns)
	if possible {
		fix = t.alter("ADD UNIQUE (" + columns + ")")
	}
	findings.Problem(fix, "sink table %s has no unique index on the source's key", t.source.Name).
		Among("these sink tables have no unique index on the source's key", t.source.Name.String())
}
