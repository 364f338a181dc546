package ledger

import (
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// Format is the version of a ledger's own layout, which is stored with each unit.
const Format = 1

// CheckFormat refuses a record that a later version of Baton wrote.
func CheckFormat(format int) error {
	if format <= Format {
		return nil
	}
	return fault.Stopf("upgrade Baton", "the job's ledger has format %d, and this version of Baton reads up to %d", format, Format)
}

// Damaged turns an error in decoding a unit's record into one that stops the job. It returns nil for nil.
func Damaged(unit task.Unit, err error) error {
	if err == nil {
		return nil
	}
	return fault.Stopf(fault.StartOver, "the ledger's record of unit %d cannot be read: %w", unit, err)
}

// Row is an entry as a ledger in a SQL table has it.
type Row struct {
	Unit     task.Unit
	Format   int
	Position string
	State    []byte
}

// Entries decodes rows into entries without definitions.
func Entries(rows ...Row) ([]Entry, error) {
	entries := make([]Entry, len(rows))
	for i, row := range rows {
		if err := CheckFormat(row.Format); err != nil {
			return nil, err
		}
		position, err := offsets.Decode(row.Position)
		if err != nil {
			return nil, Damaged(row.Unit, err)
		}
		entries[i] = Entry{Unit: row.Unit, Position: position, State: row.State}
	}
	return entries, nil
}
