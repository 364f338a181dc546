package postgres

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/internal/pg"
	"github.com/baton-cdc/baton/sink"
	"github.com/baton-cdc/baton/task"
)

const (
	oldestVersion = 140000
	longestName   = 63 // bytes; the server cuts a longer one short
)

// inspector runs preflight.
type inspector struct {
	sink.Inspection
	conn           *pg.Conn
	job            uuid.UUID
	tables         []change.Table
	role, database string // quoted
	createsSchemas bool
	replica        bool
	owners         map[change.Name]owner
}

// Inspect implements sink.Sink.
func (s *Sink) Inspect(ctx context.Context, id task.ID, tables []change.Table) (sink.Inspection, error) {
	in := inspector{job: id.Job, tables: tables}
	err := s.server.Do(ctx, id.Session(), "preflight", func(conn *pg.Conn) (err error) {
		if in.conn = conn; conn.Version < oldestVersion {
			in.Findings.Problemf("upgrade it to PostgreSQL 14 or later", "the sink runs PostgreSQL %d", conn.Version/10000)
			return nil
		}
		if err := in.checkServer(ctx); err != nil {
			return err
		}
		targets, err := readTargets(ctx, conn, tables)
		for i := 0; i < len(targets) && err == nil; i++ {
			t := targets[i]
			done := in.Findings.About(t.source.Name)
			in.Whole, in.Held = append(in.Whole, t.constrained()), append(in.Held, in.holds(t))
			err = in.checkTable(ctx, t)
			done()
		}
		return err
	})
	return in.Inspection, err
}

func (in *inspector) needsNewSchema(schema string) {
	if !in.createsSchemas {
		in.Findings.Problemf(fmt.Sprintf("GRANT CREATE ON DATABASE %s TO %s;", in.database, in.role), "sink role %s may not create schema %s", in.role, schema)
	}
}

func (in *inspector) checkServer(ctx context.Context) (err error) {
	if in.Instance, err = in.conn.Instance(ctx); err != nil {
		return err
	}
	if in.replica, err = configureWriter(ctx, in.conn); err != nil {
		return err
	}
	var standby, schemaExists, ledgerExists, mayUse bool
	err = in.conn.QueryRow(ctx, `
		SELECT quote_ident(current_user), quote_ident(current_database()), has_database_privilege(current_database(), 'CREATE'),
		       pg_is_in_recovery(), n.oid IS NOT NULL, c.oid IS NOT NULL,
		       (has_schema_privilege(n.oid, 'USAGE') AND coalesce(has_table_privilege(c.oid, 'UPDATE'), has_schema_privilege(n.oid, 'CREATE'))) IS TRUE
		FROM (SELECT) one LEFT JOIN pg_namespace n ON nspname = '_baton' LEFT JOIN pg_class c ON relnamespace = n.oid AND relname = 'ledger'`).
		Scan(&in.role, &in.database, &in.createsSchemas, &standby, &schemaExists, &ledgerExists, &mayUse)
	if standby {
		in.Findings.Problemf("point `to` at the primary", "the sink is a read-only standby")
	}
	switch {
	case err != nil:
	case !schemaExists:
		in.needsNewSchema(pg.LedgerSchema + ", which holds the ledger")
	case !mayUse:
		in.Findings.Problemf(fmt.Sprintf("GRANT USAGE, CREATE ON SCHEMA _baton TO %[1]s; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA _baton TO %[1]s;", in.role),
			"sink role %s may not use the ledger in schema _baton", in.role)
	case ledgerExists:
		in.owners, err = readOwners(ctx, in.conn)
	}
	return err
}

func (in *inspector) holds(t *target) bool {
	return t.OID != 0 && in.owners[t.source.Name].Job == in.job
}

