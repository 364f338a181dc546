package histories

import (
	"fmt"
	"slices"
	"strings"
)

var postgresThemes = []theme{
	{"tables", postgresTables},
	{"swaps", postgresSwaps},
	{"schemas", postgresSchemas},
	{"columns", postgresColumns},
	{"generated columns", postgresGenerated},
	{"keys", postgresKeys},
	{"enums", postgresEnums},
	{"domains", postgresDomains},
	{"partitions", postgresPartitions},
	{"persistence", postgresPersistence},
	{"publication", postgresPublication},
	// These have the most changes, so they come up twice as often.
	{"columns", postgresColumns},
	{"partitions", postgresPartitions},
}

func alter(t *table, format string, args ...any) string {
	return "ALTER TABLE " + t.String() + " " + fmt.Sprintf(format, args...)
}

func renameTable(t *table, to string) edit {
	return do(alter(t, "RENAME TO %s", to)).undoneBy("ALTER TABLE " + t.sibling(to) + " RENAME TO " + t.Name)
}

// takeName gives one table the schema and name that another had.
func takeName(a *author, from string, to *table) []string {
	schema, _, _ := strings.Cut(from, ".")
	if schema == to.Schema {
		return []string{"ALTER TABLE " + from + " RENAME TO " + to.Name}
	}
	passing := a.fresh("tmp")
	return []string{
		"ALTER TABLE " + from + " RENAME TO " + passing,
		"ALTER TABLE " + schema + "." + passing + " SET SCHEMA " + to.Schema,
		"ALTER TABLE " + to.sibling(passing) + " RENAME TO " + to.Name,
	}
}

func otherSchema(schema string) string {
	if schema == "@a" {
		return "@b"
	}
	return "@a"
}

// otherRoot picks a table other than t, or returns nil.
func otherRoot(a *author, t *table) *table {
	return a.table(func(other *table) bool { return other.isRoot() && other != t })
}

func atomically(e edit) edit {
	e.atomic = true
	return e
}

func transiently(e edit) edit {
	e.transient = true
	return e
}

var postgresTables = []change{
	onTable("rename a table", anyTable, func(a *author, t *table) edit { return renameTable(t, a.fresh("t")) }),
	onTable("rename a table out of the job", (*table).isRoot, func(a *author, t *table) edit {
		return renameTable(t, a.fresh("t")+excluded)
	}),
	onTable("put a copy in a table's place", (*table).isPlain, func(a *author, t *table) edit {
		working, columns := t.sibling(a.fresh("new")), list(names(t.writable()))
		return do(
			fmt.Sprintf("CREATE TABLE %s (LIKE %s INCLUDING ALL)", working, t),
			fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s WHERE %s %% 2 = 0", working, columns, t, t.id()),
			alter(t, "RENAME TO %s", a.fresh("old")),
			"ALTER TABLE "+working+" RENAME TO "+t.Name)
	}),
	onTable("make a table anew", (*table).isRoot, func(a *author, t *table) edit {
		away := pick(a.Rand, []string{alter(t, "RENAME TO %s", a.fresh("old")), "DROP TABLE " + t.String()})
		return do(append([]string{away}, tableDefinition(a, t.String(), false, false)...)...)
	}),
	{"create a table", func(a *author) edit {
		name := "@a." + pick(a.Rand, []string{"t", "u", a.fresh("t")})
		return do(tableDefinition(a, name, false, false)...).undoneBy("DROP TABLE " + name)
	}},
	onTable("create a table from a query", (*table).isRoot, func(a *author, t *table) edit {
		name := t.sibling(a.fresh("t"))
		return atomically(do(fmt.Sprintf("CREATE TABLE %s AS TABLE %s", name, t), fmt.Sprintf("ALTER TABLE %s ADD PRIMARY KEY (%s)", name, t.id())))
	}),
	onTable("drop a table", (*table).isRoot, func(_ *author, t *table) edit { return do("DROP TABLE " + t.String()) }),
	onTable("truncate a table", (*table).isRoot, func(_ *author, t *table) edit { return do("TRUNCATE " + t.String()) }),
	onTable("inherit", (*table).isPlain, func(a *author, t *table) edit {
		parent := a.table(func(other *table) bool { return other.isPlain() && other != t })
		if parent == nil {
			return edit{}
		}
		return do(alter(t, "INHERIT %s", parent)).undoneBy(alter(t, "NO INHERIT %s", parent))
	}),
}

