package mysqlschema

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlsink"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/schema/translate"
	"github.com/baton-cdc/baton/internal/task"
)

func (c *carrier) postgresObjects(ctx context.Context, id task.ID, tables []*table, whole bool) (objects []object, err error) {
	traits, err := c.sinkTraits(ctx, id)
	if err != nil {
		return nil, err
	}
	names := make([]change.Name, len(tables))
	for i, t := range tables {
		names[i] = t.Source.Name
	}
	err = pgServer("source", c.spec.From).Do(ctx, id.Session(), "reading the tables' definitions", func(conn *pg.Conn) error {
		described, err := readPostgres(ctx, conn, names)
		if err != nil {
			return err
		}
		named := byName(tables)
		for _, t := range tables {
			source, exists := described[t.Source.Name]
			t.gone, t.objects = !exists, nil
			c.addForMySQL(t, named, source, conn.PgConn().ParameterStatus("server_encoding") == "UTF8", traits.mariaDB)
			objects = append(objects, t.objects...)
		}
		if !whole {
			return nil
		}
		programs, err := postgresPrograms(ctx, conn, names)
		objects = append(objects, programs...)
		return err
	})
	return objects, err
}

const notTranslated = "views and stored programs are not translated"

// postgresPrograms lists the views and routines of the tables' schemas, but for those of extensions.
func postgresPrograms(ctx context.Context, conn *pg.Conn, tables []change.Name) (objects []object, err error) {
	schemas := make([]string, len(tables))
	for i, table := range tables {
		schemas[i] = table.Schema
	}
	programs, err := pg.Collect[struct{ Kind, Name string }](ctx, conn, `
		SELECT DISTINCT kind, nspname || '.' || name FROM (
			SELECT 'view', relname, relnamespace, tableoid, oid FROM pg_class WHERE relkind IN ('v', 'm')
			UNION ALL
			SELECT CASE prokind WHEN 'p' THEN 'procedure' ELSE 'function' END, proname, pronamespace, tableoid, oid FROM pg_proc
		) p(kind, name, namespace, class, id) JOIN pg_namespace n ON n.oid = namespace
		WHERE nspname = ANY($1) AND NOT EXISTS (SELECT FROM `+pg.DependenciesOf("p.class", "p.id")+` d WHERE deptype IN ('e', 'i'))`, schemas)
	for _, p := range programs {
		objects = append(objects, object{key: key{Kind: kind(p.Kind), Name: p.Name}, leftOut: notTranslated})
	}
	return objects, err
}

func (c *carrier) addForMySQL(t *table, tables map[change.Name]*table, source pgTable, utf8, mariaDB bool) {
	loose := map[string]bool{}
	for _, column := range source.Columns {
		loose[column.Name] = column.Loose
	}
	scope := t.scope(func(source *change.Column, column *translate.Column) {
		column.Matching.Unknown, column.UTF8 = loose[source.Name], utf8
	})
	for _, column := range source.Columns {
		translated, carried := scope.Columns[column.Name]
		switch {
		case !carried:
		case column.Generated:
			t.add(kindGenerated, translated.Name, "", errPlainColumn)
		case column.Default == "":
		case strings.HasPrefix(column.Default, "nextval(") && t.Source.Columns[t.Source.ColumnIndex(column.Name)].Native.Counter: // it is AUTO_INCREMENT
		default:
			expression, err := translate.Default(change.Postgres, column.Default, translated, c.spec.UnfitValues)
			t.add(kindDefault, translated.Name, prefixed("DEFAULT ", expression), err)
		}
	}
	for _, check := range source.Checks {
		condition, err := scope.Check(check.Condition)
		if !check.Valid {
			err = errors.New("the source's rows need not meet it")
		}
		t.add(kindCheck, mysqlName(t.place.Name, check.Name), "CHECK ("+condition+")", err)
	}
	for _, index := range source.Indexes {
		if index.Valid && !index.Primary {
			t.addMySQLIndex(scope, t.Names.Spell(index.Name), index, mariaDB)
		}
	}
	for _, fk := range source.ForeignKeys {
		name := mysqlName(t.place.Name, fk.Name)
		if fk.OnDelete == "d" || fk.OnUpdate == "d" || !fk.Plain {
			t.add(kindForeignKey, name, "", errors.New("MySQL has no foreign key that is deferred, matches in full, or sets defaults or some of its columns"))
			continue
		}
		c.addForeignKey(t, tables, name, foreignKey{parent: fk.Parent, columns: fk.Columns, parentColumns: fk.ParentColumns, actions: fk.actions()})
	}
	for _, trigger := range source.Triggers {
		t.add(kindTrigger, trigger.Name, "", errors.New(notTranslated))
	}
	t.add(kindComment, "", commentOption(source.Comment), nil)
}

