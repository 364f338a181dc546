package pgsink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink/check"
)

// tablesPerTransaction keeps Create within the server's table of locks.
const tablesPerTransaction = 100

func (w *writer) Create(ctx context.Context, tables []change.Table) error {
	err := w.createTables(ctx, tables)
	if server, ok := errors.AsType[*pgconn.PgError](err); ok && server.Code == pg.UniqueViolation && server.SchemaName == "pg_catalog" {
		return fmt.Errorf("another job was making the same schema or type: %w", server)
	}
	return w.server.Explain(err, "creating tables")
}

func (w *writer) createTables(ctx context.Context, tables []change.Table) error {
	// A table that another's column has as its type comes first, and needs fewer types than that other.
	types := func(t change.Table) int {
		return len(slices.DeleteFunc(slices.Clone(t.Needs), func(need change.Definition) bool { return need.Optional }))
	}
	tables, err := storeUncomputable(ctx, w.conn, tables...)
	if err != nil {
		return err
	}
	slices.SortStableFunc(tables, func(a, b change.Table) int { return types(a) - types(b) })
	if err := w.extendEnums(ctx, distinctNeeds(tables), false); err != nil {
		return err
	}
	for some := range slices.Chunk(tables, tablesPerTransaction) {
		if err := w.fenced(ctx, func() error { return w.takeTables(ctx, some, tables) }); err != nil {
			return err
		}
	}
	return nil
}

// takeTables takes some of the tables of a copy, in the open transaction.
func (w *writer) takeTables(ctx context.Context, some, all []change.Table) error {
	if err := w.lockNames(ctx, some...); err != nil {
		return err
	}
	owners, err := readOwners(ctx, w.conn)
	if err != nil {
		return err
	}
	targets, err := readTargets(ctx, w.conn, some)
	if err != nil {
		return err
	}
	checker := w.checker(w.id, new(fault.Findings))
	for _, t := range targets {
		if err := w.takeTable(ctx, checker, t, owners[t.source.Name], all); err != nil {
			return w.server.Explain(err, "creating table %s", t.source.Name)
		}
	}
	return checker.Findings.Err()
}

// takeTable makes a table the job's, and makes the table if need be.
func (w *writer) takeTable(ctx context.Context, checker *check.Checker, t *target, owners check.Owners, copied []change.Table) error {
	if !checker.Owners(t.source, t.source.Name.String(), owners) {
		return nil
	}
	if err := w.own(ctx, t.source, t.OID == 0 || owners.Made()); err != nil {
		return err
	}
	if t.OID != 0 {
		if err := t.checkEmpty(ctx, w.conn, checker); err != nil {
			return err
		}
		return w.exec(ctx, t.secureRows()...)
	}
	for _, need := range distinctNeeds([]change.Table{*t.source}) {
		if err := w.provide(ctx, copied, need); err != nil {
			return err
		}
	}
	if !t.SchemaExists {
		if err := w.createSchema(ctx, t.source.Name.Schema); err != nil {
			return err
		}
	}
	if err := w.makeWay(ctx, t.source.Name); err != nil {
		return err
	}
	return w.createTable(ctx, t)
}

func (w *writer) createTable(ctx context.Context, t *target) error {
	table := t.source
	// The rows are right without a default whose extension or sequence the sink cannot have.
	mayLackNeeds := slices.ContainsFunc(table.Needs, func(need change.Definition) bool { return need.Optional })
	var columns, defaults []string
	for _, column := range table.Columns {
		if clause := plainDefault(table.Engine, column); clause != "" && mayLackNeeds {
			defaults = append(defaults, "ALTER TABLE "+t.quoted()+" ALTER "+pg.Ident(column.Name)+" SET "+clause)
			column.Native.Default = ""
		}
		columns = append(columns, columnDefinition(table.Engine, column))
	}
	statements := []string{"CREATE TABLE " + t.quoted() + " (" + strings.Join(columns, ", ") + ")"}
	if len(table.Key) == 0 {
		statements = append(statements, t.identifyByRow())
	}
	if err := w.exec(ctx, append(statements, t.secureRows()...)...); err != nil {
		return err
	}
	for _, statement := range defaults {
		if _, err := w.attempt(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// identifyByRow is for a table without a primary key, from which Baton could not delete if the sink published it.
func (t *target) identifyByRow() string {
	return "ALTER TABLE " + t.quoted() + " REPLICA IDENTITY FULL"
}

// secureRows enables row-level security if the source has it. Without policies, only the table's
// owner and roles with BYPASSRLS see rows. It is never disabled: the sink may have its own reasons.
func (t *target) secureRows() []string {
	if !t.source.RowSecurity || t.SecuresRows {
		return nil
	}
	return []string{"ALTER TABLE " + t.quoted() + " ENABLE ROW LEVEL SECURITY"}
}

// createSchema does without IF NOT EXISTS, which would need the right to create it either way.
func (w *writer) createSchema(ctx context.Context, schema string) error {
	var exists bool
	if err := w.conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)`, schema).Scan(&exists); err != nil || exists {
		return err
	}
	return w.exec(ctx, "CREATE SCHEMA "+pg.Ident(schema))
}

func columnDefinition(engine change.Engine, column change.Column) string {
	parts := []string{pg.Ident(column.Name), collatedType(engine, column), identityClause(engine, column), plainDefault(engine, column)}
	if isGenerated(engine, column) {
		parts = append(parts, column.Native.Generated)
	}
	if column.NotNull && !column.Absent {
		parts = append(parts, "NOT NULL")
	}
	return strings.Join(parts, " ")
}

func collatedType(engine change.Engine, column change.Column) string {
	if engine == change.Postgres && column.Native.Collation != "" {
		return columnType(engine, column) + " COLLATE " + column.Native.Collation
	}
	return columnType(engine, column)
}

// identityClause is empty unless the sink numbers the column as an identity.
func identityClause(engine change.Engine, column change.Column) string {
	switch {
	case engine != change.Postgres && takesIdentity(column):
		return "GENERATED BY DEFAULT AS IDENTITY"
	case engine == change.Postgres && column.NotNull && strings.HasPrefix(column.Native.Default, "GENERATED "):
		return column.Native.Default
	default:
		return ""
	}
}

// plainDefault is the column's DEFAULT clause, if it has one that the sink understands.
func plainDefault(engine change.Engine, column change.Column) string {
	if engine == change.Postgres && strings.HasPrefix(column.Native.Default, "DEFAULT ") {
		return column.Native.Default
	}
	return ""
}

func isGenerated(engine change.Engine, column change.Column) bool {
	return engine == change.Postgres && column.Native.Generated != ""
}
