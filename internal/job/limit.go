package job

import "github.com/baton-cdc/baton/internal/fault"

// MaxTables is the most tables that one job takes.
const MaxTables = 10_000

// CheckTableCount refuses more tables than MaxTables. A source calls it before it describes any.
func CheckTableCount(selected int) error {
	if selected <= MaxTables {
		return nil
	}
	return fault.Stopf("narrow the job's `tables` or add to its `exclude`, and give the other tables a job of their own",
		"the job selects %d tables, and the limit is %d", selected, MaxTables)
}
