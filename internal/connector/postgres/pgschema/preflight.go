package pgschema

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
)

// Inspect implements schema.Carrier.
func (c *Carrier) Inspect(ctx context.Context, id task.ID, tables []transform.Table) (findings fault.Findings, err error) {
	if c.all() {
		c.checkKeys(tables, &findings)
	}
	if len(findings) > 0 {
		return findings, nil
	}
	err = c.withEnds(ctx, id, func(e *ends) error {
		if err := e.checkFunctions(ctx, &findings); err != nil || len(findings) > 0 {
			return err
		}
		if !c.all() {
			return e.adviseOnTheRest(ctx, tables, &findings)
		}
		_, err := e.findDump(ctx)
		if stop, ok := errors.AsType[*fault.Stop](err); ok {
			findings.Problem(stop.Remedy, "`schema: all` needs pg_dump, and %v", stop.Cause)
		} else if err != nil {
			return err
		}
		// A job that has begun goes on, and reports what it cannot carry in its status.
		isJobs, err := e.recorded(ctx, kindTable)
		if err != nil || len(isJobs) > 0 {
			return pg.UnlessDenied(err, findings)
		}
		if err := e.checkSource(ctx, &findings); err != nil {
			return e.source.Explain(err, "preflight")
		}
		if err := e.checkSink(ctx, &findings); err != nil || findings.HasProblem() {
			return err
		}
		return e.adviseOnUnselected(ctx, tables, &findings)
	})
	return findings, err
}

// functions are the system functions that a Carrier calls at either end.
var functions = []string{
	"pg_get_function_identity_arguments", "pg_get_functiondef", "pg_get_partition_constraintdef", "pg_get_partkeydef", "pg_get_userbyid",
	"pg_identify_object", "pg_options_to_table", "pg_partition_ancestors", "pg_partition_root",
}

// checkFunctions only advises a job that carries tables, whose rows are right without its schema.
func (e *ends) checkFunctions(ctx context.Context, findings *fault.Findings) error {
	if err := e.from.CheckFunctions(ctx, fault.Source, functions, findings); err != nil {
		return e.source.Explain(err, "preflight")
	}
	err := e.to.CheckFunctions(ctx, fault.Sink, functions, findings)
	for i := range *findings {
		(*findings)[i].Advice = !e.all()
	}
	return err
}

// checkKeys refuses what would make pg_dump's statements wrong for the sink.
func (c *Carrier) checkKeys(tables []transform.Table, findings *fault.Findings) {
	renames := slices.ContainsFunc(tables, func(t transform.Table) bool { return t.Into != t.Source.Name })
	for _, key := range []struct {
		name string
		used bool
	}{
		{"`rename`", renames && c.spec.Names != job.LowerNames}, {"`names: lower`", c.spec.Names == job.LowerNames},
		{"`exclude_columns`", len(c.spec.ExcludeColumns) > 0}, {"`columns`", len(c.spec.Columns) > 0}, {"`where`", len(c.spec.Where) > 0},
	} {
		if key.used {
			findings.Problemf("remove one of the two; without `schema: all`, `baton verify --schema` lists what is left for you to make",
				"`schema: all` cannot be combined with %s, since the source's views, functions and foreign keys need its tables as they are", key.name)
		}
	}
}

// adviseOnTheRest says what a job that carries tables only leaves out.
func (e *ends) adviseOnTheRest(ctx context.Context, tables []transform.Table, findings *fault.Findings) error {
	items, err := e.from.inventory(ctx)
	if err != nil {
		return err
	}
	counts, selected := map[string]int{}, sourceNames(tables)
	for _, item := range items {
		if item.Table == "" || selected[item.table()] {
			counts[item.Kind]++
		}
	}
	var listed []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		listed = append(listed, fmt.Sprintf("%s (%d)", kind, counts[kind]))
	}
	if len(listed) > 0 {
		findings.Advisef("add `schema: all` to the job to carry them; `baton verify --schema` lists each with its statement",
			"the sink gets tables with their defaults, checks and indexes and what those need, but no owners, grants or comments, nor these objects of the source: %s",
			strings.Join(listed, ", "))
	}
	return nil
}

