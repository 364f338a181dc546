package kafka

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/kafka/debezium"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

// commitInterval keeps a busy stream from spending the brokers' time, and the ledger's room, on tiny transactions.
const commitInterval = 10 * time.Millisecond

// Sink implements sink.Feed and ledger.Reader.
type Sink struct {
	*config
	events debezium.Options
}

var _ ledger.Reader = (*Sink)(nil)

// New returns a job's sink without connecting to it.
func New(spec *job.Spec) *Sink {
	c, _ := parseURL(spec.To) // a job's URL has been checked
	return &Sink{config: c, events: debezium.Options{
		Encoding: c.encoding, Prefix: c.prefix, Engine: spec.From.Engine(), Database: spec.From.Database(), Unfit: spec.UnfitValues,
	}}
}

// Needs implements sink.Sink.
func (s *Sink) Needs() sink.Needs {
	return sink.Needs{Events: true, IgnoresCascades: s.ignoresCascades, CommitInterval: commitInterval}
}

// withLedger connects, and lends the ledger as it is now.
func (s *Sink) withLedger(ctx context.Context, id task.ID, use func(*client, *ledgerView) error) error {
	c, err := s.connect(id)
	if err != nil {
		return err
	}
	defer c.Close()
	view := &ledgerView{client: c}
	if err := view.read(ctx); err != nil {
		return err
	}
	return use(c, view)
}

// ownersOf lists the jobs that own any of the tables' topics.
func (s *Sink) ownersOf(view *ledgerView, tables []change.Name) []uuid.UUID {
	byTopic, jobs := view.owners(), map[uuid.UUID]bool{}
	for _, table := range tables {
		for _, owner := range byTopic[s.topicOf(table)] {
			jobs[owner] = true
		}
	}
	return slices.Collect(maps.Keys(jobs))
}

// Owners implements sink.Sink.
func (s *Sink) Owners(ctx context.Context, id task.ID, tables []change.Name) (map[uuid.UUID]task.Generation, error) {
	highest := map[uuid.UUID]task.Generation{}
	return highest, s.withLedger(ctx, id, func(_ *client, view *ledgerView) error {
		for _, owner := range s.ownersOf(view, tables) {
			for unit := range view.units(owner) {
				at, err := view.checkpoint(owner, unit)
				if err != nil {
					return err
				}
				highest[owner] = max(highest[owner], at.Generation)
			}
		}
		return nil
	})
}

// Streams implements ledger.Reader.
func (s *Sink) Streams(ctx context.Context, id task.ID, tables []change.Name) (map[uuid.UUID]ledger.Entry, error) {
	entries := map[uuid.UUID]ledger.Entry{}
	return entries, s.withLedger(ctx, id, func(_ *client, view *ledgerView) (err error) {
		for _, owner := range s.ownersOf(view, tables) {
			if entries[owner], err = view.entry(owner, task.Stream); err != nil {
				return err
			}
		}
		return nil
	})
}

// Evict implements sink.Sink. All that a task can hold in Kafka is an open transaction, which holds up consumers.
func (s *Sink) Evict(ctx context.Context, id task.ID) error {
	c, err := s.connect(id)
	if err != nil {
		return err
	}
	defer c.Close()
	transactionalID := s.transactionalID(id.Job, id.Unit)
	last, err := c.describeTransaction(ctx, transactionalID)
	if err != nil || !last.open {
		return s.explain(err, "looking for an open transaction")
	}
	// The ledger is read second, so that it knows of any successor whose events the transaction holds.
	view := &ledgerView{client: c}
	if err := view.read(ctx); err != nil {
		return err
	}
	at, err := view.checkpoint(id.Job, id.Unit)
	if err != nil || at.Generation > id.Generation || view.claiming(last.producer) > id.Generation {
		return err
	}
	return c.takeID(ctx, transactionalID, last.holder)
}

// Drop implements sink.Sink. It leaves one record of the job, which refuses any later claim.
func (s *Sink) Drop(ctx context.Context, job uuid.UUID) error {
	return s.withLedger(ctx, task.ID{Job: job}, func(c *client, view *ledgerView) error {
		if _, err := c.ensure(ctx, s.newLedger()); err != nil {
			return err
		}
		if err := c.record(ctx, jsonRecord(droppedKey(job), time.Now().UTC())); err != nil {
			return err
		}
		// Only a stream that is fenced can plan no more splits.
		if err := c.fence(ctx, job, task.Stream); err != nil {
			return err
		}
		if err := view.read(ctx); err != nil {
			return err
		}
		if err := c.fence(ctx, job, slices.Collect(maps.Keys(view.units(job)))...); err != nil {
			return err
		}
		if err := view.read(ctx); err != nil {
			return err
		}
		keys := slices.DeleteFunc(view.keys(job.String()), func(key string) bool { return key == droppedKey(job) })
		return c.record(ctx, removals(keys)...)
	})
}

func removals(keys []string) []ledgerRecord {
	records := make([]ledgerRecord, len(keys))
	for i, key := range keys {
		records[i].key = key
	}
	return records
}

// record writes to the ledger outside any transaction.
func (c *client) record(ctx context.Context, records ...ledgerRecord) error {
	outcome := kgo.AbortingFirstErrPromise(c.Client)
	for _, r := range records {
		c.Produce(ctx, &kgo.Record{Topic: c.ledgerTopic(), Key: []byte(r.key), Value: r.value}, outcome.Promise())
	}
	err := c.Flush(ctx)
	if err == nil {
		err = outcome.Err()
	}
	return c.explain(err, "writing to topic %s", c.ledgerTopic())
}
