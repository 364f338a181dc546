package clickhouse

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink/check"
)

const (
	versionColumn = "_baton_version"
	// removedColumn is the delete mark of a table that keeps deleted rows. There change.DeletedColumn,
	// which is the mark of any other, is a column like the rest.
	removedColumn = "_baton_removed"
	// versionIndex lets each insert make sure, without reading the table, that its versions are the highest.
	versionIndex = "_baton_versions"
)

// table is a table as ClickHouse has it.
type table struct {
	name, engine, sortingKey string
	// version and mark are the columns that a ReplacingMergeTree names, and are empty for any other engine.
	version, mark string
	columns       []column
}

type column struct {
	columnType
	name, spelledType, comment string
	// defaultKind is DEFAULT, MATERIALIZED or the like, and defaultSQL its expression.
	defaultKind, defaultSQL string
	inKey, inPartitionKey   bool
}

func (c column) quoted() string { return ident(c.name) }

// writable reports whether an insert can set the column, and a query read what it was set to.
func (c column) writable() bool { return c.defaultKind == "" || c.defaultKind == "DEFAULT" }

var replacing = regexp.MustCompile(`^ReplacingMergeTree\((\w+), (\w+)\)`)

// describe returns those of the named tables that exist.
func (c *client) describe(ctx context.Context, names ...string) (map[string]*table, error) {
	among := " IN (" + list(append([]string{""}, names...), literal) + ")" // a list cannot be empty
	rows, err := c.query(ctx, "FROM system.tables WHERE database = currentDatabase() AND name"+among, "name", "engine", "engine_full", "sorting_key")
	if err != nil {
		return nil, err
	}
	tables := map[string]*table{}
	for _, row := range rows {
		t := &table{name: row[0], engine: row[1], sortingKey: row[3]}
		if parameters := replacing.FindStringSubmatch(row[2]); parameters != nil {
			t.version, t.mark = parameters[1], parameters[2]
		}
		tables[t.name] = t
	}
	rows, err = c.query(ctx, "FROM system.columns WHERE database = currentDatabase() AND table"+among+" ORDER BY position",
		"table", "name", "type", "comment", "default_kind", "default_expression", "is_in_sorting_key", "is_in_partition_key")
	for _, row := range rows {
		if t := tables[row[0]]; t != nil {
			t.columns = append(t.columns, column{
				columnType: parseType(row[2]), name: row[1], spelledType: row[2], comment: row[3],
				defaultKind: row[4], defaultSQL: row[5], inKey: row[6] == "1", inPartitionKey: row[7] == "1",
			})
		}
	}
	return tables, err
}

func namesOf(tables []change.Table) []string {
	names := make([]string, len(tables))
	for i := range tables {
		names[i] = tables[i].Name.Name
	}
	return names
}

func (t *table) quoted() string { return ident(t.name) }

// column returns nil if the table has none of that name.
func (t *table) column(name string) *column {
	if at := slices.IndexFunc(t.columns, func(c column) bool { return c.name == name }); at >= 0 {
		return &t.columns[at]
	}
	return nil
}

// ordinary returns the columns other than the version and the delete mark.
func (t *table) ordinary() []column {
	return slices.DeleteFunc(slices.Clone(t.columns), func(c column) bool { return c.name == t.version || c.name == t.mark })
}

// current selects the table's rows in a scope: the latest version of each, unless that is marked as deleted.
func (t *table) current(scope change.Scope) string {
	return "FROM " + t.quoted() + " FINAL WHERE " + scope.Condition(literal)
}

// stored lists the columns of a source's table that ClickHouse gets.
func stored(source *change.Table) (columns []int) {
	for i, c := range source.Columns {
		if !c.Absent {
			columns = append(columns, i)
		}
	}
	return columns
}

// plannedColumns returns the columns that Baton makes for a source's.
func plannedColumns(source *change.Table) (columns []column) {
	for _, i := range stored(source) {
		wanted := typeFor(source, i)
		columns = append(columns, column{columnType: wanted, name: source.Columns[i].Name, spelledType: wanted.String()})
	}
	return columns
}

