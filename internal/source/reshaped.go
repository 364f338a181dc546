package source

import "github.com/baton-cdc/baton/internal/change"

// Reshaped ends the reading of a log because some of its tables have changed.
type Reshaped struct {
	Revisions []Revision
	// SourceState replaces the checkpoint's once the revisions are made. Nil keeps it.
	SourceState []byte
}

func (*Reshaped) Error() string { return "the source's tables have changed" }

// DoubtGroup doubts a table and those that share its cascades, since without it the log no longer shows what reaches them.
func DoubtGroup(tables []change.Table, table int, reason string) *Reshaped {
	groups, reshaped := change.CascadeGroups(tables), new(Reshaped)
	for i, group := range groups {
		if group == groups[table] {
			reshaped.Revisions = append(reshaped.Revisions, Revision{Table: i, Doubt: reason})
		}
	}
	return reshaped
}

// Revision is what became of one table. Exactly one of Altered, Doubt and Gone is set.
type Revision struct {
	Table int // index into the tables that were followed
	// Altered is a change that leaves every existing value known.
	Altered *change.Alteration
	// Doubt says why the table has to be copied again, as in "column v was rewritten".
	Doubt string
	// Gone says why it is no longer the job's, as in "it was dropped at the source". A table that has
	// its name later is a new one.
	Gone string
}

// Doubt ends the reading of a log for the sake of one table.
func Doubt(table int, reason string) *Reshaped {
	return &Reshaped{Revisions: []Revision{{Table: table, Doubt: reason}}}
}
