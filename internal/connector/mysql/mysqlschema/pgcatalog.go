package mysqlschema

import (
	"context"
	"fmt"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
)

// pgTable is what a PostgreSQL table has besides its rows. Its parts come as JSON.
type pgTable struct {
	Schema, Name string
	Comment      string
	Columns      []struct {
		Name, Default, Comment string
		Generated              bool
		// Loose means that it takes texts with other bytes for equal.
		Loose bool
	}
	Checks []struct {
		Name, Condition string
		Valid           bool
	}
	ForeignKeys []pgForeignKey
	Indexes     []pgIndex
	Triggers    []struct{ Name, Body string }
}

type pgForeignKey struct {
	Name                   string
	Columns, ParentColumns []string
	Parent                 change.Name
	OnDelete, OnUpdate     string // as the catalog's letters
	Valid                  bool
	// Plain means that it is not deferrable, and matches and sets its columns in the usual way.
	Plain bool
}

type pgIndex struct {
	Name                   string
	Unique, Primary, Valid bool
	// Plain means a B-tree on all rows, which is checked at once and in which NULLs are distinct.
	Plain      bool
	Definition string // from USING on
	Parts      []struct {
		Column, Expression string
		Descending         bool
	}
}

func pgServer(side string, url job.URL) pg.Server {
	return pg.Server{Side: side, URL: url, Settings: map[string]string{"lock_timeout": fmt.Sprint(sink.LockPatience.Milliseconds())}}
}

func attributeNames(table, numbers string) string {
	return `ARRAY(SELECT attname FROM unnest(` + numbers + `) WITH ORDINALITY p(attnum, place) JOIN pg_attribute USING (attnum) WHERE attrelid = ` + table + ` ORDER BY place)`
}

var pgTableQuery = `
	SELECT wanted.schema_name, wanted.table_name, coalesce(obj_description(c.oid, 'pg_class'), ''),
	  (SELECT json_agg(json_build_object('name', attname, 'comment', col_description(c.oid, attnum), 'generated', attgenerated <> '',
	       'default', CASE WHEN attgenerated = '' THEN pg_get_expr(adbin, adrelid) END,
	       'loose', NOT coalesce((SELECT collisdeterministic FROM pg_collation WHERE oid = attcollation), true)
	                OR (SELECT 'bpchar'::regtype IN (oid, typbasetype) FROM pg_type WHERE oid = atttypid)) ORDER BY attnum)
	   FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
	  (SELECT json_agg(json_build_object('name', conname, 'condition', pg_get_expr(conbin, conrelid), 'valid', convalidated))
	   FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c'),
	  (SELECT json_agg(json_build_object('name', conname, 'columns', ` + attributeNames("conrelid", "conkey") + `,
	       'parentColumns', ` + attributeNames("confrelid", "confkey") + `, 'parent', json_build_object('schema', nspname, 'name', r.relname),
	       'onDelete', confdeltype, 'onUpdate', confupdtype, 'valid', convalidated,
	       'plain', NOT condeferrable AND confmatchtype = 's' AND to_jsonb(k) ->> 'confdelsetcols' IS NULL))
	   FROM pg_constraint k JOIN pg_class r ON r.oid = confrelid JOIN pg_namespace n ON n.oid = r.relnamespace
	   WHERE conrelid = c.oid AND contype = 'f' AND conparentid = 0),
	  (SELECT json_agg(json_build_object('name', x.relname, 'unique', indisunique, 'primary', indisprimary, 'valid', indisvalid,
	       'plain', amname = 'btree' AND indpred IS NULL AND indimmediate AND NOT indisexclusion AND to_jsonb(i) ->> 'indnullsnotdistinct' IS DISTINCT FROM 'true',
	       'definition', substr(definition, strpos(definition, ' USING ' || amname || ' (') + 1),
	       'parts', (SELECT json_agg(json_build_object('column', attname, 'descending', indoption[place] & 1 = 1,
	                     'expression', CASE WHEN attname IS NULL THEN pg_get_indexdef(indexrelid, place + 1, false) END) ORDER BY place)
	                 FROM generate_series(0, indnkeyatts - 1) place LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[place])))
	   FROM pg_index i JOIN pg_class x ON x.oid = indexrelid JOIN pg_am m ON m.oid = x.relam, pg_get_indexdef(indexrelid) definition WHERE indrelid = c.oid),
	  (SELECT json_agg(json_build_object('name', tgname, 'body', prosrc))
	   FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid WHERE tgrelid = c.oid AND NOT tgisinternal)
	FROM unnest($1::text[], $2::text[]) wanted(schema_name, table_name)
	JOIN pg_namespace s ON s.nspname = wanted.schema_name::name OR wanted.schema_name = 'pg_temp' AND s.oid = pg_my_temp_schema()
	JOIN pg_class c ON c.relnamespace = s.oid AND c.relname = wanted.table_name::name AND c.relkind IN ('r', 'p')`

// readPostgres describes those of the tables that exist.
func readPostgres(ctx context.Context, conn *pg.Conn, tables []change.Name) (map[change.Name]pgTable, error) {
	schemas, names := make([]string, len(tables)), make([]string, len(tables))
	for i, table := range tables {
		schemas[i], names[i] = table.Schema, table.Name
	}
	found, err := pg.Collect[pgTable](ctx, conn, pgTableQuery, schemas, names)
	named := make(map[change.Name]pgTable, len(found))
	for _, table := range found {
		named[change.Name{Schema: table.Schema, Name: table.Name}] = table
	}
	return named, err
}

// pgActions has those of the catalog's letters for a foreign key's action that change rows as MySQL can.
var pgActions = map[string]change.Action{"c": change.Follow, "n": change.SetNull}

func (k pgForeignKey) actions() string {
	return spellActions(pgActions[k.OnDelete], pgActions[k.OnUpdate])
}

// spellActions is in the SQL of both engines.
func spellActions(onDelete, onUpdate change.Action) string {
	return strings.ToUpper(words(prefixed("ON DELETE ", string(onDelete)), prefixed("ON UPDATE ", string(onUpdate))))
}
