package kafka

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// bound is a place in a partition, as ListOffsets asks for it.
type bound struct {
	timestamp int64
	isolation int8
}

var (
	logStart = bound{timestamp: -2}
	logEnd   = bound{timestamp: -1}
	// stableEnd is where the oldest open transaction starts, or else the end.
	stableEnd = bound{timestamp: -1, isolation: 1}
)

// offsets returns a bound of each partition of each topic. Unlike a fetch, it waits for a new leader to learn its end.
func (c *client) offsets(ctx context.Context, at bound, topics ...*topic) (map[string][]int64, error) {
	found := map[string][]int64{}
	if len(topics) == 0 {
		return found, nil
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = at.isolation
	for _, t := range topics {
		asked := kmsg.ListOffsetsRequestTopic{Topic: t.name}
		for number := range t.leaders {
			partition := kmsg.NewListOffsetsRequestTopicPartition()
			partition.Partition, partition.Timestamp = int32(number), at.timestamp
			asked.Partitions = append(asked.Partitions, partition)
		}
		request.Topics, found[t.name] = append(request.Topics, asked), make([]int64, len(t.leaders))
	}
	err := retry(ctx, func() error {
		response, err := request.RequestWith(ctx, c)
		if err != nil {
			return err
		}
		for _, t := range response.Topics {
			for _, partition := range t.Partitions {
				if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
					return fmt.Errorf("topic %s: %w", t.Topic, err)
				}
				found[t.Topic][partition.Partition] = partition.Offset
			}
		}
		return nil
	})
	return found, c.explain(err, "finding the ends of topics")
}

// span is the offsets of a partition from one up to, but not including, another.
type span struct {
	topic       *topic
	partition   int32
	from, until int64
	// uncommitted takes in the records of open and aborted transactions, and the markers that end transactions.
	uncommitted bool
}

// scan passes on a span's records in order. A consumer could not do that, since it never learns that
// the last offsets hold nothing for it.
func (c *client) scan(ctx context.Context, s span, each func(*kgo.Record) error) error {
	decompressor := kgo.DefaultDecompressor()
	for s.from < s.until {
		var records []*kgo.Record
		err := retry(ctx, func() (err error) {
			if records, err = c.fetch(ctx, &s, decompressor); kerr.IsRetriable(err) {
				c.findLeaders(ctx, s.topic)
			}
			return err
		})
		if err != nil {
			return c.explain(err, "reading topic %s", s.topic.name)
		}
		for _, record := range records {
			if record.Offset >= s.until {
				return nil
			}
			if err := each(record); err != nil {
				return err
			}
		}
	}
	return nil
}

// findLeaders leaves the topic as it is if it cannot be found, since the next fetch will say why.
func (c *client) findLeaders(ctx context.Context, t *topic) {
	if now, err := c.find(ctx, t.name); err == nil && now[t.name].id == t.id {
		t.leaders = now[t.name].leaders
	}
}

// fetch returns the next records of a span, which may be none, and moves its start past them.
func (c *client) fetch(ctx context.Context, s *span, decompressor kgo.Decompressor) ([]*kgo.Record, error) {
	const fetchWait = 250 * time.Millisecond
	// Events can be twenty times as large as what is fetched. The ledger's records are not, and a handoff waits for them.
	fetchBytes := int32(256 << 10)
	if s.topic.name == c.ledgerTopic() {
		fetchBytes = 2 << 20
	}
	leader := s.topic.leaders[s.partition]
	if leader < 0 {
		return nil, kerr.LeaderNotAvailable
	}
	options := kgo.ProcessFetchPartitionOpts{Topic: s.topic.name, Partition: s.partition, Offset: s.from, KeepControlRecords: s.uncommitted}
	request := kmsg.NewPtrFetchRequest()
	// Only the partition is limited: kfake leaves out the aborted transactions when a whole response reaches its limit.
	request.MinBytes, request.MaxBytes, request.MaxWaitMillis = 1, math.MaxInt32, int32(fetchWait.Milliseconds())
	if !s.uncommitted {
		request.IsolationLevel, options.IsolationLevel = stableEnd.isolation, kgo.ReadCommitted()
	}
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = s.partition, s.from, fetchBytes
	request.Topics = []kmsg.FetchRequestTopic{{Topic: s.topic.name, TopicID: s.topic.id, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	response, err := request.RequestWith(ctx, c.Broker(int(leader)))
	if err != nil {
		return nil, err
	}
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return nil, err
	}
	from := s.from
	var fetched kgo.FetchPartition
	if len(response.Topics) == 1 && len(response.Topics[0].Partitions) == 1 {
		fetched, s.from = kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], decompressor, nil)
	}
	switch {
	case fetched.Err != nil:
		s.from = from
		return nil, fetched.Err
	case s.from == from:
		return nil, fmt.Errorf("%w a transaction that is open at offset %d of partition %d", errNotYet, from, s.partition)
	}
	return fetched.Records, nil
}