func (e *ends) checkSource(ctx context.Context, findings *fault.Findings) error {
	var role string
	var unreadable, unlogged, subscriptions, tablespaces, settings []string
	var hiddenObjects int
	err := e.from.QueryRow(ctx, `
		WITH relations AS (SELECT c.*, has_schema_privilege(n.oid, 'USAGE') AS usable FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		                   WHERE nspname !~ `+ownSchema+` AND NOT `+pg.InExtension(pg.Relations, "c.oid")+`),
		     here AS (SELECT oid FROM pg_database WHERE datname = current_database())
		SELECT quote_ident(current_user),
		       ARRAY(SELECT oid::regclass::text FROM relations WHERE relkind IN ('r', 'p', 'S') AND NOT (usable AND has_table_privilege(oid, 'SELECT')) ORDER BY 1),
		       ARRAY(SELECT oid::regclass::text FROM relations WHERE relkind = 'r' AND relpersistence = 'u' ORDER BY 1),
		       ARRAY(SELECT subname::text FROM pg_subscription WHERE subdbid IN (TABLE here) ORDER BY 1),
		       ARRAY(SELECT DISTINCT spcname::text FROM relations JOIN pg_tablespace t ON t.oid = reltablespace ORDER BY 1),
		       ARRAY(SELECT DISTINCT split_part(unnest(setconfig), '=', 1) FROM pg_db_role_setting WHERE setdatabase IN (TABLE here) ORDER BY 1),
		       (SELECT count(*) FROM pg_largeobject_metadata WHERE NOT (pg_has_role(lomowner, 'USAGE') OR current_setting('lo_compat_privileges')::bool OR EXISTS (
		            SELECT FROM aclexplode(lomacl) WHERE privilege_type = 'SELECT' AND (grantee = 0 OR pg_has_role(grantee, 'USAGE')))))`).
		Scan(&role, &unreadable, &unlogged, &subscriptions, &tablespaces, &settings, &hiddenObjects)
	if len(unreadable) > 0 {
		findings.Problem(pg.Fix(fault.Source, "GRANT pg_read_all_data TO "+role),
			"pg_dump needs to read every table, partition and sequence, and source role %s may not read %s", role, some(unreadable))
	}
	if hiddenObjects > 0 {
		findings.Problemf("make it a member of the roles that own them (psql lists those with \\dl), or connect as their owner",
			"source role %s may not read %d large objects", role, hiddenObjects)
	}
	if len(unlogged) > 0 {
		findings.Advisef("to stream one, make it logged", "these tables are unlogged, so they stay empty in the sink until the cutover copies them while writes are stopped: %s", some(unlogged))
	}
	if len(subscriptions) > 0 {
		findings.Advisef("make them in the sink after the cutover", "subscriptions are not carried: %s", some(subscriptions))
	}
	if len(tablespaces) > 0 {
		findings.Advisef("move tables and indexes in the sink, if you need to", "all objects go into the sink's default tablespace, also those in %s", some(tablespaces))
	}
	if len(settings) > 0 {
		findings.Advisef("set those that you need with ALTER DATABASE or ALTER ROLE in the sink", "the settings of the source's database are not carried: %s", some(settings))
	}
	return err
}

