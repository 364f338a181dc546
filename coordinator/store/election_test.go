package store

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/test/servers"
)

func elect(t *testing.T, etcd Etcd) *Term {
	t.Helper()
	external, err := Connect(t.Context(), etcd, func(error) {})
	check(t, err)
	t.Cleanup(external.Close)
	term, err := external.Campaign(t.Context(), "test", time.Hour)
	check(t, err)
	t.Cleanup(term.Resign)
	return term
}

func wantIssued(t *testing.T, s *Store, want task.Generation) {
	t.Helper()
	if got, err := s.Load(t.Context()); err != nil || got.Issued != want {
		t.Fatalf("the counter is %d (%v), want %d", got.Issued, err, want)
	}
}

// recorder keeps the last transaction, so that it can arrive once more.
type recorder struct {
	clientv3.KV
	last clientv3.Txn
}

func (r *recorder) Txn(ctx context.Context) clientv3.Txn {
	r.last = r.KV.Txn(context.WithoutCancel(ctx))
	return r.last
}

// repeater sends each transaction twice and returns the second answer, as happens when the first is too slow.
type repeater struct {
	clientv3.KV
	sent int
}

type repeatedTxn struct{ clientv3.Txn }

func (r *repeater) Txn(ctx context.Context) clientv3.Txn {
	if r.sent++; r.sent > 1 {
		return r.KV.Txn(ctx) // the test has failed; let it end
	}
	return repeatedTxn{r.KV.Txn(ctx)}
}

func (r repeatedTxn) If(all ...clientv3.Cmp) clientv3.Txn  { return repeatedTxn{r.Txn.If(all...)} }
func (r repeatedTxn) Then(all ...clientv3.Op) clientv3.Txn { return repeatedTxn{r.Txn.Then(all...)} }
func (r repeatedTxn) Else(all ...clientv3.Op) clientv3.Txn { return repeatedTxn{r.Txn.Else(all...)} }

func (r repeatedTxn) Commit() (*clientv3.TxnResponse, error) {
	if _, err := r.Txn.Commit(); err != nil {
		return nil, err
	}
	return r.Txn.Commit()
}

