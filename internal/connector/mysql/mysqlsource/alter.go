package mysqlsource

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/binlog"
	"github.com/baton-cdc/baton/internal/connector/mysql/charset"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
)

// doubt is the reason why a statement cannot be followed in place.
type doubt string

func (d doubt) Error() string { return string(d) }

func doubtf(format string, args ...any) error { return doubt(fmt.Sprintf(format, args...)) }

// editor applies the column clauses of one ALTER TABLE to a description. It goes by the statement,
// because the catalog may be many statements ahead; Audit holds the result against the catalog once
// the stream has caught up.
type editor struct {
	conn   *mysqlconn.Conn
	query  binlog.Query
	before *change.Table

	collation string // the table's, after the statement
	columns   []edited
	// The table as the catalog has it now, if it does.
	current    change.Table
	definition statement.Definition
}

type edited struct {
	change.Column
	origin change.Origin
}

// edit returns a doubt if the values of the existing rows are not certain.
func (e *editor) edit(ctx context.Context, meaning *statement.Statement, a *change.Alteration) (err error) {
	if e.query.OddMode {
		return doubt("it was altered under an sql_mode that changes what types or values mean")
	}
	if e.collation, err = e.resolve(ctx, meaning.Encoding, e.before.Collation); err != nil {
		return err
	}
	if err := e.readCatalog(ctx, a.After.Name); err != nil {
		return err
	}
	for i, column := range e.before.Columns {
		e.columns = append(e.columns, edited{column, change.Origin{Column: i}})
	}
	// As the server does: first what names an old column, and then, in turn, what gives a place.
	var placed []func() error
	for _, clause := range meaning.Columns {
		column, place, err := e.apply(ctx, clause)
		if err != nil {
			return err
		}
		if place {
			placed = append(placed, func() error { return e.place(column, clause) })
		}
	}
	for _, place := range placed {
		if err := place(); err != nil {
			return err
		}
	}
	return e.finish(a)
}

func (e *editor) readCatalog(ctx context.Context, name change.Name) error {
	e.current.Name = name
	columns, err := readColumns(ctx, e.conn, []change.Table{e.current})
	if err != nil {
		return err
	}
	e.current.Columns = columns[name.Name]
	if e.definition, err = readDefinition(ctx, e.conn, name); missing(err) || denied(err) {
		return nil
	}
	return err
}

func (e *editor) indexOf(origin int) int {
	return slices.IndexFunc(e.columns, func(c edited) bool { return origin >= 0 && c.origin.Column == origin })
}

func (e *editor) named(name string) int {
	return slices.IndexFunc(e.columns, func(c edited) bool { return strings.EqualFold(c.Name, name) })
}

// apply carries out a clause, all but giving the column a place if it needs one.
func (e *editor) apply(ctx context.Context, clause statement.ColumnChange) (column edited, place bool, err error) {
	was := columnIndexes(e.before, []string{cmp.Or(clause.Old, clause.New)})[0]
	at := e.indexOf(was)
	switch {
	case clause.Optional && (clause.Old == "") == (was >= 0):
		return column, false, nil
	case clause.Old == "":
		column, err = e.add(ctx, clause)
		return column, true, err
	case at < 0:
		return column, false, doubtf("a statement changed its column %s, which the job does not know", clause.Old)
	case clause.New == "":
		e.columns = slices.Delete(e.columns, at, at+1)
		return column, false, nil
	case clause.Definition == nil:
		e.columns[at].Name = clause.New
		return column, false, nil
	}
	e.columns[at].Column, err = e.modify(ctx, was, clause)
	return e.columns[at], clause.First || clause.After != "", err
}

func (e *editor) place(column edited, clause statement.ColumnChange) error {
	if at := e.indexOf(column.origin.Column); at >= 0 {
		e.columns = slices.Delete(e.columns, at, at+1)
	}
	at := len(e.columns)
	if clause.First || clause.After != "" {
		at = e.named(clause.After) + 1
	}
	if at == 0 && !clause.First && clause.After != "" || e.named(column.Name) >= 0 {
		return doubtf("a statement about its column %s does not fit the columns that the job knows", column.Name)
	}
	e.columns = slices.Insert(e.columns, at, column)
	return nil
}

