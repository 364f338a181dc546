package mysqlschema

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

// mysqlTarget implements target.
type mysqlTarget struct {
	*mysqlconn.Conn
	id   task.ID
	spec *job.Spec
	// shown has the tables that have been read, by name, and held the objects that wait for a cutover.
	shown map[string]statement.Parts
	held  map[key]string
}

func connectMySQL(ctx context.Context, spec *job.Spec, id task.ID) (*mysqlTarget, error) {
	conn, err := dialMySQL(ctx, spec.To, id)
	return &mysqlTarget{Conn: conn, id: id, spec: spec, shown: map[string]statement.Parts{}}, err
}

// withAttributes reports whether a column's default counts as one object with its comment and other attributes.
func (m *mysqlTarget) withAttributes() bool {
	return m.spec.Schema == job.SchemaAll && m.spec.From.Engine() == change.MySQL
}

// optional is Query for a table of Baton's that may not have been made yet.
func (m *mysqlTarget) optional(ctx context.Context, query string) ([][]string, error) {
	rows, err := m.Query(ctx, query)
	if isMissing(err) {
		return nil, nil
	}
	return rows, err
}

func (m *mysqlTarget) read(ctx context.Context, tables []change.Name, whole bool) (found catalog, err error) {
	found = catalog{objects: map[key]string{}, tables: map[change.Name]bool{}}
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = table.Name
	}
	shown, err := showTables(ctx, m.Conn, names)
	if err != nil {
		return found, err
	}
	for name, parts := range shown {
		m.shown[name], found.tables[change.Name{Name: name}] = parts, false
		m.describe(found.objects, change.Name{Name: name}, parts)
	}
	made, err := m.optional(ctx, "SELECT spelling FROM _baton_tables WHERE made")
	for _, row := range made {
		if _, exists := shown[row[0]]; exists {
			found.tables[change.Name{Name: row[0]}] = true
		}
	}
	if err != nil || !whole {
		return found, err
	}
	return found, m.readDatabase(ctx, found.objects)
}

func (m *mysqlTarget) describe(objects map[key]string, table change.Name, parts statement.Parts) {
	add := func(k kind, name, definition string) {
		if definition != "" {
			objects[key{k, table, name}] = definition
		}
	}
	for _, column := range parts.Columns {
		add(kindColumn, strings.ToLower(column.Name), column.Head)
		add(kindDefault, column.Name, defaultClause(column, m.withAttributes()))
		add(kindGenerated, column.Name, column.Generated)
	}
	for _, index := range parts.Indexes {
		add(kindIndex, index.Name, index.Clause)
	}
	for _, check := range parts.Checks {
		add(kindCheck, check.Name, checkClause(check))
	}
	for _, fk := range parts.ForeignKeys {
		if fk.Parent.Schema == m.Config().Database {
			fk.Parent.Schema = ""
		}
		add(kindForeignKey, fk.Name, spellForeignKey(change.MySQL, fk.Columns, fk.Parent, fk.ParentColumns, fk.Actions))
	}
	add(kindComment, "", commentOption(parts.Comment))
	add(kindPartitioning, "", parts.Partitioning.String())
}

func (m *mysqlTarget) readDatabase(ctx context.Context, objects map[key]string) error {
	programs, err := listPrograms(ctx, m.Conn)
	if err != nil {
		return err
	}
	if err := showPrograms(ctx, m.Conn, programs); err != nil {
		return err
	}
	for _, p := range programs {
		objects[key{Kind: p.kind, Name: p.name}] = cmp.Or(p.definition(), "hidden")
	}
	if m.held, err = m.readHeld(ctx); err != nil {
		return err
	}
	maps.Copy(objects, m.held)
	grants, err := readGrants(ctx, m.Conn)
	for _, g := range grants {
		o := g.object(m.Config().Database)
		objects[o.key] = o.definition
	}
	return err
}

var (
	indexName    = regexp.MustCompile("KEY (?:`[^`]*`)+ ")
	prefixLength = regexp.MustCompile("`\\(\\d+\\)")
	// noAction matches what a foreign key does anyway, and what only one of MySQL and MariaDB shows.
	noAction = regexp.MustCompile(` ON (DELETE|UPDATE) (RESTRICT|NO ACTION)`)
)

