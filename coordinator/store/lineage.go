package store

import (
	"context"
	"time"

	"github.com/google/uuid"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/task"
)

const prunePage = 1000

// Page is one range read of the history.
type Page struct {
	Tasks []scheduler.Task
	Next  string // where the next page starts; empty after the last
}

// Family lists every attempt at one unit, oldest first.
func (s *Store) Family(ctx context.Context, job uuid.UUID, root task.Generation, from string, limit int) (Page, error) {
	return s.page(ctx, familyPrefix(job, root), from, limit)
}

// Latest lists the last attempts at one unit, newest first.
func (s *Store) Latest(ctx context.Context, job uuid.UUID, root task.Generation, limit int) ([]scheduler.Task, error) {
	return loadAll[scheduler.Task](ctx, s.kv, familyPrefix(job, root),
		clientv3.WithSort(clientv3.SortByKey, clientv3.SortDescend), clientv3.WithLimit(int64(limit)))
}

// Under lists the tasks whose path continues like that after the job's name, by path and then oldest first.
func (s *Store) Under(ctx context.Context, job uuid.UUID, path []string, from string, limit int) (Page, error) {
	return s.page(ctx, pathPrefix(job, path), from, limit)
}

func (s *Store) page(ctx context.Context, prefix, from string, limit int) (page Page, err error) {
	response, err := s.kv.Get(ctx, prefix+from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(prefix)), clientv3.WithLimit(int64(limit)+1))
	if err != nil {
		return page, err
	}
	for i, entry := range response.Kvs {
		if i == limit {
			page.Next = string(entry.Key[len(prefix):])
			break
		}
		record, err := decode[scheduler.Task](entry.Key, entry.Value)
		if err != nil {
			return page, err
		}
		page.Tasks = append(page.Tasks, record)
	}
	return page, nil
}

// Prune deletes the history of tasks that ended before the cutoff.
func (s *Store) Prune(ctx context.Context, cutoff time.Time) error {
	w := writer{store: s, stamp: pruneStamp}
	for from := ""; ; {
		page, err := s.page(ctx, familiesPrefix, from, prunePage)
		if err != nil {
			return err
		}
		for _, t := range page.Tasks {
			if t.Outcome != "" && !t.Orphaned && t.EndedAt.Before(cutoff) {
				w.add(ctx, clientv3.OpDelete(pathKey(t)), clientv3.OpDelete(familyKey(t)))
			}
		}
		if from = page.Next; from == "" {
			w.commit(ctx)
			return w.err
		}
	}
}
