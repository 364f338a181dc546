package pgsource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

// A leaf with more than this is not read, since the stream waits meanwhile. Its table is copied again.
const mostCheckedRows, mostCheckedBytes = 100_000, 64 << 20

// contentCheck accounts for a leaf that the catalog cannot: one that was attached, perhaps with rows,
// or whose new file may be from a TRUNCATE or from a time unlogged. It passes if the rows that a snapshot
// found there are exactly those that the log inserts into the leaf while the sink holds none of it.
//
// An audit makes it, and only the decoder uses it afterwards.
type contentCheck struct {
	table    int
	leaf     leaf
	snapshot snapshot
	found    digest
	// inserted is what the sink holds of the leaf, if exact is set.
	inserted digest
	exact    bool
}

// digest stands for a multiset of rows.
type digest struct{ rows, sum uint64 }

var digestSeed = maphash.MakeSeed()

func (d *digest) add(row change.Row) {
	d.rows++
	d.sum += maphash.Bytes(digestSeed, row)
}

var errTooLarge = errors.New("the leaf is too large to check")

// read takes the digest of the leaf's rows, in the transaction that read the catalog. It gives up the
// table's lock afterwards, since the audit may wait for another table next, and so deadlock with a migration.
func (c *contentCheck) read(ctx context.Context, conn *pg.Conn, r *relation, table *change.Table) error {
	if _, err := conn.Exec(ctx, "SAVEPOINT contents"); err != nil {
		return err
	}
	readErr := c.addRows(ctx, conn, r, table)
	_, err := conn.Exec(ctx, "ROLLBACK TO contents; RELEASE contents")
	return cmp.Or(readErr, err)
}

func (c *contentCheck) addRows(ctx context.Context, conn *pg.Conn, r *relation, table *change.Table) error {
	var bounds string
	err := conn.QueryRow(ctx, `SELECT coalesce(pg_get_partition_constraintdef($1), 'true')`, c.leaf.OID).Scan(&bounds)
	if err != nil {
		return err
	}
	// The role may have no privilege on the partition itself. The bounds spare the others a scan.
	rows := fmt.Sprintf("(SELECT %s FROM %s WHERE (%s) AND tableoid = %d LIMIT %d) r", selectList(table), r.from(), bounds, c.leaf.OID, mostCheckedRows+1)
	var count, size int64
	var sameTable bool
	err = conn.QueryRow(ctx, "SELECT count(*), coalesce(sum(pg_column_size(r.*)), 0), "+r.stillNamed()+" FROM "+rows).Scan(&count, &size, &sameTable)
	if err != nil {
		return err
	}
	if !sameTable {
		return fmt.Errorf("another table took the name %s while it was read", r.name())
	}
	if count > mostCheckedRows || size > mostCheckedBytes {
		return errTooLarge
	}
	return readRows(ctx, conn, table, "SELECT * FROM "+rows, nil, func(row change.Row, _ [][]byte) error {
		c.found.add(row)
		return nil
	})
}

// note takes in a change that the log has for the leaf. A nil check takes none.
func (c *contentCheck) note(xid uint32, op change.Op, row change.Row) {
	if c == nil || !c.snapshot.sees(xid) {
		return
	}
	switch op {
	case change.Insert:
		c.inserted.add(row)
	case change.Truncate:
		c.inserted, c.exact = digest{}, true
	default:
		c.exact = false
	}
}

// passed is the verdict, once the log has gone past the snapshot.
func (c *contentCheck) passed() bool { return c.exact && c.inserted == c.found }

func (c *contentCheck) doubt() *drift {
	if c.leaf.Attached != "" {
		return doubt(c.table, "partition "+c.leaf.Name+" was attached or rewritten, and may have rows that are not in the log")
	}
	return doubt(c.table, "it was rewritten, and may have been unlogged for a time")
}
