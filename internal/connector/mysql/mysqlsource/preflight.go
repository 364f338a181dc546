package mysqlsource

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
)

type preflight struct {
	*Source
	source.Inspection
	conn        *mysqlconn.Conn
	mariaDB     bool
	variables   variables
	account     string // as GRANT names it
	definitions map[change.Name]statement.Definition
}

// Inspect implements source.Source.
func (s *Source) Inspect(ctx context.Context, id task.ID) (source.Inspection, error) {
	conn, err := s.connect(ctx, id)
	if err != nil {
		return source.Inspection{}, err
	}
	defer conn.Close()
	p := preflight{Source: s, conn: conn, mariaDB: conn.Version().MariaDB, definitions: map[change.Name]statement.Definition{}}
	steps := []func(context.Context) error{p.identify, p.findTables, p.describeTables, p.markReferrers}
	if s.spec.Mode != job.Snapshot {
		steps = append(steps, p.findCascades, p.checkSettings, p.checkFilters, p.checkReplica, p.checkGrants, p.checkXA, p.checkChecksums)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return p.Inspection, fmt.Errorf("inspect %s: %w", s.spec.From, err)
		}
	}
	return p.Inspection, nil
}

func (p *preflight) identify(ctx context.Context) (err error) {
	if p.spec.Publication != "" {
		p.Findings.Problemf("remove `publication` from the job", "the job names a publication, which only PostgreSQL has")
	}
	if p.Instance, err = p.conn.Instance(ctx); err != nil {
		return err
	}
	if p.variables, err = readVariables(ctx, p.conn); err != nil {
		return err
	}
	return p.findAccount(ctx)
}

func (p *preflight) findAccount(ctx context.Context) (err error) {
	p.account, err = p.conn.Account(ctx)
	return err
}

func (p *preflight) grant(privilege, on string) fault.Remedy {
	return fault.Source.Run(fmt.Sprintf("GRANT %s ON %s TO %s", privilege, on, p.account))
}

func denied(err error) bool {
	return slices.Contains([]uint16{
		gomysql.ER_DBACCESS_DENIED_ERROR, gomysql.ER_TABLEACCESS_DENIED_ERROR,
		gomysql.ER_COLUMNACCESS_DENIED_ERROR, gomysql.ER_SPECIFIC_ACCESS_DENIED_ERROR,
	}, mysqlconn.Code(err))
}

// may reports whether the user has a privilege on the whole database, by trying a statement, with
// a %s for the table, on one that does not exist.
func (p *preflight) may(ctx context.Context, statement string) (bool, error) {
	err := p.conn.Run(ctx, fmt.Sprintf(statement, mysqlconn.Ident("baton probe of privileges")))
	if denied(err) || mysqlconn.Code(err) == gomysql.ER_NO_SUCH_TABLE {
		return !denied(err), nil
	}
	return true, err
}

func (p *preflight) findTables(ctx context.Context) error {
	all, err := p.listTables(ctx, p.conn)
	if err != nil {
		return err
	}
	if p.sinkTables != nil {
		all = slices.DeleteFunc(all, func(name change.Name) bool { return !p.sinkTables[strings.ToLower(name.Name)] })
	}
	selected, unmatched := p.spec.Select(all)
	if err := job.CheckTableCount(len(selected)); err != nil {
		return err
	}
	grant := p.grant("SELECT", mysqlconn.Ident(p.schema)+".*")
	for _, pattern := range unmatched {
		p.Findings.Problem(fault.Remedyf("correct the pattern, or %s", grant), "the pattern %s matches no table that the user can see in %s", pattern, p.schema)
	}
	if len(selected) == 0 && len(unmatched) == 0 {
		p.Findings.Problem(fault.Remedyf("check the URL's database and the job's patterns, or %s", grant), "the job selects no table in %s", p.schema)
	}
	for _, name := range selected {
		p.Tables = append(p.Tables, change.Table{Name: name, Engine: change.MySQL})
	}
	seesAll, err := p.may(ctx, "SELECT 1 FROM %s")
	if !seesAll && len(p.spec.Tables) == 0 {
		if p.spec.Mode == job.Initial || p.spec.Mode == job.Existing { // a table that it cannot see yet may need that too
			grant.Statements = append(grant.Statements, p.grant("LOCK TABLES", mysqlconn.Ident(p.schema)+".*").Statements...)
		}
		p.Findings.Problem(grant.Notef("or list the job's tables"), "the job is for every table of %s, but the user may not see them all", p.schema)
	}
	return err
}

