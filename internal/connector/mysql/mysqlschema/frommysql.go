package mysqlschema

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/schema/translate"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

// errPlainColumn is the reason for a generated column that the sink does not compute.
var errPlainColumn = errors.New("the sink's column is a plain one with the source's values, which an application's writes would not fill")

func (c *carrier) mysqlObjects(ctx context.Context, id task.ID, tables []*table, whole bool) (objects []object, err error) {
	conn, err := dialMySQL(ctx, c.spec.From, id)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	names := make([]string, len(tables))
	for i, t := range tables {
		names[i] = t.Source.Name.Name
	}
	shown, err := showTables(ctx, conn, names)
	if err != nil {
		return nil, err
	}
	traits, err := c.sinkTraits(ctx, id)
	if err != nil {
		return nil, err
	}
	// MariaDB names checks within a table, and MySQL within a database.
	renamesChecks := conn.Version().MariaDB && !traits.mariaDB
	named := byName(tables)
	for _, t := range tables {
		parts, exists := shown[t.Source.Name.Name]
		if t.gone, t.objects = !exists, nil; c.native() {
			c.addNative(t, parts, renamesChecks)
		} else {
			c.addForPostgres(t, parts, traits.folding)
		}
		for _, constraint := range parts.ForeignKeys {
			fk := foreignKey{parent: constraint.Parent, columns: constraint.Columns, parentColumns: constraint.ParentColumns, actions: constraint.Actions}
			name := constraint.Name
			if !c.native() {
				name, fk.actions = pg.ShortName(c.spec.Names.Spell(name)), spellActions(constraint.OnDelete, constraint.OnUpdate)
			}
			c.addForeignKey(t, named, name, fk)
		}
		objects = append(objects, t.objects...)
	}
	if !whole {
		return objects, nil
	}
	others, err := c.databaseObjects(ctx, conn, tables)
	return append(objects, others...), err
}

// respell gives a clause the sink's names for its columns.
func (t *table) respell(clause string, name func(column string) (string, error)) (respelled string, err error) {
	respelled = statement.Respell(clause, func(column string) string {
		sinkName, nameErr := name(column)
		err = cmp.Or(err, nameErr)
		return sinkName
	})
	return respelled, err
}

// sameValues names a column that an expression may read in a sink of the source's engine.
func (t *table) sameValues(column string) (string, error) {
	source, sink, err := t.column(column)
	if err != nil {
		return "", err
	}
	if source.Type.Kind != sink.Type.Kind {
		return "", fmt.Errorf("column %s has another type in the sink", column)
	}
	return sink.Name, nil
}

// indexed names the columns of an index. Hashed values are distinct where the source's are, but only as a whole.
func (t *table) indexed(whole bool) func(column string) (string, error) {
	return func(column string) (string, error) {
		name, mask, err := t.sinkName(column)
		if mask != "" && (mask != job.Hash || !whole) {
			return "", errors.New(translate.Withheld + column)
		}
		return name, err
	}
}

func (c *carrier) addNative(t *table, parts statement.Parts, renamesChecks bool) {
	for _, column := range parts.Columns {
		c.addNativeColumn(t, column)
	}
	for _, index := range parts.Indexes {
		if !index.Primary {
			clause, err := t.respell(index.Clause, t.indexed(index.Whole))
			name := t.Names.Spell(index.Name)
			t.add(kindIndex, name, strings.Replace(clause, mysqlconn.Ident(index.Name), mysqlconn.Ident(name), 1), err)
		}
	}
	for _, check := range parts.Checks {
		clause, err := t.respell(checkClause(check), t.sameValues)
		if renamesChecks {
			check.Name = mysqlName(t.place.Name, check.Name)
		}
		t.add(kindCheck, check.Name, clause, err)
	}
	t.add(kindComment, "", commentOption(parts.Comment), nil)
	if parts.Partitioning.Scheme != "" {
		scheme, err := t.respell(parts.Partitioning.Scheme, t.sameValues)
		t.add(kindPartitioning, "", statement.Partitioning{Scheme: scheme, Partitions: parts.Partitioning.Partitions}.String(), err)
	}
}

func (c *carrier) addNativeColumn(t *table, column statement.ColumnParts) {
	_, sink, err := t.column(column.Name)
	if err != nil {
		return
	}
	if strings.HasSuffix(column.Generated, "STORED") {
		t.add(kindGenerated, sink.Name, "", errPlainColumn)
	}
	clause, err := t.respell(defaultClause(column, c.all()), t.sameValues)
	switch {
	case !utf8.ValidString(clause):
		err = errors.New("the source does not show its bytes exactly")
	case strings.HasPrefix(column.Default, "nextval("):
		err = errors.New("it needs a sequence")
	}
	t.add(kindDefault, sink.Name, clause, err)
}

// mysqlName returns a name that no other table's constraint has, since MySQL allows each only once in a database.
func mysqlName(table, name string) string {
	const longestName = 64
	if !strings.HasPrefix(name, table+"_") {
		name = table + "_" + name
	}
	if runes := []rune(name); len(runes) > longestName {
		digest := sink.Digest(name)
		return string(runes[:longestName-len(digest)]) + digest
	}
	return name
}

// databaseObjects returns what belongs to no table, and the triggers.
func (c *carrier) databaseObjects(ctx context.Context, conn *mysqlconn.Conn, tables []*table) (objects []object, err error) {
	programs, err := listPrograms(ctx, conn)
	if err != nil {
		return nil, err
	}
	places := map[string]change.Name{}
	for _, t := range tables {
		places[t.Source.Name.Name] = t.place
	}
	programs = slices.DeleteFunc(programs, func(p program) bool {
		_, inJob := places[p.table]
		return p.kind == kindTrigger && !inJob
	})
	if !c.native() {
		for _, p := range programs {
			objects = append(objects, object{key: key{Kind: p.kind, Name: p.name}, leftOut: notTranslated})
		}
		return objects, nil
	}
	if err := showPrograms(ctx, conn, programs); err != nil {
		return nil, err
	}
	move, err := c.newRelocation(ctx, conn, tables, programs)
	if err != nil {
		return nil, err
	}
	for _, p := range programs {
		objects = append(objects, move.object(p))
	}
	grants, err := readGrants(ctx, conn)
	for _, g := range grants {
		if o, applies := move.grant(g, programs); applies {
			objects = append(objects, o)
		}
	}
	return objects, err
}
