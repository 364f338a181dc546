package kafka

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/kafka/debezium"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// The ledger has these keys, for each job that writes under the prefix:
//
//	JOB/unit/N/checkpoint      a checkpoint
//	JOB/unit/N/state           the pipeline's state
//	JOB/unit/N/definition/V    a table definition
//	JOB/splits                 the units that the last plan has made
//	JOB/topic/NAME             an ownership
//	JOB/dropped                the time at which the job was dropped
func unitPrefix(job uuid.UUID, unit task.Unit) string { return fmt.Sprintf("%s/unit/%d/", job, unit) }

func splitsKey(job uuid.UUID) string { return job.String() + "/splits" }

func droppedKey(job uuid.UUID) string { return job.String() + "/dropped" }

func topicKey(job uuid.UUID, topic string) string { return job.String() + "/topic/" + topic }

// checkpoint says who has a unit, and how far it has come.
type checkpoint struct {
	Generation task.Generation `json:"generation"`
	Position   offsets.Stored  `json:"position"`
}

// ownership says that a job writes a table to a topic, and how.
type ownership struct {
	Table   change.Name `json:"table"`
	TopicID uuid.UUID   `json:"topic_id"`
	// Partitions is how many are in use. To use more would put a key's events in two.
	Partitions int               `json:"partitions"`
	Encoding   debezium.Encoding `json:"encoding"`
	// Altered identifies the last alteration, and Reshapings are those since the copy that changed existing rows.
	Altered    string      `json:"altered,omitempty"`
	Reshapings []reshaping `json:"reshapings,omitempty"`
}

// reshaping applies to the records before an offset of each partition.
type reshaping struct {
	Before []int64 `json:"before"`
	debezium.Reshaping
}

// ledgerRecord sets a key of the ledger, or with a nil value removes it.
type ledgerRecord struct {
	key   string
	value []byte
}

func jsonRecord[T checkpoint | ownership | []task.Unit | time.Time](key string, value T) ledgerRecord {
	encoded, _ := json.Marshal(value) // these types always encode
	return ledgerRecord{key, encoded}
}

func entryRecords(job uuid.UUID, generation task.Generation, entry ledger.Entry) []ledgerRecord {
	prefix := unitPrefix(job, entry.Unit)
	records := []ledgerRecord{jsonRecord(prefix+"checkpoint", checkpoint{generation, offsets.Stored{Position: entry.Position}})}
	if entry.State != nil {
		records = append(records, ledgerRecord{prefix + "state", entry.State})
	}
	for version, definition := range entry.Definitions {
		records = append(records, ledgerRecord{fmt.Sprint(prefix, "definition/", version), definition})
	}
	return records
}

// ledgerReadTime bounds the time from reading a ledger's first record to reading its last. The topic keeps
// tombstones and the markers of transactions for longer, so a reader that has seen a record sees what became of it.
const ledgerReadTime = time.Minute

// ledgerView is the ledger's committed records. It reads the uncommitted ones too, and matches them with
// their transactions' markers, because a read of committed records would stop at any unit's open transaction.
type ledgerView struct {
	client *client
	topic  *topic
	began  time.Time
	next   int64
	latest map[string]version
	open   map[int64][]version // by producer
}

// version is a record at its offset.
type version struct {
	ledgerRecord
	offset int64
}

// read brings the view up to the ledger's present end. A ledger that does not exist is empty.
func (v *ledgerView) read(ctx context.Context) error {
	c, name := v.client, v.client.ledgerTopic()
	if v.topic == nil || !v.topic.exists() || time.Since(v.began) > ledgerReadTime/2 {
		topics, err := c.find(ctx, name)
		if err != nil {
			return err
		}
		*v = ledgerView{client: c, topic: topics[name], began: time.Now(), latest: map[string]version{}, open: map[int64][]version{}}
		if !v.topic.exists() {
			return nil
		}
		starts, err := c.offsets(ctx, logStart, v.topic)
		if err != nil {
			v.topic = nil
			return err
		}
		v.next = starts[name][0]
	}
	ends, err := c.offsets(ctx, logEnd, v.topic)
	if err == nil {
		err = c.scan(ctx, span{topic: v.topic, from: v.next, until: ends[name][0], uncommitted: true}, v.take)
	}
	if err == nil && time.Since(v.began) > ledgerReadTime {
		err = fmt.Errorf("reading topic %s took over %v: check that the brokers compact it", name, ledgerReadTime)
	}
	if err != nil {
		v.topic = nil
		return err
	}
	v.next = ends[name][0]
	return nil
}

