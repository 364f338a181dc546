package kafka

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/kafka/debezium"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink"
)

// target is a table in use, and its topic.
type target struct {
	*debezium.Table
	table    *change.Table
	topic    *topic
	owned    ownership
	settings settings
	// largestRecord is the most bytes that a key, a value and their headers may have.
	largestRecord int
	// written is when the last transaction that wrote to the topic began.
	written time.Time
}

func (c *config) topicsOf(tables []change.Table) []string {
	names := make([]string, len(tables))
	for i := range tables {
		names[i] = c.topicOf(tables[i].Name)
	}
	return names
}

// checkOwners refuses a topic that another job owns, or that this one has for another table.
func checkOwners(view *ledgerView, owners []uuid.UUID, job uuid.UUID, table change.Name, topic string) error {
	for _, owner := range owners {
		if owner != job {
			remedy := fault.Remedyf("drop that job, or give this one another prefix in `to`; %s", fault.Adopt)
			return fault.Stopf(remedy, "topic %s belongs to the job %s", topic, owner)
		}
		owned, err := decode[ownership](view, topicKey(job, topic))
		if err != nil {
			return err
		}
		if owned.Table != table {
			return collision(table, owned.Table, topic, topic)
		}
	}
	return nil
}

func collision(table, other change.Name, topic, otherTopic string) error {
	const remedy = "give one of them another name with the job's `rename`, or exclude it"
	if topic == otherTopic {
		return fault.Stopf(remedy, "the tables %s and %s would both be written to topic %s", other, table, topic)
	}
	return fault.Stopf(remedy, "the tables %s and %s would have the topics %s and %s, which collide since Kafka takes . and _ for the same",
		other, table, otherTopic, topic)
}

// checkAllOwners returns the first of the tables' problems with their owners.
func (w *writer) checkAllOwners(ctx context.Context, tables []change.Table) error {
	if err := w.ledger.read(ctx); err != nil {
		return err
	}
	owners := w.ledger.owners()
	for i, name := range w.sink.topicsOf(tables) {
		if err := checkOwners(&w.ledger, owners[name], w.id.Job, tables[i].Name, name); err != nil {
			return err
		}
	}
	return nil
}

// Create implements sink.Session. A copy follows, so the job takes each topic as it is now.
func (w *writer) Create(ctx context.Context, tables []change.Table) error {
	if err := w.checkAllOwners(ctx, tables); err != nil {
		return err
	}
	wanted := make([]newTopic, len(tables))
	for i := range tables {
		wanted[i] = w.sink.newTableTopic(&tables[i])
	}
	topics, err := w.client.ensure(ctx, wanted...)
	if err != nil {
		return err
	}
	var records []ledgerRecord
	var taken []string
	for i := range tables {
		t := topics[wanted[i].Topic]
		key, owned := topicKey(w.id.Job, t.name), ownership{Table: tables[i].Name, TopicID: t.id, Partitions: len(t.leaders), Encoding: w.sink.encoding}
		if len(tables[i].Key) == 0 {
			owned.Partitions = 1
		}
		if records = append(records, jsonRecord(key, owned)); w.ledger.get(key) == nil {
			taken = append(taken, key)
		}
	}
	if err := w.commit(ctx, records...); err != nil {
		return err
	}
	// Of two jobs that take a topic at once, at least the later one sees the other here.
	refusal := w.checkAllOwners(ctx, tables)
	if fault.NeedsPerson(refusal) {
		if err := w.commit(ctx, removals(taken)...); err != nil {
			return err
		}
	}
	return refusal
}

// Use implements sink.Session.
func (w *writer) Use(ctx context.Context, tables []change.Table) (err error) {
	w.targets, err = w.open(ctx, tables)
	return err
}

