package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/baton-cdc/baton/internal/connector/kafka/debezium"
	"github.com/baton-cdc/baton/internal/fault"
)

// truncate empties a table's topic, for a TRUNCATE at the source or before a new copy.
//
// Debezium's truncate event is not enough for that. Many consumers do not know it, a compacted topic refuses it
// since it has no key, and it has no order with the events in other partitions. So each row that the topic holds is
// deleted, and the event follows only where it is safe.
func (w *writer) truncate(ctx context.Context, t *target, from debezium.Origin, working func()) error {
	forCopy := from.Copied
	from.Copied = false
	r := &replay{client: w.client, target: t, decoder: w.registry.decoder(ctx), working: working}
	if !t.written.IsZero() && t.written.Equal(w.producer.began) {
		if err := w.producer.flush(ctx); err != nil {
			return err
		}
		r.own = &w.producer.holder
	}
	if err := r.measure(ctx); err != nil {
		return err
	}
	if forCopy && slices.Equal(r.starts, r.ends) && !r.expired() {
		return nil
	}
	if w.sink.truncation == onlyEvent {
		return w.sendTruncate(ctx, t, len(t.topic.leaders), &from)
	}
	takesEvent := t.owned.Partitions == 1 && !compacts(t.settings)
	sendsEvent := takesEvent && w.sink.truncation == deletesAndEvent
	if r.expired() && !sendsEvent {
		remedy := fault.Remedyf("if the topic's consumers act on truncate events, add truncate=event to the job's `to` and apply it again; "+
			"or else delete the topic, empty what they have made of it, and %s", fault.ResyncTable(fault.Sink, t.table.Name))
		return fault.Stopf(remedy, "table %s has to be emptied, but its rows cannot be deleted one by one, since topic %s no longer has its oldest events", t.table.Name, t.topic.name)
	}
	err := r.rows(ctx, func(row *heldRow) error {
		switch {
		case forCopy && len(row.key) > 0: // the job may have come to mask a column, whose values must then not be written again
			row.image = t.KeyOnly(row.image)
		case forCopy: // a delete without a key matches the earlier row only while the table's columns are the same
			sendsEvent = takesEvent
		}
		return w.sendDelete(ctx, t, row, &from)
	})
	if err != nil || !sendsEvent {
		return err
	}
	return w.sendTruncate(ctx, t, 1, &from)
}

// sendDelete uses the key and the partition that the row had, which need not be those that it would have now.
func (w *writer) sendDelete(ctx context.Context, t *target, row *heldRow, from *debezium.Origin) error {
	data, err := w.producer.buffer(ctx)
	if err != nil {
		return err
	}
	from.Now = time.Now()
	data = t.AppendDelete(append(data, row.key...), row.image, from)
	record := kgo.Record{Topic: t.topic.name, Partition: row.partition, Value: data[len(row.key):]}
	if len(row.key) > 0 {
		record.Key = data[:len(row.key)]
	}
	if size := recordBytes(&record); size > t.largestRecord {
		return t.tooLarge(fmt.Sprintf("table %s, a row that is to be deleted", t.table.Name), size)
	}
	return w.sendRecord(ctx, t, record, debezium.Delete)
}

func (w *writer) sendTruncate(ctx context.Context, t *target, partitions int, from *debezium.Origin) error {
	for partition := range int32(partitions) {
		data, err := w.producer.buffer(ctx)
		if err != nil {
			return err
		}
		if data, err = t.AppendValue(data, debezium.Truncate, nil, nil, from); err != nil {
			return err
		}
		if err := w.sendRecord(ctx, t, kgo.Record{Topic: t.topic.name, Partition: partition, Value: data}, debezium.Truncate); err != nil {
			return err
		}
	}
	return nil
}
