package mysqlschema

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
)

// checkPrivileges is preflight for `schema: all`.
func (c *carrier) checkPrivileges(ctx context.Context, id task.ID, wanted []object, findings *fault.Findings) error {
	wanted = slices.DeleteFunc(slices.Clone(wanted), func(o object) bool { return o.leftOut != "" && o.leftOut != hiddenDefinition })
	if c.to == change.Postgres {
		return c.checkPostgres(ctx, id, wanted, findings)
	}
	if c.native() {
		source, err := dialMySQL(ctx, c.spec.From, id)
		if err != nil {
			return err
		}
		defer source.Close()
		if err := (privileges{source, fault.Source, findings}).checkSource(ctx); err != nil {
			return err
		}
	}
	sink, err := connectMySQL(ctx, c.spec, id)
	if err != nil {
		return err
	}
	defer sink.Close()
	if err := sink.checkPrograms(ctx, wanted, findings); err != nil {
		return err
	}
	return privileges{sink.Conn, fault.Sink, findings}.checkGrantees(ctx, wanted)
}

func (c *carrier) checkPostgres(ctx context.Context, id task.ID, wanted []object, findings *fault.Findings) error {
	if !slices.ContainsFunc(wanted, func(o object) bool { return fires(o.Kind) }) {
		return nil
	}
	sink, err := connectPostgres(ctx, c.spec, id)
	if err != nil {
		return err
	}
	defer sink.Close()
	if may, err := sink.maySilence(ctx); may || err != nil {
		return err
	}
	role := pg.Ident(sink.Config().User)
	findings.Problem(pg.Fix(fault.Sink, pg.GrantReplicaRole(sink.Conn)),
		"sink role %s may not set session_replication_role, to keep the foreign keys and triggers of `schema: all` from firing on replicated rows", role)
	return nil
}

// privileges checks those of the user at one end.
type privileges struct {
	*mysqlconn.Conn
	end      fault.End
	findings *fault.Findings
}

// absent names an object that a statement can be tried on. The server checks the privilege before it looks for it.
const absent = "`baton probe of privileges`"

func (p privileges) grant(ctx context.Context, what, on string) (fault.Remedy, error) {
	account, err := p.Account(ctx)
	return p.end.Run(fmt.Sprintf("GRANT %s ON %s TO %s", what, on, account)), err
}

func (p privileges) database() string { return mysqlconn.Ident(p.Config().Database) + ".*" }

// require reports the privileges on the database that the user lacks.
func (p privileges) require(ctx context.Context, why string, wanted ...string) error {
	granted, err := p.Privileges(ctx, p.Config().Database)
	missing := slices.DeleteFunc(wanted, granted.Has)
	if len(missing) == 0 || err != nil {
		return err
	}
	fix, err := p.grant(ctx, strings.Join(missing, ", "), p.database())
	p.findings.Problem(fix, "the %s's user lacks %s, which it needs %s", p.end, strings.Join(missing, ", "), why)
	return err
}

// requireRoutines is needed because the server hides the routines of other accounts altogether.
func (p privileges) requireRoutines(ctx context.Context) error {
	what, on := "SHOW_ROUTINE", "*.*"
	global, err := p.Privileges(ctx, "")
	sees := global.Has("SHOW_ROUTINE") || global.Has("SELECT")
	if p.Version().MariaDB {
		what, on = "SELECT", "mysql.proc"
		sees, err = p.may(ctx, "SELECT 1 FROM mysql.proc LIMIT 0")
	}
	if sees || err != nil {
		return err
	}
	fix, err := p.grant(ctx, what, on)
	p.findings.Problem(fix, "the %s's user cannot see the definitions of functions and procedures, which `schema: all` carries", p.end)
	return err
}

// may reports whether the server lets the user try a statement, whatever else it says to it.
func (p privileges) may(ctx context.Context, sql string) (bool, error) {
	err := p.Run(ctx, sql)
	if mysqlconn.Code(err) == 0 {
		return true, err
	}
	return !isDenied(err), nil
}

func (p privileges) checkSource(ctx context.Context) error {
	if err := p.require(ctx, "to see the views, triggers and events that `schema: all` carries", "SHOW VIEW", "TRIGGER", "EVENT"); err != nil {
		return err
	}
	if err := p.requireRoutines(ctx); err != nil {
		return err
	}
	if sees, err := p.may(ctx, "SELECT 1 FROM mysql.db LIMIT 0"); sees || err != nil {
		return err
	}
	fix, err := p.grant(ctx, "SELECT", "mysql.*")
	p.findings.Advise(fix.Notef("or give the application its grants in the sink yourself"), "the source's user cannot see other accounts' grants, so they are left out")
	return err
}

// neededFor lists the privileges that it takes to make each kind of object, beyond those of every job.
var neededFor = map[kind][]string{
	kindForeignKey: {"REFERENCES"},
	kindView:       {"CREATE VIEW", "SHOW VIEW"},
	kindFunction:   {"CREATE ROUTINE", "ALTER ROUTINE", "EXECUTE"},
	kindProcedure:  {"CREATE ROUTINE", "ALTER ROUTINE", "EXECUTE"},
	kindEvent:      {"EVENT"},
}