func (c column) definition() string {
	return strings.TrimSpace(strings.Join([]string{c.quoted(), c.spelledType, c.defaultKind, c.defaultSQL}, " "))
}

// createStatement makes a table for a source's under a name.
func createStatement(name string, source *change.Table) string {
	mark := change.DeletedColumn
	if source.ColumnIndex(mark) >= 0 {
		mark = removedColumn
	}
	columns := fmt.Sprintf("%s, %s UInt64, %s UInt8", list(plannedColumns(source), column.definition), versionColumn, mark)
	return defineTable(name, columns, versionColumn, mark, source)
}

// defineTable makes a table with a source's key. Its inserts are synced to disk, as they must be before the checkpoint passes them.
func defineTable(name, columns, version, mark string, source *change.Table) string {
	key := list(source.Key, func(i int) string { return ident(source.Columns[i].Name) })
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s, INDEX %s) ENGINE = ReplacingMergeTree(%s, %s) ORDER BY (%s) SETTINGS fsync_after_insert = 1, fsync_part_directory = 1",
		ident(name), columns, indexOn(version), version, mark, key)
}

func indexOn(version string) string {
	return versionIndex + " " + version + " TYPE minmax GRANULARITY 1024"
}

// keyIsColumns matches a sorting key that has no expressions.
var keyIsColumns = regexp.MustCompile("^\\(?((\\w+|`(\\\\.|[^`\\\\])*`)( DESC)?(, )?)+\\)?$")

// unusable says why a table could not keep one version of each of the source's rows, or nothing.
func (t *table) unusable(source *change.Table) string {
	if t.version == "" {
		return "is a " + t.engine + ", and not a ReplacingMergeTree with a version and a delete mark"
	}
	if t.column(t.version).spelledType != "UInt64" || source.ColumnIndex(t.version) >= 0 || source.ColumnIndex(t.mark) >= 0 {
		return "needs a version of type UInt64 and a delete mark that are not columns of the source"
	}
	keyColumns := 0
	for _, c := range t.columns {
		if c.inPartitionKey && !c.inKey {
			return "is partitioned by " + c.name + ", which can differ between the versions of a row"
		}
		if c.inKey && !slices.Contains(source.Key, source.ColumnIndex(c.name)) {
			return "has " + c.name + " in its sorting key, which is not in the source's key"
		} else if c.inKey {
			keyColumns++
		}
	}
	if keyColumns != len(source.Key) || !keyIsColumns.MatchString(t.sortingKey) {
		return "is not sorted by the columns of the source's key"
	}
	return ""
}

func (t *table) described(source *change.Table) *check.Table {
	described := &check.Table{
		Name:  t.name,
		Skips: func(from change.Column, _ int) bool { return from.Absent },
		Holds: func(from change.Column, to int) bool {
			return t.columns[to].writable() && t.columns[to].holds(source, source.ColumnIndex(from.Name))
		},
		Fix: func(flaw check.Flaw, from change.Column, _ int) fault.Remedy {
			if flaw != check.Lacking && flaw != check.Inexact {
				return fault.Remedy{}
			}
			wanted := typeFor(source, source.ColumnIndex(from.Name))
			return fault.Remedyf("make %s an ordinary column of type %s; if the job has written to the table, then %s", from.Name, wanted, fault.ResyncTable(fault.Sink, source.Name))
		},
	}
	for _, c := range t.columns {
		described.Columns = append(described.Columns, check.Column{Name: c.name, Type: c.spelledType, Generated: !c.writable()})
	}
	return described
}

// check reports whatever would keep the table from staying equal to the source's.
func (t *table) check(source *change.Table, findings *fault.Findings) {
	if why := t.unusable(source); why != "" {
		findings.Problemf("drop it and let Baton make it, or make it again like this: "+createStatement(t.name, source), "sink table %s %s", t.name, why)
		return
	}
	t.described(source).Match(source, findings)
}