var postgresSwaps = []change{
	onTable("swap two tables", (*table).isRoot, func(a *author, t *table) edit {
		u := otherRoot(a, t)
		if u == nil {
			return edit{}
		}
		aside := a.fresh("tmp")
		swap := slices.Concat(renameTable(t, aside).do, takeName(a, u.String(), t), takeName(a, t.sibling(aside), u))
		return do(swap...).undoneBy(swap...)
	}),
	onTable("put another table in a table's place", (*table).isRoot, func(a *author, t *table) edit {
		u := otherRoot(a, t)
		if u == nil {
			return edit{}
		}
		away := pick(a.Rand, []string{alter(t, "RENAME TO %s", a.fresh("old")), "DROP TABLE " + t.String()})
		return do(append([]string{away}, takeName(a, u.String(), t)...)...)
	}),
}

var postgresSchemas = []change{
	onTable("move a table to another schema", anyTable, func(a *author, t *table) edit {
		to := otherSchema(t.Schema)
		name := a.fresh("t")
		return do(alter(t, "RENAME TO %s", name), "ALTER TABLE "+t.sibling(name)+" SET SCHEMA "+to).undoneBy(takeName(a, to+"."+name, t)...)
	}),
	onTable("rename a schema", anyTable, func(a *author, t *table) edit {
		name := a.fresh("@s")
		return do("ALTER SCHEMA " + t.Schema + " RENAME TO " + name).undoneBy("ALTER SCHEMA " + name + " RENAME TO " + t.Schema)
	}),
	{"swap two schemas", func(*author) edit {
		swap := []string{"ALTER SCHEMA @a RENAME TO @tmp", "ALTER SCHEMA @b RENAME TO @a", "ALTER SCHEMA @tmp RENAME TO @b"}
		return do(swap...).undoneBy(swap...)
	}},
	{"put another schema in a schema's place", func(a *author) edit {
		return do("ALTER SCHEMA @a RENAME TO "+a.fresh("@old"), "ALTER SCHEMA @b RENAME TO @a", "CREATE SCHEMA @b")
	}},
}

var postgresNewColumns = []string{
	"int", "int DEFAULT 5", "int NOT NULL DEFAULT 6", "text DEFAULT 'filled'", "varchar(8)", "numeric(8,2) DEFAULT 1.5",
	"int DEFAULT length(clock_timestamp()::date::text)", "serial", "int GENERATED BY DEFAULT AS IDENTITY",
}

// dropInput drops a column with those that are generated from it.
func dropInput(t *table, c column) string { return alter(t, "DROP %s CASCADE", c.Name) }

