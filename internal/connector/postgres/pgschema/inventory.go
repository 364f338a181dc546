package pgschema

import (
	"context"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

// item names an object that only `schema: all` carries. It takes no pg_dump to list them.
type item struct {
	Kind, Name string
	// Schema and Table are empty unless it belongs to a table.
	Schema, Table string
}

func (i *item) table() change.Name { return change.Name{Schema: i.Schema, Name: i.Table} }

func (e *end) inventory(ctx context.Context) ([]item, error) {
	items, err := pg.Collect[item](ctx, e.Conn, `
		SELECT coalesce(kind, o.type), o.identity, coalesce(n.nspname, ''), coalesce(t.relname, '')
		FROM (SELECT tableoid, oid, NULL, 0::oid FROM pg_class WHERE relkind IN ('v', 'm', 'f')
		      UNION ALL SELECT tableoid, oid, 'partition', pg_partition_root(oid) FROM pg_class WHERE relispartition AND relkind IN ('r', 'p')
		      UNION ALL SELECT tableoid, oid, 'unused sequence', 0 FROM pg_class WHERE relkind = 'S' AND NOT EXISTS (
		          SELECT FROM `+pg.DependenciesOf(pg.Relations, "pg_class.oid")+` d WHERE deptype IN ('a', 'i')) AND NOT EXISTS (
		          SELECT FROM `+pg.DependentsOn(pg.Relations, "pg_class.oid")+` d WHERE classid = 'pg_attrdef'::regclass)
		      UNION ALL SELECT tableoid, oid, NULL, 0 FROM pg_proc p WHERE NOT EXISTS (
		          SELECT FROM `+pg.DependenciesOf(pg.Functions, "p.oid")+` d WHERE deptype = 'i')
		      UNION ALL SELECT tableoid, oid, 'foreign key', conrelid FROM pg_constraint WHERE contype = 'f' AND conparentid = 0
		      UNION ALL SELECT tableoid, oid, NULL, tgrelid FROM pg_trigger WHERE NOT tgisinternal AND tgparentid = 0 AND NOT starts_with(tgname, '`+pg.LedgerSchema+`')
		      UNION ALL SELECT tableoid, oid, NULL, ev_class FROM pg_rewrite WHERE rulename <> '_RETURN'
		      UNION ALL SELECT tableoid, oid, NULL, polrelid FROM pg_policy) x(class, oid, kind, relation)
		LEFT JOIN pg_class t ON t.oid = coalesce(pg_partition_root(nullif(relation, 0)), relation) AND t.relkind IN ('r', 'p')
		LEFT JOIN pg_namespace n ON n.oid = t.relnamespace,
		LATERAL (SELECT * FROM pg_identify_object(class, x.oid, 0) WHERE x.oid >= `+pg.FirstUserOID+`) o
		WHERE x.oid >= `+pg.FirstUserOID+` AND o.identity IS NOT NULL AND coalesce(o.schema, '') !~ `+ownSchema+`
		  AND NOT `+pg.InExtension("x.class", "x.oid")+`
		ORDER BY 1, 2`)
	return items, e.server.Explain(err, "listing the objects of the schema")
}