// some lists the first few names.
func some(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

func (e *ends) checkSink(ctx context.Context, findings *fault.Findings) error {
	// pg_shdepend has no rows for the role that initdb made.
	var roles, owners, extensions []string
	var forcesPolicies bool
	err := e.from.QueryRow(ctx, `
		WITH used AS (
			SELECT refobjid AS role, deptype = 'o' AS owns FROM pg_shdepend
			WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND refclassid = 'pg_authid'::regclass
			  AND classid NOT IN ('pg_extension'::regclass, 'pg_subscription'::regclass) AND NOT EXISTS (
			      SELECT FROM pg_identify_object(classid, objid, 0) o
			      WHERE coalesce(o.schema, '') ~ `+ownSchema+` OR o.type IN ('schema', 'publication') AND o.identity ~ '^_?baton')
			UNION SELECT relowner, true FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname !~ `+ownSchema+` AND NOT `+pg.InExtension(pg.Relations, "c.oid")+`
			UNION SELECT proowner, true FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace WHERE nspname !~ `+ownSchema+` AND NOT `+pg.InExtension(pg.Functions, "p.oid")+`)
		SELECT ARRAY(SELECT DISTINCT pg_get_userbyid(role)::text FROM used ORDER BY 1), ARRAY(SELECT DISTINCT pg_get_userbyid(role)::text FROM used WHERE owns ORDER BY 1),
		       ARRAY(SELECT extname::text FROM pg_extension ORDER BY 1), EXISTS (SELECT FROM pg_class WHERE relforcerowsecurity)`).
		Scan(&roles, &owners, &extensions, &forcesPolicies)
	if err != nil {
		return e.source.Explain(err, "preflight")
	}
	var role string
	var replica, bypasses bool
	var missing, foreign, unavailable []string
	err = e.to.QueryRow(ctx, `
		SELECT quote_ident(current_user), current_setting('session_replication_role') = 'replica', (SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE rolname = current_user),
		       ARRAY(SELECT quote_ident(name) FROM unnest($1::text[]) name WHERE name NOT IN (SELECT rolname FROM pg_roles)),
		       ARRAY(SELECT quote_ident(name) FROM unnest($2::text[]) name LEFT JOIN pg_roles r ON rolname = name
		             WHERE NOT coalesce(pg_has_role(r.oid, 'USAGE'), current_setting('is_superuser')::bool) AND name <> 'pg_database_owner'),
		       ARRAY(SELECT x FROM unnest($3::text[]) x WHERE x NOT IN (SELECT name FROM pg_available_extensions))`, roles, owners, extensions).
		Scan(&role, &replica, &bypasses, &missing, &foreign, &unavailable)
	if err != nil {
		return err
	}
	for _, name := range missing {
		findings.Problem(pg.Fix(fault.Sink, "CREATE ROLE "+name).Notef("pg_dumpall --roles-only gives the source's roles with their attributes and passwords"),
			"the sink lacks role %s, which owns an object of the source or has a privilege on one", name).
			Among("the sink lacks these roles, which own objects of the source or have privileges on them", name)
	}
	for _, name := range foreign {
		findings.Problem(pg.Fix(fault.Sink, "GRANT "+name+" TO "+role), "sink role %s may not give objects to role %s, which owns them at the source", role, name).
			Among("sink role "+role+" may not give objects to these roles, which own them at the source", name)
	}
	for _, name := range unavailable {
		findings.Problemf("install its package on the sink's server", "the sink's server lacks extension %s", name).Among("the sink's server lacks these extensions", name)
	}
	if !replica {
		findings.Problem(pg.Fix(fault.Sink, pg.GrantReplicaRole(e.to.Conn)), "sink role %s may not set session_replication_role, to keep triggers and foreign keys from firing on replicated rows", role)
	}
	if forcesPolicies && !bypasses {
		findings.Problem(pg.Fix(fault.Sink, "ALTER ROLE "+role+" BYPASSRLS"), "the source forces row-level security on a table, which would hide rows from sink role %s", role)
	}
	return nil
}

// adviseOnUnselected also shows that pg_dump can read the source.
func (e *ends) adviseOnUnselected(ctx context.Context, tables []transform.Table, findings *fault.Findings) error {
	c, err := e.convergeAll(ctx, tables)
	if err != nil {
		return err
	}
	var omitted []string
	for _, o := range c.wanted.list {
		if o.omitted != "" && e.concernsJob(o) && !slices.Contains([]string{kindOwner, kindGrant, "comment", kindRows}, o.kind) {
			omitted = append(omitted, o.kind+" "+o.name)
		}
	}
	if len(omitted) > 0 {
		findings.Advisef("select those tables too, if the sink needs these", "these depend on tables that the job does not select, and will not be carried: %s", some(omitted))
	}
	return nil
}
