package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/baton-cdc/baton/internal/task"
)

// maxJournalRecords is the most that one write can hold. Beyond maxTxnOps they go in nested
// transactions, each of which may have as many operations as its parent leaves unused.
const (
	journalGroup      = maxTxnOps / 2
	maxJournalRecords = journalGroup * journalGroup
)

// ErrTooLarge refuses a journal write that cannot be stored in one step.
var ErrTooLarge = fmt.Errorf("one journal write can hold at most %d records and %d bytes", maxJournalRecords, maxTxnBytes)

// Journal returns the journal of one job.
func (s *Store) Journal(job uuid.UUID) task.Journal { return journal{Store: s, job: job} }

type journal struct {
	*Store
	job uuid.UUID
}

// Read is linearizable, as etcd's reads are by default: a successor must see all that was recorded.
func (j journal) Read(ctx context.Context, prefix string) ([]task.Record, error) {
	base := under(journalPrefix, j.job)
	response, err := j.kv.Get(ctx, base+prefix, clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	records := make([]task.Record, len(response.Kvs))
	for i, entry := range response.Kvs {
		value, err := unseal(entry.Key, entry.Value)
		if err != nil {
			return nil, err
		}
		records[i] = task.Record{Key: string(entry.Key[len(base):]), Value: value}
	}
	return records, nil
}

func (j journal) Write(ctx context.Context, writer task.ID, records ...task.Record) error {
	if writer.Job != j.job {
		return task.ErrFenced
	}
	var writes txn
	bytes := 0
	for _, record := range records {
		key := under(journalPrefix, j.job) + record.Key
		bytes += len(key) + len(record.Value)
		if record.Value == nil {
			writes.add(clientv3.OpDelete(key))
		} else {
			writes.add(clientv3.OpPut(key, seal(record.Value)))
		}
	}
	if len(writes.ops) > maxJournalRecords || bytes > maxTxnBytes {
		return ErrTooLarge
	}
	var groups []clientv3.Op
	for group := range slices.Chunk(writes.ops, journalGroup) {
		groups = append(groups, clientv3.OpTxn(nil, group, nil))
	}
	owns := clientv3.Compare(clientv3.Version(taskKey(ownersPrefix, writer)), ">", 0)
	return j.commit(ctx, stampKey(j.job, writer.Unit), groups, owns)
}
