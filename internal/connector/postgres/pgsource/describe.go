package pgsource

import (
	"context"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/transform"
)

// columnClauses is what a PostgreSQL sink needs to define a column as the source does.
type columnClauses struct {
	Table                          uint32
	Name                           string
	CollationSchema, CollationName string
	CreateCollation                string // empty for a collation that is built in
	Expression                     string // the default or generation expression, if it needs nothing of the user's but the table's Needs
	CounterOptions                 string
}

func readClauses(ctx context.Context, conn *pg.Conn, oids []uint32) ([]columnClauses, error) {
	return pg.Collect[columnClauses](ctx, conn, `
		SELECT a.attrelid, a.attname, coalesce(n.nspname, ''), coalesce(k.collname, ''),
		       CASE WHEN k.oid >= `+pg.FirstUserOID+` THEN `+pg.CreateCollation+` ELSE '' END,
		       coalesce((SELECT pg_get_expr(d.adbin, d.adrelid) FROM pg_attrdef d WHERE d.adrelid = a.attrelid AND d.adnum = a.attnum AND NOT EXISTS (
		            SELECT FROM (SELECT * FROM `+pg.DependenciesOf(pg.Defaults, "d.oid")+` of_default
		                         UNION ALL SELECT * FROM `+pg.DependenciesOf(pg.Relations, "a.attrelid")+` of_column WHERE objsubid = a.attnum) used
		            WHERE refobjid >= `+pg.FirstUserOID+` AND refobjid NOT IN (a.attrelid, a.attcollation)
		              AND refobjid NOT IN (SELECT atttypid FROM pg_attribute WHERE attrelid = a.attrelid)
		              AND NOT (a.attgenerated = '' AND `+providedBySink+`))), ''),
		       CASE WHEN q.seqtypid = a.atttypid THEN format(' (INCREMENT %s MINVALUE %s MAXVALUE %s START %s)', q.seqincrement, q.seqmin, q.seqmax, q.seqstart) ELSE '' END
		FROM pg_attribute a
		JOIN pg_type t ON t.oid = a.atttypid
		LEFT JOIN pg_collation k ON k.oid = a.attcollation AND k.oid <> 100
		LEFT JOIN pg_namespace n ON n.oid = k.collnamespace
		LEFT JOIN LATERAL (`+pg.OwnedSequence+`) q ON true
		WHERE a.attrelid = ANY($1) AND a.attnum > 0 AND NOT a.attisdropped`, oids)
}

type indexRow struct {
	Table   uint32
	Name    string
	Unique  bool
	Primary bool
	// Immediate is false for a deferrable constraint.
	Immediate bool
	Columns   []string // empty unless it is a plain index on whole columns
	Native    string
	Reads     []string // empty unless it has expressions or a predicate
}

// readIndexes gives each index as a constraint's definition, or as the part of CREATE INDEX from USING on.
func readIndexes(ctx context.Context, conn *pg.Conn, oids []uint32) ([]indexRow, error) {
	return pg.Collect[indexRow](ctx, conn, `
		SELECT i.indrelid, c.relname, i.indisunique, i.indisprimary, i.indimmediate,
		       ARRAY(SELECT attname::text FROM unnest(i.indkey) WITH ORDINALITY k(attnum, place) JOIN pg_attribute a USING (attnum)
		             WHERE attrelid = i.indrelid AND place <= i.indnkeyatts AND i.indexprs IS NULL AND i.indpred IS NULL AND m.amname = 'btree'
		             ORDER BY place),
		       coalesce((SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = i.indrelid AND conindid = i.indexrelid AND contype IN ('p', 'u', 'x')),
		                substr(def, strpos(def, owner || ' USING ') + length(owner) + 1)),
		       (SELECT array_agg(attname::text ORDER BY attnum) FROM pg_attribute
		        WHERE attrelid = i.indrelid AND (i.indexprs IS NOT NULL OR i.indpred IS NOT NULL) AND attnum > 0 AND (attnum = ANY(i.indkey) OR attnum IN (
		            SELECT refobjsubid FROM `+pg.DependenciesOf(pg.Relations, "i.indexrelid")+` used WHERE refclassid = classid AND refobjid = i.indrelid)))
		FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_am m ON m.oid = c.relam,
		     pg_get_indexdef(i.indexrelid) def, concat(i.indrelid::regclass) owner
		WHERE i.indrelid = ANY($1) AND i.indisvalid ORDER BY c.relname`, oids)
}