func (p *preflight) describeTables(ctx context.Context) error {
	columns, err := readColumns(ctx, p.conn, p.Tables)
	if err != nil {
		return err
	}
	collations, err := readCollations(ctx, p.conn, p.Tables)
	if err != nil {
		return err
	}
	var readable []change.Table
	for _, table := range p.Tables {
		table.Columns, table.Collation = columns[table.Name.Name], collations[table.Name.Name]
		definition, err := p.readTable(ctx, &table)
		done := p.Findings.About(table.Name)
		switch {
		case missing(err): // it was dropped or renamed a moment ago
		case denied(err) || err == nil && !defines(definition, table.Columns):
			p.Findings.Problem(p.grant("SELECT", quoted(table.Name)), "the user may not read all of %s", table.Name).
				Among("the user may not read all of these tables", table.Name.String())
		case err != nil:
			return err
		case definition.Versioned:
			p.Findings.Problem(fault.Exclude(table.Name), "%s is system-versioned, so its log mixes history with current rows", table.Name).
				Among("these tables are system-versioned, so their log mixes history with current rows", table.Name.String())
		case definition.Engine != "InnoDB":
			fix := fault.Remedyf("%s; or convert it to InnoDB, which blocks its writers while it is rewritten", fault.Exclude(table.Name))
			p.Findings.Problem(fix, "%s uses the engine %s, which gives no consistent snapshot", table.Name, definition.Engine).
				Among("these tables use the engine "+definition.Engine+", which gives no consistent snapshot", table.Name.String())
		case p.checkColumns(&table):
			define(&table, definition)
			table = transform.Redact(p.spec, table)
			if err := p.checkWhere(ctx, &table); err != nil {
				return err
			}
			readable, p.definitions[p.variables.fold(table.Name)] = append(readable, table), definition
		}
		done()
	}
	p.Tables = readable
	return nil
}

// readTable returns a table's definition. If DDL came after its columns were read, it reads both under a lock.
func (p *preflight) readTable(ctx context.Context, table *change.Table) (definition statement.Definition, err error) {
	touch := "SELECT * FROM " + quoted(table.Name) + " LIMIT 0"
	if definition, err = readDefinition(ctx, p.conn, table.Name); err != nil {
		return definition, err
	}
	if defines(definition, table.Columns) {
		return definition, p.conn.Run(ctx, touch)
	}
	defer func() { err = cmp.Or(err, p.conn.Run(ctx, "COMMIT")) }()
	if err := p.conn.Run(ctx, "BEGIN", touch); err != nil {
		return definition, err
	}
	columns, err := readColumns(ctx, p.conn, []change.Table{*table})
	if err != nil {
		return definition, err
	}
	table.Columns = columns[table.Name.Name]
	return readDefinition(ctx, p.conn, table.Name)
}

func (p *preflight) checkColumns(table *change.Table) (fit bool) {
	before := len(p.Findings)
	for _, column := range table.Columns {
		if typeOf(column.Native.Type).family == 0 {
			p.Findings.Problem(fault.Remedyf("%s; or change the column's type, which rewrites the table (as does FORCE, which renews an old format)", fault.Exclude(table.Name)),
				"%s.%s has the type %s, which Baton cannot read from the log", table.Name, column.Name, column.Native.Type)
		}
	}
	return len(p.Findings) == before
}

func (p *preflight) checkFilters(ctx context.Context) error {
	status, err := logStatus(ctx, p.conn)
	if denied(err) {
		p.Findings.Problem(p.grant("REPLICATION CLIENT", "*.*"), "the user may not see the binary log's position")
		return nil
	}
	if err != nil || status == nil {
		return err
	}
	only, never := strings.Split(status[2], ","), strings.Split(status[3], ",")
	schemas := []string{p.schema}
	for _, table := range p.Tables {
		for _, reference := range table.References {
			schemas = append(schemas, reference.Parent.Schema)
		}
	}
	slices.Sort(schemas)
	for _, schema := range slices.Compact(schemas) {
		if status[2] != "" && !slices.Contains(only, schema) || status[2] == "" && slices.Contains(never, schema) {
			p.Findings.Problemf("remove binlog_do_db and binlog_ignore_db from the server's option file, and restart it", "the server leaves %s out of its binary log", schema)
		}
	}
	return nil
}

