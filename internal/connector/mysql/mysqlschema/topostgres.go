package mysqlschema

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/schema/translate"
)

// addForPostgres translates a MySQL table. Folding is the COLLATE clause under which the sink lowers every letter.
func (c *carrier) addForPostgres(t *table, parts statement.Parts, folding string) {
	scope := t.scope(func(source *change.Column, column *translate.Column) {
		if source.Type.Kind == change.Text {
			column.Matching = change.MatchingOf(source.Native.Collation)
			column.UTF8 = strings.HasPrefix(source.Native.Collation, "utf8") || strings.HasPrefix(source.Native.Collation, "ascii")
		}
	})
	for _, column := range parts.Columns {
		if translated, carried := scope.Columns[column.Name]; carried {
			c.addPostgresColumn(t, column, translated)
		}
	}
	for _, check := range parts.Checks {
		condition, err := scope.Check(check.Condition)
		if !check.Enforced {
			err = errors.New("the source does not enforce it")
		}
		t.add(kindCheck, pg.ShortName(c.spec.Names.Spell(check.Name)), "CHECK ("+condition+")", err)
	}
	for _, index := range parts.Indexes {
		c.addPostgresIndex(t, scope, index, folding)
	}
	t.add(kindComment, "", withoutNUL(parts.Comment), nil)
	if parts.Partitioning.Scheme != "" {
		t.add(kindPartitioning, "", "", errors.New("the sink has all of the table's rows in one table"))
	}
}

func withoutNUL(text string) string { return strings.ReplaceAll(text, "\x00", "") }

func (c *carrier) addPostgresColumn(t *table, column statement.ColumnParts, translated translate.Column) {
	source, _, _ := t.column(column.Name)
	name := translated.Name
	t.add(kindComment, name, withoutNUL(column.Comment), nil)
	switch {
	case column.Generated != "":
		t.add(kindGenerated, name, "", errPlainColumn)
	case column.Default != "":
		expression, err := translate.Default(change.MySQL, column.Default, translated, c.spec.UnfitValues)
		t.add(kindDefault, name, expression, err)
	case column.Counter && translated.Sink.Unsigned && translated.Sink.Size == 64:
		t.add(kindDefault, name, "", errors.New("AUTO_INCREMENT takes a bigint in the sink, which `schema: all` gives the column"))
	case source.NotNull && strings.HasPrefix(source.Native.Type, "enum("): // MySQL gives it the first label even in strict mode
		t.add(kindDefault, name, pg.Literal(withoutNUL(statement.Labels(source.Native.Type)[0])), nil)
	}
	if column.OnUpdate != "" {
		t.add(kindOnUpdate, pg.ShortName(onUpdatePrefix+name), fmt.Sprintf(onUpdateBody, pg.Ident(name)), nil)
	}
}

// onUpdateBody sets the time if an update changes the row and not the column. It compares the rows by their
// bytes, since some types have no equality.
const onUpdateBody = `BEGIN IF NEW *<> OLD AND NEW.%[1]s IS NOT DISTINCT FROM OLD.%[1]s THEN NEW.%[1]s := CURRENT_TIMESTAMP; END IF; RETURN NEW; END`

// postgresIndexName is the name that the sink gives an index with a table's copy.
func postgresIndexName(sink *change.Table, index string) string {
	return pg.ShortName(sink.Name.Name + "_" + index)
}

func postgresIndex(unique bool, method, parts string) string {
	definition := "USING " + method + " (" + parts + ")"
	if unique {
		return "UNIQUE " + definition
	}
	return definition
}

func (c *carrier) addPostgresIndex(t *table, scope translate.Table, index statement.IndexParts, folding string) {
	name := t.Names.Spell(index.Name)
	if index.Class != "" {
		definition, err := t.fullTextIndex(index)
		t.add(kindIndex, postgresIndexName(&t.sink, name), definition, err)
		return
	}
	var parts, folded []string
	var failure error
	folds := false
	for _, part := range index.Parts {
		sql, ignoresCase, err := t.postgresIndexPart(scope, index, part)
		failure = cmp.Or(failure, err)
		if ignoresCase {
			folded, folds = append(folded, "lower("+sql+folding+")"), true
		} else {
			folded = append(folded, sql)
		}
		if part.Descending {
			sql += " DESC"
		}
		parts = append(parts, sql)
	}
	if !index.Primary {
		t.add(kindIndex, postgresIndexName(&t.sink, name), postgresIndex(index.Unique, "btree", strings.Join(parts, ", ")), failure)
	}
	// The plain index stays beside this one, for the application's queries and for foreign keys.
	if index.Unique && failure == nil && folds {
		t.add(kindIndex, postgresIndexName(&t.sink, strings.Replace(name, "PRIMARY", "pkey", 1)+"_ci"), postgresIndex(true, "btree", strings.Join(folded, ", ")), nil)
		if !c.all() {
			t.objects[len(t.objects)-1].leftOut = needsAll
		}
	}
}

// shortEnough is the number of characters in an index's column of which a B-tree surely holds any.
const shortEnough = 600

func (t *table) postgresIndexPart(scope translate.Table, index statement.IndexParts, part statement.IndexPart) (sql string, ignoresCase bool, err error) {
	if part.Column == "" {
		sql, err = scope.IndexPart(part.Expression)
		return sql, false, err
	}
	name, err := t.indexed(index.Whole)(part.Column)
	if err != nil {
		return "", false, err
	}
	source, sink := t.Source.Columns[t.Source.ColumnIndex(part.Column)], t.sink.Columns[t.sink.ColumnIndex(name)]
	isText := !t.Column(part.Column).Masked && sink.Type.Kind == change.Text && source.Type.Kind == change.Text && !strings.HasPrefix(source.Native.Type, "enum(")
	// Queries can use an index on the whole column, so only uniqueness or a long value calls for the prefix.
	whole := part.Prefix == "" || !index.Unique && sink.Type.Size > 0 && sink.Type.Size*len(index.Parts) <= shortEnough
	switch sql = pg.Ident(name); {
	case whole:
	case isText:
		sql = `"left"(` + sql + ", " + part.Prefix + ")"
	case sink.Type.Kind == change.Bytes:
		sql = "substr(" + sql + ", 1, " + part.Prefix + ")"
	}
	// Turkish has its own pairs of upper and lower case.
	collation := source.Native.Collation
	return sql, isText && strings.HasSuffix(collation, "_ci") && !strings.Contains(collation, "_turkish_") && !strings.Contains(collation, "_tr_"), nil
}

// fullTextIndex serves PostgreSQL's own text search, which an application has to be rewritten to use.
func (t *table) fullTextIndex(index statement.IndexParts) (string, error) {
	if index.Class != "FULLTEXT" {
		return "", fmt.Errorf("the sink has no %s index", strings.ToLower(index.Class))
	}
	var texts []string
	long := false
	for _, part := range index.Parts {
		source, sink, err := t.column(part.Column)
		if err != nil {
			return "", err
		}
		long = long || source.Native.Type == "mediumtext" || source.Native.Type == "longtext"
		texts = append(texts, "coalesce("+pg.Ident(sink.Name)+", '')")
	}
	document := strings.Join(texts, " || ' ' || ")
	if long { // a tsvector holds 1 MB, and the index must refuse no row
		document = `"left"(` + document + ", 100000)"
	}
	return postgresIndex(false, "gin", "to_tsvector('simple', "+document+")"), nil
}
