package kafka

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/kafka/debezium"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink"
)

// javaPartitioner chooses partitions as the Java client does. For a record with a key it has no state.
var javaPartitioner = kgo.StickyKeyPartitioner(nil).ForTopic("")

// event is one record on its way to a table's topic.
type event struct {
	op            debezium.Op
	before, after change.Row
	headers       []kgo.RecordHeader
}

// Write implements sink.Writer.
func (w *writer) Write(ctx context.Context, events sink.Events) error {
	from := debezium.Origin{Copied: events.Copied, Now: time.Now()}
	for c := range events.All() {
		from.Txn, from.Place = c.Txn, c.Place
		var err error
		switch t := w.targets[c.Table]; {
		case c.Op == change.Insert && events.Copied:
			err = w.send(ctx, t, event{op: debezium.Read, after: c.New}, &from)
		case c.Op == change.Insert:
			err = w.send(ctx, t, event{op: debezium.Create, after: c.New}, &from)
		case c.Op == change.Update && t.changesKey(c):
			err = w.sendKeyChange(ctx, t, c, &from)
		case c.Op == change.Update:
			err = w.send(ctx, t, event{op: debezium.Update, before: wholeOrNil(c.Old), after: c.New}, &from)
		case c.Op == change.Delete:
			err = w.send(ctx, t, event{op: debezium.Delete, before: c.Old}, &from)
		case c.Op == change.Truncate:
			err = w.truncate(ctx, t, from, events.Working)
		default:
			err = fault.Stopf(fault.ResyncTable(fault.Sink, t.table.Name), "rows of %s were changed by a foreign key, and the log does not say which", t.table.Name)
		}
		if err != nil && w.producer.fail(nil) != nil {
			return w.diagnose(ctx, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// wholeOrNil leaves out an old row of which the log has only the key, as it has of every key that is stored out of line.
func wholeOrNil(old change.Row) change.Row {
	if old.Complete() {
		return old
	}
	return nil
}

func (t *target) changesKey(c change.Change) bool {
	if c.Old == nil {
		return false
	}
	for _, column := range t.table.Key {
		if !bytes.Equal(c.Old.At(column).Data, c.New.At(column).Data) {
			return true
		}
	}
	return false
}

func (w *writer) sendKeyChange(ctx context.Context, t *target, c change.Change, from *debezium.Origin) error {
	oldKey, err := t.KeyHeader(c.Old)
	if err != nil {
		return err
	}
	newKey, err := t.KeyHeader(c.New)
	if err != nil {
		return err
	}
	removal := event{op: debezium.Delete, before: c.Old, headers: []kgo.RecordHeader{{Key: debezium.NewKeyHeader, Value: newKey}}}
	if err := w.send(ctx, t, removal, from); err != nil {
		return err
	}
	return w.send(ctx, t, event{op: debezium.Create, after: c.New, headers: []kgo.RecordHeader{{Key: debezium.OldKeyHeader, Value: oldKey}}}, from)
}

func (w *writer) send(ctx context.Context, t *target, e event, from *debezium.Origin) error {
	row := e.after
	if row == nil {
		row = e.before
	}
	data, err := w.producer.buffer(ctx)
	if err != nil {
		return err
	}
	if data, err = t.AppendKey(data, row); err != nil {
		return err
	}
	keyBytes := len(data)
	if data, err = t.AppendValue(data, e.op, e.before, e.after, from); err != nil {
		return err
	}
	record := kgo.Record{Topic: t.topic.name, Value: data[keyBytes:], Headers: e.headers, Timestamp: from.Now}
	if keyBytes > 0 {
		record.Key = data[:keyBytes]
	}
	if t.owned.Partitions > 1 {
		record.Partition = int32(javaPartitioner.Partition(&kgo.Record{Key: record.Key}, t.owned.Partitions))
	}
	if size := recordBytes(&record); size > t.largestRecord {
		return t.tooLarge(t.Describe("", row), size)
	}
	return w.sendRecord(ctx, t, record, e.op)
}

// sendRecord sends a record that was built in the producer's buffer, and the tombstone after a delete.
func (w *writer) sendRecord(ctx context.Context, t *target, record kgo.Record, op debezium.Op) error {
	t.written = w.producer.began
	if op != debezium.Delete || record.Key == nil || !w.sink.tombstones {
		return w.producer.send(ctx, record)
	}
	// The buffer may be used again as soon as the brokers have the record.
	w.key = append(w.key[:0], record.Key...)
	if err := w.producer.send(ctx, record); err != nil {
		return err
	}
	record.Key, record.Value = w.key, nil
	return w.producer.sendCopy(ctx, record)
}

func recordBytes(record *kgo.Record) int {
	const headerLengths = 10
	size := len(record.Key) + len(record.Value)
	for _, header := range record.Headers {
		size += len(header.Key) + len(header.Value) + headerLengths
	}
	return size
}

func (t *target) tooLarge(what string, size int) error {
	const mebibyte = 1 << 20
	raise := fmt.Sprintf("kafka-configs.sh --bootstrap-server HOST:PORT --alter --topic %s --add-config %s=%d",
		t.topic.name, maxMessageBytes, (size/mebibyte+2)*mebibyte)
	remedy := fault.Remedyf("raise the limit with `%s`, and %s; or add the large column to the job's `exclude_columns`", raise, fault.Resume)
	if size > clientsLargestBatch {
		remedy = fault.Remedyf("add the large column to the job's `exclude_columns`, since Baton writes no event over %d MiB", clientsLargestBatch/mebibyte)
	}
	return fault.Stopf(remedy, "%s: its event has %d bytes, and topic %s has %s=%s", what, size, t.topic.name, maxMessageBytes, t.settings[maxMessageBytes])
}
