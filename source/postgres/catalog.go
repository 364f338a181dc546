package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/internal/pg"
	"github.com/baton-cdc/baton/source"
)

// catalog is what the source says, at one moment, about some tables and their publication.
type catalog struct {
	publication publication
	relations   map[uint32]*relation
	types       map[uint32]pg.UserType
}

// relation is a table, which may be partitioned.
type relation struct {
	relationRow
	columns []pg.Column
	leaves  []leaf // the table itself, or its partitions
}

type relationRow struct {
	OID           uint32
	Schema, Table string
	Partitioned   bool
	// Key is the replica identity's index, or else a primary key that is not deferrable: under a
	// deferrable one, two rows can share a key in the middle of a transaction.
	Key []string
	// Stamp changes with any change to the catalog's rows for the columns.
	Stamp string
	// Membership identifies what puts the table in the publication; empty if nothing does.
	Membership string
	Filtered   bool // the publication has a row filter or column list for it
	// Numbered is how many columns it has ever had.
	Numbered int16
	Uniques  map[string]string // a fingerprint of each unique index or exclusion constraint, by name
}

// leaf is a table that holds rows.
type leaf struct {
	Root     uint32
	OID      uint32
	Name     string // in SQL
	File     uint32
	Attached string   // changes if it is detached and attached again
	Logged   bool     // its changes are in the log
	Full     bool     // REPLICA IDENTITY FULL
	Identity []string // otherwise, the columns of its replica identity
}

func (r *relation) name() change.Name { return change.Name{Schema: r.Schema, Name: r.Table} }

// from spells the table so that it includes its partitions, but not its heirs.
func (r *relation) from() string {
	if r.Partitioned {
		return pg.Qualified(r.name())
	}
	return "ONLY " + pg.Qualified(r.name())
}

func (r *relation) column(name string) *pg.Column {
	return &r.columns[slices.IndexFunc(r.columns, func(c pg.Column) bool { return c.Name == name })]
}

// describes reports whether the relation still has the table's columns and key.
func (r *relation) describes(table *change.Table) bool {
	return slices.EqualFunc(r.columns, table.Columns, func(now pg.Column, then change.Column) bool {
		return now.Name == then.Name && now.Type == then.Native.Type
	}) && slices.EqualFunc(r.Key, table.Key, func(now string, then int) bool { return now == table.Columns[then].Name })
}

// generated names the table's generated columns that are stored (s) or virtual (v).
func (r *relation) generated(how string) (names []string) {
	for _, c := range r.columns {
		if c.Generated == how {
			names = append(names, c.Name)
		}
	}
	return names
}

// endangered names the leaves whose updates and deletes fail while the table is published.
func (r *relation) endangered() (names []string) {
	for _, l := range r.leaves {
		if l.Logged && (l.Full && r.generated("v") != nil || !l.Full && len(l.Identity) == 0) {
			names = append(names, l.Name)
		}
	}
	return names
}

// indexColumns lists the key columns of the first index of table c that meets a condition.
func indexColumns(condition string) string {
	return `ARRAY(
		SELECT attname::text
		FROM (SELECT indkey, indnkeyatts FROM pg_index WHERE indrelid = c.oid AND indisvalid AND indimmediate AND (` + condition + `)
		      ORDER BY indisreplident AND c.relreplident = 'i' DESC LIMIT 1) i,
		     unnest(indkey) WITH ORDINALITY k(attnum, place) JOIN pg_attribute a USING (attnum)
		WHERE attrelid = c.oid AND place <= indnkeyatts ORDER BY place)`
}

// partitionTree is the table root and all its partitions. Unlike pg_partition_tree it takes no lock.
const partitionTree = `
	WITH RECURSIVE tree(root, oid, relkind) AS (
		SELECT oid, oid, relkind FROM pg_class WHERE oid = ANY($1)
		UNION ALL
		SELECT root, c.oid, c.relkind FROM tree JOIN pg_inherits ON inhparent = tree.oid JOIN pg_class c ON c.oid = inhrelid
		WHERE tree.relkind = 'p')`

// resolve finds the tables by name; a missing one is 0.
func resolve(ctx context.Context, conn *pg.Conn, tables []change.Table) (oids []uint32, err error) {
	names := make([]string, len(tables))
	for i := range tables {
		names[i] = pg.Qualified(tables[i].Name)
	}
	err = conn.QueryRow(ctx, `SELECT ARRAY(SELECT coalesce(to_regclass(name)::oid, 0) FROM unnest($1::text[]) WITH ORDINALITY t(name, place) ORDER BY place)`,
		names).Scan(&oids)
	return oids, err
}

