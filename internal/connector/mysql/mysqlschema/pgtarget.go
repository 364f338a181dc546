package mysqlschema

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

// pgTarget implements target.
type pgTarget struct {
	*pg.Conn
	server pg.Server
	id     task.ID
}

func connectPostgres(ctx context.Context, spec *job.Spec, id task.ID) (*pgTarget, error) {
	server := pgServer("sink", spec.To)
	conn, err := server.Connect(ctx, id.Session())
	return &pgTarget{Conn: conn, server: server, id: id}, err
}

const (
	notValid = " NOT VALID"
	// invalid starts the definition of an index whose build did not finish.
	invalid        = "INVALID "
	onUpdatePrefix = "on_update_"
)

func (p *pgTarget) read(ctx context.Context, tables []change.Name, _ bool) (catalog, error) {
	found := catalog{objects: map[key]string{}, tables: map[change.Name]bool{}}
	described, err := readPostgres(ctx, p.Conn, tables)
	if err != nil {
		return found, p.explain(err, "reading the tables' definitions")
	}
	for name, table := range described {
		found.tables[name] = false
		table.describe(found.objects, name)
	}
	made, err := p.optional(ctx, "SELECT schema_name, table_name FROM _baton.tables WHERE made_by_baton")
	for _, row := range made {
		name := change.Name{Schema: row[0], Name: row[1]}
		if _, exists := described[name]; exists {
			found.tables[name] = true
		}
	}
	return found, err
}

// optional reads two columns of a table of Baton's that may not have been made yet.
func (p *pgTarget) optional(ctx context.Context, query string) (rows [][]string, err error) {
	pairs, err := pg.Collect[struct{ First, Second string }](ctx, p.Conn, query)
	if pg.Code(err) == pg.UndefinedTable {
		return nil, nil
	}
	for _, pair := range pairs {
		rows = append(rows, []string{pair.First, pair.Second})
	}
	return rows, p.explain(err, "reading the ledger")
}

func (p *pgTarget) explain(err error, step string) error {
	if code := pg.Code(err); code == pg.LockNotAvailable || code == pg.Deadlock {
		return &sink.Blocked{By: "another session"}
	}
	return p.server.Explain(err, "%s", step)
}

func (t pgTable) describe(objects map[key]string, table change.Name) {
	add := func(k kind, name, definition string) {
		if definition != "" {
			objects[key{k, table, name}] = definition
		}
	}
	validity := map[bool]string{false: notValid}
	add(kindComment, "", t.Comment)
	for _, column := range t.Columns {
		add(kindColumn, strings.ToLower(column.Name), column.Name)
		add(kindDefault, column.Name, column.Default)
		add(kindComment, column.Name, column.Comment)
		if column.Generated {
			add(kindGenerated, column.Name, "GENERATED")
		}
	}
	for _, check := range t.Checks {
		add(kindCheck, check.Name, "CHECK ("+check.Condition+")"+validity[check.Valid])
	}
	for _, fk := range t.ForeignKeys {
		add(kindForeignKey, fk.Name, spellForeignKey(change.Postgres, fk.Columns, fk.Parent, fk.ParentColumns, fk.actions())+validity[fk.Valid])
	}
	for _, index := range t.Indexes {
		add(kindIndex, index.Name, map[bool]string{false: invalid}[index.Valid]+map[bool]string{true: "UNIQUE "}[index.Unique]+index.Definition)
	}
	for _, trigger := range t.Triggers {
		if strings.HasPrefix(trigger.Name, onUpdatePrefix) {
			add(kindOnUpdate, trigger.Name, trigger.Body)
		}
	}
}

// byDigest matches a column of an index that the sink has built on values which are too long for a B-tree.
var byDigest = regexp.MustCompile(`sha256\(decode\(replace\(\(?([^():]+?)\)?(?:::text)?, '\\'::text, '\\\\'::text\), 'escape'::text\)\)|sha256\(([^()]+)\)`)

func (*pgTarget) plain(k kind, definition string) string {
	if k != kindIndex {
		return definition
	}
	definition = byDigest.ReplaceAllString(strings.Replace(definition, "USING hash ", "USING btree ", 1), "$1$2")
	return strings.ReplaceAll(definition, `"`, "")
}

