package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/baton-cdc/baton/test/servers"
)

// FakeKafka starts franz-go's stand-in for a cluster, which lives until t ends.
func FakeKafka(t T, options ...kfake.Opt) *kfake.Cluster {
	t.Helper()
	cluster, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(3), kfake.DefaultNumPartitions(1)}, options...)...)
	Must(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

// Kafka is a prefix of topics on a cluster, as a consumer of JSON sees it. It takes no SQL, and its
// Dump is right for columns of integers and text.
type Kafka struct {
	Prefix string
	// Parameters is the query of the job's URL.
	Parameters string
	Admin      *kadm.Client

	addr string
}

var prefixes atomic.Int64

// NewKafka returns a prefix that no topic of the cluster has yet.
func NewKafka(t T, addr, parameters string) *Kafka {
	t.Helper()
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(addr), kgo.MetadataMinAge(10*time.Millisecond))
	Must(t, err)
	t.Cleanup(admin.Close)
	return &Kafka{Prefix: fmt.Sprint("shop", prefixes.Add(1)), Parameters: parameters, Admin: admin, addr: addr}
}

// Topic names a table's topic.
func (k *Kafka) Topic(table Table) string { return k.Prefix + "." + table.String() }

// Consumer returns a client that reads committed records from the start of the topics.
func (k *Kafka) Consumer(t T, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	consumer, err := kgo.NewClient(append(options, kgo.SeedBrokers(k.addr), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(100*time.Millisecond), kgo.MetadataMinAge(50*time.Millisecond))...)
	Must(t, err)
	t.Cleanup(consumer.Close)
	return consumer
}

// EachRecord passes on a topic's committed records, once every transaction that is open on it has ended.
func (k *Kafka) EachRecord(t T, topic string, each func(*kgo.Record)) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	unread := map[int32]int64{}
	Eventually(t, func() error {
		ends, err := k.Admin.ListEndOffsets(ctx, topic)
		ends.Each(func(end kadm.ListedOffset) { unread[end.Partition] = end.Offset })
		return errors.Join(err, ends.Error())
	})
	maps.DeleteFunc(unread, func(_ int32, end int64) bool { return end <= 0 })
	consumer := k.Consumer(t, kgo.ConsumeTopics(topic), kgo.KeepControlRecords(), kgo.FetchMaxPartitionBytes(256<<10))
	defer consumer.Close()
	for len(unread) > 0 {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("read %s up to the offsets %v: %v", topic, unread, err)
		}
		for record := range fetches.RecordsAll() {
			end, wanted := unread[record.Partition]
			if wanted && !record.Attrs.IsControl() {
				each(record)
			}
			if record.Offset+1 >= end {
				delete(unread, record.Partition)
			}
		}
	}
}

// Event is a record of a table's topic.
type Event struct {
	*kgo.Record `json:"-"`
	// Op is empty in a tombstone.
	Op                    string
	Before, After, Source map[string]json.RawMessage
}

// Payload returns a key or a value in JSON without its schema.
func Payload(message []byte) []byte {
	if !bytes.HasPrefix(message, []byte(`{"schema":`)) {
		return message
	}
	_, payload, _ := bytes.Cut(message[:len(message)-1], []byte(`,"payload":`))
	return payload
}

// ReadEvent decodes a record.
func ReadEvent(t T, record *kgo.Record) Event {
	event := Event{Record: record}
	if record.Value != nil {
		Must(t, json.Unmarshal(Payload(record.Value), &event))
	}
	return event
}

// Events returns a topic's committed events. Those of one partition are in order.
func (k *Kafka) Events(t T, topic string) (events []Event) {
	t.Helper()
	k.EachRecord(t, topic, func(record *kgo.Record) { events = append(events, ReadEvent(t, record)) })
	return events
}

// Text returns a field as a database would print it.
func Text(field json.RawMessage) string {
	var text string
	switch {
	case field == nil || string(field) == "null":
		return servers.Null
	case json.Unmarshal(field, &text) == nil:
		return text
	default:
		return string(field)
	}
}

// Dump implements Database. It applies the table's topic as a consumer that ignores truncate events would,
// and fails at an event that a correct feed could not have: an insert of a row that is there, or a change to one that is not.
func (k *Kafka) Dump(t T, table Table) (rows servers.Rows) {
	t.Helper()
	values := func(fields map[string]json.RawMessage) (row []string) {
		for _, column := range table.Columns {
			row = append(row, Text(fields[column]))
		}
		return row
	}
	held := map[string]servers.Rows{}
	identity := func(e Event, fields map[string]json.RawMessage) string {
		if e.Key == nil {
			return fmt.Sprintf("%q", values(fields))
		}
		return fmt.Sprint(e.Partition, string(Payload(e.Key)))
	}
	k.EachRecord(t, k.Topic(table), func(record *kgo.Record) {
		e := ReadEvent(t, record)
		var before []string
		if e.Op == "u" || e.Op == "d" {
			old := identity(e, e.Before)
			if len(held[old]) == 0 {
				t.Fatalf("%s, offset %d: %s of a row that the topic does not hold: %.200s", e.Topic, e.Offset, e.Op, old)
			}
			before, held[old] = held[old][0], held[old][1:]
		}
		if e.After == nil {
			return
		}
		row, id := values(e.After), identity(e, e.After)
		if e.Key != nil && len(held[id]) > 0 {
			t.Fatalf("%s, offset %d: %s of a row that the topic holds already: %.200s", e.Topic, e.Offset, e.Op, id)
		}
		for i := range before {
			if row[i] == "__debezium_unavailable_value" {
				row[i] = before[i]
			}
		}
		held[id] = append(held[id], row)
	})
	return slices.Concat(slices.Collect(maps.Values(held))...)
}

// Exec implements Database.
func (*Kafka) Exec(t T, sql string) servers.Rows {
	t.Helper()
	t.Fatalf("Kafka takes no SQL: %s", sql)
	return nil
}

// Dial implements Database.
func (*Kafka) Dial(context.Context) (servers.Conn, error) { return nil, errors.ErrUnsupported }

// Addr implements Database.
func (k *Kafka) Addr() string { return k.addr }

// Role implements Database. Jobs use no account.
func (*Kafka) Role() string { return "" }

// JobURL implements Database.
func (k *Kafka) JobURL(addr string) string {
	return strings.TrimSuffix("kafka://"+addr+"/"+k.Prefix+"?"+k.Parameters, "?")
}

// Grant implements Database.
func (*Kafka) Grant(T, Side) {}

// Tables implements Database. Kafka is never a source.
func (*Kafka) Tables(T) []Table { return nil }

// Belongings implements Database. Kafka is never a source.
func (*Kafka) Belongings(T) []string { return nil }

// Sessions implements Database. It names the open transactions, which like sessions must not outlive their task.
func (k *Kafka) Sessions(t T) []string {
	t.Helper()
	open, err := k.Admin.ListTransactions(t.Context(), nil, []string{"Ongoing"})
	Must(t, err)
	return slices.DeleteFunc(open.TransactionalIDs(), func(id string) bool { return !strings.HasPrefix(id, "_baton."+k.Prefix+".") })
}
