package pg

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/managed"
)

// BriefLock goes before a fix that locks a table. The fix then fails, and can be run again, where it
// would otherwise wait behind a long query with all of the application's queries behind it.
const BriefLock = "SET lock_timeout = '2s'"

var quotedName = regexp.MustCompile(`"(?:[^"]|"")*"`)

// Fix is fault.End.Run for PostgreSQL. It escapes the names that a terminal would not show as they are.
func Fix(end fault.End, statements ...string) fault.Remedy {
	fix := end.Run(statements...)
	for i, statement := range fix.Statements {
		fix.Statements[i].SQL = quotedName.ReplaceAllStringFunc(statement.SQL, escapeName)
	}
	return fix
}

func escapeName(quoted string) string {
	hidden := func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
	if !strings.ContainsFunc(quoted, hidden) {
		return quoted
	}
	var escaped strings.Builder
	for _, r := range quoted {
		if hidden(r) || r == '\\' {
			fmt.Fprintf(&escaped, `\%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return "U&" + escaped.String()
}

// Administration says how a server's settings can be changed.
type Administration struct {
	Service       managed.Service
	alterSystem   bool
	onCommandLine []string // the settings for which ALTER SYSTEM is overruled
	needRestart   []string
}

var serviceRoles = map[string]managed.Service{
	"rds_replication": managed.RDS, "rds_superuser": managed.RDS, "cloudsqlsuperuser": managed.CloudSQL,
	"azure_pg_admin": managed.Azure, "supabase_admin": managed.Supabase, "neon_superuser": managed.Neon,
}

// Administration recognises a managed service by the roles that it makes. The oldest of them counts,
// since a database that was moved may have brought those of another service along.
func (c *Conn) Administration(ctx context.Context) (a Administration, err error) {
	var roles []string
	var aurora bool
	err = c.QueryRow(ctx, `
		SELECT ARRAY(SELECT rolname::text FROM pg_roles WHERE rolname = ANY($1) ORDER BY oid),
		       EXISTS (SELECT FROM pg_proc WHERE proname = 'aurora_version'),
		       current_setting('allow_alter_system', true) IS DISTINCT FROM 'off',
		       ARRAY(SELECT name FROM pg_settings WHERE source = 'command line'),
		       ARRAY(SELECT name FROM pg_settings WHERE context = 'postmaster')`, slices.Collect(maps.Keys(serviceRoles))).
		Scan(&roles, &aurora, &a.alterSystem, &a.onCommandLine, &a.needRestart)
	if len(roles) > 0 {
		a.Service = serviceRoles[roles[0]]
	}
	if a.Service == managed.RDS && aurora {
		a.Service = managed.Aurora
	}
	return a, err
}

// Set returns the fix that gives a setting of the whole server a value.
func (a Administration) Set(end fault.End, name, value string) fault.Remedy {
	restart := slices.Contains(a.needRestart, name)
	alter := "ALTER SYSTEM SET " + name + " = " + Literal(value)
	var fix fault.Remedy
	switch {
	case a.Service != managed.None:
		fix = a.Service.Set(name, value)
	case !a.alterSystem:
		fix = fault.Remedyf("set %s to %s wherever the server's configuration is managed, since allow_alter_system is off", name, value)
	case slices.Contains(a.onCommandLine, name):
		fix, restart = end.Run(alter).Notef("take %s off the server's command line, which overrules this", name), true
	case restart:
		fix = end.Run(alter)
	default:
		fix = end.Run(alter, "SELECT pg_reload_conf()")
	}
	if restart {
		return fix.Then(fault.Remedyf("restart the server"))
	}
	return fix
}

// commonFunctions are called at either end, directly or through a view. They include those that read
// tables, which `baton verify` does at the sink too.
var commonFunctions = []string{
	"current_setting", "format_type", "has_database_privilege", "has_schema_privilege", "has_sequence_privilege",
	"has_table_privilege", "pg_backend_pid", "pg_collation_actual_version", "pg_column_size", "pg_control_system",
	"pg_current_snapshot", "pg_database_collation_actual_version", "pg_encoding_to_char", "pg_get_constraintdef", "pg_get_expr",
	"pg_get_indexdef", "pg_get_partition_constraintdef", "pg_has_role", "pg_is_in_recovery", "pg_lock_status",
	"pg_postmaster_start_time", "pg_prepared_xact", "pg_relation_size", "pg_sequence_last_value", "pg_show_all_settings",
	"pg_snapshot_xmax", "pg_snapshot_xmin", "pg_stat_get_activity", "pg_stat_get_bgwriter_stat_reset_time", "pg_stat_get_live_tuples",
	"pg_table_size", "pg_terminate_backend", "row_security_active", "set_config", "to_regclass",
}

// CheckFunctions finds the system functions that the role may not call, among these and those that
// every session needs. It needs none of them itself, so it can come before all other checks.
func (c *Conn) CheckFunctions(ctx context.Context, end fault.End, names []string, findings *fault.Findings) error {
	type denied struct{ Function, Role string }
	functions, err := Collect[denied](ctx, c, `
		SELECT oid::regprocedure::text, quote_ident(current_user) FROM pg_proc
		WHERE proname = ANY($1) AND pronamespace = 'pg_catalog'::regnamespace AND NOT has_function_privilege(oid, 'EXECUTE')
		  AND 'bytea'::regtype <> ALL (proargtypes::oid[]) -- of pg_logical_emit_message, only the form with text is called
		ORDER BY 1`, slices.Concat(commonFunctions, names))
	for _, f := range functions {
		findings.Problem(end.Run("GRANT EXECUTE ON FUNCTION pg_catalog."+f.Function+" TO "+f.Role), "%s role %s may not call %s", end, f.Role, f.Function).
			Among(fmt.Sprintf("%s role %s may not call these functions", end, f.Role), f.Function)
	}
	return err
}

// UnlessDenied drops an error of preflight that is only the consequence of a privilege that it has already found missing.
func UnlessDenied(err error, findings fault.Findings) error {
	refused := slices.ContainsFunc(findings, func(f fault.Finding) bool { return !f.Advice })
	if Code(err) == InsufficientPrivilege && refused {
		return nil
	}
	return err
}
