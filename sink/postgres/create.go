package postgres

import (
	"context"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/internal/pg"
	"github.com/baton-cdc/baton/sink"
)

// tablesPerTransaction keeps Create within the server's table of locks.
const tablesPerTransaction = 100

func (w *writer) Create(ctx context.Context, tables []change.Table, entries []sink.Entry) error {
	// A table that another's column has as its type comes first, and needs less than that other.
	tables = slices.Clone(tables)
	slices.SortStableFunc(tables, func(a, b change.Table) int { return len(a.Needs) - len(b.Needs) })
	// A new enum label cannot be used in the transaction that adds it, as a column's default would.
	if err := w.extendEnums(ctx, tables); err != nil {
		return w.server.Explain(err, "adding enum labels")
	}
	for some := range slices.Chunk(tables, tablesPerTransaction) {
		if err := w.fenced(ctx, func() error { return w.createTables(ctx, some) }); err != nil {
			return w.server.Explain(err, "creating tables")
		}
	}
	if err := w.evictSplits(ctx); err != nil {
		return w.server.Explain(err, "ending the splits that are no longer wanted")
	}
	return w.server.Explain(w.fenced(ctx, func() error { return w.storeEntries(ctx, entries) }), "storing the copy's plan")
}

func (w *writer) extendEnums(ctx context.Context, tables []change.Table) error {
	seen := map[change.Name]bool{}
	for _, table := range tables {
		for _, need := range table.Needs {
			if len(need.Labels) == 0 || seen[need.Name] || table.Engine != change.Postgres {
				continue
			}
			seen[need.Name] = true
			found, err := findDefinition(ctx, w.conn, need)
			if err == nil && found.OID != 0 {
				err = w.fenced(ctx, func() error { return w.addLabels(ctx, found.OID, need) })
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *writer) createTables(ctx context.Context, tables []change.Table) error {
	targets, err := readTargets(ctx, w.conn, tables)
	if err != nil {
		return err
	}
	var findings fault.Findings
	for _, t := range targets {
		if err = w.own(ctx, t, &findings); err == nil && t.OID != 0 {
			err = t.checkEmpty(ctx, w.conn, &findings)
		} else if err == nil {
			err = w.createTable(ctx, t.source)
		}
		if err != nil {
			return w.server.Explain(err, "creating table %s", t.source.Name)
		}
	}
	return findings.Err()
}

// provide gives the sink the types, collations and extensions that a table needs.
func (w *writer) provide(ctx context.Context, table *change.Table) error {
	if table.Engine != change.Postgres {
		return nil
	}
	for _, need := range table.Needs {
		found, err := findDefinition(ctx, w.conn, need)
		if err == nil && found.OID == 0 {
			err = w.createIn(ctx, need.Name.Schema, need.Create)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addLabels gives an enum the labels that it lacks, each in its place.
func (w *writer) addLabels(ctx context.Context, oid uint32, enum change.Definition) error {
	types, err := w.conn.UserTypes(ctx, []uint32{oid})
	have := types[oid].Labels
	if err != nil || len(have) == 0 {
		return err
	}
	var statements []string
	place := " BEFORE " + pg.Literal(have[0])
	for _, label := range enum.Labels {
		if !slices.Contains(have, label) {
			statements = append(statements, "ALTER TYPE "+pg.Qualified(enum.Name)+" ADD VALUE IF NOT EXISTS "+pg.Literal(label)+place)
		}
		place = " AFTER " + pg.Literal(label)
	}
	return w.exec(ctx, statements...)
}

func (w *writer) createTable(ctx context.Context, table *change.Table) error {
	if err := w.provide(ctx, table); err != nil {
		return err
	}
	if err := w.alterComposites(ctx, table); err != nil {
		return err
	}
	columns := make([]string, len(table.Columns))
	for i, column := range table.Columns {
		columns[i] = columnDefinition(table.Engine, column)
	}
	create := "CREATE TABLE " + pg.Qualified(table.Name) + " (" + strings.Join(columns, ", ") + ")"
	if len(table.Key) == 0 {
		// Or else a publication in the sink would make Baton's deletes fail.
		create += "; ALTER TABLE " + pg.Qualified(table.Name) + " REPLICA IDENTITY FULL"
	}
	return w.createIn(ctx, table.Name.Schema, create)
}

// createIn runs a statement that needs a schema. IF NOT EXISTS would need the right to create it either way.
func (w *writer) createIn(ctx context.Context, schema, statement string) error {
	var exists bool
	if err := w.conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)`, schema).Scan(&exists); err != nil {
		return err
	}
	if !exists {
		statement = "CREATE SCHEMA " + pg.Ident(schema) + "; " + statement
	}
	_, err := w.conn.Exec(ctx, statement)
	return err
}

func columnDefinition(engine change.Engine, column change.Column) string {
	parts := []string{pg.Ident(column.Name), columnType(engine, column)}
	if engine == change.Postgres {
		if column.Native.Collation != "" {
			parts = append(parts, "COLLATE "+column.Native.Collation)
		}
		parts = append(parts, column.Native.Default, column.Native.Generated)
	} else if takesIdentity(column) {
		parts = append(parts, "GENERATED BY DEFAULT AS IDENTITY")
	}
	if column.NotNull && !column.Absent {
		parts = append(parts, "NOT NULL")
	}
	return strings.Join(parts, " ")
}

// definitionState says whether the sink has a type, collation or extension, or could create it.
type definitionState struct {
	OID       uint32
	Creatable bool
}

func findDefinition(ctx context.Context, conn *pg.Conn, need change.Definition) (found definitionState, err error) {
	const inSchema = `coalesce((SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1), has_database_privilege(current_database(), 'CREATE'))`
	oid, creatable := `SELECT t.oid FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace WHERE nspname = $1 AND typname = $2`, inSchema
	switch need.Class {
	case pg.ClassCollation:
		oid = `SELECT c.oid FROM pg_collation c JOIN pg_namespace n ON n.oid = collnamespace WHERE nspname = $1 AND collname = $2`
	case pg.ClassExtension:
		oid = `SELECT oid FROM pg_extension WHERE extname = $2`
		creatable += ` AND EXISTS (SELECT FROM pg_available_extension_versions WHERE name = $2
			AND (trusted AND has_database_privilege(current_database(), 'CREATE') OR current_setting('is_superuser')::bool))`
	}
	err = conn.QueryRow(ctx, `SELECT coalesce((`+oid+` LIMIT 1), 0), `+creatable, need.Name.Schema, need.Name.Name).Scan(&found.OID, &found.Creatable)
	return found, err
}