// open finds the topics of tables, and makes sure that they are as the job left them.
func (w *writer) open(ctx context.Context, tables []change.Table) ([]*target, error) {
	if err := w.ledger.read(ctx); err != nil {
		return nil, err
	}
	names := w.sink.topicsOf(tables)
	topics, err := w.client.find(ctx, names...)
	if err != nil {
		return nil, err
	}
	targets := make([]*target, len(tables))
	for i, name := range names {
		t := &target{table: &tables[i], topic: topics[name]}
		if t.owned, err = decode[ownership](&w.ledger, topicKey(w.id.Job, name)); err != nil {
			return nil, err
		}
		if t.Table, err = debezium.NewTable(&w.sink.events, t.table, name); err != nil {
			return nil, err
		}
		targets[i] = t
	}
	if err := w.checkSameTopics(ctx, targets, topics); err != nil {
		return nil, err
	}
	all, err := w.client.readSettings(ctx, names...)
	if err != nil {
		return nil, err
	}
	for _, t := range targets {
		if err := w.prepare(ctx, t, all[t.topic.name]); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

func (w *writer) prepare(ctx context.Context, t *target, s settings) error {
	const batchOverhead = 128 // the headers of a batch and of its one record
	if t.owned.Encoding != w.sink.encoding {
		remedy := fault.Remedyf("put the parameters of `to` back as they were, or %s", fault.Resync)
		return fault.Stopf(remedy, "the events in topic %s have another format or other modes than the job now asks for", t.topic.name)
	}
	if err := w.sink.checkCompaction(t.table, t.topic.name, s); err != nil {
		return err
	}
	t.settings, t.largestRecord = s, largestBatch(s)-batchOverhead
	w.producer.limits.Store(t.topic.name, largestBatch(s))
	return t.Register(w.registry.registrar(ctx))
}

// checkCompaction refuses a topic that would refuse records without a key.
func (c *config) checkCompaction(table *change.Table, topic string, s settings) error {
	switch {
	case compacts(s) && len(table.Key) == 0:
		return fault.Stopf("set the topic's cleanup.policy to delete, or give the table a primary key", "topic %s is compacted, but table %s has no key", topic, table.Name)
	case compacts(s) && c.truncation == onlyEvent:
		return fault.Stopf("remove truncate=event from the job's `to`", "topic %s is compacted, so it takes no truncate event", topic)
	}
	return nil
}

// checkSameTopics stops at a topic that is not the one to which the job has written. It asks a few more
// times first, because a broker can be a moment late to learn of a new topic.
func (w *writer) checkSameTopics(ctx context.Context, targets []*target, topics map[string]*topic) error {
	const doubts, pause = 5, 200 * time.Millisecond
	for _, t := range targets {
		name := t.topic.name
		same := func() bool { return topics[name].exists() && topics[name].id == t.owned.TopicID }
		for tries := 0; tries < doubts && !same(); tries++ {
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return ctx.Err()
			}
			again, err := w.client.find(ctx, name)
			if err != nil {
				return err
			}
			topics[name] = again[name]
		}
		if !same() {
			return fault.Stopf(fault.ResyncTable(fault.Sink, t.table.Name), "topic %s has been deleted, and with it the events of table %s", name, t.table.Name)
		}
		t.topic = topics[name]
	}
	return nil
}

// checkTopics stops if the ledger, or a topic in use, has been deleted.
func (w *writer) checkTopics(ctx context.Context) error {
	names := []string{w.sink.ledgerTopic()}
	for _, t := range w.targets {
		names = append(names, t.topic.name)
	}
	topics, err := w.client.find(ctx, names...)
	if err != nil {
		return err
	}
	if found := topics[names[0]]; !found.exists() || found.id != w.ledgerID {
		// The next task finds out what that means for the job.
		return fmt.Errorf("topic %s, which holds the job's checkpoint, has been deleted", found.name)
	}
	w.checked = time.Now()
	return w.checkSameTopics(ctx, w.targets, topics)
}

// Alter implements sink.Session. Later events have the new schema, and one on the prefix's own topic tells of the change.
func (w *writer) Alter(ctx context.Context, a change.Alteration) error {
	if a.Before.Name != a.After.Name {
		return fmt.Errorf("%w: under its new name it has another topic", sink.ErrNeedsCopy)
	}
	targets, err := w.open(ctx, []change.Table{a.After})
	if err != nil {
		return err
	}
	t := targets[0]
	before, err := debezium.NewTable(&w.sink.events, &a.Before, t.topic.name)
	if err != nil {
		return err
	}
	if !t.Continues(before, a.Origins) {
		return fmt.Errorf("%w: its keys or values are written in another way from now on", sink.ErrNeedsCopy)
	}
	described, err := json.Marshal(a)
	if err != nil {
		return err
	}
	digest, changed := fmt.Sprintf("%.16x", sha256.Sum256(described)), t.ReshapingOf(&a)
	reshapes := len(changed.Added)+len(changed.Renamed) > 0
	if t.owned.Altered == digest || !reshapes && slices.Equal(t.Schema(), before.Schema()) {
		return nil
	}
	if t.owned.Altered = digest; reshapes {
		ends, err := w.client.offsets(ctx, logEnd, t.topic)
		if err != nil {
			return err
		}
		t.owned.Reshapings = append(t.owned.Reshapings, reshaping{ends[t.topic.name], changed})
	}
	if w.sink.schemaChanges {
		if err := w.announce(ctx, t, &a); err != nil {
			return err
		}
	}
	return w.commit(ctx, jsonRecord(topicKey(w.id.Job, t.topic.name), t.owned))
}

func (w *writer) announce(ctx context.Context, t *target, a *change.Alteration) error {
	if _, err := w.client.ensure(ctx, w.sink.newLog(w.sink.prefix)); err != nil {
		return err
	}
	key, value, err := t.SchemaChange(a, w.registry.registrar(ctx), time.Now())
	if err != nil {
		return err
	}
	return w.diagnose(ctx, w.producer.sendCopy(ctx, kgo.Record{Topic: w.sink.prefix, Key: key, Value: value}))
}
