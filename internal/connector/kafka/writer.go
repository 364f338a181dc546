package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

const (
	// topicCheckInterval is how often a writer makes sure that its topics are still the same ones.
	topicCheckInterval = 3 * time.Second
	diagnosisTimeout   = 3 * time.Second
)

// writer implements sink.Writer.
type writer struct {
	sink     *Sink
	id       task.ID
	client   *client
	producer *producer
	registry *registry
	ledger   ledgerView
	ledgerID uuid.UUID

	targets []*target // by table index
	checked time.Time // when their topics were last found
	key     []byte    // of the last delete
}

// Claim implements sink.Feed.
func (s *Sink) Claim(ctx context.Context, id task.ID) (sink.Writer, ledger.Entry, error) {
	c, err := s.connect(id)
	if err != nil {
		return nil, ledger.Entry{}, err
	}
	w := &writer{sink: s, id: id, client: c, registry: s.newRegistry(), ledger: ledgerView{client: c}}
	if w.producer, err = newProducer(c, id); err != nil {
		c.Close()
		return nil, ledger.Entry{}, err
	}
	entry, err := w.claim(ctx)
	if err != nil {
		w.Close()
		return nil, ledger.Entry{}, err
	}
	return w, entry, nil
}

func (w *writer) claim(ctx context.Context) (entry ledger.Entry, err error) {
	if err := w.openLedger(ctx); err != nil {
		return entry, err
	}
	// The first look only keeps a stale task from taking the id from the unit's owner. The second decides,
	// since no earlier holder can write once the id is taken.
	if err := w.admitClaim(ctx); err != nil {
		return entry, err
	}
	if err := w.producer.initialize(ctx); err != nil {
		return entry, w.sink.explain(err, "taking the transactional id %s", w.producer.id)
	}
	if err := w.admitClaim(ctx); err != nil {
		return entry, err
	}
	if entry, err = w.ledger.entry(w.id.Job, w.id.Unit); err != nil {
		return entry, err
	}
	entry.Definitions = w.ledger.definitions(w.id.Job, w.id.Unit)
	if err := w.Commit(ctx, ledger.Entry{Unit: w.id.Unit, Position: entry.Position}); err != nil || w.id.Unit != task.Stream {
		return entry, err
	}
	return entry, w.removeOldSplits(ctx)
}

func (w *writer) openLedger(ctx context.Context) error {
	name := w.sink.ledgerTopic()
	topics, err := w.client.ensure(ctx, w.sink.newLedger())
	if err != nil {
		return err
	}
	all, err := w.client.readSettings(ctx, name)
	if err != nil {
		return err
	}
	w.ledgerID, w.checked = topics[name].id, time.Now()
	w.producer.limits.Store(name, largestBatch(all[name]))
	return checkLedgerSettings(name, all[name])
}

func checkLedgerSettings(name string, s settings) error {
	if expires(s) {
		return fault.Stopf("set the topic's cleanup.policy to compact", "topic %s holds the jobs' checkpoints, which its cleanup.policy would delete", name)
	}
	return nil
}

func (w *writer) admitClaim(ctx context.Context) error {
	if err := w.ledger.read(ctx); err != nil {
		return err
	}
	return w.ledger.admit(w.id.Predecessors())
}

// commit ends the open transaction, with some records of the ledger as its last.
func (w *writer) commit(ctx context.Context, records ...ledgerRecord) error {
	for _, r := range records {
		if err := w.producer.sendCopy(ctx, kgo.Record{Topic: w.sink.ledgerTopic(), Key: []byte(r.key), Value: r.value}); err != nil {
			return w.diagnose(ctx, err)
		}
	}
	return w.diagnose(ctx, w.producer.end(ctx, kgo.TryCommit))
}

