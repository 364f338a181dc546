package postgres

import (
	"context"
	"maps"
	"slices"

	"github.com/baton-cdc/baton/internal/pg"
)

// followLeaves takes note of new partitions, and says why the table has to be copied again if it has.
func (t *tableShape) followLeaves(ctx context.Context, conn *pg.Conn, r *relation) (doubt string, err error) {
	leaves := map[uint32]leafShape{}
	for _, l := range r.leaves {
		before, known := t.Leaves[l.OID]
		switch {
		case !known:
			if filled, err := attachedWithRows(ctx, conn, r, l); err != nil || filled {
				return "partition " + l.Name + " was attached with rows in it", err
			}
			before = leafShape{File: l.File, Attached: l.Attached}
		case before.Attached != l.Attached:
			return "partition " + l.Name + " was detached and attached again", nil
		case before.File != l.File && r.Stamp != t.Stamp:
			// VACUUM FULL and TRUNCATE give a new file too, but leave the columns' catalog rows alone.
			return "a column was added or altered and the table rewritten, as by ALTER COLUMN TYPE ... USING or a volatile default", nil
		}
		leaves[l.OID] = before
	}
	for oid, before := range t.Leaves {
		if _, kept := leaves[oid]; !kept && before.Written {
			return "one of its partitions was detached or dropped", nil
		}
	}
	t.Leaves = leaves
	return "", nil
}

// filesOf returns the leaves with the files that they have now.
func (t *tableShape) filesOf(r *relation) map[uint32]leafShape {
	leaves := maps.Clone(t.Leaves)
	for _, l := range r.leaves {
		leaves[l.OID] = leafShape{File: l.File, Attached: l.Attached, Written: t.Leaves[l.OID].Written}
	}
	return leaves
}

// attachedWithRows reports whether a new partition has rows from before it became one, which the log lacks.
func attachedWithRows(ctx context.Context, conn *pg.Conn, r *relation, l leaf) (filled bool, err error) {
	var (
		bornAttached, sameTransaction bool
		xid, bounds                   string
		command                       int64
	)
	// ATTACH updates the catalog rows of a table's own columns, but not those of its system columns.
	err = conn.QueryRow(ctx, `
		SELECT i.xmin = born.xmin AND EXISTS (
		           SELECT FROM pg_attribute a WHERE a.attrelid = $1 AND a.attnum > 0 AND a.xmin = born.xmin AND a.cmin::text = born.cmin::text),
		       i.xmin = born.xmin, i.xmin::text, i.cmin::text::int8, coalesce(pg_get_partition_constraintdef($1), 'true')
		FROM pg_inherits i, pg_attribute born WHERE i.inhrelid = $1 AND born.attrelid = $1 AND born.attnum = -1`, l.OID).
		Scan(&bornAttached, &sameTransaction, &xid, &command, &bounds)
	if err != nil || bornAttached {
		return false, err
	}
	err = conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM `+r.from()+` WHERE (`+bounds+`) AND tableoid = $1
		AND (NOT $4 AND age(xmin) > age($2::text::xid) OR xmin = $2::text::xid AND cmin::text::int8 < $3))`,
		l.OID, xid, command, sameTransaction).Scan(&filled)
	return filled, err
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
