package pgsink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink/check"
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

// isBuiltIn tells the types that every sink has: any other is spelled with its schema.
func isBuiltIn(sqlType string) bool { return !strings.Contains(sqlType, ".") }

// canAdd reports whether a plain ADD gives the table a source column.
func (t *target) canAdd(from change.Column) bool {
	return isBuiltIn(columnType(t.source.Engine, from)) && !from.Absent && !slices.Contains(systemColumns, from.Name) && len(from.Name) <= longestName
}

// fix is as in check.Table.
func (t *target) fix(flaw check.Flaw, from change.Column, at int) fault.Remedy {
	if flaw == check.Required {
		name := t.columns[at].Name
		if !slices.Contains(t.alterable.Nullable, name) {
			return fault.Remedy{}
		}
		return t.alter("ALTER " + pg.Ident(name) + " DROP NOT NULL").Notef("or give it a default")
	}
	name, wanted := pg.Ident(from.Name), columnType(t.source.Engine, from)
	switch {
	case flaw == check.Lacking && t.canAdd(from):
		return t.refilled(t.alter("ADD " + name + " " + wanted))
	case flaw == check.Lacking:
		return t.refilled(fault.Remedyf("add it as the source defines it, with the type %s", wanted))
	case flaw == check.Misspelled:
		return t.alter("RENAME " + pg.Ident(t.columns[at].Name) + " TO " + name)
	case flaw == check.Inexact && t.alterable.Empty && isBuiltIn(wanted) && slices.Contains(t.alterable.Retypable, t.columns[at].Name):
		return t.alter(fmt.Sprintf("ALTER %s TYPE %s USING %[1]s::text::%[2]s", name, wanted))
	case flaw == check.Inexact:
		return t.refilled(fault.Remedyf("give it the type %s, which rewrites the table and needs any view, default or index that is in the way dropped first", wanted))
	case flaw == check.Generated:
		return t.makeOrdinary(from.Name)
	default:
		return fault.Remedy{}
	}
}

// makeOrdinary is the fix for a generated column. Only a stored one can lose its expression in place.
func (t *target) makeOrdinary(name string) fault.Remedy {
	if column := t.column(name); column != nil && column.Generated == "s" {
		return t.alter("ALTER " + pg.Ident(name) + " DROP EXPRESSION")
	}
	return t.refilled(fault.Remedyf("replace it with an ordinary column"))
}

func (t *target) checkKey(findings *fault.Findings) {
	if len(t.source.Key) == 0 || t.hasKey() || t.bound == nil {
		return
	}
	var spelled []string // the key, as the sink has it now
	possible := t.alterable.Empty
	places := t.described().Counterparts(t.source)
	for _, i := range t.source.Key {
		if places[i] >= 0 {
			spelled = append(spelled, t.columns[places[i]].Name)
			continue
		}
		spelled = append(spelled, t.source.Columns[i].Name)
		possible = possible && t.canAdd(t.source.Columns[i])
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
