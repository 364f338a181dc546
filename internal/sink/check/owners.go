package check

import (
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
)

// Separator stands between a table's name and a source_id in the key of an Owner's record.
const Separator = "\x1f"

// Key is what a sink stores as the table's name in a job's record, so that jobs which share the table
// have a record each.
func Key(table *change.Table) string {
	if table.Scope.Shared() {
		return table.Name.Name + Separator + table.Scope.Source
	}
	return table.Name.Name
}

// SplitKey undoes Key.
func SplitKey(key string) (table, source string) {
	table, source, _ = strings.Cut(key, Separator)
	return table, source
}

// Owner is a sink's record that a job writes to a table. It keeps other jobs out, even those of a
// coordinator that knows nothing of the first.
type Owner struct {
	Job     uuid.UUID
	JobName string // empty if the sink does not record it
	// Table is the job's spelling of the table's name, whose case the sink may not keep.
	Table string
	// Source is the job's source_id. Without one, the job has the table to itself.
	Source string
	// Made means that Baton made the table, and not the user.
	Made bool
}

// Owners is the records of one table.
type Owners []Owner

// Of returns a job's record, or the zero value.
func (owners Owners) Of(job uuid.UUID) Owner {
	for _, o := range owners {
		if o.Job == job {
			return o
		}
	}
	return Owner{}
}

// Has reports whether the job writes to the table.
func (owners Owners) Has(job uuid.UUID) bool {
	return slices.ContainsFunc(owners, func(o Owner) bool { return o.Job == job })
}

// HasOthers reports whether any other job does.
func (owners Owners) HasOthers(job uuid.UUID) bool {
	return slices.ContainsFunc(owners, func(o Owner) bool { return o.Job != job })
}

// Made reports whether Baton made the table.
func (owners Owners) Made() bool {
	return slices.ContainsFunc(owners, func(o Owner) bool { return o.Made })
}

// Register is the records of many tables, by the names that the sink compares.
type Register map[change.Name]Owners

// Jobs returns, once each, the jobs that write to any of the tables under a source_id, which may be empty.
func (r Register) Jobs(tables []change.Name, source string) (jobs []uuid.UUID) {
	for _, table := range tables {
		for _, o := range r[table] {
			if o.Source == source && !slices.Contains(jobs, o.Job) {
				jobs = append(jobs, o.Job)
			}
		}
	}
	return jobs
}

// Tables returns the names of a job's tables as it spells them.
func (r Register) Tables(job uuid.UUID) (tables []change.Name) {
	for name, owners := range r {
		if owners.Has(job) {
			tables = append(tables, change.Name{Schema: name.Schema, Name: owners.Of(job).Table})
		}
	}
	return tables
}
