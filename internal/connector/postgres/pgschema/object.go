package pgschema

import (
	"slices"

	"github.com/baton-cdc/baton/internal/change"
)

// The kinds of object that get a treatment of their own. Any other is named as pg_dump does, in lower case.
const (
	kindTable          = "table"
	kindPartition      = "partition"
	kindPartitioning   = "partitioning"
	kindColumn         = "column"
	kindColumnOrder    = "column order"
	kindNotNull        = "not null"
	kindDefault        = "default"
	kindCheck          = "check"
	kindDomainCheck    = "domain check"
	kindForeignKey     = "foreign key"
	kindIndex          = "index"
	kindIndexPartition = "index partition"
	kindRows           = "rows of materialized view"
	kindFunction       = "function"
	kindSequence       = "sequence"
	kindOwner          = "owner"
	kindGrant          = "grant"
	kindUserMapping    = "user mapping"
	kindLargeObject    = "large object"
)

// key identifies an object in the sink.
type key struct{ kind, name string }

func partKey(kind, member string, relation change.Name) key {
	if member == "" {
		return key{kind, relation.String()}
	}
	return key{kind, member + " of " + relation.String()}
}

// object is one thing in a schema. One that is read at the source is spelled as the sink should have it.
type object struct {
	key
	// definition is equal at both ends if the objects are, though two servers may also spell one object differently.
	definition string
	oid        uint32
	// tables are those that the object is a part of or depends on, its own first. A partition counts as its root.
	tables []change.Name
	// relation is the table or view that a part belongs to, and member its own name there.
	relation change.Name
	member   string

	// create makes it, and otherwise is tried if the sink refuses that.
	create, otherwise steps
	// needs makes what the object needs and the sink may lack.
	needs []string
	// alter, if set, gives another definition to the sink's object, whatever that has.
	alter []string
	// bareIndex is the definition of a constraint's index before the last step, and plain is pg_dump's statement for a table.
	bareIndex, plain string
	// drop is empty for an object that only goes with another.
	drop string
	// rename, if set, returns the statement that gives the object the name of another that is defined alike.
	rename func(to *object) string

	// omitted says why the job does not carry it.
	omitted string
	// streamed marks what the stream keeps level, in order with the rows.
	streamed bool
	// isKey marks an index by which the stream can find a table's rows.
	isKey bool
	// attached marks an index that is a partition of another, which the server makes with its table.
	attached bool
	// identity marks a sequence that is a column's, or the default of a column that has one.
	identity bool
	// callsFunctions marks a part that runs code of the user's.
	callsFunctions bool
}

// steps make an object. Each of first and last is one transaction that takes its locks briefly, and
// build runs between them, beside the stream.
type steps struct {
	first []string
	build string
	last  []string
	// direct is build for use inside a transaction.
	direct string
}

func inOneStep(statements ...string) steps { return steps{first: statements} }

func (s steps) empty() bool { return len(s.first) == 0 && s.build == "" }

// after puts statements at the start of the first transaction.
func (s steps) after(statements ...string) steps {
	s.first = slices.Concat(statements, s.first)
	return s
}

// atOnce does all the steps in one transaction.
func (s steps) atOnce() steps {
	if s.build == "" {
		return s
	}
	return inOneStep(slices.Concat(s.first, []string{s.direct}, s.last)...)
}

func (s steps) statements() []string {
	if s.build == "" {
		return s.first
	}
	return slices.Concat(s.first, []string{s.build}, s.last)
}

// isPart reports whether the object belongs to one table or view, and is read from the catalog.
func (o *object) isPart() bool { return o.relation != change.Name{} }

// constrains reports whether the sink could refuse rows because of the object, or is slower to load with it.
func (o *object) constrains() bool {
	switch o.kind {
	case kindCheck, kindDomainCheck, kindForeignKey, kindNotNull, kindRows:
		return true
	case kindIndex, kindIndexPartition:
		return !o.isKey
	default:
		return false
	}
}

// objects is a schema, in an order in which most of it can be made.
type objects struct {
	list  []*object
	byKey map[key]*object
	// unlogged names the tables whose rows are in no log.
	unlogged []change.Name
}

func (all *objects) add(more ...*object) {
	if all.byKey == nil {
		all.byKey = map[key]*object{}
	}
	for _, o := range more {
		if all.byKey[o.key] == nil {
			all.list, all.byKey[o.key] = append(all.list, o), o
		}
	}
}
