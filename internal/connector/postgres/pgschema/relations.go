package pgschema

import (
	"context"
	"fmt"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

// relation is a table, a partition or a view.
type relation struct {
	OID                   uint32
	Schema, Name          string
	Kind                  string
	Unlogged              bool
	RootSchema, RootTable string
	// Parent is in SQL, and is empty unless the relation is a partition. Bound and Condition then say which rows it holds.
	Parent, Bound, Condition string
	Depth                    int
	PartitionKey             string
	// Columns lists, in SQL, those of a partition that take values.
	Columns string
	// NotNulls has, in JSON, the name of each column's NOT NULL constraint. They have names from PostgreSQL 18 on.
	NotNulls string
}

func (r *relation) name() change.Name { return change.Name{Schema: r.Schema, Name: r.Name} }

func (r *relation) root() change.Name { return change.Name{Schema: r.RootSchema, Name: r.RootTable} }

func (r *relation) quoted() string { return pg.Qualified(r.name()) }

func (r *relation) isPartition() bool { return r.Parent != "" }

// relations reads those with these names, or all of the user's if names is nil.
func (e *end) relations(ctx context.Context, names []change.Name) (map[uint32]*relation, error) {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = pg.Qualified(name)
	}
	rows, err := pg.Collect[relation](ctx, e.Conn, `
		SELECT c.oid, n.nspname, c.relname, c.relkind::text, c.relpersistence = 'u', rn.nspname, root.relname,
		       coalesce(i.inhparent::regclass::text, ''), coalesce(pg_get_expr(c.relpartbound, 0), ''),
		       coalesce(CASE WHEN i.inhparent IS NOT NULL THEN pg_get_partition_constraintdef(c.oid) END, 'true'),
		       (SELECT count(*) FROM pg_partition_ancestors(i.inhparent)),
		       coalesce(CASE WHEN c.relkind = 'p' THEN pg_get_partkeydef(c.oid) END, ''),
		       coalesce((SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
		                 WHERE attrelid = i.inhrelid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''), ''),
		       coalesce((SELECT jsonb_object_agg(attname, conname) FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1]
		                 WHERE conrelid = c.oid AND contype = 'n'), '{}')::text
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		LEFT JOIN pg_inherits i ON i.inhrelid = c.oid AND c.relispartition
		JOIN pg_class root ON root.oid = coalesce(pg_partition_root(i.inhparent), c.oid) JOIN pg_namespace rn ON rn.oid = root.relnamespace
		WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm') AND n.nspname !~ `+ownSchema+` AND NOT `+pg.InExtension(pg.Relations, "c.oid")+`
		  AND ($1 OR c.oid IN (SELECT to_regclass(name)::oid FROM unnest($2::text[]) name))`, names == nil, quoted)
	byOID := make(map[uint32]*relation, len(rows))
	for i := range rows {
		byOID[rows[i].OID] = &rows[i]
	}
	return byOID, err
}

// dropChecks is for a table that was just made. Rows that are still in the log need not meet its checks, so they come later.
func (r *relation) dropChecks() string {
	return block(fmt.Sprintf(`DECLARE name name; BEGIN
		FOR name IN SELECT conname FROM pg_constraint WHERE conrelid = %[1]s::regclass AND contype = 'c' AND coninhcount = 0 LOOP
			EXECUTE format('ALTER TABLE %%s DROP CONSTRAINT %%I', %[1]s, name);
		END LOOP; END`, pg.Literal(r.quoted())))
}

// nameNotNulls is for a table that was just made. pg_dump leaves out a name that the server would choose,
// but it chooses another if some table of the schema has a constraint of that name.
func (r *relation) nameNotNulls() string {
	return block(fmt.Sprintf(`DECLARE name name; wanted text; BEGIN
		FOR name, wanted IN SELECT conname, %[2]s::jsonb ->> attname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1]
		                    WHERE conrelid = %[1]s::regclass AND contype = 'n' AND coninhcount = 0 LOOP
			IF name <> wanted THEN EXECUTE format('ALTER TABLE %%s RENAME CONSTRAINT %%I TO %%I', %[1]s, name, wanted); END IF;
		END LOOP; END`, pg.Literal(r.quoted()), pg.Literal(r.NotNulls)))
}

func (r *relation) createWithoutChecks(e *entry) steps {
	create := inOneStep(bare(e.create), r.nameNotNulls(), r.dropChecks())
	if e.accessMethod != "" && e.accessMethod != "heap" {
		return create.after("SET LOCAL default_table_access_method = " + pg.Ident(e.accessMethod))
	}
	return create
}

// partitions returns the partitions as objects, those of deeper levels later.
func (d *dumped) partitions() (all []*object) {
	var partitions []*relation
	for _, e := range d.entries {
		if r := d.tableOf(e); r != nil && r.isPartition() {
			partitions = append(partitions, r)
		}
	}
	slices.SortStableFunc(partitions, func(a, b *relation) int { return a.Depth - b.Depth })
	hasDefault := map[string]bool{}
	for _, r := range partitions {
		hasDefault[r.Parent] = hasDefault[r.Parent] || r.Bound == "DEFAULT"
	}
	for _, r := range partitions {
		all = append(all, r.asPartition(d.byOID[r.OID], hasDefault[r.Parent] && r.Bound != "DEFAULT"))
	}
	return all
}

// asPartition allows for rows that reached the default partition before this one was made.
func (r *relation) asPartition(e *entry, besideDefault bool) *object {
	attach := []string{"ALTER TABLE " + r.Parent + " ATTACH PARTITION " + r.quoted() + " " + r.Bound}
	if besideDefault {
		attach = []string{
			fmt.Sprintf("CREATE TEMPORARY TABLE _baton_moved ON COMMIT DROP AS WITH moved AS (DELETE FROM %s WHERE %s RETURNING %s) TABLE moved",
				r.Parent, r.Condition, r.Columns),
			attach[0],
			fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE TABLE pg_temp._baton_moved", r.quoted(), r.Columns),
		}
	}
	// The source's definition does not fit while the sink's table has yet to follow a change of columns.
	like := "CREATE TABLE " + r.quoted() + " (LIKE " + r.Parent + " INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED)"
	if r.PartitionKey != "" {
		like += " PARTITION BY " + r.PartitionKey
	}
	dumped := r.createWithoutChecks(e).first
	last := len(dumped) - 1
	return &object{
		key: key{kindPartition, r.name().String()}, definition: r.Parent + " " + r.Bound + " " + r.PartitionKey,
		oid: r.OID, tables: []change.Name{r.root()}, relation: r.name(),
		create:    inOneStep(slices.Concat(dumped[:last], attach, dumped[last:])...),
		otherwise: inOneStep(attach...).after(like),
		drop:      bare(e.drop),
		rename: func(to *object) string {
			rename := "ALTER TABLE " + r.quoted() + " RENAME TO " + pg.Ident(to.relation.Name)
			move := "ALTER TABLE " + pg.Qualified(change.Name{Schema: r.Schema, Name: to.relation.Name}) + " SET SCHEMA " + pg.Ident(to.relation.Schema)
			if r.Name == to.relation.Name {
				return move
			}
			return rename + "; " + move
		},
	}
}

// requireEmpty is a statement that fails if a table has rows.
func requireEmpty(table change.Name) string {
	quoted := pg.Qualified(table)
	return block("BEGIN LOCK TABLE " + quoted + "; IF EXISTS (SELECT FROM " + quoted + ") THEN RAISE 'it still holds rows'; END IF; END")
}
