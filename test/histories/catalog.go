package histories

import (
	"slices"
	"strings"

	"github.com/baton-cdc/baton/test/rig"
)

// A dialect is all that the generator knows of an engine.
type dialect interface {
	// prepare readies an empty source for the plan, and returns lines for the job file. It makes the anchors.
	prepare(t rig.T, source rig.Database, p plan) string
	// open readies a connection for describe.
	open(s *session)
	// describe reads a history's tables from the catalog, in an order that depends only on the history.
	describe(s *session) []*table
	// dump returns the query for some columns of a table's own rows.
	dump(t *table, columns []string) string

	// transactional reports whether a statement can be part of a transaction.
	transactional(statement string) bool
	// rollback returns what undoes a step that failed.
	rollback() string
	// conclude runs before a step that changed the schema commits. It reports whether Baton's docs allow the result.
	conclude(s *session) bool

	// setUp makes a history's first tables, and returns the changes that it is to draw from.
	setUp(a *author) []change
	// value returns an expression for a new value of a column that need not be distinct.
	value(a *author, c column) string
	// firstRow returns the end of an UPDATE or DELETE that reaches the row with the table's lowest id.
	firstRow(t *table) string
}

func dialectOf(engine string) dialect {
	if engine == "postgresql" {
		return postgres{}
	}
	return mysql{}
}

// excluded ends the names of the tables that the job leaves out.
const excluded = "_out"

// anchors makes a table to take and one to leave out, since each of a job's patterns has to match something.
const anchors = "CREATE TABLE anchor (id int PRIMARY KEY); CREATE TABLE anchor" + excluded + " (id int PRIMARY KEY)"

// prepare readies an empty source for the plan, and returns lines for the job file.
func prepare(t rig.T, engine string, source rig.Database, p plan) string {
	return dialectOf(engine).prepare(t, source, p) + "\nexclude: ['*" + excluded + "']"
}

// A table is a table or a partition, as the source's catalog has it. Names hold @ for the history's prefix.
type table struct {
	Schema, Name string
	Columns      []column
	Indexes      []index

	// The rest is PostgreSQL's alone.
	Partitioned          bool
	Bound                string // of a partition
	OID, Parent          int64
	Identity             string // as in pg_class.relreplident
	Logged               bool
	Listed, SchemaListed bool // in the DBA's publication

	parent     *table
	partitions []*table
	ids        span
}

type column struct {
	Name, Type string
	Class      class
	NotNull    bool
	Generated  string // s for stored, v for virtual
	Labels     []string
	Domain     bool
	Checked    bool // its domain allows no negative number
}

// class is a type's category, as in pg_type.typcategory.
type class string

const (
	number class = "N"
	text   class = "S"
	enum   class = "E"
	array  class = "A"
	date   class = "D"
)

type index struct {
	Name                                            string
	Columns                                         []string
	Primary, Unique, Constraint, Identity, Deferred bool
}

// A span holds the ids that a table's new rows get, from low up to high. Those of two tables differ, so that one can
// become a partition of the other.
type span struct{ low, high int }

func (t *table) String() string { return t.sibling(t.Name) }

// sibling qualifies a name with the table's schema.
func (t *table) sibling(name string) string {
	if t.Schema == "" {
		return name
	}
	return t.Schema + "." + name
}

func (t *table) isRoot() bool     { return t.parent == nil }
func (t *table) isPlain() bool    { return t.isRoot() && !t.Partitioned }
func (t *table) isExcluded() bool { return strings.HasSuffix(t.Name, excluded) }

func (t *table) leaves() (leaves []*table) {
	if !t.Partitioned {
		return []*table{t}
	}
	for _, partition := range t.partitions {
		leaves = append(leaves, partition.leaves()...)
	}
	return leaves
}

func (t *table) primaryKey() index {
	return t.index(func(i index) bool { return i.Primary })
}

func (t *table) index(wanted func(index) bool) index {
	if at := slices.IndexFunc(t.Indexes, wanted); at >= 0 {
		return t.Indexes[at]
	}
	return index{}
}

// id is the column that tells rows apart and partitions them. It may be renamed, but always starts with "id".
func (t *table) id() string {
	at := slices.IndexFunc(t.Columns, func(c column) bool { return strings.HasPrefix(c.Name, "id") })
	return t.Columns[max(at, 0)].Name
}

// distinct reports whether no two rows should have the same value in the column.
func (t *table) distinct(c column) bool {
	unique := slices.ContainsFunc(t.Indexes, func(i index) bool { return i.Unique && slices.Contains(i.Columns, c.Name) })
	return unique || c.Name == t.id()
}

// writable lists the columns that a statement can set.
func (t *table) writable() []column {
	return filter(t.Columns, func(c column) bool { return c.Generated == "" })
}

func names(columns []column) (all []string) {
	for _, c := range columns {
		all = append(all, c.Name)
	}
	return all
}
