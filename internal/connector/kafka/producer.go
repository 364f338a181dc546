package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/baton-cdc/baton/internal/task"
)

const (
	// A producer's memory is at most so many chunks, and the client's compressed copies of them.
	chunkBytes, chunkRecords, chunksInFlight = 512 << 10, 1024, 12
	linger                                   = 5 * time.Millisecond
)

var compressions = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(), "gzip": kgo.GzipCompression(),
}

// producer writes a task's transactions. After its first error it refuses to commit any.
type producer struct {
	kafka *kgo.Client
	admin *client
	id    string // the transactional one
	holder
	limits sync.Map // the largest batch of each topic, by its name

	began time.Time // zero unless a transaction is open
	chunk *chunk
	room  chan struct{} // has an element for each chunk in flight

	// initialized is set once the id has been taken. To take it again would undo a successor's fence.
	initialized atomic.Bool
	failure     atomic.Pointer[error]
}

func newProducer(admin *client, id task.ID) (*producer, error) {
	p := &producer{admin: admin, id: admin.transactionalID(id.Job, id.Unit), room: make(chan struct{}, chunksInFlight)}
	options, err := admin.clientOptions(id)
	if err != nil {
		return nil, err
	}
	p.kafka, err = kgo.NewClient(append(options,
		kgo.TransactionalID(p.id), kgo.TransactionTimeout(admin.transactionTimeout), kgo.WithHooks(p),
		kgo.ProducerBatchCompression(compressions[admin.compression]), kgo.ProducerBatchMaxBytesFn(p.batchLimit),
		kgo.ProducerLinger(linger), kgo.MaxBufferedRecords(2*chunkRecords*chunksInFlight),
	)...)
	return p, err
}

func (p *producer) batchLimit(topic string) int32 {
	const least = 512 // that the client takes
	limit, known := p.limits.Load(topic)
	if !known {
		return int32(largestBatch(nil))
	}
	return int32(max(limit.(int), least))
}

var errReinitialized = errors.New("the client has taken the transactional id again, without the ledger's consent")

// OnBrokerWrite implements kgo.HookBrokerWrite.
func (p *producer) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.InitProducerID.Int16() && p.initialized.Load() {
		_ = p.fail(errReinitialized)
	}
}

// fail notes an error, if there is one, and returns the first that the producer has had.
func (p *producer) fail(err error) error {
	if err != nil {
		p.failure.CompareAndSwap(nil, &err)
	}
	if first := p.failure.Load(); first != nil {
		return *first
	}
	return nil
}

// initialize takes the transactional id. When it returns, the last holder's transaction has ended in every partition.
func (p *producer) initialize(ctx context.Context) error {
	err := retry(ctx, func() error { return p.noteHolder(ctx) })
	p.initialized.Store(true)
	return err
}

func (p *producer) noteHolder(ctx context.Context) error {
	producer, epoch, err := p.kafka.ProducerID(ctx)
	if err == nil {
		p.holder = holder{producer, epoch}
	}
	return err
}

// chunk holds the memory of records until the brokers have them all.
type chunk struct {
	data    []byte
	records []kgo.Record
	owner   *producer
	// users counts the records in flight, and the producer while it adds more.
	users   atomic.Int32
	promise func(*kgo.Record, error)
}

// chunks are shared, so that a job that is quiet holds none.
var chunks sync.Pool

func newChunk() *chunk {
	if c, ok := chunks.Get().(*chunk); ok {
		return c
	}
	const spare = 32 << 10 // for the record that fills it
	c := &chunk{data: make([]byte, 0, chunkBytes+spare), records: make([]kgo.Record, 0, chunkRecords)}
	c.promise = func(record *kgo.Record, err error) {
		if err != nil {
			_ = c.owner.fail(fmt.Errorf("topic %s: %w", record.Topic, err))
		}
		c.release()
	}
	return c
}

func (c *chunk) release() {
	if c.users.Add(-1) > 0 {
		return
	}
	owner := c.owner
	<-owner.room
	// The client may still be reading a record that it has failed.
	if owner.fail(nil) == nil {
		clear(c.records)
		c.data, c.records, c.owner = c.data[:0], c.records[:0], nil
		chunks.Put(c)
	}
}

func (p *producer) releaseChunk() {
	if p.chunk != nil {
		p.chunk.release()
		p.chunk = nil
	}
}

// buffer returns an empty slice, to which the caller appends the next record's key and value. It waits while
// the brokers are behind.
func (p *producer) buffer(ctx context.Context) ([]byte, error) {
	if p.chunk != nil && (len(p.chunk.data) >= chunkBytes || len(p.chunk.records) == chunkRecords) {
		p.releaseChunk()
	}
	if p.chunk == nil {
		select {
		case p.room <- struct{}{}:
		case <-ctx.Done():
			return nil, p.fail(ctx.Err())
		}
		p.chunk = newChunk()
		p.chunk.owner = p
		p.chunk.users.Store(1)
	}
	if p.began.IsZero() && p.fail(nil) == nil {
		p.began = time.Now()
		_ = p.fail(p.kafka.BeginTransaction())
	}
	return p.chunk.data[len(p.chunk.data):], p.fail(nil)
}

// send adds a record to the transaction. It was built in the last buffer, or has outgrown that.
func (p *producer) send(ctx context.Context, record kgo.Record) error {
	c, size := p.chunk, len(record.Key)+len(record.Value)
	c.data, c.records = c.data[:min(len(c.data)+size, cap(c.data))], append(c.records, record)
	c.users.Add(1)
	// The record outlives the call, so it must not be given the call's context.
	p.kafka.Produce(context.Background(), &c.records[len(c.records)-1], c.promise)
	if size > chunkBytes {
		return p.flush(ctx)
	}
	return nil
}

// sendCopy is send for a key and a value that are elsewhere.
func (p *producer) sendCopy(ctx context.Context, record kgo.Record) error {
	data, err := p.buffer(ctx)
	if err != nil {
		return err
	}
	data = append(append(data, record.Key...), record.Value...)
	keyBytes := len(record.Key)
	if record.Key != nil {
		record.Key = data[:keyBytes]
	}
	if record.Value != nil {
		record.Value = data[keyBytes:]
	}
	return p.send(ctx, record)
}

// flush returns when the brokers have every record.
func (p *producer) flush(ctx context.Context) error {
	p.releaseChunk()
	return p.fail(p.kafka.Flush(ctx))
}

// end commits or aborts the open transaction, and returns when consumers can tell.
func (p *producer) end(ctx context.Context, outcome kgo.TransactionEndTry) error {
	if err := p.flush(ctx); err != nil || p.began.IsZero() {
		return err
	}
	if err := p.fail(p.kafka.EndTransaction(ctx, outcome)); err != nil {
		return err
	}
	p.began = time.Time{}
	// Newer brokers begin an epoch with each transaction.
	_ = p.fail(p.noteHolder(ctx))
	return p.admin.awaitMarkers(ctx, p.id)
}

// close aborts the open transaction, so that consumers need not wait for a successor to do that. It takes the
// id from this producer, because a record that is still in flight could otherwise open a transaction that nobody ends.
func (p *producer) close() {
	const abortTimeout = 2 * time.Second
	_ = p.fail(kgo.ErrClientClosed)
	p.kafka.Close()
	if p.began.IsZero() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), abortTimeout)
	defer cancel()
	if last, err := p.admin.describeTransaction(ctx, p.id); err == nil && last.holder == p.holder {
		_ = p.admin.takeID(ctx, p.id, p.holder) // the successor, or the brokers' timeout, does the same
	}
}
