package store

import (
	"context"
	"crypto/rand"
	"errors"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/baton-cdc/baton/internal/task"
)

// commit is the only way in which the store is written. It fails with task.ErrFenced if a condition
// does not hold, and with ErrDeposed if the store's term is over. The operations must be safe to repeat.
//
// On its way to an external etcd, a request can be held up for any time, say in a frozen member, and
// then undo later writes. So each write stamps a key, and requires that the key was not stamped after
// the write was sent. Writes that must stay in order share a stamp, whose value tells a write that was
// merely slow to be answered that an earlier attempt has succeeded.
func (s *Store) commit(ctx context.Context, stamp string, ops []clientv3.Op, conditions ...clientv3.Cmp) error {
	if s.term == nil {
		response, err := s.kv.Txn(ctx).If(conditions...).Then(ops...).Commit()
		if err == nil && !response.Succeeded {
			return task.ErrFenced
		}
		return err
	}
	ctx, cancel := s.term.Bind(ctx)
	defer cancel()
	leads := clientv3.Compare(clientv3.CreateRevision(s.term.key), "=", s.term.elected)
	mark := seal([]byte(rand.Text()))
	marked := clientv3.Compare(clientv3.Value(stamp), "=", mark)
	ops = append(ops, clientv3.OpPut(stamp, mark))
	for {
		fresh := clientv3.Compare(clientv3.ModRevision(stamp), "<", s.term.revision.Load()+1)
		response, err := s.kv.Txn(ctx).If(append([]clientv3.Cmp{leads, fresh}, conditions...)...).Then(ops...).
			Else(ask(leads), ask(marked), ask(conditions...)).Commit()
		if err != nil {
			return errors.Join(s.term.Err(), err)
		}
		s.term.revision.Store(response.Header.Revision) // an older one only costs another round
		switch {
		case response.Succeeded:
			return nil
		case !response.Responses[0].GetResponseTxn().GetSucceeded():
			s.term.end(errKeyGone)
			return errKeyGone
		case response.Responses[1].GetResponseTxn().GetSucceeded():
			return nil
		case !response.Responses[2].GetResponseTxn().GetSucceeded():
			return task.ErrFenced
		}
	}
}

// ask is an operation that only says whether the conditions hold.
func ask(conditions ...clientv3.Cmp) clientv3.Op { return clientv3.OpTxn(conditions, nil, nil) }

// Held returns nil if no other coordinator can have taken over the store.
func (s *Store) Held() error {
	if s.term == nil {
		return nil
	}
	return s.term.Err()
}