func (v *ledgerView) take(record *kgo.Record) error {
	producer := record.ProducerID
	if record.Attrs.IsControl() {
		// A marker's key is a version and a type, of two bytes each.
		if committed := bytes.HasSuffix(record.Key, []byte{0, 1}); committed {
			for _, r := range v.open[producer] {
				v.apply(r)
			}
		}
		delete(v.open, producer)
		return nil
	}
	r := version{ledgerRecord{string(record.Key), bytes.Clone(record.Value)}, record.Offset}
	if record.Attrs.IsTransactional() {
		v.open[producer] = append(v.open[producer], r)
	} else {
		v.apply(r)
	}
	return nil
}

// apply goes by offsets, as compaction does.
func (v *ledgerView) apply(r version) {
	if r.offset >= v.latest[r.key].offset {
		v.latest[r.key] = r
	}
}

func (v *ledgerView) get(key string) []byte { return v.latest[key].value }

// keys lists those that have a value and start with a prefix.
func (v *ledgerView) keys(prefix string) (keys []string) {
	for key, r := range v.latest {
		if r.value != nil && strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	return keys
}

// decode returns the zero value for a key that the ledger lacks.
func decode[T checkpoint | ownership | []task.Unit](v *ledgerView, key string) (value T, err error) {
	if text := v.get(key); text != nil && json.Unmarshal(text, &value) != nil {
		return value, fault.Stopf(fault.StartOver, "the record %s in topic %s is damaged, or is from a later version of Baton", key, v.topic.name)
	}
	return value, nil
}

func (v *ledgerView) checkpoint(job uuid.UUID, unit task.Unit) (checkpoint, error) {
	return decode[checkpoint](v, unitPrefix(job, unit)+"checkpoint")
}

// splits returns the units that the last plan has made, in order.
func (v *ledgerView) splits(job uuid.UUID) ([]task.Unit, error) {
	return decode[[]task.Unit](v, splitsKey(job))
}

// entry returns a unit's, without its definitions.
func (v *ledgerView) entry(job uuid.UUID, unit task.Unit) (ledger.Entry, error) {
	at, err := v.checkpoint(job, unit)
	return ledger.Entry{Unit: unit, Position: at.Position.Position, State: v.get(unitPrefix(job, unit) + "state")}, err
}

func (v *ledgerView) definitions(job uuid.UUID, unit task.Unit) map[ledger.Version][]byte {
	prefix, all := unitPrefix(job, unit)+"definition/", map[ledger.Version][]byte{}
	for _, key := range v.keys(prefix) {
		if number, err := strconv.ParseUint(key[len(prefix):], 10, 32); err == nil {
			all[ledger.Version(number)] = v.get(key)
		}
	}
	return all
}

// units returns the keys of each of a job's units that has any.
func (v *ledgerView) units(job uuid.UUID) map[task.Unit][]string {
	prefix, units := job.String()+"/unit/", map[task.Unit][]string{}
	for _, key := range v.keys(prefix) {
		unit, _, _ := strings.Cut(key[len(prefix):], "/")
		if number, err := strconv.ParseUint(unit, 10, 32); err == nil {
			units[task.Unit(number)] = append(units[task.Unit(number)], key)
		}
	}
	return units
}

// owners returns, by topic, the jobs that own it. There is more than one only while two are racing for it.
func (v *ledgerView) owners() map[string][]uuid.UUID {
	owners := map[string][]uuid.UUID{}
	for _, key := range v.keys("") {
		owner, name, isTopic := strings.Cut(key, "/topic/")
		if job, err := uuid.Parse(owner); isTopic && err == nil && v.get(droppedKey(job)) == nil {
			owners[name] = append(owners[name], job)
		}
	}
	return owners
}

// admit returns task.ErrFenced unless the unit is the job's, and no generation above the given one has claimed it.
func (v *ledgerView) admit(id task.ID) error {
	at, err := v.checkpoint(id.Job, id.Unit)
	if err != nil {
		return err
	}
	splits, err := v.splits(id.Job)
	if err != nil {
		return err
	}
	if v.get(droppedKey(id.Job)) != nil || at.Generation > id.Generation || id.Unit != task.Stream && !slices.Contains(splits, id.Unit) {
		return task.ErrFenced
	}
	return nil
}

// claiming returns the generation in a producer's open transaction, or zero if that has no checkpoint yet.
func (v *ledgerView) claiming(producer int64) task.Generation {
	var at checkpoint
	if records := v.open[producer]; len(records) > 0 && strings.HasSuffix(records[0].key, "/checkpoint") {
		_ = json.Unmarshal(records[0].value, &at) // the producer is then taken for an old one
	}
	return at.Generation
}
