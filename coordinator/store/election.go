package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
)

const resignTimeout = time.Second

// ErrDeposed means that the coordinator does not lead any more.
var ErrDeposed = errors.New("this coordinator is no longer the leader")

var (
	errKeyGone  = fmt.Errorf("%w: its key in etcd is gone", ErrDeposed)
	errLapsed   = fmt.Errorf("%w: it could not renew its lease with etcd in time", ErrDeposed)
	errResigned = fmt.Errorf("%w: it resigned", ErrDeposed)
)

// Term is one coordinator's time as the leader.
type Term struct {
	client   *clientv3.Client
	election *concurrency.Election
	lease    clientv3.LeaseID
	ttl      time.Duration
	life     context.Context
	end      context.CancelCauseFunc
	upkeep   sync.WaitGroup

	key      string
	elected  int64                     // the revision at which key was made
	revision atomic.Int64              // one that etcd has reached
	expires  atomic.Pointer[time.Time] // never after etcd lets the lease go
}

// Campaign returns when this coordinator leads. Others can take over once it has been silent for ttl.
// The term ends with ctx at the latest, and must be resigned.
func (e *External) Campaign(ctx context.Context, name string, ttl time.Duration) (*Term, error) {
	began := time.Now()
	session, err := concurrency.NewSession(e.client, concurrency.WithContext(ctx), concurrency.WithTTL(int(math.Ceil(ttl.Seconds()))))
	if err != nil {
		return nil, err
	}
	session.Orphan() // its renewals would stay with a frozen member for longer than the lease lasts
	t := &Term{client: e.client, election: concurrency.NewElection(session, electionPrefix), lease: session.Lease(), ttl: ttl}
	t.life, t.end = context.WithCancelCause(ctx)
	t.expires.Store(new(began.Add(ttl)))
	t.upkeep.Go(t.keepLease)
	ended := make(chan error, 1)
	e.campaigns.Go(func() { ended <- t.election.Campaign(t.life, name) })
	if err := t.awaitTurn(ended); err != nil {
		t.Resign()
		return nil, err
	}
	t.upkeep.Go(t.watchKey)
	return t, nil
}

// awaitTurn takes etcd's word on who leads. A campaign's end alone proves nothing, since the
// candidate's own key may have expired, and its watch can hang on a frozen member.
func (t *Term) awaitTurn(campaign <-chan error) error {
	for {
		over := false
		select {
		case err := <-campaign:
			if over = true; err != nil {
				return errors.Join(t.Err(), err)
			}
		case <-time.After(t.ttl / 3):
		case <-t.life.Done():
			return t.Err()
		}
		first, err := t.election.Leader(t.life)
		if err == nil && first.Kvs[0].Lease == int64(t.lease) {
			t.key, t.elected = string(first.Kvs[0].Key), first.Kvs[0].CreateRevision
			t.revision.Store(first.Header.Revision)
			return t.Err()
		}
		if over {
			return errKeyGone
		}
	}
}

// watchKey notices a key that was deleted while its lease lives on, even if nothing is being written.
func (t *Term) watchKey() {
	for t.pause(t.ttl / 3) {
		if found, err := t.client.Get(t.life, t.key); err == nil && len(found.Kvs) == 0 {
			t.end(errKeyGone)
		}
	}
}

func (t *Term) keepLease() {
	for t.Err() == nil {
		t.renewOverOneStream()
		t.pause(attemptPause)
	}
}

// renewOverOneStream gives up on a member that is slow to answer, so that the next stream tries another.
func (t *Term) renewOverOneStream() {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(t.life))
	defer cancel()
	stalled := time.AfterFunc(t.ttl/3, cancel)
	defer stalled.Stop()
	stream, err := etcdserverpb.NewLeaseClient(t.client.ActiveConnection()).LeaseKeepAlive(ctx)
	if err != nil {
		return
	}
	for t.Err() == nil {
		sent := time.Now()
		stalled.Reset(t.ttl/10 + t.ttl/4)
		if stream.Send(&etcdserverpb.LeaseKeepAliveRequest{ID: int64(t.lease)}) != nil {
			return
		}
		answer, err := stream.Recv()
		if err != nil {
			return
		}
		if answer.GetTTL() <= 0 {
			t.end(errLapsed)
		}
		stalled.Stop()
		t.expires.Store(new(sent.Add(time.Duration(answer.GetTTL()) * time.Second)))
		t.pause(t.ttl / 10)
	}
}

// pause reports whether the term has lasted.
func (t *Term) pause(duration time.Duration) bool {
	select {
	case <-time.After(duration):
	case <-t.life.Done():
	}
	return t.Err() == nil
}

// Err is nil while the term lasts. It reads the clock, so a process that was frozen knows at once.
func (t *Term) Err() error {
	if time.Now().After(*t.expires.Load()) {
		t.end(errLapsed)
	}
	return context.Cause(t.life)
}

// Bind returns a context that also ends with the term.
func (t *Term) Bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	unbind := context.AfterFunc(t.life, cancel)
	return ctx, func() { unbind(); cancel() }
}

// Store returns a store that can be written only during this term.
func (t *Term) Store() *Store { return &Store{kv: t.client.KV, term: t} }

// Resign ends the term, and lets the next candidate take over at once if etcd can be reached.
func (t *Term) Resign() {
	t.end(errResigned)
	t.upkeep.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), resignTimeout)
	defer cancel()
	_, _ = t.client.Revoke(ctx, t.lease) // otherwise the lease runs out
}
