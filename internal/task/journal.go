package task

import "context"

// Journal is a job's records in the coordinator's store. It serves as the ledger of a sink that
// cannot write one in the same transaction as its rows.
type Journal interface {
	// Read returns the records whose keys start with prefix, in key order.
	Read(ctx context.Context, prefix string) ([]Record, error)
	// Write stores all records or none; a nil value deletes its key. It fails with ErrFenced
	// unless writer is the current owner of its unit.
	Write(ctx context.Context, writer ID, records ...Record) error
}

// Record is one entry of a Journal.
type Record struct {
	Key   string
	Value []byte
}