func (p *pgTarget) respell(ctx context.Context, k key, definition string) (respelled string, err error) {
	if k.Kind != kindDefault && k.Kind != kindIndex && k.Kind != kindCheck {
		return "", nil
	}
	trial := key{Kind: k.Kind, Table: change.Name{Schema: "pg_temp", Name: "baton_trial"}, Name: k.Name}
	statements := append([]string{"CREATE TABLE " + pg.Qualified(trial.Table) + " (LIKE " + pg.Qualified(k.Table) + ")"}, p.statements(edit{key: trial, to: definition})...)
	tx, err := p.Begin(ctx)
	if err != nil {
		return "", err
	}
	// The server builds an index on a temporary table at once, but insists on being asked for that.
	err = p.exec(ctx, strings.Replace(strings.Join(statements, "; "), " INDEX CONCURRENTLY ", " INDEX ", 1))
	if err == nil {
		var tables map[change.Name]pgTable
		tables, err = readPostgres(ctx, p.Conn, []change.Name{trial.Table})
		objects := map[key]string{}
		tables[trial.Table].describe(objects, trial.Table)
		respelled = objects[trial]
	}
	if err = p.explain(err, "trying a definition"); fault.NeedsPerson(err) {
		err = nil
	}
	return respelled, errors.Join(err, tx.Rollback(ctx))
}

func (p *pgTarget) exec(ctx context.Context, sql string) error {
	return p.PgConn().Exec(ctx, sql).Close()
}

// statements keep no writer waiting for longer than a moment.
func (*pgTarget) statements(e edit) (statements []string) {
	table, name := pg.Qualified(e.Table), pg.Ident(e.Name)
	addIf := func(definition, format string, args ...any) {
		if definition != "" {
			statements = append(statements, fmt.Sprintf(format, args...))
		}
	}
	switch e.Kind {
	case kindDefault:
		if e.to == "" {
			return []string{"ALTER TABLE " + table + " ALTER " + name + " DROP DEFAULT"}
		}
		return []string{"ALTER TABLE " + table + " ALTER " + name + " SET DEFAULT " + e.to}
	case kindComment:
		if e.Name == "" {
			return []string{"COMMENT ON TABLE " + table + " IS " + pg.Literal(e.to)}
		}
		return []string{"COMMENT ON COLUMN " + table + "." + name + " IS " + pg.Literal(e.to)}
	case kindIndex:
		method, unique := strings.CutPrefix(e.to, "UNIQUE ")
		addIf(e.from, "DROP INDEX CONCURRENTLY IF EXISTS %s.%s", pg.Ident(e.Table.Schema), name)
		addIf(e.to, "CREATE %sINDEX CONCURRENTLY %s ON %s %s", map[bool]string{true: "UNIQUE "}[unique], name, table, method)
	case kindOnUpdate:
		function := pg.Qualified(change.Name{Schema: e.Table.Schema, Name: pg.ShortName(e.Table.Name + "_" + e.Name)}) + "()"
		addIf(e.from, "DROP TRIGGER %s ON %s; DROP FUNCTION IF EXISTS %s", name, table, function)
		addIf(e.to, "CREATE OR REPLACE FUNCTION %s RETURNS trigger LANGUAGE plpgsql AS %s", function, pg.Literal(e.to))
		addIf(e.to, "CREATE TRIGGER %s BEFORE UPDATE ON %s FOR EACH ROW EXECUTE FUNCTION %s", name, table, function)
	default:
		if e.from != e.to+notValid {
			addIf(e.from, "ALTER TABLE %s DROP CONSTRAINT %s", table, name)
			addIf(e.to, "ALTER TABLE %s ADD CONSTRAINT %s %s%s", table, name, e.to, notValid)
		}
		addIf(e.to, "ALTER TABLE %s VALIDATE CONSTRAINT %s", table, name)
	}
	return statements
}

// fires reports whether an object of the kind acts on a session's writes unless that session is a replica's.
func fires(k kind) bool { return k == kindForeignKey || k == kindOnUpdate }

// maySilence reports whether the job's writers run as a replica's do.
func (p *pgTarget) maySilence(ctx context.Context) (may bool, err error) {
	err = p.exec(ctx, "DO $$ BEGIN SET session_replication_role = replica; EXCEPTION WHEN insufficient_privilege THEN END $$")
	if err == nil {
		err = p.QueryRow(ctx, "SELECT current_setting('session_replication_role') = 'replica'").Scan(&may)
	}
	return may, p.explain(err, "setting session_replication_role")
}

