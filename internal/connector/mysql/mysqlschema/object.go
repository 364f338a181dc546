// Package mysqlschema carries the schema of a job that has MySQL or MariaDB at one end, and MySQL,
// MariaDB or PostgreSQL at the other.
//
// It reads the source's catalog into objects, each with its definition in the sink's SQL, and compares
// them with what the sink has. A record in the sink says which objects Baton made, and how it left
// them, so that it follows the source in those and leaves the user's alone.
package mysqlschema

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
)

type kind string

const (
	kindColumn       kind = "column"  // which the sink's own code makes
	kindDefault      kind = "default" // with `schema: all` in MySQL, also the column's comment and other attributes
	kindGenerated    kind = "generated column"
	kindPartitioning kind = "partitioning"
	kindIndex        kind = "index"
	kindCheck        kind = "check"
	kindForeignKey   kind = "foreign key"
	kindOnUpdate     kind = "on update" // the trigger that stands for ON UPDATE CURRENT_TIMESTAMP in PostgreSQL
	kindComment      kind = "comment"
	kindSequence     kind = "sequence"
	kindFunction     kind = "function"
	kindProcedure    kind = "procedure"
	kindView         kind = "view"
	kindTrigger      kind = "trigger"
	kindEvent        kind = "event"
	kindGrant        kind = "grant"
)

// kinds is the order in which objects are made. They are dropped in the reverse order.
var kinds = []kind{
	kindColumn, kindDefault, kindGenerated, kindPartitioning, kindIndex, kindCheck, kindForeignKey, kindOnUpdate, kindComment,
	kindSequence, kindFunction, kindProcedure, kindView, kindTrigger, kindEvent, kindGrant,
}

// key identifies an object in the sink.
type key struct {
	Kind kind
	// Table is zero for an object of the whole database. It has no schema in MySQL.
	Table change.Name
	// Name is a column's for a default, and is empty for what a table has only one of.
	Name string
}

func (k key) compare(other key) int {
	return cmp.Or(slices.Index(kinds, k.Kind)-slices.Index(kinds, other.Kind),
		cmp.Compare(k.Table.Schema, other.Table.Schema), cmp.Compare(k.Table.Name, other.Table.Name), cmp.Compare(k.Name, other.Name))
}

func (k key) String() string {
	name := k.Name
	for _, qualifier := range []string{k.Table.Name, k.Table.Schema} {
		if name == "" {
			name = qualifier
		} else if qualifier != "" {
			name = qualifier + "." + name
		}
	}
	return name
}

// object is one of the source's objects, as the sink would have it.
type object struct {
	key
	// source is the table that it belongs to, if there is one.
	source change.Name
	// definition is in the sink's SQL. It is empty if there is no such SQL.
	definition string
	// leftOut says why the job does not carry it. It is empty if the job does.
	leftOut string
}

// record is what Baton knows of an object that it has made in the sink, or has found there as the source has it.
type record struct {
	// Wanted is the definition that Baton gave it, and Shown is how the sink's catalog then spelled that.
	Wanted string `json:"wanted,omitempty"`
	Shown  string `json:"shown,omitempty"`
	// Pending means that the object is Baton's whatever it looks like, since a change to it may be half made.
	Pending bool `json:"pending,omitempty"`
	// Refusal is the sink's error, if it would not take Wanted.
	Refusal string `json:"refusal,omitempty"`
}

// catalog is what a sink has.
type catalog struct {
	// objects has their definitions.
	objects map[key]string
	// tables has those that exist, and whether Baton made each.
	tables map[change.Name]bool
}

// edit gives an object another definition. From is empty for one that is made, and to for one that is dropped.
type edit struct {
	key
	from, to string
}

// errNeedsHold is for an edit that the sink cannot make beside the stream's writes.
var errNeedsHold = errors.New("the change cannot be made while the table is written to")

// target is a session with the sink.
type target interface {
	// read describes the tables and, if whole is set, the objects of the database.
	read(ctx context.Context, tables []change.Name, whole bool) (catalog, error)
	// plain removes from a definition some of what can be spelled in two ways.
	plain(k kind, definition string) string
	// respell returns a definition as the catalog would show it, by trying it on a temporary table.
	// It returns nothing if that cannot be done.
	respell(ctx context.Context, k key, definition string) (string, error)
	// statements returns the SQL of an edit to a table that has been read.
	statements(e edit) []string
	// apply makes an edit. It returns a fault.Stop if the sink refuses, and *sink.Blocked if it has to wait for a lock.
	// Unless the stream is held, it may do nothing and return errNeedsHold.
	apply(ctx context.Context, e edit, held bool) error
	// obstructs reports whether an object could keep its table from being altered or swapped.
	obstructs(k key, definition string, alteration *change.Alteration, swap bool) bool

	// records returns the job's records, and store replaces some of them. A nil record is removed.
	records(ctx context.Context, others bool) (map[key]record, error)
	store(ctx context.Context, records map[key]*record) error
	// requireClaim returns task.ErrFenced unless the session's task owns its unit. A later claim ends the session.
	requireClaim(ctx context.Context) error
	Close()
}
