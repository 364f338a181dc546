// Package check judges whether a job may take a table of a sink, and whether the table can hold the
// source's rows. Each Store describes what it has in neutral terms, and adds only its engine's own rules.
package check

import (
	"cmp"
	"fmt"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
)

// RenameTable is the remedy for a table that cannot have its name in the sink.
const RenameTable = "give it another name with the job's `rename`, or exclude it"

// Checker judges the tables that a job is about to copy.
type Checker struct {
	Job      uuid.UUID
	Spec     *job.Spec
	Findings *fault.Findings
	// Direct means that rows will go straight into the tables, even into those that the job holds.
	Direct bool
	// GiveUp returns the SQL that removes the records of a job whose coordinator is gone.
	GiveUp func(job uuid.UUID) string

	spellings map[string]string // of the tables so far, by Found.Folded
}

// Found is what a sink has under the name of a source's table.
type Found struct {
	Name string // as the sink's users call it
	// Folded is the name that the sink compares, if it ignores case.
	Folded string
	Exists bool
	Owners Owners
}

// Standing says how a table would get its copy, and so what else there is to check.
type Standing int

// The standings of a table.
const (
	// Refused is for a table that the job cannot have. The reason has been reported.
	Refused Standing = iota
	// Missing is for a table that Baton will make.
	Missing
	// Held is for a table that the job has already, so that its rows and columns are no problem.
	Held
	// Offered is for any other that exists. It has to pass Match and Empty.
	Offered
)

// Standing judges a table by its name and its owners.
func (c *Checker) Standing(table *change.Table, found Found) Standing {
	if !c.Owners(table, found.Name, found.Owners) || !c.spelling(table, found) {
		return Refused
	}
	switch {
	case !found.Exists:
		return Missing
	case found.Owners.Has(c.Job) && !c.Direct:
		return Held
	default:
		return Offered
	}
}

// spelling refuses the second of two tables that the sink would take for one.
func (c *Checker) spelling(table *change.Table, found Found) bool {
	if found.Folded == "" {
		return true
	}
	if c.spellings == nil {
		c.spellings = map[string]string{}
	}
	first := c.spellings[found.Folded]
	if found.Exists {
		first = cmp.Or(first, found.Owners.Of(c.Job).Table)
	}
	first = cmp.Or(first, table.Name.Name)
	c.spellings[found.Folded] = first
	if first != table.Name.Name {
		c.Findings.Problemf(RenameTable, "tables %s and %s would be one in the sink, which ignores the case of names", table.Name, first)
	}
	return first == table.Name.Name
}

// Owners reports whether the job may write to a table beside its owners. Jobs share a table only if
// each has a source_id of its own. A sink calls it again after it has stored the job's record, since
// another job may have been quicker.
func (c *Checker) Owners(table *change.Table, name string, owners Owners) bool {
	source := table.Scope.Source
	for _, o := range owners {
		if o.Source != source && o.Source != "" && source != "" || o.Job == c.Job && o.Source == source {
			continue
		}
		rival := fmt.Sprintf("another job (%s)", o.Job)
		if o.JobName != "" {
			rival = fmt.Sprintf("another job, %s (%s)", o.JobName, o.Job)
		}
		fix := fault.Adopt + ". Otherwise drop that job with `baton drop`, or use another database. To give up a job whose coordinator is gone, " +
			"drop its slot if the source is PostgreSQL, and run in the sink: " + c.GiveUp(o.Job)
		switch {
		case source == "" && o.Source == "":
		case source == o.Source:
			rival += ", which has the same " + job.SourceIDEntry(source)
			fix = "give this job a source_id of its own. Or, " + fix
		case source == "":
			rival += ", which shares it only with jobs that have a source_id"
			fix = "give this job a source_id, or use another database"
		default:
			rival += ", which has no source_id and so shares it with no other"
			fix = "use another database, or drop that job and its table and start it again with a source_id"
		}
		c.Findings.Problemf(fix, "sink table %s belongs to %s", name, rival).Among("each of these sink tables belongs to "+rival, name)
		return false
	}
	return true
}

// Empty refuses a table that holds rows which the job would have to answer for, unless the job's mode
// is to take them over. HasRows is asked about those in a scope.
func (c *Checker) Empty(table *change.Table, found *Table, hasRows func(change.Scope) (bool, error)) error {
	if table.Scope.Shared() && found.Index(change.SourceColumn) < 0 {
		return nil // Match refuses it
	}
	name := found.Name
	occupied, err := hasRows(table.Scope.Owned())
	if !occupied || err != nil {
		return err
	}
	if c.Spec.Mode == job.Existing {
		c.Findings.Advisef("if any row has to stay as it is, add its table to the job's `exclude`",
			"sink table %s holds rows: those that differ from the source's will be overwritten, and those that the source lacks deleted", name).
			Among(sink.RowsTakenOver, name)
		return nil
	}
	clearing := "empty it with TRUNCATE"
	if table.Scope.Shared() {
		clearing = fmt.Sprintf("delete those whose %s is %s", change.SourceColumn, table.Scope.Source)
	}
	fix := "to keep those rows and mend what differs, set `mode: existing`. Otherwise use another sink, add the table to the job's `exclude` or, if the rows can go, " + clearing
	if c.Spec.Write == job.History {
		fix = "use another sink, add the table to the job's `exclude` or, if the rows can go, drop the table"
	}
	c.Findings.Problemf(fix, "sink table %s is not empty: it already holds rows that this job did not write", name).
		Among("these sink tables are not empty: they already hold rows that this job did not write", name)
	return nil
}
