package fault

import "github.com/baton-cdc/baton/internal/change"

// CorrectValue is the remedy for a value that a table of the sink can never hold. The log keeps the
// value, so it is not enough to correct it.
func CorrectValue(table change.Name) Remedy {
	return Remedyf("add the column to the job's `exclude_columns` and apply the job again; or correct the value at the source, and %s", ResyncTable(Sink, table))
}
