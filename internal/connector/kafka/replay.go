package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/baton-cdc/baton/internal/connector/kafka/debezium"
	"github.com/baton-cdc/baton/internal/fault"
)

// replay applies a topic's events in order, as a consumer would, to find the rows that it holds.
type replay struct {
	client  *client
	target  *target
	decoder *debezium.Decoder
	// own is set if a transaction of this producer is open on the topic, and counts as committed.
	own *holder
	// working, if set, is called whenever the replay has got a little further.
	working func()

	// starts, stable and ends are the offsets of each partition. Records from stable on are the producer's own.
	starts, stable, ends []int64

	image debezium.Image
}

func (r *replay) measure(ctx context.Context) (err error) {
	t := r.target.topic
	list := func(at bound) (offsets []int64) {
		if err == nil {
			var all map[string][]int64
			all, err = r.client.offsets(ctx, at, t)
			offsets = all[t.name]
		}
		return offsets
	}
	r.starts, r.ends = list(logStart), list(logEnd)
	if r.stable = r.ends; r.own != nil {
		r.stable = list(stableEnd)
	}
	return err
}

// expired reports whether the topic has lost events by its retention.
func (r *replay) expired() bool { return expires(r.target.settings) && slices.Max(r.starts) > 0 }

// rows passes on each row that the topic holds, in any order. The topic has been read to its end by then.
func (r *replay) rows(ctx context.Context, each func(*heldRow) error) error {
	f := newFolder(r.target.Table, r.working)
	defer f.close()
	for partition := range r.starts {
		f.beginPartition()
		take := func(record *kgo.Record) error { return r.take(f, record) }
		committed := span{topic: r.target.topic, partition: int32(partition), from: r.starts[partition], until: r.stable[partition]}
		if err := r.client.scan(ctx, committed, take); err != nil {
			return err
		}
		open := committed
		open.from, open.until, open.uncommitted = committed.until, r.ends[partition], true
		err := r.client.scan(ctx, open, func(record *kgo.Record) error {
			if record.Attrs.IsControl() || record.ProducerID != r.own.producer {
				return fmt.Errorf("topic %s cannot be emptied while another producer writes to it", record.Topic)
			}
			return take(record)
		})
		if err != nil {
			return err
		}
	}
	return f.fold(ctx, each)
}

func (r *replay) take(f *folder, record *kgo.Record) error {
	s := step{partition: record.Partition, key: record.Key}
	if record.Value == nil { // a tombstone
		if s.op = debezium.Delete; record.Key == nil {
			return nil
		}
		return f.add(s)
	}
	e, err := r.decoder.Decode(record.Value)
	if errors.Is(err, debezium.ErrNotAnEvent) {
		remedy := fault.Remedyf("keep other producers off the topic; then delete it, and %s", fault.ResyncTable(fault.Sink, r.target.table.Name))
		return fault.Stopf(remedy, "topic %s has a record at offset %d of partition %d that cannot be read: %w", record.Topic, record.Offset, record.Partition, err)
	} else if err != nil {
		return err
	}
	for _, later := range r.target.owned.Reshapings {
		if int(record.Partition) < len(later.Before) && record.Offset < later.Before[record.Partition] {
			later.Apply(e.Before)
			later.Apply(e.After)
		}
	}
	isMove := func(h kgo.RecordHeader) bool { return h.Key == debezium.OldKeyHeader || h.Key == debezium.NewKeyHeader }
	if slices.ContainsFunc(record.Headers, isMove) {
		s.move = e.Source.Sequence
	}
	add := func(op debezium.Op, row debezium.Fields) error {
		r.image = r.target.AppendImage(r.image[:0], row)
		s.op, s.image = op, r.image
		return f.add(s)
	}
	switch {
	case e.Op == debezium.Truncate:
		f.clearPartition()
		return nil
	case e.Op == debezium.Delete:
		return add(debezium.Delete, e.Before)
	case e.Op == debezium.Update && record.Key == nil:
		return errors.Join(add(debezium.Delete, e.Before), add(debezium.Create, e.After))
	default:
		return add(e.Op, e.After)
	}
}
