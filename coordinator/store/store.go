// Package store keeps the scheduler's records, the history of tasks and the jobs' journals in etcd.
package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/task"
)

// etcd's default limits on one transaction, with room to spare for the fence.
const (
	maxTxnOps   = 126
	maxTxnBytes = 1 << 20
)

// Store is safe for concurrent use, but calls of Load and Save must not overlap.
type Store struct {
	kv    clientv3.KV
	term  *Term      // nil if no other coordinator can reach the etcd
	specs *specFiles // nil if they are in etcd too
}

// New returns a store on an etcd that this coordinator has to itself.
func New(kv clientv3.KV) *Store { return &Store{kv: kv} }

// Load reads what a scheduler needs to resume. That leaves out the history.
func (s *Store) Load(ctx context.Context) (records scheduler.Records, err error) {
	issued, issuedErr := loadAll[task.Generation](ctx, s.kv, issuedKey)
	jobs, jobsErr := loadAll[storedJob](ctx, s.kv, jobsPrefix)
	splits, splitsErr := loadAll[scheduler.Split](ctx, s.kv, splitsPrefix)
	owners, ownersErr := loadAll[scheduler.Task](ctx, s.kv, ownersPrefix)
	orphans, orphansErr := loadAll[scheduler.Task](ctx, s.kv, orphansPrefix)
	readers, readersErr := loadAll[scheduler.Reader](ctx, s.kv, readersPrefix)
	copies, copiesErr := loadAll[scheduler.TableCopy](ctx, s.kv, copiesPrefix)
	if err := errors.Join(copiesErr, issuedErr, jobsErr, splitsErr, ownersErr, orphansErr, readersErr); err != nil {
		return records, fmt.Errorf("load the coordinator's state: %w", err)
	}
	records = scheduler.Records{Splits: splits, Tasks: append(orphans, owners...), Readers: readers, Copies: copies}
	if len(issued) > 0 {
		records.Issued = issued[0]
	}
	for _, stored := range jobs {
		record, err := s.restoreJob(stored)
		if err != nil {
			return records, fmt.Errorf("load job %s: %w", stored.ID, err)
		}
		records.Jobs = append(records.Jobs, record)
	}
	if s.specs == nil {
		return records, nil
	}
	s.specs.stale = true // the last process may have ended before it swept
	return records, s.specs.sweep(nil)
}

func loadAll[Record any](ctx context.Context, kv clientv3.KV, prefix string, options ...clientv3.OpOption) ([]Record, error) {
	response, err := kv.Get(ctx, prefix, append(options, clientv3.WithPrefix())...)
	if err != nil {
		return nil, err
	}
	records := make([]Record, len(response.Kvs))
	for i, entry := range response.Kvs {
		if records[i], err = decode[Record](entry.Key, entry.Value); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// Save stores changes in their order, in as few transactions as etcd's limits allow. It can be repeated.
func (s *Store) Save(ctx context.Context, changes scheduler.Records) error {
	w := writer{store: s, stamp: saveStamp}
	if changes.Issued != 0 {
		w.add(ctx, w.put(issuedKey, changes.Issued))
	}
	for _, split := range changes.Splits {
		w.add(ctx, w.set(under(splitsPrefix, split.Job)+number(split.Unit), split, !split.Gone))
	}
	for _, record := range changes.Jobs {
		stored, err := s.storeJob(record)
		if err != nil {
			return err
		}
		w.add(ctx, w.put(under(jobsPrefix, record.ID), stored))
	}
	for _, t := range changes.Tasks {
		if t.Root == 0 || len(t.Path) < 2 || len(t.Path) > scheduler.MaxPathDepth {
			return fmt.Errorf("task %d needs a family root, and a path of 2 to %d parts", t.ID.Generation, scheduler.MaxPathDepth)
		}
		w.add(ctx, w.put(pathKey(t), t), w.put(familyKey(t), t),
			w.set(taskKey(ownersPrefix, t.ID), t, t.Outcome == ""), w.set(taskKey(orphansPrefix, t.ID), t, t.Orphaned))
	}
	// Only now can no task of a split that is gone write to the journal.
	for _, split := range changes.Splits {
		if split.Gone && s.term != nil {
			w.add(ctx, clientv3.OpDelete(stampKey(split.Job, split.Unit)))
		}
	}
	for _, reader := range changes.Readers {
		w.add(ctx, w.set(readersPrefix+url.PathEscape(reader.Name), reader, !reader.Gone))
	}
	for _, table := range changes.Copies {
		w.add(ctx, w.set(under(copiesPrefix, table.Job)+url.PathEscape(table.Progress.Table), table, !table.Gone))
	}
	for _, id := range changes.Dropped {
		w.commit(ctx) // etcd refuses a transaction that deletes a range and puts a key in it
		for _, prefix := range jobPrefixes {
			w.add(ctx, clientv3.OpDelete(under(prefix, id), clientv3.WithPrefix()))
		}
	}
	w.commit(ctx)
	if w.err != nil || s.specs == nil {
		return w.err
	}
	return s.specs.sweep(changes.Dropped)
}

// writer packs operations into transactions. After an error it writes nothing more.
type writer struct {
	store *Store
	stamp string
	txn   txn
	bytes int
	err   error
}

func (w *writer) put(key string, record any) clientv3.Op {
	body, err := json.Marshal(record)
	if err != nil {
		w.err = err
	}
	return clientv3.OpPut(key, seal(body))
}

func (w *writer) set(key string, record any, present bool) clientv3.Op {
	if present {
		return w.put(key, record)
	}
	return clientv3.OpDelete(key)
}

// add keeps its operations together in one transaction.
func (w *writer) add(ctx context.Context, ops ...clientv3.Op) {
	bytes := 0
	for _, op := range ops {
		bytes += len(op.KeyBytes()) + len(op.ValueBytes())
	}
	if len(w.txn.ops)+len(ops) > maxTxnOps || w.bytes+bytes > maxTxnBytes {
		w.commit(ctx)
	}
	w.bytes += bytes
	for _, op := range ops {
		w.txn.add(op)
	}
}

func (w *writer) commit(ctx context.Context) {
	if w.err == nil && len(w.txn.ops) > 0 {
		w.err = w.store.commit(ctx, w.stamp, w.txn.ops)
	}
	w.txn, w.bytes = txn{}, 0
}

// txn keeps only the last operation on each key, since etcd refuses a transaction that has two.
type txn struct {
	ops   []clientv3.Op
	index map[string]int
}

func (t *txn) add(op clientv3.Op) {
	key := string(op.KeyBytes())
	if at, seen := t.index[key]; seen {
		t.ops[at] = op
		return
	}
	if t.index == nil {
		t.index = map[string]int{}
	}
	t.index[key] = len(t.ops)
	t.ops = append(t.ops, op)
}