func (e *editor) add(ctx context.Context, clause statement.ColumnChange) (edited, error) {
	d := clause.Definition
	column, err := e.describe(ctx, clause.New, d)
	added := edited{column, change.Origin{Column: -1, Fill: change.Row(nil).AppendNull()}}
	switch {
	case err != nil:
		return added, err
	case d.AutoIncrement:
		return added, doubtf("the AUTO_INCREMENT column %s was added", column.Name)
	case d.Default.Form == statement.Expression:
		return added, doubtf("column %s was added with a default that is computed", column.Name)
	case d.Default.Form == statement.None && !column.NotNull:
		return added, nil
	}
	value, certain := constant(column, cmp.Or(d.Default, implicitDefault(column)))
	// Other text may have lost characters on its way from the client to the column.
	trusted := charset.IsASCII([]byte(value)) || column.Type.Kind == change.Text && statement.ReadDefault(e.definition.Columns[column.Name].Default).Text == value
	if !certain || !trusted {
		return added, doubtf("column %s was added, and the log does not say exactly what its old rows got", column.Name)
	}
	added.origin.Fill = change.Row(nil).AppendString(value)
	return added, nil
}

func (e *editor) modify(ctx context.Context, was int, clause statement.ColumnChange) (change.Column, error) {
	before := e.before.Columns[was]
	after, err := e.describe(ctx, clause.New, clause.Definition)
	after.Native.RefersToCounter = before.Native.RefersToCounter
	if slices.Contains(e.before.Key, was) && !slices.ContainsFunc(e.before.Indexes, func(i change.Index) bool { return servesAsKey(e.before, i) }) {
		after.NotNull = true // as every column of a primary key
	}
	switch {
	case err != nil:
		return after, err
	case before.Excluded(): // whatever became of its values, they stay out
		after.Exclusion = before.Exclusion
	case before.Secret && hasLabels(&before):
		return after, doubtf("the labels of column %s may have changed", before.Name)
	case before.Native.Generated != "":
		return after, doubtf("the generated column %s was changed", before.Name)
	case !keepsValues(before, after):
		return after, doubtf("the type or collation of column %s changed, which may have converted its values", before.Name)
	case after.Native.Counter && !before.Native.Counter:
		return after, doubtf("column %s became AUTO_INCREMENT, which may have numbered rows", before.Name)
	case after.NotNull && !before.NotNull && (!e.query.Strict || after.Type.Kind == change.Instant || after.Native.Counter):
		return after, doubtf("column %s became NOT NULL, which may have replaced its NULLs", before.Name)
	case !after.NotNull && slices.Contains(e.before.Key, was):
		return after, doubt("its key changed")
	}
	// The catalog may be too far ahead to spell the default. The old one is then the best guess, and better than none.
	if clause.Definition.Default.Form != statement.None && !strings.HasPrefix(after.Native.Default, "DEFAULT") {
		after.Native.Default = before.Native.Default
	}
	return after, nil
}

// describe gives a column as the catalog would have, just after the statement.
func (e *editor) describe(ctx context.Context, name string, written *statement.Column) (column change.Column, err error) {
	d := *written
	if d.Type == "json" && e.conn.Version().MariaDB {
		d.Type, d.Encoding = "longtext", statement.Encoding{Collation: "utf8mb4_bin"}
	}
	native, length := spellType(&d)
	// Whether a TIMESTAMP allows NULL unasked depends on the session.
	if native == "" || d.Obscure || d.Type == "timestamp" && !d.Null && !d.NotNull || d.AutoIncrement && d.Null {
		return column, doubtf("column %s got a definition that Baton does not follow in place, such as that of a generated column", name)
	}
	column = change.Column{
		Name: name, Type: logicalType(native, length), NotNull: d.NotNull || d.AutoIncrement,
		Native: change.Native{Type: native, Counter: d.AutoIncrement},
	}
	if column.Type.Kind == change.Text {
		if column.Native.Collation, err = e.resolve(ctx, d.Encoding, e.collation); err != nil {
			return column, err
		}
	}
	if at := e.current.ColumnIndex(name); at >= 0 && sameType(column, e.current.Columns[at]) {
		column.Native.Type = e.current.Columns[at].Native.Type
		column.Native.Default = defaultClause(e.definition.Columns[name])
		return column, nil
	}
	if value, certain := constant(column, d.Default); certain && d.Default.Form != statement.None && column.Type.Kind != change.Bits {
		column.Native.Default = "DEFAULT '" + labelEscapes.Replace(value) + "'"
	}
	if d.OnUpdate {
		column.Native.Default += fmt.Sprintf(" ON UPDATE CURRENT_TIMESTAMP(%d)", column.Type.Scale)
	}
	return column, nil
}