var postgresColumns = []change{
	onTable("add a column", (*table).isRoot, func(a *author, t *table) edit {
		name := a.fresh("c")
		return do(alter(t, "ADD %s %s", name, pick(a.Rand, postgresNewColumns))).undoneBy(alter(t, "DROP %s", name))
	}),
	onTable("add a column and change its default", (*table).isRoot, func(a *author, t *table) edit {
		name := a.fresh("c")
		return do(alter(t, "ADD %s int DEFAULT 3", name), alter(t, "ALTER %s %s", name, pick(a.Rand, []string{"SET DEFAULT 4", "DROP DEFAULT"})))
	}),
	onColumn("drop a column", anyColumn, func(_ *author, t *table, c column) edit {
		return do(dropInput(t, c)).undoneBy(alter(t, "ADD %s %s", c.Name, c.Type))
	}),
	onColumn("drop and add a column", anyColumn, func(_ *author, t *table, c column) edit {
		return do(alter(t, "DROP %s CASCADE, ADD %[1]s %s", c.Name, c.Type))
	}),
	onTable("rename a column", (*table).isRoot, func(a *author, t *table) edit {
		from, to := pick(a.Rand, t.Columns).Name, a.fresh("c")
		if from == t.id() {
			to = a.fresh("id")
		}
		return do(alter(t, "RENAME %s TO %s", from, to)).undoneBy(alter(t, "RENAME %s TO %s", to, from))
	}),
	onColumn("swap two columns", anyColumn, func(a *author, t *table, c column) edit {
		others := filter(t.Columns, func(other column) bool { return other.Name != c.Name && other.Name != t.id() })
		if alike := filter(others, func(other column) bool { return other.Type == c.Type }); len(alike) > 0 {
			others = alike
		}
		if len(others) == 0 {
			return edit{}
		}
		other := pick(a.Rand, others).Name
		swap := []string{alter(t, "RENAME %s TO tmp", c.Name), alter(t, "RENAME %s TO %s", other, c.Name), alter(t, "RENAME tmp TO %s", other)}
		return do(swap...).undoneBy(swap...)
	}),
	onColumn("put a new column in a column's place", isWritable, func(a *author, t *table, c column) edit {
		return do(alter(t, "RENAME %s TO %s", c.Name, a.fresh("c")), alter(t, "ADD %s %s", c.Name, c.Type))
	}),
	onColumn("change a column's type", isWritable, func(a *author, t *table, c column) edit {
		types := []string{"text", "varchar(8)", "varchar(14)", "varchar"}
		if c.Class == number {
			types = []string{"int", "bigint", "numeric(8,2)", "numeric(14,2)", "numeric(14,4)", "numeric", "text"}
		}
		const retype = "ALTER %s TYPE %s USING %[1]s::%[2]s"
		return do(alter(t, retype, c.Name, pick(a.Rand, types))).undoneBy(alter(t, retype, c.Name, c.Type))
	}),
	onColumn("rewrite a column's values", isLooseNumber, func(_ *author, t *table, c column) edit {
		return do(alter(t, "ALTER %s TYPE %s USING %[1]s + 1", c.Name, c.Type))
	}),
	onTable("widen the id", (*table).isPlain, func(_ *author, t *table) edit { return do(alter(t, "ALTER %s TYPE bigint", t.id())) }),
	onColumn("forbid or allow NULL", isLoose, func(a *author, t *table, c column) edit {
		fill := fmt.Sprintf("UPDATE %s SET %s = %s WHERE %[2]s IS NULL", t, c.Name, a.dialect.value(a, c))
		forbid, allow := []string{fill, alter(t, "ALTER %s SET NOT NULL", c.Name)}, []string{alter(t, "ALTER %s DROP NOT NULL", c.Name)}
		if c.NotNull {
			setNull := fmt.Sprintf("UPDATE %s SET %s = NULL %s", t, c.Name, a.dialect.firstRow(t))
			return do(append(allow, setNull)...).undoneBy(forbid...)
		}
		return do(forbid...).undoneBy(allow...)
	}),
}

var postgresGenerated = []change{
	onColumn("add a generated column", isLooseNumber, func(a *author, t *table, c column) edit {
		name := a.fresh("g")
		// Versions before 18 refuse a virtual one.
		storage := pick(a.Rand, []string{"STORED", "VIRTUAL"})
		return do(alter(t, "ADD %s bigint GENERATED ALWAYS AS (%s + 1) %s", name, c.Name, storage)).undoneBy(alter(t, "DROP %s", name))
	}),
	onColumn("change an expression", isGenerated, func(a *author, t *table, c column) edit {
		return do(alter(t, "ALTER %s SET EXPRESSION AS (%s + %d)", c.Name, t.id(), a.next()))
	}),
	onColumn("drop an expression", isGenerated, func(_ *author, t *table, c column) edit {
		return do(alter(t, "ALTER %s DROP EXPRESSION", c.Name))
	}),
	onColumn("drop an expression's input", isLooseNumber, func(_ *author, t *table, c column) edit { return do(dropInput(t, c)) }),
	onColumn("rename an expression's input", isLooseNumber, func(a *author, t *table, c column) edit {
		return do(alter(t, "RENAME %s TO %s", c.Name, a.fresh("c")))
	}),
}

func isLeaf(t *table) bool { return !t.Partitioned }