func TestExternalEtcd(t *testing.T) {
	const password = "etcd-s3cret"
	cluster := servers.NewEtcd(t, servers.EtcdOptions{Members: 1, TLS: true, Password: password})
	config := func(name string) Etcd {
		return Etcd{
			Endpoints: cluster.URLs(), Prefix: servers.EtcdPrefix + "/" + name, User: servers.EtcdUser, Password: password,
			CAFile: cluster.CertFile, CertFile: cluster.CertFile, KeyFile: cluster.KeyFile,
		}
	}
	owner := ended(uuid.New(), 1, 1, "stream")
	owner.Outcome = ""
	record := task.Record{Key: "k", Value: []byte("v")}

	for name, write := range map[string]func(*Store) error{
		"save":    func(s *Store) error { return s.Save(t.Context(), scheduler.Records{Issued: 9}) },
		"journal": func(s *Store) error { return s.Journal(owner.ID.Job).Write(t.Context(), owner.ID, record) },
		"prune":   func(s *Store) error { return s.Prune(t.Context(), time.Now()) },
	} {
		t.Run("a deposed leader cannot "+name, func(t *testing.T) {
			old := elect(t, config(name))
			wantIssued(t, old.Store(), 0) // the other prefixes' keys are out of sight
			check(t, old.Store().Save(t.Context(), scheduler.Records{Issued: 2, Tasks: []scheduler.Task{owner, ended(owner.ID.Job, 2, 1, "stream")}}))
			_, err := cluster.Client(t).Revoke(t.Context(), old.lease)
			check(t, err)
			next := elect(t, config(name)).Store()
			check(t, old.Err()) // it does not know yet

			if err := write(old.Store()); !errors.Is(err, ErrDeposed) || old.Store().Held() == nil {
				t.Fatalf("got %v, and the term says %v", err, old.Err())
			}
			wantIssued(t, next, 2)
			journal, err := next.Journal(owner.ID.Job).Read(t.Context(), "")
			check(t, err)
			if history, err := next.Family(t.Context(), owner.ID.Job, 1, "", 9); err != nil || len(history.Tasks) != 2 || len(journal) != 0 {
				t.Fatalf("the store changed: %v, %v, %v", history, journal, err)
			}
			check(t, write(next))
		})
	}

	t.Run("a write that arrives late undoes nothing", func(t *testing.T) {
		s := elect(t, config("late")).Store()
		recorded := &recorder{KV: s.kv}
		s.kv = recorded
		check(t, s.Save(t.Context(), scheduler.Records{Issued: 1}))
		late := recorded.last
		check(t, s.Save(t.Context(), scheduler.Records{Issued: 2}))
		_, err := late.Commit()
		check(t, err)
		wantIssued(t, s, 2)
	})

	t.Run("a write whose answer was lost is not begun again", func(t *testing.T) {
		s := elect(t, config("slow")).Store()
		repeated := &repeater{KV: s.kv}
		s.kv = repeated
		check(t, s.Save(t.Context(), scheduler.Records{Issued: 1}))
		if wantIssued(t, s, 1); repeated.sent != 1 {
			t.Fatalf("it took %d transactions, so a slow etcd would never see the last", repeated.sent)
		}
	})

	t.Run("the largest writes fit beside the fence", func(t *testing.T) {
		s := elect(t, config("large")).Store()
		changes := scheduler.Records{Tasks: []scheduler.Task{owner}}
		var records []task.Record
		for i := range task.Unit(maxJournalRecords) {
			records = append(records, task.Record{Key: number(i), Value: []byte{}})
		}
		for i := range task.Unit(2 * maxTxnOps) {
			changes.Splits = append(changes.Splits, scheduler.Split{Job: owner.ID.Job, Unit: i})
		}
		check(t, s.Save(t.Context(), changes))
		check(t, s.Journal(owner.ID.Job).Write(t.Context(), owner.ID, records...))
		if err := s.Journal(owner.ID.Job).Write(t.Context(), owner.ID.Predecessors(), record); !errors.Is(err, task.ErrFenced) {
			t.Fatalf("a task that owns nothing got %v", err)
		}
	})

	t.Run("a split's stamp goes with it", func(t *testing.T) {
		s, copier := elect(t, config("stamps")).Store(), owner
		copier.ID.Unit = 1
		check(t, s.Save(t.Context(), scheduler.Records{Tasks: []scheduler.Task{copier}}))
		check(t, s.Journal(copier.ID.Job).Write(t.Context(), copier.ID, record))
		copier.Outcome = task.Completed
		check(t, s.Save(t.Context(), scheduler.Records{Splits: []scheduler.Split{{Job: copier.ID.Job, Unit: 1, Gone: true}}, Tasks: []scheduler.Task{copier}}))
		if left, err := s.kv.Get(t.Context(), stampsPrefix, clientv3.WithPrefix()); err != nil || left.Count > 0 {
			t.Fatalf("got %v, %v", left, err)
		}
	})

	t.Run("wrong credentials are refused", func(t *testing.T) {
		etcd := config("")
		etcd.Password = "wrong-" + password
		if _, err := Connect(t.Context(), etcd, func(error) {}); !Refused(err) || strings.Contains(err.Error(), password) {
			t.Fatalf("a wrong password gave %v", err)
		}
		etcd.Password, etcd.Prefix = password, "/elsewhere"
		external, err := Connect(t.Context(), etcd, func(error) {})
		check(t, err)
		defer external.Close()
		if _, err := external.Campaign(t.Context(), "test", time.Hour); !Refused(err) {
			t.Fatalf("a forbidden prefix gave %v", err)
		}
	})
}

func TestEtcdSettingsAreChecked(t *testing.T) {
	local := []string{"http://127.0.0.1:1"}
	for want, etcd := range map[string]Etcd{
		"holds credentials":   {Endpoints: []string{"https://root:s3cret@127.0.0.1:1"}},
		"https://HOST:PORT":   {Endpoints: []string{"127.0.0.1:1"}},
		"mixes":               {Endpoints: []string{local[0], "https://127.0.0.1:2"}},
		"in the clear":        {Endpoints: []string{"http://etcd.invalid:2379"}},
		"user and a password": {Endpoints: local, Password: "s3cret"},
		"--etcd-key":          {Endpoints: local, CertFile: "cert"},
		"no such file":        {Endpoints: []string{"https://127.0.0.1:1"}, CertFile: "keys.go", KeyFile: "s3cret"},
		"with https://":       {Endpoints: local, CAFile: "ca"},
	} {
		if _, err := etcd.clientConfig(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