// resolve has the server name the collation that a column or table asks for, where it would otherwise get inherited.
func (e *editor) resolve(ctx context.Context, wanted statement.Encoding, inherited string) (string, error) {
	if wanted == (statement.Encoding{}) && inherited != "" && inherited != "binary" {
		return inherited, nil
	}
	if wanted.Charset == "" {
		// MariaDB's uca1400 collations may be named without their character set.
		if wanted.Charset = charset.Of(wanted.Collation); wanted.Charset == "" || wanted.Charset == "uca1400" {
			wanted.Charset = charset.Of(inherited)
		}
	}
	if wanted.Binary {
		wanted.Collation = cmp.Or(wanted.Collation, wanted.Charset+"_bin")
	}
	const unclear = doubt("a statement gave it a character set that Baton does not follow in place")
	if slices.Contains([]string{"", "binary", "default"}, wanted.Charset) || wanted.Collation == "default" {
		return "", unclear
	}
	text := "CONVERT('' USING " + mysqlconn.Ident(wanted.Charset) + ")"
	if wanted.Collation != "" {
		text += " COLLATE " + mysqlconn.Ident(wanted.Collation)
	}
	row, err := e.conn.QueryRow(ctx, "SELECT COLLATION("+text+")")
	switch mysqlconn.Code(err) {
	case gomysql.ER_UNKNOWN_CHARACTER_SET, gomysql.ER_UNKNOWN_COLLATION, gomysql.ER_COLLATION_CHARSET_MISMATCH:
		return "", unclear
	}
	if err != nil {
		return "", err
	}
	return row[0], nil
}

// finish puts the columns into the alteration, and has the rest of the table refer to them.
func (e *editor) finish(a *change.Alteration) error {
	var lost bool // something refers to a column that is gone
	renumber := func(columns []int) (renumbered []int) {
		for _, column := range columns {
			renumbered, lost = append(renumbered, e.indexOf(column)), lost || e.indexOf(column) < 0
		}
		return renumbered
	}
	rename := func(name string) string {
		at := e.indexOf(columnIndexes(e.before, []string{name})[0])
		if at < 0 {
			lost = true
			return name
		}
		return e.columns[at].Name
	}
	after := &a.After
	after.Collation, after.Columns, a.Origins = e.collation, nil, nil
	for _, column := range e.columns {
		column.Native.Generated = statement.Respell(column.Native.Generated, rename)
		after.Columns, a.Origins = append(after.Columns, column.Column), append(a.Origins, column.origin)
	}
	for i := range after.References {
		after.References[i].Columns = renumber(after.References[i].Columns)
	}
	if after.Key = renumber(after.Key); lost {
		return doubt("it lost a column that its key, a foreign key or a generated column was made of")
	}
	indexes := after.Indexes
	after.Indexes = nil
	for _, index := range indexes {
		lost = false
		index.Columns, index.Native = renumber(index.Columns), statement.Respell(index.Native, rename)
		if lost {
			// The server keeps the rest of the index.
			index.Columns = slices.DeleteFunc(index.Columns, func(column int) bool { return column < 0 })
			index.Native = plainIndexClause(after, index)
		}
		if !lost || len(index.Columns) > 0 {
			after.Indexes = append(after.Indexes, index)
		}
	}
	return nil
}

func plainIndexClause(table *change.Table, index change.Index) string {
	names := make([]string, len(index.Columns))
	for i, column := range index.Columns {
		names[i] = mysqlconn.Ident(table.Columns[column].Name)
	}
	clause := "KEY " + mysqlconn.Ident(index.Name) + " (" + strings.Join(names, ",") + ")"
	if index.Unique {
		return "UNIQUE " + clause
	}
	return clause
}
