package kafka

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink/feedtest"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/test/rig"
)

// Before Kafka 4.0 a producer keeps its epoch from one transaction to the next.
func TestContractOnOlderBrokers(t *testing.T) {
	t.Parallel()
	feedtest.Run(t, func(t *testing.T) feedtest.Server { return newFixture(t, "", kfake.MaxVersions(kversion.V3_0_0())) })
}

func (f *fixture) wantRetry(err error) {
	f.Helper()
	if err == nil || fault.NeedsPerson(err) || errors.Is(err, task.ErrFenced) {
		f.Fatalf("got %v, want an error that is retried", err)
	}
}

// hold leaves a transaction open with its records at the brokers, as a frozen task would.
func (f *fixture) hold(w *writer, records ...ledgerRecord) {
	f.Helper()
	for _, r := range records {
		f.must(w.producer.sendCopy(f.Context(), kgo.Record{Topic: f.sink.ledgerTopic(), Key: []byte(r.key), Value: r.value}))
	}
	f.must(w.producer.flush(f.Context()))
}

func TestStaleCallsLeaveTheOwnerAlone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	stale := f.start()
	f.must(f.write(stale, insert("1", "stale")))
	f.hold(stale)
	owner := f.start()
	f.must(f.write(owner, insert("1", "owner")))
	f.hold(owner)

	if _, _, err := f.sink.Claim(f.Context(), stale.id); !errors.Is(err, task.ErrFenced) {
		t.Fatalf("a stale claim gave %v", err)
	}
	if err := f.commit(stale); !errors.Is(err, task.ErrFenced) {
		t.Fatalf("a stale commit gave %v", err)
	}
	f.must(f.sink.Evict(f.Context(), stale.id))
	stale.Close()
	f.must(f.commit(owner))
	f.wantConsumed("1 | owner")
}

func TestClaimThatIsOvertakenLosesAlthoughItTakesTheIDLast(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "", kfake.SleepOutOfOrder())
	f.start()
	slow := task.ID{Job: f.id.Job, Generation: f.id.Generation + 1}
	f.id.Generation++
	waiting, overtaken, outcome := make(chan struct{}), make(chan struct{}), make(chan error)
	f.cluster.ControlKey(kmsg.InitProducerID.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		select {
		case <-waiting:
		default:
			close(waiting)
			f.cluster.SleepControl(func() { <-overtaken })
		}
		return nil, nil, false
	})
	go func() {
		_, _, err := f.sink.Claim(f.Context(), slow)
		outcome <- err
	}()
	<-waiting
	owner := f.start()
	f.must(f.commit(owner, insert("1", "kept")))
	close(overtaken)
	if err := <-outcome; !errors.Is(err, task.ErrFenced) {
		t.Fatalf("the overtaken claim gave %v", err)
	}
	// The owner has lost the id, but not the unit, so it must be run again.
	f.wantRetry(f.commit(owner, insert("2", "again")))
	f.must(f.commit(f.start(), insert("2", "again")))
	f.wantConsumed("1 | kept\n2 | again")
}

func TestClientThatTakesTheIDAgainCommitsNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	w := f.start()
	f.must(f.write(w, insert("1", "lost")))
	// The client sends this by itself to recover from some errors.
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = &w.producer.id, int32(time.Minute.Milliseconds())
	_, err := request.RequestWith(f.Context(), w.producer.kafka)
	f.must(err)
	if err := f.commit(w, insert("2", "after")); !errors.Is(err, errReinitialized) {
		t.Fatalf("got %v, want %v", err, errReinitialized)
	}
	f.wantOps("")
}

func TestOpenTransactionInTheLedgerHidesNoOtherEntry(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	stream := f.start()
	f.must(stream.Plan(f.Context(), []ledger.Entry{{}, {Unit: 1, State: []byte("to do")}}))
	split, _ := f.claim(1)
	f.hold(split, entryRecords(f.id.Job, f.id.Generation, ledger.Entry{Unit: 1, State: []byte("done")})...)
	f.must(f.commit(stream, insert("1", "a")))

	successor, entry := f.claim(task.Stream)
	splits, err := successor.Splits(f.Context())
	f.must(err)
	if entry.Position != f.lsn || string(splits[0].State) != "to do" {
		t.Fatalf("the stream is at %v and the split is %q, want %v and to do", entry.Position, splits[0].State, f.lsn)
	}
}

func TestEvictAndCloseEndOpenTransactions(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	for _, end := range []func(*writer){(*writer).Close, func(w *writer) { f.must(f.sink.Evict(f.Context(), w.id)) }} {
		w := f.start()
		f.must(f.write(w, insert("1", "open")))
		f.hold(w)
		if len(f.topics.Sessions(t)) != 1 {
			t.Fatal("no transaction is open")
		}
		end(w)
		if open := f.topics.Sessions(t); len(open) > 0 {
			t.Fatalf("%q is still open", open)
		}
	}
	f.wantOps("")
}

func TestTransactionThatTimesOutIsWrittenAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "transaction.timeout=1s")
	w := f.start()
	f.must(f.write(w, insert("1", "first half")))
	f.hold(w)
	f.wantOps("") // this waits for the brokers to abort it
	err := f.commit(w, insert("2", "second half"))
	f.wantRetry(err)
	f.must(rig.Mentions(err.Error(), "transaction.timeout"))
	if _, entry := f.claim(task.Stream); entry.Position != nil {
		t.Fatalf("the checkpoint has moved to %v", entry.Position)
	}
	f.wantOps("")
}

func TestLeadersAndCoordinatorsMoveInsideATransaction(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "partitions=4")
	w := f.start()
	for _, c := range inserts(20) {
		f.must(f.write(w, c))
		f.hold(w)
		f.cluster.ShufflePartitionLeaders()
		f.cluster.RehashCoordinators()
	}
	f.must(f.commit(w))
	f.wantOps("cccccccccccccccccccc")
	if _, entry := f.claim(task.Stream); entry.Position != f.lsn {
		t.Fatalf("the checkpoint is %v, want %v", entry.Position, f.lsn)
	}
}

func TestCompactedLedgerKeepsTheLastEntry(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	w := f.start()
	f.must(w.Commit(f.Context(), ledger.Entry{State: []byte("state")}))
	f.must(f.commit(w, insert("1", "a")))
	f.hold(w, entryRecords(f.id.Job, f.id.Generation, ledger.Entry{State: []byte("aborted")})...)
	f.must(w.Rollback(f.Context()))
	f.must(f.commit(w, insert("2", "b")))
	f.cluster.Compact()
	if _, entry := f.claim(task.Stream); entry.Position != f.lsn || string(entry.State) != "state" {
		t.Fatalf("the entry is %v and %q", entry.Position, entry.State)
	}
}