func (in *inspector) checkTable(ctx context.Context, t *target) error {
	name := t.source.Name
	owner, owned := in.owners[name]
	if owned && owner.Job != in.job {
		owner.refuse(&in.Findings)
		return nil
	}
	switch {
	case !t.SchemaExists:
		in.needsNewSchema(name.Schema)
	case !t.UsesSchema, t.OID == 0 && !t.CreatesInSchema:
		in.Findings.Problemf(fmt.Sprintf("GRANT USAGE, CREATE ON SCHEMA %s TO %s;", pg.Ident(name.Schema), in.role),
			"sink role %s may not use schema %s, or create tables in it", in.role, name.Schema)
	}
	if err := in.checkNeeds(ctx, t); err != nil || t.OID == 0 {
		in.checkCreatable(t.source)
		return err
	}
	if in.holds(t) {
		if in.needsNewSchema("for a shadow table"); owner.MadeByBaton {
			in.checkCreatable(t.source)
		}
		return nil
	}
	t.bind(&in.Findings)
	t.checkKey(&in.Findings)
	if !in.replica {
		t.checkReactions(in.conn, &in.Findings)
	}
	switch {
	case !t.Writes:
		in.Findings.Problemf(fmt.Sprintf("GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %s;", t.quoted(), in.role), "sink role %s may not read and write table %s", in.role, name)
	case t.RowSecurity:
		in.Findings.Problemf("ALTER ROLE "+in.role+" BYPASSRLS;", "row-level security on sink table %s would hide rows from role %s", name, in.role)
	case t.UsesSchema && t.bound != nil:
		return t.checkEmpty(ctx, in.conn, &in.Findings)
	}
	return nil
}

func (t *target) checkEmpty(ctx context.Context, conn *pg.Conn, findings *fault.Findings) error {
	found, err := conn.PgConn().ExecParams(ctx, "SELECT FROM "+t.only()+" LIMIT 1", nil, nil, nil, nil).Close()
	if found.RowsAffected() > 0 {
		findings.Problemf("TRUNCATE "+t.quoted()+"; -- if those rows can go; otherwise use another sink, or add the table to the job's `exclude`",
			"sink table %s is not empty: it already holds rows that this job did not write", t.source.Name)
	}
	return err
}

func (in *inspector) checkCreatable(table *change.Table) {
	names := []string{table.Name.Schema, table.Name.Name}
	for _, column := range table.Columns {
		names = append(names, column.Name)
		if column.Absent && (column.Native.Generated == "" || table.Engine != change.Postgres) {
			in.Findings.Problemf("create the table in the sink yourself, with that generated column and what it needs",
				"column %s of %s is generated by an expression that Baton cannot carry over, and the log lacks its values", column.Name, table.Name)
		}
	}
	for _, name := range names {
		if len(name) > longestName {
			in.Findings.Problemf("rename it, or add the table to the job's `exclude`", "the name %s in table %s is longer than the sink's limit of %d bytes", name, table.Name, longestName)
		}
	}
}

// checkNeeds looks at the types, collations and extensions of a table's columns.
func (in *inspector) checkNeeds(ctx context.Context, t *target) error {
	if t.source.Engine != change.Postgres {
		return nil
	}
	for _, need := range t.source.Needs {
		found, err := findDefinition(ctx, in.conn, need)
		switch {
		case err != nil:
			return err
		case found.OID != 0 && need.Class == pg.ClassComposite:
			if err := in.checkComposite(ctx, found.OID, need); err != nil {
				return err
			}
		case found.OID != 0, t.OID != 0:
		case need.Create == "":
			in.Findings.Problemf("create type "+need.Name.String()+" in the sink", "table %s needs type %s, which SQL alone cannot create", t.source.Name, need.Name)
		case !found.Creatable:
			in.Findings.Problemf(fmt.Sprintf("CREATE SCHEMA IF NOT EXISTS %s; %s; -- as a superuser", pg.Ident(need.Name.Schema), need.Create),
				"table %s needs %s %s, which sink role %s cannot create", t.source.Name, need.Class, need.Name.Name, in.role)
		}
	}
	return nil
}