// checkReplica looks for changes that reach the server without reaching its log.
func (p *preflight) checkReplica(ctx context.Context) error {
	if p.variables.logsReplicaUpdates() {
		return nil
	}
	query := "SHOW REPLICA STATUS"
	if p.mariaDB {
		query = "SELECT 1 FROM DUAL WHERE @@gtid_slave_pos <> ''" +
			" AND EXISTS (SELECT 1 FROM information_schema.GLOBAL_STATUS WHERE VARIABLE_NAME = 'SLAVES_RUNNING' AND VARIABLE_VALUE > 0)"
	}
	rows, err := p.conn.Query(ctx, query)
	if len(rows) > 0 {
		p.Findings.Problemf("put log_slave_updates in the server's option file and restart it, or read from its primary",
			"the server is a replica that does not log what it replicates")
	}
	if denied(err) { // checkFilters has asked for the privilege
		return nil
	}
	return err
}

func (p *preflight) checkGrants(ctx context.Context) error {
	grants, err := p.conn.Query(ctx, "SHOW GRANTS")
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(grants, func(row []string) bool {
		privileges, _, global := strings.Cut(row[0], " ON *.* TO ")
		return global && (strings.Contains(privileges, "REPLICATION SLAVE") || strings.Contains(privileges, "ALL PRIVILEGES"))
	}) {
		p.Findings.Problem(p.grant("REPLICATION SLAVE", "*.*"), "the user may not read the binary log")
	}
	if p.mariaDB {
		if locks, err := usesXA(ctx, p.conn); err != nil || !locks {
			return err
		}
	}
	return p.checkLocking(ctx)
}

func (p *preflight) checkLocking(ctx context.Context) error {
	if mayLock, err := p.may(ctx, "LOCK TABLES %s READ"); mayLock {
		return err
	}
	const problem = "the user may not lock tables, which Baton does for a moment "
	grant := p.grant("SELECT, LOCK TABLES", mysqlconn.Ident(p.schema)+".*")
	if !p.mariaDB && p.variables["gtid_mode"] != "ON" {
		p.Findings.Problem(grant, problem+"to fix the start position without GTIDs")
	}
	if p.spec.Mode == job.Existing {
		p.Findings.Problem(grant, problem+"to fix the position of a repair")
	}
	for _, table := range p.Tables {
		if p.spec.Mode == job.Initial && (len(table.Key) == 0 || len(table.References) > 0) {
			done := p.Findings.About(table.Name)
			p.Findings.Problem(grant, problem+"to copy %s, which has no key or a cascading foreign key", table.Name).
				Among(problem+"to copy these tables, which have no key or a cascading foreign key", table.Name.String())
			done()
		}
	}
	return nil
}

func (p *preflight) checkXA(ctx context.Context) error {
	prepared, visible, err := preparedXA(ctx, p.conn)
	switch {
	case err == nil && !visible:
		p.Findings.Advise(p.grant("XA_RECOVER_ADMIN", "*.*").Notef("needed only if the application uses XA"),
			"the user cannot see prepared XA transactions, so one that is open when the job first starts will stop it")
	case len(prepared) > 0:
		p.Findings.Advisef("commit or roll back what XA RECOVER lists", "the job will not start until the prepared XA transactions %q have ended", prepared)
	}
	return err
}

// checkChecksums looks for the table of pt-table-checksum, which writes to it in statement format.
func (p *preflight) checkChecksums(ctx context.Context) error {
	rows, err := p.conn.Query(ctx, "SELECT TABLE_SCHEMA FROM information_schema.COLUMNS WHERE TABLE_NAME = 'checksums' AND COLUMN_NAME = 'this_crc'")
	for _, row := range rows {
		if sees, err := p.conn.SeesTriggers(ctx, row[0]); err != nil {
			return err
		} else if !sees {
			p.Findings.Advise(p.grant("TRIGGER", mysqlconn.Ident(row[0])+".*"),
				"a run of pt-table-checksum will stop the job, because the user cannot see whether %s.checksums has triggers", row[0])
		}
	}
	return err
}
