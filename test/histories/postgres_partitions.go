package histories

import (
	"fmt"
	"slices"
)

func isPartitioned(t *table) bool { return t.Partitioned }

func isPartition(t *table) bool { return !t.isRoot() }

func (s span) bound() string { return fmt.Sprintf("FOR VALUES FROM (%d) TO (%d)", s.low, s.high) }

// freeIDs returns ids of the parent's that no partition has. If there are none, the server will refuse them.
func freeIDs(a *author, parent *table, width int) span {
	low := a.idsOf(parent).low
	for slices.ContainsFunc(parent.partitions, func(p *table) bool { return p.ids.low < low+width && low < p.ids.high }) {
		low += leafSpan
	}
	return span{low, low + width}
}

// heldIDs covers the ids of a table and of all its partitions.
func heldIDs(a *author, t *table) span {
	ids := a.idsOf(t)
	for _, partition := range t.partitions {
		held := heldIDs(a, partition)
		ids = span{min(ids.low, held.low), max(ids.high, held.high)}
	}
	return ids
}

// identifyLeaf gives a new partition the identity that it needs, if its parent has no key to hand down.
func identifyLeaf(a *author, parent *table, name string) []string {
	if parent.primaryKey().Name != "" && a.percent(85) {
		return nil
	}
	return []string{"ALTER TABLE " + name + " REPLICA IDENTITY FULL"}
}

func createPartition(a *author, parent *table) edit {
	name := parent.sibling(a.fresh("p"))
	create := fmt.Sprintf("CREATE TABLE %s PARTITION OF %s ", name, parent)
	var statements []string
	leaf := name
	switch {
	case parent.isRoot() && a.percent(30):
		ids := freeIDs(a, parent, 3*leafSpan)
		leaf = parent.sibling(a.fresh("p"))
		statements = []string{
			create + ids.bound() + " PARTITION BY RANGE (" + parent.id() + ")",
			fmt.Sprintf("CREATE TABLE %s PARTITION OF %s %s", leaf, name, span{ids.low, ids.low + leafSpan}.bound()),
		}
	case parent.isRoot() && a.percent(15):
		statements = []string{create + "DEFAULT"}
	default:
		statements = []string{create + freeIDs(a, parent, leafSpan).bound()}
	}
	return do(append(statements, identifyLeaf(a, parent, leaf)...)...).undoneBy("DROP TABLE " + name)
}

// loadAndAttach fills a new table before it becomes a partition.
func loadAndAttach(a *author, parent *table) edit {
	name, ids := parent.sibling(a.fresh("p")), freeIDs(a, parent, leafSpan)
	statements := []string{fmt.Sprintf("CREATE TABLE %s (LIKE %s INCLUDING ALL)", name, parent)}
	if last := parent.Columns[len(parent.Columns)-1]; a.percent(25) {
		// The partition's columns then have other numbers and another order than its parent's.
		moved := pick(a.Rand, filter(parent.Columns, func(c column) bool { return c.Name != last.Name && isLoose(parent, c) }))
		statements = append(statements, fmt.Sprintf("ALTER TABLE %s DROP %s, ADD %[2]s %s", name, moved.Name, moved.Type))
	}
	statements = append(statements, identifyLeaf(a, parent, name)...)
	insert := a.insertLike(name, parent, ids)
	load := pick(a.Rand, [][]string{
		{insert},
		{insert},
		{"SAVEPOINT load", insert, "RELEASE SAVEPOINT load"},
		{"DO $$ BEGIN " + insert + "; EXCEPTION WHEN division_by_zero THEN NULL; END $$"},
	})
	statements = append(append(statements, load...), alter(parent, "ATTACH PARTITION %s %s", name, ids.bound()))
	return edit{do: statements, undo: []string{alter(parent, "DETACH PARTITION %s", name)}, atomic: len(load) > 1}
}

var postgresPartitions = []change{
	onTable("create a partition", isPartitioned, createPartition),
	onTable("load a table and attach it", isPartitioned, loadAndAttach),
	onTable("attach a table", (*table).isRoot, func(a *author, t *table) edit {
		parent := a.table(func(other *table) bool { return other.isRoot() && other.Partitioned && other != t })
		if parent == nil {
			return edit{}
		}
		return do(alter(parent, "ATTACH PARTITION %s %s", t, heldIDs(a, t).bound())).undoneBy(alter(parent, "DETACH PARTITION %s", t))
	}),
	onTable("detach a partition", isPartition, func(a *author, t *table) edit {
		a.idsOf(t) // it keeps them
		return do(alter(t.parent, "DETACH PARTITION %s", t)).undoneBy(alter(t.parent, "ATTACH PARTITION %s %s", t, t.Bound))
	}),
	onTable("move a partition to another table", isPartition, func(a *author, t *table) edit {
		parent := a.table(func(other *table) bool { return other.isRoot() && other.Partitioned && other != t.parent })
		if parent == nil {
			return edit{}
		}
		return do(alter(t.parent, "DETACH PARTITION %s", t), alter(parent, "ATTACH PARTITION %s %s", t, t.Bound))
	}),
	onTable("partition a table", (*table).isPlain, func(a *author, t *table) edit {
		old := a.fresh("p")
		return do(alter(t, "RENAME TO %s", old),
			fmt.Sprintf("CREATE TABLE %s (LIKE %s INCLUDING ALL) PARTITION BY RANGE (%s)", t, t.sibling(old), t.id()),
			alter(t, "ATTACH PARTITION %s %s", t.sibling(old), a.idsOf(t).bound()))
	}),
	onTable("drop a partition", isPartition, func(_ *author, t *table) edit {
		return do("DROP TABLE " + t.String()).undoneBy(fmt.Sprintf("CREATE TABLE %s PARTITION OF %s %s", t, t.parent, t.Bound))
	}),
	onTable("truncate a partition", isPartition, func(_ *author, t *table) edit { return do("TRUNCATE " + t.String()) }),
}
