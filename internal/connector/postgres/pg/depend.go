package pg

// A query that looks up pg_depend for each of many objects goes through these subqueries. After a restore, the
// statistics still say that whole classes of dependencies do not exist, and a planner that is free to choose then
// reads a whole class for each object. OFFSET 0 leaves it only the lookup by index.
//
// The arguments are SQL. A column of another row of pg_depend must be qualified.

// DependenciesOf is a subquery for the rows of pg_depend that say what an object needs.
func DependenciesOf(class, oid string) string {
	return `(SELECT xmin, * FROM pg_depend WHERE classid = ` + class + ` AND objid = ` + oid + ` OFFSET 0)`
}

// DependentsOn is a subquery for the rows of pg_depend that say what needs an object.
func DependentsOn(class, oid string) string {
	return `(SELECT * FROM pg_depend WHERE refclassid = ` + class + ` AND refobjid = ` + oid + ` OFFSET 0)`
}

// DependentsOnColumn is DependentsOn for one column of a table.
func DependentsOnColumn(table, number string) string {
	return `(SELECT * FROM pg_depend WHERE refclassid = ` + Relations + ` AND refobjid = ` + table + ` AND refobjsubid = ` + number + ` OFFSET 0)`
}

// InExtension is a condition that an object is a part of an extension.
func InExtension(class, oid string) string {
	return `EXISTS (SELECT FROM ` + DependenciesOf(class, oid) + ` member WHERE member.deptype = 'e')`
}

// These are the catalogs that hold objects, as pg_depend names them.
const (
	Relations   = `'pg_class'::regclass`
	Defaults    = `'pg_attrdef'::regclass`
	Constraints = `'pg_constraint'::regclass`
	Functions   = `'pg_proc'::regclass`
	Types       = `'pg_type'::regclass`
	Rules       = `'pg_rewrite'::regclass`
)
