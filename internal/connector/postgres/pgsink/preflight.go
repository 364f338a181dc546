package pgsink

import (
	"context"
	"fmt"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/check"
	"github.com/baton-cdc/baton/internal/task"
)

const (
	oldestVersion = 140000
	longestName   = 63 // bytes; the server cuts a longer one short
)

// inspector runs preflight.
type inspector struct {
	sink.Inspection
	copyScope
	checker        *check.Checker
	conn           *pg.Conn
	role, database string // quoted
	createsSchemas bool
	replica        bool
	sequences      map[uint32][]pg.ColumnSequence // by table
	// restored means that the job's tables and their keys are made from the source's own definitions, before Create.
	restored bool
}

// Inspect implements sink.Store.
func (s *Sink) Inspect(ctx context.Context, id task.ID, tables []change.Table) (sink.Inspection, error) {
	in := inspector{copyScope: copyScope{job: id.Job, tables: tables}, restored: s.spec.Schema == job.SchemaAll && s.spec.From.Engine() == change.Postgres}
	in.checker = s.checker(id, &in.Findings)
	err := s.server.Do(ctx, id.Session(), "preflight", func(conn *pg.Conn) (err error) {
		if in.conn = conn; conn.Version < oldestVersion {
			in.Findings.Problemf("upgrade it to PostgreSQL 14 or later", "the sink runs PostgreSQL %d", conn.Version/10000)
			return nil
		}
		if err := conn.CheckFunctions(ctx, fault.Sink, functions, &in.Findings); err != nil {
			return err
		}
		if err := in.checkServer(ctx); err != nil {
			return err
		}
		// A table that another's column has as its type must exist under its own name from the start.
		stages, rowTypes := in.createsSchemas && len(in.owners.Tables(id.Job)) > 0, map[change.Name]bool{}
		for _, need := range distinctNeeds(tables) {
			rowTypes[need.Name] = true
		}
		targets, err := readTargets(ctx, conn, tables)
		if err == nil {
			err = in.readSequences(ctx, targets)
		}
		for i := 0; i < len(targets) && err == nil; i++ {
			t := targets[i]
			done := in.Findings.About(t.source.Name)
			name := t.source.Name
			standing := in.checker.Standing(t.source, check.Found{Name: name.String(), Exists: t.isTable(), Owners: in.owners[name]})
			in.Whole, in.Held = append(in.Whole, t.constrained()), append(in.Held, standing == check.Held)
			in.Staged = append(in.Staged, stages && !in.restored && t.OID == 0 && !rowTypes[t.source.Name])
			err = in.checkTable(ctx, t, standing)
			done()
		}
		return err
	})
	return in.Inspection, pg.UnlessDenied(err, in.Findings)
}

func (in *inspector) schemaGrant(schema string, exists bool) fault.Remedy {
	if exists {
		return sinkFix("GRANT USAGE, CREATE ON SCHEMA " + pg.Ident(schema) + " TO " + in.role)
	}
	return sinkFix("GRANT CREATE ON DATABASE " + in.database + " TO " + in.role)
}

// needsSchema is for a schema that is missing, or in which the role may not create what it has to.
func (in *inspector) needsSchema(schema string, exists bool) {
	if !exists {
		in.needsNewSchema(schema)
		return
	}
	in.Findings.Problem(in.schemaGrant(schema, true), "sink role %s may not use schema %s, or create tables and types in it", in.role, schema).
		Among(fmt.Sprintf("sink role %s may not use these schemas, or create tables and types in them", in.role), schema)
}

func (in *inspector) needsNewSchema(schema string) {
	if !in.createsSchemas {
		in.Findings.Problem(in.schemaGrant(schema, false), "sink role %s may not create schema %s", in.role, schema).
			Among(fmt.Sprintf("sink role %s may not create these schemas", in.role), schema)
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
		in.needsNewSchema(pg.LedgerSchema + " (for the ledger)")
	case !mayUse:
		in.Findings.Problem(sinkFix("GRANT USAGE, CREATE ON SCHEMA _baton TO "+in.role, "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA _baton TO "+in.role),
			"sink role %s may not use the ledger in schema _baton", in.role)
	case ledgerExists:
		in.owners, err = readOwners(ctx, in.conn)
	}
	return err
}

