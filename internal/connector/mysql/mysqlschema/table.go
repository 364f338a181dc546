package mysqlschema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/schema/translate"
	"github.com/baton-cdc/baton/internal/transform"
)

// table is one of the job's tables, and gathers its objects.
type table struct {
	*transform.Table
	sink    change.Table
	place   change.Name // as keys have it
	objects []object
	// gone means that the source no longer has it, which the stream has yet to learn.
	gone bool
}

func (c *carrier) tables(sources []transform.Table) []*table {
	tables := make([]*table, len(sources))
	for i := range sources {
		tables[i] = &table{Table: &sources[i], sink: sources[i].Sink(), place: c.place(sources[i].Into)}
	}
	return tables
}

// add takes the reason why the object is left out as an error.
func (t *table) add(k kind, name, definition string, leftOut error) {
	o := object{key: key{Kind: k, Table: t.place, Name: name}, source: t.Source.Name, definition: definition}
	if leftOut != nil {
		o.definition, o.leftOut = "", leftOut.Error()
	}
	if o.definition != "" || leftOut != nil {
		t.objects = append(t.objects, o)
	}
}

// column returns one of the source's columns at both ends. It fails unless the sink has its values.
func (t *table) column(name string) (source, sink *change.Column, err error) {
	at := slices.IndexFunc(t.Source.Columns, func(c change.Column) bool {
		return c.Name == name || t.Source.Engine == change.MySQL && strings.EqualFold(c.Name, name)
	})
	if at < 0 {
		return nil, nil, fmt.Errorf("the sink has yet to get column %s", name)
	}
	source = &t.Source.Columns[at]
	fate := t.Column(source.Name)
	if at = t.sink.ColumnIndex(fate.Name); fate.Omitted || fate.Masked || at < 0 {
		return nil, nil, errors.New(translate.Withheld + source.Name)
	}
	return source, &t.sink.Columns[at], nil
}

// sinkName is for an index, a foreign key or a grant, which may name a masked column.
func (t *table) sinkName(name string) (sinkName string, mask job.Mask, err error) {
	for _, shape := range t.Shapes {
		if shape.Column == name && shape.Mask != "" {
			return t.Column(name).Name, shape.Mask, nil
		}
	}
	_, sink, err := t.column(name)
	if err != nil {
		return "", "", err
	}
	return sink.Name, "", nil
}

// scope returns the columns that a translated expression may read.
func (t *table) scope(describe func(source *change.Column, column *translate.Column)) translate.Table {
	scope := translate.Table{From: t.Source.Engine, Columns: map[string]translate.Column{}}
	for _, c := range t.Source.Columns {
		if source, sink, err := t.column(c.Name); err == nil {
			column := translate.Column{Name: sink.Name, Source: source.Type, Sink: sink.Type}
			describe(source, &column)
			scope.Columns[c.Name] = column
		}
	}
	return scope
}

// foreignKey is one of the source's, with its actions in SQL.
type foreignKey struct {
	parent                 change.Name
	columns, parentColumns []string
	actions                string
}

var errParentToCome = errors.New("its parent has yet to be copied")

// addForeignKey leaves out a key that the sink's rows need not obey.
func (c *carrier) addForeignKey(t *table, tables map[change.Name]*table, name string, fk foreignKey) {
	parent := tables[fk.parent]
	if parent == nil {
		why := fmt.Errorf("its parent, %s, is not in the job", fk.parent)
		if selected, _ := c.spec.Select([]change.Name{fk.parent}); len(selected) > 0 && (c.from == change.Postgres || fk.parent.Schema == t.Source.Name.Schema) {
			why = errParentToCome
		}
		t.add(kindForeignKey, name, "", why)
		return
	}
	if parent.Filtered() {
		t.add(kindForeignKey, name, "", errors.New("the sink has only some of its parent's rows"))
		return
	}
	own, referred := make([]string, len(fk.columns)), make([]string, len(fk.columns))
	for i := range fk.columns {
		ownName, mask, ownErr := t.sinkName(fk.columns[i])
		parentName, parentMask, parentErr := parent.sinkName(fk.parentColumns[i])
		own[i], referred[i] = ownName, parentName
		err := cmp.Or(ownErr, parentErr)
		if mask != parentMask || mask != "" && mask != job.Hash {
			err = errors.New("a mask keeps its columns from matching its parent's")
		}
		if err != nil {
			t.add(kindForeignKey, name, "", err)
			return
		}
	}
	t.add(kindForeignKey, name, spellForeignKey(c.to, own, parent.place, referred, fk.actions), nil)
}

func byName(tables []*table) map[change.Name]*table {
	named := make(map[change.Name]*table, len(tables))
	for _, t := range tables {
		named[t.Source.Name] = t
	}
	return named
}

func spellForeignKey(engine change.Engine, columns []string, parent change.Name, parentColumns []string, actions string) string {
	return strings.TrimSpace(fmt.Sprintf("FOREIGN KEY (%s) %s%s) %s", list(engine, columns), referenceTo(engine, parent), list(engine, parentColumns), actions))
}

// referenceTo is the part of a foreign key's definition that names its parent.
func referenceTo(engine change.Engine, parent change.Name) string {
	switch {
	case engine == change.Postgres:
		return "REFERENCES " + pg.Qualified(parent) + " ("
	case parent.Schema != "":
		return "REFERENCES " + mysqlconn.Ident(parent.Schema, parent.Name) + " ("
	default:
		return "REFERENCES " + mysqlconn.Ident(parent.Name) + " ("
	}
}

func list(engine change.Engine, columns []string) string {
	quoted := make([]string, len(columns))
	for i, column := range columns {
		if quoted[i] = mysqlconn.Ident(column); engine == change.Postgres {
			quoted[i] = pg.Ident(column)
		}
	}
	return strings.Join(quoted, ", ")
}

// copied returns the objects that the sink's own code gives a table with its copy.
func (c *carrier) copied(sink *change.Table) map[key]string {
	objects := map[key]string{}
	place := c.place(sink.Name)
	for _, column := range sink.Columns {
		if clause := strings.TrimSpace(strings.TrimPrefix(column.Native.Default, "DEFAULT NULL")); c.native() && clause != "" {
			objects[key{kindDefault, place, column.Name}] = clause
		}
	}
	for _, index := range sink.Indexes {
		names, parts := make([]string, len(index.Columns)), make([]indexPart, len(index.Columns))
		for i, column := range index.Columns {
			names[i], parts[i].column = sink.Columns[column].Name, sink.Columns[column].Name
		}
		switch {
		case c.native():
			objects[key{kindIndex, place, index.Name}] = index.Native
		case len(names) == 0:
		case c.to == change.Postgres:
			objects[key{kindIndex, place, postgresIndexName(sink, index.Name)}] = postgresIndex(index.Unique, "btree", list(c.to, names))
		default:
			objects[key{kindIndex, place, index.Name}], _ = mysqlIndex(sink, index.Name, index.Unique, parts)
		}
	}
	return objects
}