// readRelations describes tables and their columns, without their leaves.
func readRelations(ctx context.Context, conn *pg.Conn, oids []uint32, publicationOID uint32) (map[uint32]*relation, error) {
	bySchema, filtered := "NULL", "false"
	if conn.Version >= schemaPublications {
		bySchema = "(SELECT oid::text FROM pg_publication_namespace WHERE pnpubid = $2 AND pnnspid = c.relnamespace)"
		filtered = "r.prqual IS NOT NULL OR r.prattrs IS NOT NULL"
	}
	rows, err := pg.Collect[relationRow](ctx, conn, `
		SELECT c.oid, n.nspname, c.relname, c.relkind = 'p', `+indexColumns("indisprimary OR indisreplident AND c.relreplident = 'i'")+`,
		       (SELECT coalesce(sum(xmin::text::int8), 0)::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0),
		       coalesce((SELECT 'all' FROM pg_publication WHERE oid = $2 AND puballtables), `+bySchema+`, r.oid::text, ''), `+filtered+`, c.relnatts,
		       (SELECT jsonb_object_agg(x.relname, md5(concat_ws(' ', indkey, indimmediate, regexp_replace(concat(indexprs, indpred), ':location -?[0-9]+', '', 'g'))))
		        FROM pg_index JOIN pg_class x ON x.oid = indexrelid WHERE indrelid = c.oid AND (indisunique OR indisexclusion))
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		LEFT JOIN pg_publication_rel r ON r.prrelid = c.oid AND r.prpubid = $2
		WHERE c.oid = ANY($1)`, oids, publicationOID)
	if err != nil {
		return nil, err
	}
	columns, err := conn.Columns(ctx, oids)
	relations := map[uint32]*relation{}
	for _, row := range rows {
		relations[row.OID] = &relation{relationRow: row, columns: columns[row.OID]}
	}
	return relations, err
}

var oneSnapshot = pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}

// describes reports whether a relation, which may be nil, holds only rows that fit the table.
func (c *catalog) describes(r *relation, table *change.Table) bool {
	return r != nil && r.describes(table) && c.relax(table, r, r.columnShapes(), r.Uniques) == nil && c.sameFields(table)
}

// sameFields reports whether the table's composite types are as it describes them.
func (c *catalog) sameFields(table *change.Table) bool {
	for _, t := range c.types {
		now := t.Definition()
		if at := needIndex(table, now); at >= 0 && !slices.Equal(table.Needs[at].Fields, now.Fields) {
			return false
		}
	}
	return true
}

// changedIfMissing is for a statement that names tables or columns from an earlier description.
func changedIfMissing(err error) error {
	if code := pg.Code(err); code == pg.UndefinedTable || code == pg.UndefinedColumn {
		return source.ErrChanged
	}
	return err
}

// readCatalog must run in a transaction with one snapshot, or under the tables' locks, if its
// parts have to agree with each other.
func readCatalog(ctx context.Context, conn *pg.Conn, oids []uint32, publicationName string) (c *catalog, err error) {
	c = new(catalog)
	if c.publication, err = readPublication(ctx, conn, publicationName); err != nil {
		return nil, err
	}
	if c.relations, err = readRelations(ctx, conn, oids, c.publication.OID); err != nil {
		return nil, err
	}
	leaves, err := pg.Collect[leaf](ctx, conn, partitionTree+`
		SELECT root, c.oid, c.oid::regclass::text, c.relfilenode,
		       coalesce((SELECT xmin::text FROM pg_inherits WHERE inhrelid = c.oid AND c.relispartition), ''),
		       c.relkind = 'r' AND c.relpersistence = 'p', c.relreplident = 'f',
		       `+indexColumns("indisprimary AND c.relreplident = 'd' OR indisreplident AND c.relreplident = 'i'")+`
		FROM tree JOIN pg_class c USING (oid) WHERE c.relkind <> 'p' ORDER BY c.oid`, oids)
	if err != nil {
		return nil, err
	}
	for _, l := range leaves {
		if r := c.relations[l.Root]; r != nil {
			r.leaves = append(r.leaves, l)
		}
	}
	var columnTypes []uint32
	for _, r := range c.relations {
		for _, column := range r.columns {
			columnTypes = append(columnTypes, column.TypeOID)
		}
	}
	slices.Sort(columnTypes)
	c.types, err = conn.UserTypes(ctx, slices.Compact(columnTypes))
	return c, err
}
