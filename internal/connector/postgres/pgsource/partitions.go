package pgsource

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/source"
)

// leaf is a table that holds rows: a job's table itself, or one of its partitions. A partition that
// is itself partitioned, a branch, is described in the same way.
type leaf struct {
	Root, Parent uint32
	OID          uint32
	Name         string // in SQL
	Branch       bool
	File, Toast  uint32
	Attached     string // changes if it is detached and attached again
	// BornAttached means that it was created as a partition, and has never been detached.
	BornAttached bool
	Columns      []string // a partition's, in its own order
	Logged       bool     // its changes are in the log
	Full         bool     // REPLICA IDENTITY FULL
	Identity     []string // otherwise, the columns of its replica identity
}

// partitionTree is the table root and all its partitions. Unlike pg_partition_tree it takes no lock.
// A partition is no part of its table once DETACH CONCURRENTLY has begun, even if that never finishes.
const partitionTree = `
	WITH RECURSIVE tree(root, oid, relkind) AS (
		SELECT oid, oid, relkind FROM pg_class WHERE oid = ANY($1)
		UNION ALL
		SELECT root, c.oid, c.relkind FROM tree JOIN pg_inherits ON inhparent = tree.oid JOIN pg_class c ON c.oid = inhrelid
		WHERE tree.relkind = 'p' AND NOT inhdetachpending)`

// readPartitions gives the relations their leaves and branches.
func readPartitions(ctx context.Context, conn *pg.Conn, oids []uint32, relations map[uint32]*relation) error {
	// ATTACH updates the catalog rows of a table's own columns, but not those of its system columns.
	// A row's cmin is overwritten by an update that is still open or was rolled back, which sets its xmax.
	parts, err := pg.Collect[leaf](ctx, conn, partitionTree+`
		SELECT root, coalesce(i.inhparent, 0), c.oid, c.oid::regclass::text, c.relkind = 'p', c.relfilenode, c.reltoastrelid,
		       coalesce(i.xmin::text, ''),
		       c.relispartition AND EXISTS (
		           SELECT FROM pg_attribute born JOIN pg_attribute a USING (attrelid)
		           WHERE attrelid = c.oid AND born.attnum = -1 AND born.xmin = i.xmin
		             AND a.attnum > 0 AND NOT a.attisdropped AND a.xmin = born.xmin AND a.cmin = born.cmin AND a.xmax = '0'),
		       ARRAY(SELECT attname::text FROM pg_attribute
		             WHERE c.relispartition AND attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
		       c.relkind = 'r' AND c.relpersistence = 'p', c.relreplident = 'f',
		       `+indexColumns("indisprimary AND c.relreplident = 'd' OR indisreplident AND c.relreplident = 'i'")+`
		FROM tree JOIN pg_class c USING (oid) LEFT JOIN pg_inherits i ON i.inhrelid = c.oid AND c.relispartition
		WHERE c.relkind <> 'p' OR c.oid <> root ORDER BY c.oid`, oids)
	for _, part := range parts {
		switch r := relations[part.Root]; {
		case r == nil:
		case part.Branch:
			r.branches[part.OID] = part
		default:
			r.leaves = append(r.leaves, part)
		}
	}
	return err
}

// branchesAbove lists the partitions between a leaf and the table.
func (r *relation) branchesAbove(l leaf) (above []leaf) {
	for branch, found := r.branches[l.Parent]; found; branch, found = r.branches[branch.Parent] {
		above = append(above, branch)
	}
	return above
}

// orderOf returns the table's column numbers in a partition's order, or nil if that is the table's own.
func (r *relation) orderOf(l leaf) (order []int16) {
	for _, name := range l.Columns {
		at := slices.IndexFunc(r.columns, func(c pg.Column) bool { return c.Name == name })
		if at >= 0 {
			order = append(order, r.columns[at].Number)
		}
	}
	if slices.IsSorted(order) {
		return nil
	}
	return order
}

// partitions lists the OIDs of a partitioned table's leaves, in order.
func (r *relation) partitions() (oids []uint32) {
	if !r.Partitioned {
		return nil
	}
	for _, l := range r.leaves {
		oids = append(oids, l.OID)
	}
	return oids
}

// covered reports whether truncating these leaves empties the table in the sink.
func (t *tableShape) covered(truncated []uint32) bool {
	for oid, l := range t.Leaves {
		if l.Written && !slices.Contains(truncated, oid) {
			return false
		}
	}
	return true
}

// A copy reads only the partitions that its table was described with, and the rows of later ones come
// from the log. Otherwise one that came and went during the copy would leave its rows in the sink.

// requireSamePartitions makes sure that no partition is older than a copy's start position, but unknown to it.
func requireSamePartitions(ctx context.Context, conn *pg.Conn, tables []change.Table) error {
	relations, err := unchangedRelations(ctx, conn, tables)
	if err != nil {
		return err
	}
	for i, r := range relations {
		if !r.isStill(&tables[i]) {
			return source.ErrChanged
		}
	}
	return nil
}

// confine limits what a copy reads of a relation to the table's partitions. An exact copy stands for
// the whole table at one instant, so it cannot leave any to the log.
func (r *relation) confine(table *change.Table, exact bool) error {
	switch {
	case table.OID == 0:
	case table.OID != r.OID, exact && !r.isStill(table):
		return source.ErrChanged
	case r.Partitioned:
		r.condition = inLeaves(slices.Values(table.Partitions))
	}
	return nil
}

func inLeaves(oids iter.Seq[uint32]) string {
	var list []string
	for oid := range oids {
		list = append(list, fmt.Sprint(oid))
	}
	return "tableoid = ANY('{" + strings.Join(list, ",") + "}'::oid[])"
}