func hasKey(t *table) bool { return t.isRoot() && t.primaryKey().Name != "" }

func setIdentity(t *table, identity string) string { return alter(t, "REPLICA IDENTITY %s", identity) }

func restoreIdentity(t *table) string {
	switch t.Identity {
	case "f":
		return setIdentity(t, "FULL")
	case "i":
		return setIdentity(t, "USING INDEX "+t.index(func(i index) bool { return i.Identity }).Name)
	}
	return setIdentity(t, "DEFAULT")
}

func dropIndex(t *table, i index) string {
	if i.Constraint {
		return alter(t, "DROP CONSTRAINT %s", i.Name)
	}
	return "DROP INDEX " + t.sibling(i.Name)
}

// makeDistinct gives every row another value in a column.
func makeDistinct(t *table, column string) string {
	return fmt.Sprintf("UPDATE %s SET %s = %s", t, column, t.id())
}

func isSecondUnique(i index) bool {
	return i.Unique && !i.Primary && !i.Identity && len(i.Columns) == 1
}

func hasSecondUnique(t *table) bool { return t.isPlain() && t.index(isSecondUnique).Name != "" }

var postgresKeys = []change{
	onTable("switch the replica identity", isLeaf, func(_ *author, t *table) edit {
		if t.Identity == "f" {
			return do(setIdentity(t, "DEFAULT")).undoneBy(restoreIdentity(t))
		}
		return do(setIdentity(t, "FULL")).undoneBy(restoreIdentity(t))
	}),
	onTable("do without a replica identity", isLeaf, func(_ *author, t *table) edit {
		return transiently(do(setIdentity(t, "NOTHING")).undoneBy(restoreIdentity(t)))
	}),
	onColumn("identify rows by another index", isLooseNumber, func(a *author, t *table, c column) edit {
		name := a.fresh("i")
		return do(makeDistinct(t, c.Name), alter(t, "ALTER %s SET NOT NULL", c.Name),
			fmt.Sprintf("CREATE UNIQUE INDEX %s ON %s (%s)", name, t, c.Name), setIdentity(t, "USING INDEX "+name)).
			undoneBy(restoreIdentity(t), "DROP INDEX "+t.sibling(name))
	}),
	onColumn("change the key", func(t *table, c column) bool { return hasKey(t) && isLooseNumber(t, c) }, func(a *author, t *table, c column) edit {
		key := t.primaryKey()
		const replace = "DROP CONSTRAINT %s, ADD CONSTRAINT %[1]s PRIMARY KEY (%s)"
		columns := pick(a.Rand, []string{c.Name, c.Name + ", " + t.id()})
		return do(makeDistinct(t, c.Name), alter(t, replace, key.Name, columns)).undoneBy(alter(t, replace, key.Name, list(key.Columns)))
	}),
	onTable("drop the key, and repeat an id", hasKey, func(a *author, t *table) edit {
		key := t.primaryKey()
		var values, statements []string
		for _, c := range t.writable() {
			value := a.valueFor(t, c, a.idsOf(t))
			if c.Name == t.id() {
				value = fmt.Sprintf("(SELECT min(%s) FROM %s)", c.Name, t)
			}
			values = append(values, value)
		}
		for _, leaf := range filter(t.leaves(), func(leaf *table) bool { return leaf.Identity != "f" }) {
			statements = append(statements, setIdentity(leaf, "FULL"))
		}
		statements = append(statements, dropIndex(t, key), fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", t, list(names(t.writable())), list(values)))
		return do(statements...).undoneBy(
			fmt.Sprintf("DELETE FROM %s x USING %[1]s y WHERE x.%s = y.%[2]s AND x.ctid < y.ctid", t, t.id()),
			alter(t, "ADD CONSTRAINT %s PRIMARY KEY (%s)", key.Name, list(key.Columns)))
	}),
	onTable("add a key", func(t *table) bool { return t.isRoot() && !hasKey(t) }, func(a *author, t *table) edit {
		name := a.fresh("i")
		return do(alter(t, "ADD CONSTRAINT %s PRIMARY KEY (%s)", name, t.id())).undoneBy(alter(t, "DROP CONSTRAINT %s", name))
	}),
	onColumn("add a unique index", isLooseNumber, func(a *author, t *table, c column) edit {
		name := a.fresh("i")
		create := fmt.Sprintf("CREATE UNIQUE INDEX %s%s ON %s (%s)", pick(a.Rand, []string{"", "", "CONCURRENTLY "}), name, t, c.Name)
		return do(makeDistinct(t, c.Name), create).undoneBy("DROP INDEX " + t.sibling(name))
	}),
	onTable("drop a unique index, and break it", hasSecondUnique, func(_ *author, t *table) edit {
		unique := t.index(isSecondUnique)
		column := unique.Columns[0]
		return do(dropIndex(t, unique), fmt.Sprintf("UPDATE %s SET %s = 1", t, column)).
			undoneBy(makeDistinct(t, column), alter(t, "ADD CONSTRAINT %s UNIQUE (%s)", unique.Name, column))
	}),
	onTable("rename an index", func(t *table) bool { return len(t.Indexes) > 0 }, func(a *author, t *table) edit {
		return do("ALTER INDEX " + t.sibling(pick(a.Rand, t.Indexes).Name) + " RENAME TO " + a.fresh("i"))
	}),
}

func hasLabels(_ *table, c column) bool { return len(c.Labels) > 1 }

func isDomain(_ *table, c column) bool { return c.Domain }

// typeOf names a column's own type, or that of its array's elements.
func typeOf(c column) (qualified, schema, name string) {
	qualified = strings.TrimSuffix(c.Type, "[]")
	schema, name, _ = strings.Cut(qualified, ".")
	return qualified, schema, name
}

func renameType(a *author, _ *table, c column) edit {
	qualified, schema, name := typeOf(c)
	if a.percent(30) {
		to := otherSchema(schema)
		return do("ALTER TYPE " + qualified + " SET SCHEMA " + to).undoneBy("ALTER TYPE " + to + "." + name + " SET SCHEMA " + schema)
	}
	to := a.fresh("y")
	return do("ALTER TYPE " + qualified + " RENAME TO " + to).undoneBy("ALTER TYPE " + schema + "." + to + " RENAME TO " + name)
}

// replaceType has a new type take the name of a column's, and the column take the new type. Other tables keep the old.
func replaceType(a *author, t *table, c column, create string) edit {
	qualified, _, _ := typeOf(c)
	return do("ALTER TYPE "+qualified+" RENAME TO "+a.fresh("old"), fmt.Sprintf(create, qualified),
		alter(t, "ALTER %s DROP DEFAULT, ALTER %[1]s TYPE %s USING %[1]s::text::%[2]s", c.Name, c.Type))
}

func renameLabel(c column, from, to string) string {
	qualified, _, _ := typeOf(c)
	return fmt.Sprintf("ALTER TYPE %s RENAME VALUE '%s' TO '%s'", qualified, from, to)
}

var postgresEnums = []change{
	onColumn("add a label", hasLabels, func(a *author, _ *table, c column) edit {
		qualified, _, _ := typeOf(c)
		place := pick(a.Rand, []string{"", " BEFORE '" + c.Labels[0] + "'"})
		return do(fmt.Sprintf("ALTER TYPE %s ADD VALUE '%s'%s", qualified, a.fresh("l"), place))
	}),
	onColumn("rename a label", hasLabels, func(a *author, _ *table, c column) edit {
		from, to := pick(a.Rand, c.Labels), a.fresh("l")
		return do(renameLabel(c, from, to)).undoneBy(renameLabel(c, to, from))
	}),
	onColumn("swap two labels", hasLabels, func(_ *author, _ *table, c column) edit {
		x, y := c.Labels[0], c.Labels[1]
		swap := []string{renameLabel(c, x, "tmp"), renameLabel(c, y, x), renameLabel(c, "tmp", y)}
		return do(swap...).undoneBy(swap...)
	}),
	onColumn("rename an enum", hasLabels, renameType),
	onColumn("replace an enum", hasLabels, func(a *author, t *table, c column) edit {
		labels := append([]string{a.fresh("l")}, c.Labels...)
		slices.Reverse(labels)
		return replaceType(a, t, c, "CREATE TYPE %s AS ENUM ('"+strings.Join(labels, "', '")+"')")
	}),
}

var postgresDomains = []change{
	onColumn("rename a domain", isDomain, renameType),
	onColumn("replace a domain", isDomain, func(a *author, t *table, c column) edit {
		return replaceType(a, t, c, "CREATE DOMAIN %s AS "+pick(a.Rand, []string{"numeric(10,4)", "numeric(8,1)", "numeric"}))
	}),
	onColumn("drop or add a domain's check", isDomain, func(_ *author, t *table, c column) edit {
		drop := []string{"ALTER DOMAIN " + c.Type + " DROP CONSTRAINT positive"}
		add := []string{fmt.Sprintf("UPDATE %s SET %s = abs(%[2]s)", t, c.Name), "ALTER DOMAIN " + c.Type + " ADD CONSTRAINT positive CHECK (VALUE >= 0)"}
		if c.Checked {
			return do(drop...).undoneBy(add...)
		}
		return do(add...).undoneBy(drop...)
	}),
	onColumn("forbid NULL in a domain", isDomain, func(_ *author, t *table, c column) edit {
		return do(fmt.Sprintf("UPDATE %s SET %s = 1 WHERE %[2]s IS NULL", t, c.Name), "ALTER DOMAIN "+c.Type+" SET NOT NULL").
			undoneBy("ALTER DOMAIN " + c.Type + " DROP NOT NULL")
	}),
	onColumn("add a column of a domain with a default", isDomain, func(a *author, t *table, c column) edit {
		return do("ALTER DOMAIN "+c.Type+" SET DEFAULT 2.5", alter(t, "ADD %s %s", a.fresh("c"), c.Type))
	}),
}

var postgresPersistence = []change{
	onTable("be unlogged for a while", isLeaf, func(_ *author, t *table) edit {
		return transiently(do(alter(t, "SET UNLOGGED")).undoneBy(alter(t, "SET LOGGED")))
	}),
	onTable("rewrite a table", anyTable, func(_ *author, t *table) edit { return do("VACUUM FULL " + t.String()) }),
	onTable("cluster a table", func(t *table) bool { return isLeaf(t) && len(t.Indexes) > 0 }, func(_ *author, t *table) edit {
		return do("CLUSTER " + t.String() + " USING " + t.Indexes[0].Name)
	}),
}

func published(how ...publication) func(*author) bool {
	return func(a *author) bool { return slices.Contains(how, a.plan.publication) }
}

// only limits a change to some plans.
func only(allowed func(*author) bool, c change) change {
	return change{c.name, func(a *author) edit {
		if !allowed(a) {
			return edit{}
		}
		return c.make(a)
	}}
}

var postgresPublication = []change{
	only(published(forTable), onTable("leave the publication", (*table).isRoot, func(_ *author, t *table) edit {
		return transiently(do("ALTER PUBLICATION pub DROP TABLE " + t.String()).undoneBy("ALTER PUBLICATION pub ADD TABLE " + t.String()))
	})),
	only(published(forSchemas), onTable("take a schema out of the publication", anyTable, func(_ *author, t *table) edit {
		return transiently(do("ALTER PUBLICATION pub DROP TABLES IN SCHEMA " + t.Schema).undoneBy("ALTER PUBLICATION pub ADD TABLES IN SCHEMA " + t.Schema))
	})),
	onTable("visit a schema that is not published", anyTable, func(a *author, t *table) edit {
		schema := a.fresh("@s")
		return transiently(do("CREATE SCHEMA "+schema, alter(t, "SET SCHEMA %s", schema)).
			undoneBy(fmt.Sprintf("ALTER TABLE %s.%s SET SCHEMA %s", schema, t.Name, t.Schema)))
	}),
	only(func(a *author) bool { return a.plan.small && a.plan.publication != ownPublication }, change{"publish less", func(*author) edit {
		return transiently(do("ALTER PUBLICATION pub SET (publish = 'delete')").
			undoneBy("ALTER PUBLICATION pub SET (publish = 'insert, update, delete, truncate')"))
	}}),
}
