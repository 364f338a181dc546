package pgsource

import (
	"context"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

// providedBySink is true if the object that the row used of pg_depend refers to is one that a sink is given
// as a need of the table: a sequence, or a part of an extension.
var providedBySink = `(refclassid = 'pg_class'::regclass AND EXISTS (SELECT FROM pg_sequence WHERE seqrelid = refobjid)
	OR ` + pg.InExtension("used.refclassid", "used.refobjid") + `)`

type extensionRow struct {
	Table        uint32
	Schema, Name string
	Create       string
}

// readExtensions lists the extensions whose functions, operators, types or access methods are used
// by tables' defaults, indexes and exclusion constraints.
func readExtensions(ctx context.Context, conn *pg.Conn, oids []uint32) ([]extensionRow, error) {
	return pg.Collect[extensionRow](ctx, conn, `
		SELECT DISTINCT relation, n.nspname, x.extname, format('CREATE EXTENSION IF NOT EXISTS %I SCHEMA %I CASCADE', x.extname, n.nspname)
		FROM (SELECT adrelid, 'pg_attrdef'::regclass, oid FROM pg_attrdef WHERE adrelid = ANY($1)
		      UNION ALL
		      SELECT indrelid, 'pg_class'::regclass, indexrelid FROM pg_index WHERE indrelid = ANY($1) AND indisvalid) part(relation, class, oid)
		JOIN LATERAL `+pg.DependenciesOf("part.class", "part.oid")+` used ON used.deptype = 'n'
		JOIN LATERAL `+pg.DependenciesOf("used.refclassid", "used.refobjid")+` member ON member.deptype = 'e'
		JOIN pg_extension x ON x.oid = member.refobjid JOIN pg_namespace n ON n.oid = x.extnamespace
		ORDER BY 1, 3`, oids)
}

// addOptionalNeeds gives tables what only their defaults and indexes need. It returns each table's sequences.
func addOptionalNeeds(ctx context.Context, conn *pg.Conn, oids []uint32, tables map[uint32]*change.Table) (map[uint32][]pg.ColumnSequence, error) {
	extensions, err := readExtensions(ctx, conn, oids)
	if err != nil {
		return nil, err
	}
	for _, x := range extensions {
		need(tables[x.Table], change.Definition{Class: pg.ClassExtension, Name: change.Name{Schema: x.Schema, Name: x.Name}, Create: x.Create, Optional: true})
	}
	sequences, err := conn.ColumnSequences(ctx, oids)
	byTable := map[uint32][]pg.ColumnSequence{}
	for _, s := range sequences {
		byTable[s.Table] = append(byTable[s.Table], s)
		if s.Standalone {
			need(tables[s.Table], pg.SequenceDefinition(s.Describe(pg.SequenceValue{})))
		}
	}
	return byTable, err
}
