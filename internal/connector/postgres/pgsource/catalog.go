package pgsource

import (
	"context"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

// catalog is what the source says, at one moment, about some tables and their publication.
type catalog struct {
	publication publication
	relations   map[uint32]*relation
	types       map[uint32]pg.UserType
	versions    map[uint32]typeVersion // of the same types
	snapshot    snapshot
}

// relation is a table, which may be partitioned.
type relation struct {
	relationRow
	columns  []pg.Column
	extras   map[int16]columnExtra // by column number
	leaves   []leaf                // the table itself, or its partitions
	branches map[uint32]leaf
	// oidColumns has the numbers of the columns that may refer to large objects.
	oidColumns map[int16]bool
	// condition, if set, limits the rows that a copy reads.
	condition string
	// filter, if set, is the job's condition on its rows.
	filter string
}

type relationRow struct {
	OID           uint32
	Schema, Table string
	Partitioned   bool
	Partition     bool
	RowSecurity   bool
	// Key is the replica identity's index, or else a primary key that is not deferrable: under a
	// deferrable one, two rows can share a key in the middle of a transaction.
	Key []string
	// KeyID identifies the key's constraint, which outlives a REINDEX, or else its index.
	KeyID uint32
	// Version changes with any change to the table's own row in the catalog, or to its constraints.
	Version string
	// Stamp changes with any change to the catalog's rows for the columns.
	Stamp string
	// Membership identifies what puts the table in the publication; empty if nothing does.
	Membership string
	Listed     bool // the publication names the table itself
	// Exceptions changes with whatever else can keep some of its writes out of the publication.
	Exceptions string
	// Numbered is how many columns it has ever had.
	Numbered int16
	Uniques  map[string]string // a fingerprint of each unique index or exclusion constraint, by name
}

// columnExtra is what a source has to know of a column, and a sink does not.
type columnExtra struct {
	Table      uint32
	Number     int16
	Collation  uint32
	Expression uint32 // identifies that of a generated column
	// Unchecked marks a NOT NULL constraint that is NOT VALID, so that older rows may break it.
	Unchecked bool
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

// keyIndex selects the first index of table c that meets a condition and can identify rows.
func keyIndex(condition string) string {
	return `(SELECT indexrelid, indkey, indnkeyatts FROM pg_index WHERE indrelid = c.oid AND indisvalid AND indimmediate AND (` + condition + `)
		ORDER BY indisreplident AND c.relreplident = 'i' DESC LIMIT 1)`
}

// indexColumns lists the key columns of that index.
func indexColumns(condition string) string {
	return `ARRAY(
		SELECT attname::text
		FROM ` + keyIndex(condition) + ` i, unnest(indkey) WITH ORDINALITY k(attnum, place) JOIN pg_attribute a USING (attnum)
		WHERE attrelid = c.oid AND place <= indnkeyatts ORDER BY place)`
}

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
	const isKey = "indisprimary OR indisreplident AND c.relreplident = 'i'"
	bySchema, filtered := "NULL", "false"
	if conn.Version >= schemaPublications {
		bySchema = "(SELECT oid::text FROM pg_publication_namespace WHERE pnpubid = $2 AND pnnspid = c.relnamespace)"
		filtered = "(r.prqual IS NOT NULL OR r.prattrs IS NOT NULL)"
	}
	// A table is out of the publication while it is in another schema than the published one. Under
	// publish_via_partition_root it is while it is a partition, and to become one updates every column.
	// A filter on a partition applies although the table has none.
	exceptions := `concat_ws(' ',
		(SELECT 'schema ' || max(xmin::text) FROM ` + pg.DependenciesOf(pg.Relations, "c.oid") + ` used
		 WHERE ` + bySchema + ` IS NOT NULL AND refclassid = 'pg_namespace'::regclass),
		(SELECT 'columns ' || min(xmin::text::int8) FROM pg_attribute WHERE p.pubviaroot AND attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
		filters.oids)`
	rows, err := pg.Collect[relationRow](ctx, conn, partitionTree+`,
		filters AS (
			SELECT root, string_agg(r.oid::text, ' ' ORDER BY r.oid) AS oids
			FROM tree JOIN pg_publication_rel r ON r.prrelid = tree.oid WHERE r.prpubid = $2 AND `+filtered+` GROUP BY root)
		SELECT c.oid, n.nspname, c.relname, c.relkind = 'p', c.relispartition, c.relrowsecurity, `+indexColumns(isKey)+`,
		       coalesce((SELECT coalesce((SELECT min(oid) FROM pg_constraint WHERE conrelid = c.oid AND conindid = indexrelid AND contype IN ('p', 'u')), indexrelid)
		                 FROM `+keyIndex(isKey)+` i), 0),
		       left(md5(concat_ws(' ', c.xmin, n.nspname,
		            (SELECT sum(xmin::text::int8) FROM pg_index WHERE indrelid = c.oid),
		            (SELECT sum(xmin::text::int8) FROM pg_constraint WHERE conrelid = c.oid))), 16),
		       (SELECT coalesce(sum(xmin::text::int8), 0)::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0),
		       coalesce(CASE WHEN p.puballtables THEN 'all' END, `+bySchema+`, r.oid::text, ''),
		       r.oid IS NOT NULL AND `+bySchema+` IS NULL, `+exceptions+`, c.relnatts,
		       (SELECT jsonb_object_agg(x.relname,
		                   md5(concat_ws(' ', indkey, indimmediate, regexp_replace(concat(indexprs, indpred), ':location -?[0-9]+', '', 'g')))
		                   || concat_ws(' ', '', indnkeyatts, indcollation, indclass, to_jsonb(i) ->> 'indnullsnotdistinct',
		                                (SELECT conexclop FROM pg_constraint WHERE conrelid = c.oid AND conindid = indexrelid AND contype = 'x')))
		        FROM pg_index i JOIN pg_class x ON x.oid = indexrelid WHERE indrelid = c.oid AND (indisunique OR indisexclusion))
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		LEFT JOIN pg_publication p ON p.oid = $2
		LEFT JOIN pg_publication_rel r ON r.prrelid = c.oid AND r.prpubid = $2
		LEFT JOIN filters ON filters.root = c.oid
		WHERE c.oid = ANY($1)`, oids, publicationOID)
	if err != nil {
		return nil, err
	}
	columns, err := conn.Columns(ctx, oids)
	if err != nil {
		return nil, err
	}
	relations := map[uint32]*relation{}
	for _, row := range rows {
		relations[row.OID] = &relation{relationRow: row, columns: columns[row.OID], extras: map[int16]columnExtra{}, branches: map[uint32]leaf{}}
	}
	return relations, readExtras(ctx, conn, oids, relations)
}

func readExtras(ctx context.Context, conn *pg.Conn, oids []uint32, relations map[uint32]*relation) error {
	extras, err := pg.Collect[columnExtra](ctx, conn, `
		SELECT attrelid, attnum, attcollation,
		       coalesce((SELECT oid FROM pg_attrdef WHERE attgenerated <> '' AND adrelid = attrelid AND adnum = attnum), 0),
		       attnotnull AND (SELECT count(*) > 0 FROM pg_constraint WHERE conrelid = attrelid AND contype = 'n' AND NOT convalidated AND conkey[1] = attnum)
		FROM pg_attribute WHERE attrelid = ANY($1) AND attnum > 0 AND NOT attisdropped`, oids)
	for _, extra := range extras {
		r := relations[extra.Table]
		if r == nil || r.numbered(extra.Number) == nil {
			continue
		}
		r.extras[extra.Number] = extra
		if extra.Unchecked {
			r.numbered(extra.Number).NotNull = false
		}
	}
	return err
}

// describes reports whether a relation, which may be nil, holds only rows that fit the table.
func (c *catalog) describes(r *relation, table *change.Table) bool {
	return r != nil && r.describes(table) && c.relax(table, r, r.columnShapes(), r.Uniques) == nil && c.sameFields(table)
}

// isStill reports whether the relation is the very table that was described, with the same partitions.
func (r *relation) isStill(table *change.Table) bool {
	return table.OID == 0 || table.OID == r.OID && slices.Equal(table.Partitions, r.partitions())
}

// sameTypes reports whether the table's types have the definitions that it gives.
func (c *catalog) sameTypes(table *change.Table) bool {
	for _, t := range c.types {
		now := t.Definition()
		if at := needIndex(table, now); at >= 0 && t.Class != pg.ClassExtension && table.Needs[at].Create != now.Create {
			return false
		}
	}
	return true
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

// readCatalog must run in a transaction with one snapshot, or under the tables' locks, if its
// parts have to agree with each other.
func readCatalog(ctx context.Context, conn *pg.Conn, oids []uint32, publicationName string) (c *catalog, err error) {
	c = new(catalog)
	if c.snapshot, err = readSnapshot(ctx, conn); err != nil {
		return nil, err
	}
	if c.publication, err = readPublication(ctx, conn, publicationName); err != nil {
		return nil, err
	}
	if c.relations, err = readRelations(ctx, conn, oids, c.publication.OID); err != nil {
		return nil, err
	}
	if err := readPartitions(ctx, conn, oids, c.relations); err != nil {
		return nil, err
	}
	var columnTypes []uint32
	for _, r := range c.relations {
		for _, column := range r.columns {
			columnTypes = append(columnTypes, column.TypeOID)
		}
	}
	slices.Sort(columnTypes)
	if c.types, err = conn.UserTypes(ctx, slices.Compact(columnTypes)); err != nil {
		return nil, err
	}
	c.findOIDColumns()
	c.versions, err = readTypeVersions(ctx, conn, c.types)
	return c, err
}
