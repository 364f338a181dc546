package statement

import "github.com/baton-cdc/baton/internal/change"

// Definition is what SHOW CREATE TABLE says and information_schema does not, or not to every user.
type Definition struct {
	Columns     map[string]Clauses
	Indexes     []Index
	ForeignKeys []ForeignKey
	Engine      string
	Versioned   bool // by MariaDB's system versioning
}

// Clauses are parts of a column's definition, as the server spells them.
type Clauses struct {
	Default, Generated string   // Default includes ON UPDATE
	Reads              []string // the columns that Generated names
}

// Index is a key of any kind.
type Index struct {
	Name            string
	Primary, Unique bool
	// Columns lists the columns that it names. Whole is set if it is a B-tree on all of each, and nothing else.
	Columns []string
	Whole   bool
	Clause  string
}

// ForeignKey is a reference to a parent table.
type ForeignKey struct {
	Name                   string
	Parent                 change.Name
	Columns, ParentColumns []string
	OnDelete, OnUpdate     change.Action
}

// Cascades reports whether changes to the parent change the child.
func (k ForeignKey) Cascades() bool { return k.OnDelete != "" || k.OnUpdate != "" }

// ReadCreate reads the output of SHOW CREATE TABLE, given with an empty sql_mode and quoted names.
func ReadCreate(sql, schema string) Definition {
	r, ts := reader{schema: schema}, scan(sql, Mode{})
	definition := Definition{Columns: map[string]Clauses{}}
	for _, item := range ts.group().list() {
		switch {
		case len(item) > 0 && item[0].class == quotedName:
			name := item.name()
			definition.Columns[name] = readClauses(sql, item)
		case item.has("FOREIGN KEY"):
			definition.ForeignKeys = append(definition.ForeignKeys, r.foreignKey(item))
		case item.has("KEY"):
			definition.Indexes = append(definition.Indexes, readIndex(sql, item))
		}
	}
	definition.Versioned = ts.has("WITH SYSTEM VERSIONING")
	ts.past("ENGINE =")
	definition.Engine = ts.name()
	return definition
}

func readClauses(sql string, ts tokens) (clauses Clauses) {
	rest := ts
	rest.until("GENERATED ALWAYS AS (")
	if generated := rest; len(generated) > 0 {
		for _, t := range rest.group() {
			if t.class == quotedName {
				clauses.Reads = append(clauses.Reads, t.text)
			}
		}
		rest.take("STORED", "VIRTUAL")
		clauses.Generated = generated[:len(generated)-len(rest)].in(sql)
		return clauses
	}
	ts.until("DEFAULT", "ON UPDATE")
	clause := ts.until("COMMENT", "INVISIBLE", "CHECK", "AUTO_INCREMENT", "SRID", "REF_SYSTEM_ID",
		"COLUMN_FORMAT", "STORAGE", "NOT SECONDARY", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE")
	// A default from one of MariaDB's sequences needs an object that the sink does not have.
	if !clause.has("nextval (") {
		clauses.Default = clause.in(sql)
	}
	return clauses
}

func readIndex(sql string, ts tokens) Index {
	index := Index{Name: "PRIMARY", Primary: ts.starts("PRIMARY"), Unique: ts.starts("PRIMARY", "UNIQUE")}
	index.Whole = index.Unique || ts.starts("KEY")
	// The clause may end within an executable comment.
	if index.Clause = ts.in(sql); len(scan(index.Clause+" */", Mode{})) == len(ts) {
		index.Clause += " */"
	}
	if ts.past("KEY"); !index.Primary {
		index.Name = ts.name()
	}
	for _, part := range ts.group().list() {
		if len(part) > 0 && part[0].class == quotedName {
			index.Columns = append(index.Columns, part[0].text)
		}
		index.Whole = index.Whole && !part.has("(", "WITHOUT OVERLAPS")
	}
	index.Whole = index.Whole && !ts.has("USING HASH")
	return index
}

func (r *reader) foreignKey(ts tokens) (key ForeignKey) {
	if ts.take("CONSTRAINT") {
		key.Name = ts.name()
	}
	names := func() (names []string) {
		for _, item := range ts.group().list() {
			names = append(names, item.name())
		}
		return names
	}
	key.Columns = names()
	ts.past("REFERENCES")
	key.Parent = r.table(&ts)
	key.ParentColumns = names()
	action := func(event string) change.Action {
		switch {
		case ts.has(event + " CASCADE"):
			return change.Follow
		case ts.has(event + " SET NULL"):
			return change.SetNull
		default:
			return ""
		}
	}
	key.OnDelete, key.OnUpdate = action("ON DELETE"), action("ON UPDATE")
	return key
}

// Labels returns those of an ENUM or SET type.
func Labels(columnType string) (labels []string) {
	ts := scan(columnType, Mode{})
	for _, t := range ts.group() {
		if t.class == literal {
			labels = append(labels, t.text)
		}
	}
	return labels
}