func (t *table) addMySQLIndex(scope translate.Table, name string, index pgIndex, mariaDB bool) {
	if !index.Plain {
		t.add(kindIndex, name, "", errors.New("MySQL has no index of its kind"))
		return
	}
	parts := make([]indexPart, len(index.Parts))
	for i, part := range index.Parts {
		var err error
		if parts[i].descending = part.Descending; part.Column != "" {
			parts[i].column, err = t.indexed(true)(part.Column)
		} else {
			parts[i].expression, err = scope.IndexPart(part.Expression)
		}
		if err != nil {
			t.add(kindIndex, name, "", err)
			return
		}
	}
	definition, whole := mysqlIndex(&t.sink, name, index.Unique, parts)
	t.add(kindIndex, name, definition, nil)
	if index.Unique && !whole {
		name = mysqlName("unique", name)
		t.add(kindIndex, name, uniqueByDigests(&t.sink, name, parts, mariaDB), nil)
	}
}

// indexPart is a column of the sink, or an expression.
type indexPart struct {
	column, expression string
	descending         bool
}

func prefixesOf(sink *change.Table, parts []indexPart) map[int]int {
	var columns []int
	for _, part := range parts {
		if part.column != "" {
			columns = append(columns, sink.ColumnIndex(part.column))
		}
	}
	return mysqlsink.IndexPrefixes(sink, columns)
}

// mysqlIndex defines an index, and reports whether it holds its values whole. If not, it is not unique.
func mysqlIndex(sink *change.Table, name string, unique bool, parts []indexPart) (definition string, whole bool) {
	prefixes := prefixesOf(sink, parts)
	list := make([]string, len(parts))
	for i, part := range parts {
		switch prefix := prefixes[sink.ColumnIndex(part.column)]; {
		case part.column == "":
			list[i] = "(" + part.expression + ")"
		case prefix > 0:
			list[i] = fmt.Sprintf("%s(%d)", mysqlconn.Ident(part.column), prefix)
		default:
			list[i] = mysqlconn.Ident(part.column)
		}
		if part.descending {
			list[i] += " DESC"
		}
	}
	definition = "KEY " + mysqlconn.Ident(name) + " (" + strings.Join(list, ",") + ")"
	if unique && len(prefixes) == 0 {
		definition = "UNIQUE " + definition
	}
	return definition, len(prefixes) == 0
}

// uniqueByDigests defines an index that keeps values unique however long they are.
func uniqueByDigests(sink *change.Table, name string, parts []indexPart, mariaDB bool) string {
	prefixes := prefixesOf(sink, parts)
	list := make([]string, len(parts))
	for i, part := range parts {
		switch {
		case part.column == "":
			list[i] = "(" + part.expression + ")"
		case prefixes[sink.ColumnIndex(part.column)] > 0 && !mariaDB: // MariaDB takes digests by itself
			list[i] = "(unhex(sha2(" + mysqlconn.Ident(part.column) + ",256)))"
		default:
			list[i] = mysqlconn.Ident(part.column)
		}
	}
	return "UNIQUE KEY " + mysqlconn.Ident(name) + " (" + strings.Join(list, ",") + ")"
}