// checkPrograms reports what would keep the user from making the objects.
func (m *mysqlTarget) checkPrograms(ctx context.Context, objects []object, findings *fault.Findings) error {
	p := privileges{m.Conn, fault.Sink, findings}
	var needed []string
	has, definers := map[kind]bool{}, map[string]bool{}
	for _, o := range objects {
		has[o.Kind], needed = true, append(needed, neededFor[o.Kind]...)
		if definer := definerOf(o.definition); definer != "" && o.Table == (change.Name{}) {
			definers[definer] = true
		}
	}
	slices.Sort(needed)
	if err := p.require(ctx, "to make the source's foreign keys, views and stored programs", slices.Compact(needed)...); err != nil {
		return err
	}
	if has[kindFunction] || has[kindProcedure] {
		if err := p.requireRoutines(ctx); err != nil {
			return err
		}
	}
	if has[kindFunction] || has[kindTrigger] {
		if err := p.checkTrust(ctx); err != nil {
			return err
		}
	}
	for _, definer := range slices.Sorted(maps.Keys(definers)) {
		if err := p.checkDefiner(ctx, definer); err != nil {
			return err
		}
	}
	return nil
}

func (p privileges) checkTrust(ctx context.Context) error {
	err := p.Run(ctx, "CREATE TRIGGER "+absent+" BEFORE INSERT ON "+absent+" FOR EACH ROW DO 1")
	if code := mysqlconn.Code(err); code == 0 {
		return err
	} else if code != gomysql.ER_BINLOG_CREATE_ROUTINE_NEED_SUPER {
		return nil
	}
	admin, err := p.Administration(ctx)
	p.findings.Problem(admin.Set(p.end, "log_bin_trust_function_creators", "1"), "the sink has a binary log, and so lets only a user with SUPER create triggers and functions")
	return err
}

// checkDefiner sees to it that a program can run as the account that it runs as at the source.
func (p privileges) checkDefiner(ctx context.Context, definer string) error {
	err := p.Run(ctx, "ALTER DEFINER = "+definer+" EVENT "+absent+" COMMENT ''")
	if mysqlconn.Code(err) == 0 {
		return err
	}
	if mysqlconn.Code(err) == gomysql.ER_SPECIFIC_ACCESS_DENIED_ERROR {
		what := "SET_USER_ID, SYSTEM_USER"
		if version := p.Version(); version.MariaDB {
			what = "SET USER"
		} else if version.AtLeast(8, 2, 0) {
			what = "SET_ANY_DEFINER, ALLOW_NONEXISTENT_DEFINER, SYSTEM_USER"
		}
		fix, err := p.grant(ctx, what, "*.*")
		p.findings.Problem(fix, "the sink's user may not create views and stored programs that run as %s", definer).
			Among("the sink's user may not create views and stored programs that run as these accounts", definer)
		return err
	}
	return p.checkAccount(ctx, definer, "views or stored programs run as it, and will fail until it exists")
}

// checkAccount is silent if the user may not see the accounts.
func (p privileges) checkAccount(ctx context.Context, account, consequence string) error {
	_, err := p.Query(ctx, "SHOW GRANTS FOR "+account)
	if mysqlconn.Code(err) == gomysql.ER_NONEXISTING_GRANT {
		p.findings.Advisef("create it there with CREATE USER", "the sink has no account %s: %s", account, consequence).
			Among("the sink lacks these accounts: "+consequence, account)
	}
	if mysqlconn.Code(err) == 0 {
		return err
	}
	return nil
}

func (p privileges) checkGrantees(ctx context.Context, wanted []object) error {
	grantees := map[string]bool{}
	for _, o := range wanted {
		if o.Kind == kindGrant {
			grantees[grantParts.ReplaceAllString(o.definition, "$2")] = true
		}
	}
	if len(grantees) == 0 {
		return nil
	}
	sees, err := p.may(ctx, "SELECT 1 FROM mysql.db LIMIT 0")
	if err != nil {
		return err
	}
	own, err := p.Query(ctx, "SHOW GRANTS")
	if err != nil {
		return err
	}
	grants := slices.ContainsFunc(own, func(row []string) bool { return strings.HasSuffix(row[0], withGrantOption) })
	if !sees || !grants {
		account, err := p.Account(ctx)
		fix := p.end.Run("GRANT ALL ON "+p.database()+" TO "+account+withGrantOption, "GRANT SELECT ON mysql.* TO "+account)
		p.findings.Advise(fix.Notef("or give the application its grants yourself"), "the sink's user may not see and give grants, so the source's are left out")
		return err
	}
	for _, grantee := range slices.Sorted(maps.Keys(grantees)) {
		if err := p.checkAccount(ctx, grantee, "the source has grants for it, which are left out until it exists"); err != nil {
			return err
		}
	}
	return nil
}