func (m *mysqlTarget) plain(k kind, definition string) string {
	switch k {
	case kindIndex:
		definition = strings.Replace(definition, indexName.FindString(definition), "KEY ", 1)
		if m.spec.From.Engine() != change.MySQL && !isUnique(definition) {
			return prefixLength.ReplaceAllString(definition, "`")
		}
	case kindForeignKey:
		return strings.ToLower(noAction.ReplaceAllString(definition, ""))
	case kindPartitioning:
		return strings.ReplaceAll(definition, "`", "")
	case kindView:
		return strings.ReplaceAll(definition, mysqlconn.Ident(m.Config().Database)+".", "")
	default:
	}
	return definition
}

func (m *mysqlTarget) respell(ctx context.Context, k key, definition string) (string, error) {
	const trial = reservedPrefix + "trial"
	if k.Kind != kindDefault && k.Kind != kindIndex && k.Kind != kindCheck {
		return "", nil
	}
	var parts []string
	for _, column := range m.shown[k.Table.Name].Columns {
		if k.Kind == kindDefault && column.Name == k.Name {
			column.Head = words(column.Head, typedDefault(column, definition))
		}
		parts = append(parts, column.Head)
	}
	switch k.Kind {
	case kindIndex:
		parts = append(parts, definition)
	case kindCheck:
		parts = append(parts, "CONSTRAINT "+mysqlconn.Ident(k.Name)+" "+definition)
	default:
	}
	if err := m.Run(ctx, "CREATE TEMPORARY TABLE "+trial+" ("+strings.Join(parts, ", ")+") CHARACTER SET utf8mb4"); fault.NeedsPerson(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	row, err := m.QueryRow(ctx, "SHOW CREATE TABLE "+trial)
	if err != nil {
		return "", err
	}
	objects := map[key]string{}
	m.describe(objects, k.Table, statement.ReadParts(row[1], ""))
	return objects[k], m.Run(ctx, "DROP TEMPORARY TABLE "+trial)
}

var (
	longType        = regexp.MustCompile("^(?:`[^`]*`)+ (\\w*text|\\w*blob|json)\\b")
	constantDefault = regexp.MustCompile(`^DEFAULT ('(?:[^'\\]|\\.|'')*'|-?[\d.]+)`)
)

// typedDefault puts a constant in parentheses for the types that take only an expression.
func typedDefault(column statement.ColumnParts, clause string) string {
	if longType.MatchString(column.Head) {
		return constantDefault.ReplaceAllString(clause, "DEFAULT ($1)")
	}
	return clause
}

func (m *mysqlTarget) statements(e edit) []string {
	if e.Table == (change.Name{}) {
		return m.databaseStatements(e)
	}
	var clauses []string
	name := mysqlconn.Ident(e.Name)
	drop := func(class string) {
		if e.from != "" {
			clauses = append(clauses, "DROP "+class+" "+name)
		}
	}
	switch e.Kind {
	case kindDefault:
		clauses = []string{"MODIFY " + m.columnWith(e)}
	case kindComment:
		clauses = []string{cmp.Or(e.to, "COMMENT = ''")}
	case kindPartitioning:
		clauses = []string{repartition(e)}
	case kindIndex:
		drop("INDEX")
		clauses = append(clauses, prefixed("ADD ", e.to))
	case kindForeignKey:
		drop("FOREIGN KEY")
		clauses = append(clauses, prefixed("ADD CONSTRAINT "+name+" ", e.to))
	default:
		drop(map[bool]string{false: "CHECK", true: "CONSTRAINT"}[m.Version().MariaDB])
		clauses = append(clauses, prefixed("ADD CONSTRAINT "+name+" ", e.to))
	}
	clauses = slices.DeleteFunc(clauses, func(clause string) bool { return clause == "" })
	if e.Kind != kindForeignKey { // whose name the server would take for a repetition
		clauses = []string{strings.Join(clauses, ", ")}
	}
	for i, clause := range clauses {
		clauses[i] = "ALTER TABLE " + mysqlconn.Ident(e.Table.Name) + " " + clause
	}
	return clauses
}

// columnWith defines a column as it is, but for its default.
func (m *mysqlTarget) columnWith(e edit) string {
	columns := m.shown[e.Table.Name].Columns
	at := slices.IndexFunc(columns, func(c statement.ColumnParts) bool { return strings.EqualFold(c.Name, e.Name) })
	if at < 0 {
		return words(mysqlconn.Ident(e.Name), e.to) // the server will say that it has no such column
	}
	column, counter := columns[at], ""
	if column.Counter {
		counter = "AUTO_INCREMENT"
	}
	if m.withAttributes() {
		column.Attributes = ""
	}
	return words(column.Head, counter, typedDefault(column, e.to), column.Attributes, column.Check)
}

// repartition copies no rows if the table only gets more partitions.
func repartition(e edit) string {
	if e.to == "" {
		return "REMOVE PARTITIONING"
	}
	have, want := statement.ReadPartitioning(e.from), statement.ReadPartitioning(e.to)
	kept := 0
	for kept < min(len(have.Partitions), len(want.Partitions)) && samePartition(have.Partitions[kept], want.Partitions[kept]) {
		kept++
	}
	added := "(" + strings.Join(want.Partitions[kept:], ", ") + ")"
	switch {
	case !samePartition(have.Scheme, want.Scheme) || kept == len(want.Partitions):
	case kept == len(have.Partitions):
		return "ADD PARTITION " + added
	case kept == len(have.Partitions)-1 && strings.Contains(have.Partitions[kept], "MAXVALUE") && strings.Contains(added, "MAXVALUE"):
		return "REORGANIZE PARTITION " + mysqlconn.Ident(statement.Names(have.Partitions[kept], statement.Mode{})[1]) + " INTO " + added
	}
	return e.to
}

func samePartition(a, b string) bool {
	return strings.ReplaceAll(a, "`", "") == strings.ReplaceAll(b, "`", "")
}

// laterPartitions returns those that the source has after the last one that the sink has too.
func laterPartitions(have, want statement.Partitioning) []string {
	for i, partition := range slices.Backward(want.Partitions) {
		if slices.ContainsFunc(have.Partitions, func(own string) bool { return samePartition(own, partition) }) {
			return want.Partitions[i+1:]
		}
	}
	return want.Partitions
}

func (m *mysqlTarget) databaseStatements(e edit) (statements []string) {
	if e.Kind == kindGrant {
		return []string{cmp.Or(e.to, revocation(e.from))}
	}
	if _, held := m.held[e.key]; e.from != "" && !held {
		statements = append(statements, "DROP "+strings.ToUpper(string(e.Kind))+" IF EXISTS "+mysqlconn.Ident(e.Name))
	}
	if settings, create, found := strings.Cut(e.to, "\n"); found && !isHeld(e.Kind, e.to) {
		statements = append(statements, settings, create)
	}
	return statements
}

func (m *mysqlTarget) apply(ctx context.Context, e edit, held bool) error {
	err := m.applyEdit(ctx, e, held)
	if code := mysqlconn.Code(err); code == gomysql.ER_LOCK_WAIT_TIMEOUT || code == gomysql.ER_LOCK_DEADLOCK {
		return &sink.Blocked{By: "another session"}
	}
	return err
}

func (m *mysqlTarget) applyEdit(ctx context.Context, e edit, held bool) error {
	if e.Table == (change.Name{}) {
		if err := m.runProgram(ctx, m.statements(e)...); err != nil {
			return err
		}
		return m.updateHeld(ctx, e)
	}
	for _, sql := range m.statements(e) {
		err := m.runOnline(ctx, e, sql)
		if errors.Is(err, errNeedsHold) && held {
			err = m.Run(ctx, sql)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// runOnline runs one of an edit's statements, unless the server would block the table's writers for it.
func (m *mysqlTarget) runOnline(ctx context.Context, e edit, sql string) error {
	head := "ALTER TABLE " + mysqlconn.Ident(e.Table.Name) + " "
	clause := strings.TrimPrefix(sql, head)
	// MariaDB cannot even be asked to change partitions without a lock.
	if e.Kind == kindPartitioning && (m.Version().MariaDB || !strings.HasPrefix(clause, "ADD ")) {
		return errNeedsHold
	}
	err := m.Run(ctx, head+"LOCK = NONE, "+clause)
	if code := mysqlconn.Code(err); code == gomysql.ER_ALTER_OPERATION_NOT_SUPPORTED || code == gomysql.ER_ALTER_OPERATION_NOT_SUPPORTED_REASON {
		return errNeedsHold
	}
	return err
}

// runProgram runs statements that may change the session's settings, and puts those back.
func (m *mysqlTarget) runProgram(ctx context.Context, statements ...string) error {
	err := m.Run(ctx, statements...)
	return cmp.Or(m.Run(ctx, sessionSettings(m.Version())), err)
}

func (*mysqlTarget) obstructs(k key, definition string, alteration *change.Alteration, swap bool) bool {
	switch k.Kind {
	case kindCheck, kindForeignKey:
		// A table that is renamed takes the names of some of its constraints with it.
		return swap || alteration.Before.Name != alteration.After.Name || mentions(definition, statement.Mode{}, disturbed(alteration))
	case kindIndex:
		return swap || isUnique(definition) && mentions(definition, statement.Mode{}, disturbed(alteration))
	default:
		return false
	}
}

// ofEmptyTables keeps the objects of the tables that Baton made and that have no rows.
func (m *mysqlTarget) ofEmptyTables(ctx context.Context, found catalog, objects []object) (kept []object, err error) {
	for _, o := range objects {
		if !found.tables[o.Table] {
			continue
		}
		rows, err := m.Query(ctx, "SELECT 1 FROM "+mysqlconn.Ident(o.Table.Name)+" LIMIT 1")
		if err != nil {
			return nil, err
		}
		if len(rows) == 0 {
			kept = append(kept, o)
		}
	}
	return kept, nil
}

func (m *mysqlTarget) requireClaim(ctx context.Context) error {
	rows, err := m.Query(ctx, fmt.Sprintf("SELECT 1 FROM _baton_ledger WHERE job = '%s' AND unit = %d AND generation = %d", m.id.Job, m.id.Unit, m.id.Generation))
	if err == nil && len(rows) == 0 {
		return task.ErrFenced
	}
	return err
}

const createMySQLRecords = `CREATE TABLE IF NOT EXISTS _baton_objects (
	job char(36) NOT NULL, object varbinary(3000) NOT NULL, record longblob NOT NULL, PRIMARY KEY (job, object)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET ascii`

func (m *mysqlTarget) records(ctx context.Context, others bool) (map[key]record, error) {
	rows, err := m.optional(ctx, "SELECT object, record FROM _baton_objects "+recordsOf(m.id, others))
	if err != nil {
		return nil, err
	}
	return decodeRecords(rows)
}

func (m *mysqlTarget) store(ctx context.Context, records map[key]*record) error {
	const perStatement = 200
	for some := range slices.Chunk(encodeRecords(records), perStatement) {
		var gone, kept []string
		for _, row := range some {
			object := mysqlconn.BytesLiteral([]byte(row[0]))
			if row[1] == "" {
				gone = append(gone, object)
			} else {
				kept = append(kept, fmt.Sprintf("('%s', %s, %s)", m.id.Job, object, mysqlconn.BytesLiteral([]byte(row[1]))))
			}
		}
		var statements []string
		if len(kept) > 0 {
			statements = append(statements, "REPLACE INTO _baton_objects VALUES "+strings.Join(kept, ", "))
		}
		if len(gone) > 0 {
			statements = append(statements, fmt.Sprintf("DELETE FROM _baton_objects WHERE job = '%s' AND object IN (%s)", m.id.Job, strings.Join(gone, ", ")))
		}
		err := m.Run(ctx, statements...)
		if isMissing(err) {
			err = m.Run(ctx, append([]string{createMySQLRecords}, statements...)...)
		}
		if err != nil {
			return fmt.Errorf("note what Baton has made in the sink: %w", err)
		}
	}
	return nil
}