// describe turns the catalog's relations into the job's tables, in the order of oids, without what the job excludes.
func (s *Source) describe(ctx context.Context, conn *pg.Conn, now *catalog, oids []uint32) ([]change.Table, error) {
	clauses, err := readClauses(ctx, conn, oids)
	if err != nil {
		return nil, err
	}
	indexes, err := readIndexes(ctx, conn, oids)
	if err != nil {
		return nil, err
	}
	carriesStored := now.publication.Generated || s.ownsPublication() && conn.Version >= publishedGeneratedValues
	tables := make([]change.Table, len(oids))
	byOID := map[uint32]*change.Table{}
	for i, oid := range oids {
		r, table := now.relations[oid], &tables[i]
		byOID[oid] = table
		*table = change.Table{Name: r.name(), Engine: change.Postgres, OID: r.OID, Partitions: r.partitions(), RowSecurity: r.RowSecurity}
		for _, column := range r.columns {
			table.Columns = append(table.Columns, change.Column{
				Name: column.Name, Number: column.Number, Type: column.Logical(), NotNull: column.NotNull, Native: change.Native{Type: column.Type},
				HasDefault: s.needs.Events && column.HasDefault && column.Generated == "",
				Absent:     s.streams() && (column.Generated == "v" || column.Generated == "s" && !carriesStored),
			})
			now.addNeeds(table, column.TypeOID)
		}
		table.Key = columnIndexes(table, r.Key)
	}
	sequences, err := addOptionalNeeds(ctx, conn, oids, byOID)
	if err != nil {
		return nil, err
	}
	for _, c := range clauses {
		addClauses(byOID[c.Table], now.relations[c.Table].column(c.Name), c, sequences[c.Table])
	}
	for _, index := range indexes {
		table := byOID[index.Table]
		columns := columnIndexes(table, index.Columns)
		if isKey := index.Primary && index.Immediate && len(columns) > 0 && slices.Equal(columns, table.Key); !isKey {
			if index.Unique && !index.Immediate {
				columns = nil // no other engine can defer it
			}
			table.Indexes = append(table.Indexes, change.Index{Name: index.Name, Unique: index.Unique, Columns: columns, Native: index.Native, Reads: index.Reads})
		}
	}
	if err := addComputations(ctx, conn, oids, byOID); err != nil {
		return nil, err
	}
	excluded, err := s.readExclusions(ctx, conn, now, oids)
	if err != nil {
		return nil, err
	}
	for i, oid := range oids {
		excluded.mark(now.relations[oid], &tables[i])
		escapeBytes(&tables[i])
		tables[i] = transform.Redact(s.spec, tables[i])
	}
	return tables, nil
}

func columnIndexes(table *change.Table, names []string) (indexes []int) {
	for _, name := range names {
		indexes = append(indexes, table.ColumnIndex(name))
	}
	return indexes
}

// addNeeds adds a type's definition after those of its parts.
func (c *catalog) addNeeds(table *change.Table, typeOID uint32) {
	t, userType := c.types[typeOID]
	if !userType {
		return
	}
	for _, part := range t.Parts {
		c.addNeeds(table, part)
	}
	if t.Class != "" {
		need(table, t.Definition())
	}
}

// needIndex finds what the table needs under a definition's name, or returns -1.
func needIndex(table *change.Table, definition change.Definition) int {
	return slices.IndexFunc(table.Needs, func(d change.Definition) bool { return d.Class == definition.Class && d.Name == definition.Name })
}

func need(table *change.Table, definition change.Definition) {
	if needIndex(table, definition) < 0 {
		table.Needs = append(table.Needs, definition)
	}
}

func addClauses(table *change.Table, column *pg.Column, c columnClauses, sequences []pg.ColumnSequence) {
	native := &table.Columns[table.ColumnIndex(c.Name)].Native
	if c.CollationName != "" {
		name := change.Name{Schema: c.CollationSchema, Name: c.CollationName}
		if native.Collation = pg.Qualified(name); c.CreateCollation != "" {
			need(table, change.Definition{Class: pg.ClassCollation, Name: name, Create: c.CreateCollation})
		}
	}
	numbering := slices.IndexFunc(sequences, func(s pg.ColumnSequence) bool { return s.Column == c.Name && s.Direct })
	native.Counter = numbering >= 0 && column.Logical().Kind == change.Int
	switch {
	case column.Identity == "a":
		native.Default = "GENERATED ALWAYS AS IDENTITY" + c.CounterOptions
	case native.Counter && !sequences[numbering].Standalone:
		native.Default = "GENERATED BY DEFAULT AS IDENTITY" + c.CounterOptions
	case c.Expression == "":
	case column.Generated != "":
		native.Generated = "GENERATED ALWAYS AS (" + c.Expression + ") STORED"
	default:
		native.Default = "DEFAULT (" + c.Expression + ")"
	}
}
