package pgsource

import (
	"context"
	"fmt"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

// Inspect implements source.Source.
func (s *Source) Inspect(ctx context.Context, id task.ID) (found source.Inspection, err error) {
	err = s.server.Do(ctx, id.Session(), "preflight", func(conn *pg.Conn) error {
		if conn.Version < oldestVersion {
			found.Findings.Problemf("upgrade it to PostgreSQL 14 or later", "the source runs PostgreSQL %d", conn.Version/10000)
			return nil
		}
		if err := s.checkFunctions(ctx, conn, &found.Findings); err != nil {
			return err
		}
		return pg.UnlessDenied(s.inspect(ctx, conn, id, &found), found.Findings)
	})
	return found, err
}

func (s *Source) inspect(ctx context.Context, conn *pg.Conn, id task.ID, found *source.Inspection) (err error) {
	if found.Instance, err = conn.Instance(ctx); err != nil {
		return err
	}
	if s.streams() {
		if err := checkDecoding(ctx, conn, &found.Findings); err != nil {
			return err
		}
		if err := s.checkCapacity(ctx, conn, task.JobTag(id.Job), &found.Findings); err != nil {
			return err
		}
	}
	ofServer := slices.Clip(found.Findings)
	return inSnapshot(ctx, conn, func() error {
		found.Findings = ofServer
		found.Tables, err = s.checkTables(ctx, conn, id, &found.Findings)
		return err
	})
}

// sourceFix returns the remedy of running statements at the source.
func sourceFix(statements ...string) fault.Remedy { return pg.Fix(fault.Source, statements...) }

// access is what the role may do with a table.
type access struct {
	OID                              uint32
	Schema, Table, Role              string
	Usage, Select, Owns, RowSecurity bool
}

// accessColumns selects an access from table c in schema n. The functions give NULL for a table that has just been dropped.
const accessColumns = `
	SELECT c.oid, n.nspname, c.relname, quote_ident(current_user), has_schema_privilege(n.oid, 'USAGE') IS NOT FALSE,
	       has_table_privilege(c.oid, 'SELECT') IS NOT FALSE, pg_has_role(c.relowner, 'USAGE'), row_security_active(c.oid)`

func (a access) name() change.Name { return change.Name{Schema: a.Schema, Name: a.Table} }

// check finds what keeps the role from reading all of the table's rows.
func (a access) check(findings *fault.Findings) {
	name := a.name().String()
	if !a.Usage {
		findings.Problem(sourceFix("GRANT USAGE ON SCHEMA "+pg.Ident(a.Schema)+" TO "+a.Role), "source role %s may not use schema %s", a.Role, a.Schema).
			Among(fmt.Sprintf("source role %s may not use these schemas", a.Role), a.Schema)
	}
	if !a.Select {
		findings.Problem(sourceFix("GRANT SELECT ON "+pg.Qualified(a.name())+" TO "+a.Role), "source role %s may not read table %s", a.Role, name).
			Among(fmt.Sprintf("source role %s may not read these tables", a.Role), name)
	}
	if a.RowSecurity {
		findings.Problem(sourceFix("ALTER ROLE "+a.Role+" BYPASSRLS"), "row-level security on source table %s would hide rows from role %s", name, a.Role).
			Among(fmt.Sprintf("row-level security would hide rows of these source tables from role %s", a.Role), name)
	}
}

// userTables is the FROM clause of the tables that the job can select.
func (s *Source) userTables() string {
	if s.carriesAll() {
		return userTables + ` AND c.relpersistence <> 'u' ORDER BY n.nspname, c.relname`
	}
	return userTables + ` ORDER BY n.nspname, c.relname`
}

var userTables = `
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence <> 't' AND c.oid >= ` + pg.FirstUserOID + `
	  AND n.nspname <> 'information_schema' AND n.nspname !~ '^` + pg.LedgerSchema + `($|_)'
	  AND NOT ` + pg.InExtension(pg.Relations, "c.oid")

func (s *Source) selectTables(ctx context.Context, conn *pg.Conn, findings *fault.Findings) ([]access, error) {
	if s.sinkTables != nil {
		var schemas, names []string
		for _, table := range s.sinkTables {
			schemas, names = append(schemas, table.Schema), append(names, table.Name)
		}
		return pg.Collect[access](ctx, conn, accessColumns+` FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
			WHERE c.relkind IN ('r', 'p') AND (n.nspname, c.relname) IN (SELECT * FROM unnest($1::name[], $2::name[]))`, schemas, names)
	}
	all, err := pg.Collect[access](ctx, conn, accessColumns+s.userTables())
	if err != nil {
		return nil, err
	}
	names := make([]change.Name, len(all))
	byName := map[change.Name]access{}
	for i, table := range all {
		names[i], byName[table.name()] = table.name(), table
	}
	selected, unmatched := s.spec.Select(names)
	if err := job.CheckTableCount(len(selected)); err != nil {
		return nil, err
	}
	for _, pattern := range unmatched {
		findings.Problemf("correct or remove the pattern; case counts, and a partition is selected through its parent",
			"pattern %s matches no table in the source", pattern)
	}
	if len(selected) == 0 && len(unmatched) == 0 {
		findings.Problemf("check the database in `from`, and the job's `tables` and `exclude`", "the job selects no table in %s", s.spec.From)
	}
	tables := make([]access, len(selected))
	for i, name := range selected {
		tables[i] = byName[name]
	}
	return tables, nil
}

func (s *Source) checkTables(ctx context.Context, conn *pg.Conn, id task.ID, findings *fault.Findings) ([]change.Table, error) {
	selected, err := s.selectTables(ctx, conn, findings)
	if err != nil {
		return nil, err
	}
	oids := make([]uint32, len(selected))
	for i, table := range selected {
		oids[i] = table.OID
	}
	publication, err := s.findPublication(ctx, conn, id.Job)
	if err != nil {
		return nil, err
	}
	now, err := readCatalog(ctx, conn, oids, publication)
	if err != nil {
		return nil, err
	}
	tables, err := s.describe(ctx, conn, now, oids)
	if err != nil {
		return nil, err
	}
	for i, a := range selected {
		done := findings.About(a.name())
		a.check(findings)
		if len(tables[i].Columns) == 0 {
			findings.Problem(fault.Exclude(a.name()), "source table %s has no columns", a.name()).
				Among("these source tables have no columns", a.name().String())
		}
		if s.streams() {
			now.relations[a.OID].checkIdentity(findings)
			checkKeyIsCarried(&tables[i], findings)
			s.checkGeneratedAreCarried(now.relations[a.OID], &tables[i], findings)
		}
		if what := now.illegible(now.relations[a.OID], &tables[i]); what != "" {
			findings.Problem(fault.Remedyf("rename it, or %s", fault.Exclude(a.name())), "in source table %s, %s is not UTF-8", a.name(), what)
		}
		if err := s.checkFilter(ctx, conn, now.relations[a.OID], &tables[i], findings); err != nil {
			return nil, err
		}
		stop, err := s.searchBriefly(ctx, conn, now.relations[a.OID], &tables[i])
		if err != nil {
			return nil, err
		}
		if stop != nil {
			findings.Problem(stop.Remedy, "%v", stop.Cause)
		}
		done()
	}
	if err := checkSequences(ctx, conn, selected, oids, findings); err != nil {
		return nil, err
	}
	if !s.streams() {
		return tables, nil
	}
	check := publicationCheck{conn: conn, name: publication, own: s.ownsPublication(), findings: findings}
	if check.own {
		err = check.mayPublish(ctx, now, selected, publication == task.JobTag(id.Job))
	} else {
		err = check.carriesAll(ctx, now, oids)
	}
	return tables, err
}

func checkKeyIsCarried(table *change.Table, findings *fault.Findings) {
	for _, i := range table.Key {
		if column := table.Columns[i]; column.Absent {
			findings.Problem(fault.Remedyf("give it a replica identity on ordinary columns, or %s", fault.Exclude(table.Name)),
				"the key of source table %s has the generated column %s, which the log does not carry", table.Name, column.Name)
		}
	}
}