func (in *inspector) checkTable(ctx context.Context, t *target, standing check.Standing) error {
	if standing == check.Refused {
		return nil
	}
	name := t.source.Name
	made := in.owners[name].Made()
	if !t.SchemaExists || !t.UsesSchema || t.OID == 0 && !t.CreatesInSchema {
		in.needsSchema(name.Schema, t.SchemaExists)
	}
	if err := t.checkGenerated(ctx, in.conn, t.OID != 0 && !made, &in.Findings); err != nil {
		return err
	}
	if err := in.checkNeeds(ctx, t); err != nil || t.OID == 0 {
		if !in.restored {
			in.checkCreatable(t.source)
		}
		return err
	}
	if standing == check.Held {
		in.needsNewSchema("for a shadow table")
		if made {
			in.checkCreatable(t.source)
		} else {
			checkNames(t.source, &in.Findings)
		}
		t.checkAccess(in.conn, &in.Findings)
		t.checkDurable(&in.Findings)
		return nil
	}
	if err := t.readAlterability(ctx, in.conn); err != nil {
		return err
	}
	checkNames(t.source, &in.Findings)
	t.check(in.conn, in.replica, &in.Findings)
	if !made && !in.restored { // the job that shares it builds the key after its copy
		t.checkKey(&in.Findings)
	}
	in.checkSequences(t)
	if t.Writes && !t.HidesRows && t.UsesSchema && t.bound != nil && len(t.Foreign) == 0 {
		return t.checkEmpty(ctx, in.conn, in.checker)
	}
	return nil
}

// checkSequences advises on those of a user's table that the role cannot move.
func (in *inspector) checkSequences(t *target) {
	for _, s := range in.sequences[t.OID] {
		if t.source.ColumnIndex(s.Column) >= 0 && (!s.Updates || !s.Uses) {
			in.Findings.Advise(pg.Fix(fault.Sink, "GRANT SELECT, UPDATE ON SEQUENCE "+pg.Qualified(s.FullName())+" TO "+in.role),
				"sink role %s may not move sequence %s, so it will stay behind the source's", in.role, s.FullName()).
				Among("sink role "+in.role+" may not move these sequences, so they will stay behind the source's", s.FullName().String())
		}
	}
}

// readSequences reads those of all tables at once, since the query is slow to plan.
func (in *inspector) readSequences(ctx context.Context, targets []*target) error {
	oids := make([]uint32, len(targets))
	for i, t := range targets {
		oids[i] = t.OID
	}
	sequences, err := in.conn.ColumnSequences(ctx, oids)
	in.sequences = map[uint32][]pg.ColumnSequence{}
	for _, s := range sequences {
		in.sequences[s.Table] = append(in.sequences[s.Table], s)
	}
	return err
}

func (t *target) checkEmpty(ctx context.Context, conn *pg.Conn, checker *check.Checker) error {
	return checker.Empty(t.source, t.described(), func(scope change.Scope) (bool, error) {
		found, err := conn.PgConn().ExecParams(ctx, "SELECT FROM "+t.only()+scope.Where(pg.Literal)+" LIMIT 1", nil, nil, nil, nil).Close()
		return found.RowsAffected() > 0, err
	})
}

func (in *inspector) checkCreatable(table *change.Table) {
	for _, column := range table.Columns {
		if column.Absent && !isGenerated(table.Engine, column) && table.ComputationOf(column.Name) != nil {
			in.Findings.Problemf("create the table in the sink yourself, with that generated column and what it needs",
				"column %s of %s is generated by an expression that Baton cannot carry over, and the log lacks its values", column.Name, table.Name)
		}
	}
	checkNames(table, &in.Findings)
}

// systemColumns are in every table.
var systemColumns = []string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}

// checkNames finds the names of another engine that no table of the sink can have.
func checkNames(table *change.Table, findings *fault.Findings) {
	const tooLong = "the name %s in table %s is longer than the sink's limit of %d bytes"
	for _, name := range []string{table.Name.Schema, table.Name.Name} {
		if len(name) > longestName {
			findings.Problemf("give it another name with the job's `rename`, or add the table to the job's `exclude`", tooLong, name, table.Name, longestName)
		}
	}
	for i, column := range table.Columns {
		fix := "rename the column at the source, or add it to the job's `exclude_columns`"
		if slices.Contains(table.Key, i) {
			fix = "rename the column at the source, or add the table to the job's `exclude`"
		}
		if len(column.Name) > longestName {
			findings.Problemf(fix, tooLong, column.Name, table.Name, longestName)
		}
		if slices.Contains(systemColumns, column.Name) {
			findings.Problemf(fix, "column %s of %s has the name of a system column, which no table in PostgreSQL can have", column.Name, table.Name)
		}
	}
}