// diagnose finds out why the producer has failed. Kafka gives the same errors to a task that has been
// replaced, to one whose transaction has timed out, and to one from which a stale task has taken the id.
func (w *writer) diagnose(ctx context.Context, failure error) error {
	if failure == nil || ctx.Err() != nil {
		return failure
	}
	ctx, cancel := context.WithTimeout(ctx, diagnosisTimeout)
	defer cancel()
	if err := w.checkTopics(ctx); fault.NeedsPerson(err) {
		return err
	}
	if w.ledger.read(ctx) == nil && errors.Is(w.ledger.admit(w.id), task.ErrFenced) {
		return task.ErrFenced
	}
	if began := w.producer.began; !began.IsZero() && time.Since(began) > w.sink.transactionTimeout {
		failure = fmt.Errorf("it was open for over %v, and will be written again; if that repeats, raise the parameter "+
			"transaction.timeout and the brokers' transaction.max.timeout.ms: %w", w.sink.transactionTimeout, failure)
	}
	return w.sink.explain(failure, "writing a transaction")
}

// Commit implements ledger.Ledger.
func (w *writer) Commit(ctx context.Context, entry ledger.Entry) error {
	// Older brokers take records for a topic by its name, even if it is no longer the same one.
	if time.Since(w.checked) > topicCheckInterval {
		if err := w.checkTopics(ctx); err != nil {
			return err
		}
	}
	entry.Unit = w.id.Unit
	return w.commit(ctx, entryRecords(w.id.Job, w.id.Generation, entry)...)
}

// Plan implements ledger.Ledger.
func (w *writer) Plan(ctx context.Context, entries []ledger.Entry) error {
	var records []ledgerRecord
	splits := []task.Unit{}
	for _, entry := range entries {
		if entry.Unit == task.Stream {
			records = append(records, entryRecords(w.id.Job, w.id.Generation, entry)...)
		} else {
			records, splits = append(records, entryRecords(w.id.Job, 0, entry)...), append(splits, entry.Unit)
		}
	}
	slices.Sort(splits)
	if err := w.commit(ctx, append(records, jsonRecord(splitsKey(w.id.Job), splits))...); err != nil {
		return err
	}
	if err := w.ledger.read(ctx); err != nil {
		return err
	}
	return w.removeOldSplits(ctx)
}

// removeOldSplits fences the units that the last plan has left out. Their records go last, so that
// the next claim of the stream finishes what a crash interrupts.
func (w *writer) removeOldSplits(ctx context.Context) error {
	planned, err := w.ledger.splits(w.id.Job)
	if err != nil {
		return err
	}
	old := slices.DeleteFunc(slices.Collect(maps.Keys(w.ledger.units(w.id.Job))), func(unit task.Unit) bool {
		return unit == task.Stream || slices.Contains(planned, unit)
	})
	if len(old) == 0 {
		return nil
	}
	if err := w.client.fence(ctx, w.id.Job, old...); err != nil {
		return err
	}
	if err := w.ledger.read(ctx); err != nil {
		return err
	}
	var keys []string
	units := w.ledger.units(w.id.Job)
	for _, unit := range old {
		keys = append(keys, units[unit]...)
	}
	return w.commit(ctx, removals(keys)...)
}

// Splits implements ledger.Ledger.
func (w *writer) Splits(ctx context.Context) ([]ledger.Entry, error) {
	if err := w.ledger.read(ctx); err != nil {
		return nil, err
	}
	splits, err := w.ledger.splits(w.id.Job)
	entries := make([]ledger.Entry, len(splits))
	for i := 0; i < len(splits) && err == nil; i++ {
		entries[i], err = w.ledger.entry(w.id.Job, splits[i])
	}
	return entries, err
}

// Rollback implements sink.Session.
func (w *writer) Rollback(ctx context.Context) error {
	return w.diagnose(ctx, w.producer.end(ctx, kgo.TryAbort))
}

// Close implements sink.Session.
func (w *writer) Close() {
	w.producer.close()
	w.client.Close()
	w.registry.close()
}
