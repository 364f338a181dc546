package doris

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink/check"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/unfit"
)

const mergeOnReadRemedy = "set " + mergeOnWrite + ": false under table_properties, and on tables that you make yourself"

// target is a table in Doris, matched with the source table whose rows it takes.
type target struct {
	source  *change.Table
	name    string
	columns []column
	fields  []field // by source column
	// padding is members for the NOT NULL columns outside the key, without which a delete is rejected.
	padding []byte
}

var (
	mergeOnWriteProperty = regexp.MustCompile(`(?m)^"` + mergeOnWrite + `" = "true"`)
	sequenceProperty     = regexp.MustCompile(`(?m)^"` + sequencePrefix)
)

// match reads an existing table, and reports whatever would keep it from staying equal to the source.
func (db *catalog) match(ctx context.Context, source *change.Table, findings *fault.Findings) (*target, error) {
	t := &target{source: source, name: source.Name.Name, fields: make([]field, len(source.Columns))}
	definition, err := db.definition(ctx, t.name)
	if err != nil {
		return nil, err
	}
	if t.columns, err = db.columns(ctx, t.name); err != nil {
		return nil, err
	}
	const remake = "drop it and let Baton make it, or make it again "
	switch _, sharesKey := sourceKey(source, t.columns); {
	case !keyClause.MatchString(definition):
		findings.Problemf(remake+"with a UNIQUE KEY", "table %s in Doris has no UNIQUE KEY, so it cannot take updates, deletes or replays", t.name)
	case sequenceProperty.MatchString(definition):
		findings.Problemf(remake+"without one", "table %s in Doris has a sequence column, by which it would silently discard changes", t.name)
	case mergeOnWriteProperty.MatchString(definition) && db.cloud:
		findings.Problemf(mergeOnReadRemedy, "table %s is merge-on-write, for which Doris in cloud mode refuses two-phase commit", t.name)
	case !sharesKey:
		findings.Problemf(remake+"with the source's key", "the UNIQUE KEY of table %s in Doris has other columns than the key of %s", t.name, source.Name)
	}
	t.matchColumns(findings)
	return t, nil
}

// storedIndex is that of the source column that fills a column, or -1. Doris ignores case in column names.
func storedIndex(source *change.Table, name string) int {
	return slices.IndexFunc(source.Columns, func(c change.Column) bool { return !c.Absent && strings.EqualFold(c.Name, name) })
}

// sourceKey returns the source's columns that fill the key in Doris, and whether those are the source's key.
func sourceKey(source *change.Table, columns []column) (key []int, same bool) {
	for _, c := range columns {
		if c.key {
			key = append(key, storedIndex(source, c.name))
		}
	}
	return key, slices.Equal(slices.Sorted(slices.Values(key)), slices.Sorted(slices.Values(source.Key)))
}

func (t *target) described() *check.Table {
	described := &check.Table{
		Name: t.name, FoldsCase: true, Fix: t.fix,
		Holds: func(from change.Column, to int) bool { return holds(parseType(t.columns[to].spelledType), from.Type) },
	}
	for _, c := range t.columns {
		described.Columns = append(described.Columns, check.Column{Name: c.name, Type: c.spelledType, Required: c.notNull && !c.defaults})
	}
	return described
}

// fix is as in check.Table.
func (t *target) fix(flaw check.Flaw, from change.Column, to int) fault.Remedy {
	switch flaw {
	case check.Lacking:
		add := fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s %s", mysqlconn.Ident(t.name), mysqlconn.Ident(from.Name), columnType(from.Type, false))
		return fault.Sink.Run(add).Notef("if the job has written to the table, %s", fault.Resync)
	case check.Inexact:
		return fault.Remedyf("make it %s", columnType(from.Type, t.columns[to].key))
	default:
		return fault.Remedy{}
	}
}

func (t *target) matchColumns(findings *fault.Findings) {
	t.described().Match(&change.Table{Columns: slices.DeleteFunc(slices.Clone(t.source.Columns), func(c change.Column) bool { return c.Absent })}, findings)
	for _, c := range t.columns {
		i, stored := storedIndex(t.source, c.name), parseType(c.spelledType)
		if i < 0 {
			continue
		}
		// The member is spelled as Doris spells the column, since it matches those with regard to case.
		t.fields[i] = field{prefix: memberPrefix(c.name), from: t.source.Columns[i].Type.Kind, to: stored, notNull: c.notNull}
		if c.notNull && !c.key {
			t.padding = fmt.Appendf(t.padding, "%s%q,", t.fields[i].prefix, placeholder(stored.Kind))
		}
	}
}

// checkUnaltered runs between loading and committing, since Doris would have dropped the values of
// a column that was renamed without a word. The task that takes over matches the table afresh.
func (t *target) checkUnaltered(ctx context.Context, db *catalog) error {
	now, err := db.columns(ctx, t.name)
	if err == nil && !slices.Equal(now, t.columns) {
		return fmt.Errorf("the columns of table %s were altered in Doris", t.name)
	}
	return err
}

// ColumnLimits implements sink.Store.
func (s *Sink) ColumnLimits(ctx context.Context, _ task.ID, table change.Table) (limits []unfit.Column, err error) {
	err = s.look(ctx, func(db *catalog) error {
		matched, err := db.match(ctx, &table, new(fault.Findings))
		for i := 0; i < len(table.Columns) && err == nil; i++ {
			limits = append(limits, (&writer{spec: s.spec, targets: []*target{matched}}).Limits(0, i))
		}
		return err
	})
	return limits, err
}
