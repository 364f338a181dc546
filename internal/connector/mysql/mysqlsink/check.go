package mysqlsink

import (
	"regexp"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/check"
)

// check reports whatever would keep the table from holding the source's rows exactly.
func (t *sinkTable) check(findings *fault.Findings, source *change.Table) {
	if t.checkWritable(findings); t.engine != "" {
		t.checkColumns(findings, source)
	}
}

// checkWritable reports what is wrong with the table whatever its columns.
func (t *sinkTable) checkWritable(findings *fault.Findings) {
	if t.engine == "" {
		findings.Problemf("give the table another name with the job's `rename`, or drop the view if nothing needs it", "%s is a view in the sink", t.name)
		return
	}
	if !t.transactional {
		fix := fault.Remedyf("convert it to InnoDB, which blocks its writers while it is rewritten")
		if t.empty {
			fix = t.alterFix("ENGINE = InnoDB")
		}
		findings.Problem(fix, "sink table %s uses %s, which has no transactions", t.name, t.engine).
			Among("these sink tables use "+t.engine+", which has no transactions", t.name)
	}
	for _, trigger := range t.triggers {
		findings.Problemf("drop it with DROP TRIGGER if nothing needs it, or exclude the table", "sink table %s has the trigger %s, which would fire on replicated rows", t.name, trigger).
			Among(sink.TriggersWouldFire, trigger+" of "+t.name)
	}
}

func (t *sinkTable) checkColumns(findings *fault.Findings, source *change.Table) {
	t.described(source).Match(source, findings)
	for i := range source.Columns {
		t.checkColumn(findings, source, i)
	}
	if len(source.Key) > 0 && t.keyIndex(source) == nil {
		columns := mysqlconn.ColumnList(source, source.Key)
		fix := fault.Remedyf("give it one on (%s), with types that can be indexed whole; or drop the table and let Baton make it", columns)
		if t.empty && t.canIndex(source) {
			fix = t.alterFix("ADD UNIQUE (" + columns + ")")
		}
		findings.Problem(fix, "sink table %s has no unique index on the whole of the source's key", t.name).
			Among("these sink tables have no unique index on the whole of the source's key", t.name)
	}
}

// alterFix fails soon if the table is in use, so that its readers do not queue behind it.
func (t *sinkTable) alterFix(clause string) fault.Remedy {
	return fault.Sink.Run("SET SESSION lock_wait_timeout = 2", "ALTER TABLE "+mysqlconn.Ident(t.name)+" "+clause)
}

// canIndex reports whether the table has the columns of the source's key, and they surely fit in one index.
func (t *sinkTable) canIndex(source *change.Table) bool {
	const widestOther = 32 // bytes
	bytes := 0
	for _, i := range source.Key {
		column := t.column(source.Columns[i].Name)
		if column == nil || column.dataType == "json" || isLong(column.dataType) {
			return false
		}
		bytes += max(column.size*bytesPerRune, widestOther)
	}
	return bytes <= maxKeyBytes
}

func (t *sinkTable) described(source *change.Table) *check.Table {
	described := &check.Table{
		Name: t.name, FoldsCase: true,
		Holds: func(from change.Column, to int) bool { return t.columns[to].holds(from, source.Engine == change.MySQL) },
		Skips: func(from change.Column, to int) bool {
			return to < 0 && from.Absent || to >= 0 && t.columns[to].generated && !isStored(from)
		},
	}
	for _, c := range t.columns {
		described.Columns = append(described.Columns, check.Column{
			Name: c.name, Type: c.fullType, Generated: c.generated, Required: c.notNull && !c.hasDefault && !c.counter,
		})
	}
	return described
}

// checkColumn has the rules that only MySQL needs.
func (t *sinkTable) checkColumn(findings *fault.Findings, source *change.Table, index int) {
	column := source.Columns[index]
	found := t.column(column.Name)
	switch {
	case found == nil:
	case found.counter && !column.NotNull:
		findings.Problemf(check.ChangeColumn, "column %s of sink table %s is AUTO_INCREMENT, which would turn the source's NULLs into numbers", column.Name, t.name)
	case slices.Contains(source.Key, index) && !found.tellsApart(column, source.Engine == change.MySQL):
		findings.Problemf(check.ChangeColumn, "column %s of sink table %s is in the key, and its collation %s takes keys for equal that differ in the source",
			column.Name, t.name, found.collation)
	}
}

