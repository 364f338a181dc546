package pgsource

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
)

// Between two audits anything may have happened to a table, and been undone again. It goes on in place
// only if these hold, and is otherwise copied again:
//
//   - Every write is in the log: it has stayed published, logged and attached (proof.go).
//   - No value changed without a write: no rewrite, and its types only gained labels or checks (proof.go).
//   - Rows that the catalog cannot account for are exactly those that the log inserts (contents.go).
//   - Each row in the log has the stored columns, key and enum labels (layout.go, labels.go).
//
// A constraint that was lifted for a time needs no proof. If a row broke it, the sink refuses that row
// while the table still counts as recently altered, which has it copied again too.

// comparison is a table's stored description and fingerprint beside the catalog.
type comparison struct {
	table       *change.Table
	before, now *tableShape
	catalog     *catalog
	relation    *relation
}

// doubt says what keeps the changes from being proven harmless, or nothing.
func (c *comparison) doubt() string {
	for _, proof := range []func() string{c.stayedPublished, c.stayedAttached, c.keptTypes, c.keptColumns, c.keptRows} {
		if why := proof(); why != "" {
			return why
		}
	}
	return ""
}

func (c *comparison) stayedPublished() string {
	if c.now.Membership != c.before.Membership || c.now.Exceptions != c.before.Exceptions {
		return "it may have been out of the publication for a time, or the publication's options changed"
	}
	var findings fault.Findings
	c.relation.checkIdentity(&findings)
	if len(findings) > 0 {
		return findings[0].Message
	}
	return ""
}

func (c *comparison) stayedAttached() string {
	for oid, before := range c.before.Branches {
		if now, exists := c.relation.branches[oid]; exists && now.Attached != before {
			return "partition " + now.Name + " was detached and attached again"
		}
	}
	for _, l := range c.relation.leaves {
		if before, known := c.before.Leaves[l.OID]; known && before.Attached != l.Attached {
			return "partition " + l.Name + " was detached and attached again"
		}
	}
	for oid, before := range c.before.Leaves {
		if _, kept := c.now.Leaves[oid]; !kept && before.Written {
			return "one of its partitions was detached or dropped"
		}
	}
	return ""
}

// keptTypes lets a type gain facts, which are labels and checks, and lose none.
func (c *comparison) keptTypes() string {
	for oid, now := range c.now.Types {
		if !containsAll(now, c.before.Types[oid]) {
			return "the definition of type " + c.catalog.typeName(oid) + " changed"
		}
	}
	if !c.catalog.sameFields(c.table) {
		return "the fields of one of its composite types changed"
	}
	// A new label or field may have had another name when a row was written. The values themselves
	// show that only where they are plain labels.
	for _, column := range c.relation.columns {
		if c.catalog.labelsOf(column.TypeOID) != nil {
			continue
		}
		for _, oid := range c.catalog.typesIn(column.TypeOID) {
			if !containsAll(c.before.Types[oid], digests(c.catalog.types[oid].Members)) {
				return "type " + c.catalog.typeName(oid) + ", which is part of column " + column.Name + ", is new or was extended"
			}
		}
	}
	return ""
}

func containsAll(set, wanted []string) bool {
	if slices.Equal(set, wanted) {
		return true
	}
	sorted := slices.Sorted(slices.Values(set))
	return !slices.ContainsFunc(wanted, func(item string) bool {
		_, found := slices.BinarySearch(sorted, item)
		return !found
	})
}

// keptColumns lets columns be renamed and widened, and be either added or dropped.
func (c *comparison) keptColumns() string {
	for i, now := range c.now.Columns {
		name, was := c.relation.columns[i].Name, c.origin(now.Number)
		switch {
		case was < 0 && now.Generated != "":
			return "the generated column " + name + " was added"
		case was < 0:
		case now.Generated != c.before.Columns[was].Generated, now.Expression != c.before.Columns[was].Expression:
			return "the expression of the generated column " + name + " changed"
		case !sameText(c.before.Columns[was].Type, now.Type):
			return "the type of column " + name + " changed"
		case now.Collation != c.before.Columns[was].Collation:
			return "the collation of column " + name + " changed"
		}
	}
	// The log gives a row's columns by position, which identifies them only if none can have replaced another.
	added := c.added()
	dropped := len(c.before.Columns) + added - len(c.now.Columns)
	made := int(c.now.Numbered - c.before.Numbered)
	if added > 0 && made > added || dropped > 0 && made > 0 {
		return "columns were both dropped and added"
	}
	return ""
}

// origin returns the index that a column had before, or -1 if it is new.
func (c *comparison) origin(number int16) int {
	return slices.IndexFunc(c.before.Columns, func(column columnShape) bool { return column.Number == number })
}

func (c *comparison) added() (columns int) {
	for _, column := range c.now.Columns {
		if c.origin(column.Number) < 0 {
			columns++
		}
	}
	return columns
}

// sameText reports whether a change between two types that needs no rewrite leaves each value's text alone.
func sameText(before, after uint32) bool {
	plain := []uint32{pgtype.TextOID, pgtype.VarcharOID}
	return before == after || slices.Contains(plain, before) && slices.Contains(plain, after)
}

// keptRows covers the files that the catalog alone has to explain. Any other new file has its
// contents checked against the log.
func (c *comparison) keptRows() string {
	const rewritten = "a column was added or altered and the table rewritten, as by ALTER COLUMN TYPE ... USING or a volatile default"
	for _, l := range c.relation.leaves {
		before, known := c.before.Leaves[l.OID]
		switch {
		case known && before.File != l.File && c.added() > 0:
			// Any rewrite forgets the value that a new column has in older rows.
			return rewritten
		case c.accountsFor(l):
		case known && before.Written && c.now.Stamp != c.before.Stamp:
			return rewritten
		case !c.relation.describes(c.table):
			return "its columns changed together with the rows of " + l.Name
		}
	}
	return ""
}

// accountsFor reports whether the catalog proves that every row in a leaf's file was either copied or logged.
func (c *comparison) accountsFor(l leaf) bool {
	before, known := c.before.Leaves[l.OID]
	switch {
	case !known:
		return l.File == l.OID && c.alwaysAttached(l)
	case before.File == 0:
		return false
	case before.File == l.File:
		return true
	case before.Toast != 0 && before.Toast == l.Toast:
		// VACUUM FULL, CLUSTER, SET TABLESPACE and TRUNCATE keep the TOAST table. A rewrite by
		// ALTER TABLE, such as SET UNLOGGED, makes another.
		return true
	default:
		// PostgreSQL refuses SET UNLOGGED for a table that a publication lists, and any other
		// rewrite that changes values updates a column.
		return c.relation.Listed && !c.relation.Partitioned && c.now.Stamp == c.before.Stamp
	}
}

// alwaysAttached reports whether a new leaf has been part of the table for all its life.
func (c *comparison) alwaysAttached(l leaf) bool {
	return l.BornAttached && !slices.ContainsFunc(c.relation.branchesAbove(l), func(branch leaf) bool {
		_, known := c.before.Branches[branch.OID]
		return !known && !branch.BornAttached
	})
}
