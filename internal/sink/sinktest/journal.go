package sinktest

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/baton-cdc/baton/internal/task"
)

// Journal is a task.Journal in memory, fenced as the coordinator's is.
type Journal struct {
	mu      sync.Mutex
	owners  map[task.Unit]task.Generation
	records map[string][]byte
	dropped bool
}

// NewJournal returns an empty journal, in which no unit has an owner.
func NewJournal() *Journal {
	return &Journal{owners: map[task.Unit]task.Generation{}, records: map[string][]byte{}}
}

// Assign makes id its unit's owner, unless a later task is.
func (j *Journal) Assign(id task.ID) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.owners[id.Unit] = max(j.owners[id.Unit], id.Generation)
}

func (j *Journal) drop() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.dropped = true
}

// Read implements task.Journal.
func (j *Journal) Read(ctx context.Context, prefix string) ([]task.Record, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	var records []task.Record
	for _, key := range slices.Sorted(maps.Keys(j.records)) {
		if strings.HasPrefix(key, prefix) {
			records = append(records, task.Record{Key: key, Value: bytes.Clone(j.records[key])})
		}
	}
	return records, ctx.Err()
}

// Write implements task.Journal.
func (j *Journal) Write(ctx context.Context, writer task.ID, records ...task.Record) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	if j.dropped || j.owners[writer.Unit] != writer.Generation {
		return task.ErrFenced
	}
	for _, record := range records {
		if record.Value == nil {
			delete(j.records, record.Key)
		} else {
			j.records[record.Key] = bytes.Clone(record.Value)
		}
	}
	return nil
}