// keyIndex returns the unique index that serves as the source's key.
func (t *sinkTable) keyIndex(source *change.Table) *sinkIndex {
	for _, index := range t.indexes {
		missing := func(column int) bool {
			return !slices.ContainsFunc(index.columns, func(name string) bool { return strings.EqualFold(name, source.Columns[column].Name) })
		}
		// Only a MySQL source can itself have a key on a prefix.
		if index.unique && (!index.prefix || source.Engine == change.MySQL) &&
			len(index.columns) == len(source.Key) && !slices.ContainsFunc(source.Key, missing) {
			return index
		}
	}
	return nil
}

// constrained reports whether rows with different keys can clash.
func (t *sinkTable) constrained(source *change.Table) bool {
	key := t.keyIndex(source)
	// A column that only the sink has, and that it numbers itself, keeps any two rows apart.
	numbered := func(name string) bool {
		column := t.column(name)
		return column != nil && column.counter && !hasColumn(source, name)
	}
	return slices.ContainsFunc(t.indexes, func(index *sinkIndex) bool {
		return index.unique && index != key && !slices.ContainsFunc(index.columns, numbered)
	})
}

// hasColumn compares names as the server does.
func hasColumn(table *change.Table, name string) bool {
	return slices.ContainsFunc(table.Columns, func(c change.Column) bool { return strings.EqualFold(c.Name, name) })
}

var spellings = regexp.MustCompile(`^((?:tiny|small|medium|big)?int|year)\(\d+\)| ?/\*M?!\d+ [\w =]+\*/$`)

// plainType drops what MySQL and MariaDB spell differently in the same type.
func plainType(sqlType string) string {
	return strings.Replace(spellings.ReplaceAllString(sqlType, "$1"), "geomcollection", "geometrycollection", 1)
}

func sameType(a, b string) bool { return plainType(a) == plainType(b) }

// holds reports whether the column keeps each value of the source's exactly, or else refuses it.
func (c *sinkColumn) holds(source change.Column, sameEngine bool) bool {
	if source.Declared != "" && sameType(c.fullType, source.Declared) {
		return true
	}
	if sameEngine && source.Declared == "" && sameType(c.fullType, source.Native.Type) {
		return true
	}
	if !sameEngine && c.chosenLimits(source) != nil {
		return true
	}
	wanted := source.Type
	if wanted.Kind == change.Decimal {
		wanted.Size, wanted.Scale = decimalFor(wanted)
	}
	return c.logical(wanted.Kind).Holds(wanted)
}

var integerBits = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}

// logical returns the column's type. Some stand for several kinds, and then wanted decides. Those
// that pad, trim or reinterpret what they are given (char, binary, bit, enum, set, year) are Other.
func (c *sinkColumn) logical(wanted change.Kind) change.Type {
	either := func(usual, other change.Kind) change.Type {
		if wanted == other {
			usual = other
		}
		return change.Type{Kind: usual, Scale: c.scale}
	}
	switch c.dataType {
	case "tinyint", "smallint", "mediumint", "int", "bigint":
		return either(change.Int, change.Bool)
	case "decimal":
		return change.Type{Kind: change.Decimal, Size: c.size, Scale: c.scale}
	case "float", "double":
		if c.roundsFloats() {
			break
		}
		return change.Type{Kind: change.Float, Size: map[string]int{"float": 32, "double": 64}[c.dataType]}
	case "varchar", "tinytext", "text", "mediumtext", "longtext":
		return change.Type{Kind: change.Text}
	case "varbinary", "tinyblob", "blob", "mediumblob", "longblob":
		return change.Type{Kind: change.Bytes}
	case "char", "uuid":
		return either(change.Other, change.UUID)
	case "json":
		return change.Type{Kind: change.JSON}
	case "date":
		return change.Type{Kind: change.Date}
	case "datetime":
		return either(change.Timestamp, change.Instant)
	case "timestamp":
		return change.Type{Kind: change.Instant, Scale: c.scale}
	case "time":
		return either(change.Duration, change.Time)
	}
	return change.Type{Kind: change.Other}
}

// tellsApart reports whether values that differ in the source differ in the column.
func (c *sinkColumn) tellsApart(source change.Column, sameEngine bool) bool {
	hasText := slices.Contains([]change.Kind{change.Text, change.JSON, change.Other}, source.Type.Kind)
	return c.collation == "" || !hasText || sameEngine && c.collation == source.Native.Collation ||
		strings.HasSuffix(c.collation, "_0900_bin") || strings.HasSuffix(c.collation, "_nopad_bin")
}