func (p *pgTarget) apply(ctx context.Context, e edit, held bool) error {
	statements := p.statements(e)
	// To add or drop a foreign key locks two tables, and a busy stream would always have one of them.
	if e.Kind == kindForeignKey && e.from != e.to+notValid {
		if !held {
			return errNeedsHold
		}
		if e.to != "" {
			statements = statements[:len(statements)-1] // a later edit validates it, beside the stream
		}
	}
	if e.to != "" && fires(e.Kind) {
		if may, err := p.maySilence(ctx); err != nil {
			return err
		} else if !may {
			return fault.Stopf(pg.Fix(fault.Sink, pg.GrantReplicaRole(p.Conn)), "role %s may not set session_replication_role to keep it from firing", p.Config().User)
		}
	}
	for _, sql := range statements {
		var err error
		switch {
		case e.Kind == kindIndex && held:
			// The stream must not wait for every older transaction to end.
			err = p.exec(ctx, strings.Replace(sql, " CONCURRENTLY", "", 1))
		case e.Kind == kindIndex:
			err = p.concurrently(ctx, e, sql)
		default:
			err = p.exec(ctx, sql)
		}
		if err != nil {
			return p.explain(err, fmt.Sprintf("changing %s %s", e.Kind, e.key))
		}
	}
	return nil
}

// concurrently waits for older transactions for as long as they take, since nothing queues behind it. It
// removes what a refused build leaves, which would go on checking rows.
func (p *pgTarget) concurrently(ctx context.Context, e edit, sql string) error {
	const duplicateTable = "42P07"
	if err := p.exec(ctx, "SET lock_timeout = 0"); err != nil {
		return err
	}
	err := p.exec(ctx, sql)
	if fault.NeedsPerson(p.explain(err, "")) && pg.Code(err) != duplicateTable && strings.HasPrefix(sql, "CREATE") {
		if err := p.exec(ctx, p.statements(edit{key: e.key, from: invalid})[0]); err != nil {
			return err
		}
	}
	return cmp.Or(p.exec(ctx, "SET lock_timeout = "+p.server.Settings["lock_timeout"]), err)
}

// obstructs takes all away before a swap, so that a table of Baton's is as bare as it was made.
func (*pgTarget) obstructs(k key, definition string, alteration *change.Alteration, swap bool) bool {
	switch k.Kind {
	case kindDefault, kindComment:
		return swap
	case kindOnUpdate:
		return swap || alteration.Before.Name != alteration.After.Name || len(disturbed(alteration)) > 0
	case kindIndex: // its name starts with its table's
		return swap || alteration.Before.Name != alteration.After.Name
	default:
		return swap || mentions(definition, statement.Mode{ANSIQuotes: true, NoBackslashEscapes: true}, disturbed(alteration))
	}
}

func (p *pgTarget) requireClaim(ctx context.Context) error {
	var claimed bool
	err := p.QueryRow(ctx, "SELECT EXISTS (SELECT FROM _baton.ledger WHERE job = $1 AND unit = $2 AND generation = $3)", p.id.Job, p.id.Unit, p.id.Generation).Scan(&claimed)
	if err == nil && !claimed {
		return task.ErrFenced
	}
	return p.explain(err, "reading the ledger")
}

func (p *pgTarget) records(ctx context.Context, others bool) (map[key]record, error) {
	rows, err := p.optional(ctx, "SELECT object, record FROM _baton.translations "+recordsOf(p.id, others))
	if err != nil {
		return nil, err
	}
	return decodeRecords(rows)
}

const createPostgresRecords = `DO $$ BEGIN
	IF to_regclass('_baton.translations') IS NOT NULL THEN RETURN; END IF;
	PERFORM pg_advisory_xact_lock(hashtext('_baton.ledger'));
	CREATE TABLE IF NOT EXISTS _baton.translations (job uuid, object text, record text NOT NULL, PRIMARY KEY (job, object));
END $$`

func (p *pgTarget) store(ctx context.Context, records map[key]*record) error {
	if len(records) == 0 {
		return nil
	}
	if err := p.exec(ctx, createPostgresRecords); err != nil {
		return p.explain(err, "making the table _baton.translations")
	}
	var batch pgx.Batch
	for _, row := range encodeRecords(records) {
		if row[1] == "" {
			batch.Queue("DELETE FROM _baton.translations WHERE job = $1 AND object = $2", p.id.Job, row[0])
		} else {
			batch.Queue("INSERT INTO _baton.translations VALUES ($1, $2, $3) ON CONFLICT (job, object) DO UPDATE SET record = $3", p.id.Job, row[0], row[1])
		}
	}
	return p.explain(p.SendBatch(ctx, &batch).Close(), "noting what Baton has made")
}
