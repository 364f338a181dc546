package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func init() {
	workloads["kafka-insert"] = workload{about: "the insert backlog into Kafka, beside Debezium", round: func(r *round) {
		raceBacklog(r, insertBacklog(r), 1000)
	}}
	workloads["kafka-oltp"] = workload{about: "the oltp backlog into Kafka, beside Debezium", round: func(r *round) {
		raceBacklog(r, oltpBacklog(r), 5) // a delete has a tombstone
	}}
	workloads["kafka-copy"] = workload{about: "the first copy of 1,000,000 rows into Kafka, beside Debezium", round: raceCopy}
	workloads["kafka-lag"] = workload{about: "time from commit to a read_committed consumer at 5,000 changes a second for 10 s, beside Debezium", round: raceDelay}
	workloads["kafka-handoff"] = workload{about: "200 reschedules under load: time until a new change reaches a consumer", long: true, round: kafkaHandoff}
}

// debeziumTuning is larger batches and queues, no pause between polls, and the producer's batching, with Baton's compression.
var debeziumTuning = map[string]string{
	"max.batch.size": "32768", "max.queue.size": "131072", "poll.interval.ms": "5", "snapshot.fetch.size": "32768", "snapshot.max.threads": "2",
	"producer.override.batch.size": "1000000", "producer.override.linger.ms": "5", "producer.override.compression.type": "snappy",
	"producer.override.buffer.memory":   "134217728",
	"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "1",
}

// rivals are Baton and Debezium between one source and one broker. Both write JSON with schemas, exactly once.
type rivals struct {
	*round
	job          *rig.Job
	cluster      *rig.Cluster
	broker       *servers.Kafka
	connect      *servers.Connect
	ours, theirs *rig.Kafka
}

func kafkaJob(r *round) (*rig.Job, *servers.Kafka) {
	broker := servers.NewKafka(r, servers.TunedJava)
	source := rig.NewPostgres(r, servers.New(r, servers.Config{Engine: servers.PostgreSQL, Durable: true}))
	return rig.NewJob(r, source, rig.NewKafka(r, broker.Addr, "")), broker
}

// newRivals has both copy and stream another database first, so that neither Debezium nor the broker is timed while Java compiles it.
func newRivals(r *round) *rivals {
	v := &rivals{round: r, cluster: rig.NewCluster(r, rig.Options{})}
	job, broker := kafkaJob(r)
	v.broker, v.connect = broker, servers.NewConnect(r, broker, servers.TunedJava, nil)
	v.use(job)
	rows := r.scaled(50_000)
	job.Source.Exec(r, tables+"; "+insertRows(rows))
	job.Start(v.cluster)
	v.startDebezium("initial")
	v.await(v.theirs, rows)
	job.Source.Exec(r, "UPDATE t SET k = 0")
	v.await(v.theirs, 2*rows)
	job.Wait()
	job.Do("drop")
	v.connect.Do(r, http.MethodDelete, "/connectors/"+v.theirs.Prefix, nil)

	v.use(rig.NewJob(r, rig.NewPostgres(r, job.Source.(rig.Postgres).Server), rig.NewKafka(r, broker.Addr, "")))
	return v
}

func (v *rivals) use(job *rig.Job) {
	v.job, v.ours, v.theirs = job, job.Sink.(*rig.Kafka), rig.NewKafka(v, v.broker.Addr, "")
}

func (v *rivals) startDebezium(snapshotMode string) {
	config := servers.DebeziumFor(v.job.Source.(rig.Postgres).Database, v.broker, v.theirs.Prefix)
	maps.Copy(config, debeziumTuning)
	config["snapshot.mode"] = snapshotMode
	v.connect.Do(v, http.MethodPut, "/connectors/"+v.theirs.Prefix+"/config", config)
}

// setDebezium stops or resumes the connector. A stopped one reads nothing ahead, as a paused one would.
func (v *rivals) setDebezium(verb string) {
	v.connect.Do(v, http.MethodPut, "/connectors/"+v.theirs.Prefix+"/"+verb, nil)
}

func (v *rivals) awaitSlot(active string) {
	rig.Await(v, v.job.Source, "SELECT active FROM pg_replication_slots WHERE slot_name = '"+v.theirs.Prefix+"'", active)
}

// await returns when the topic of table t is committed up to an offset. Commit markers take offsets too, but far fewer than a batch of events.
func (v *rivals) await(topics *rig.Kafka, offset int) { v.awaitTopic(topics, "t", offset) }

func (v *rivals) awaitTopic(topics *rig.Kafka, table string, offset int) {
	topic := topics.Prefix + ".public." + table
	for deadline := time.Now().Add(rig.Patience); ; rig.Sleep(v, 20*time.Millisecond) {
		if ends, _ := topics.Admin.ListCommittedOffsets(v.Context(), topic); ends[topic][0].Offset >= int64(offset) {
			return
		}
		if time.Now().After(deadline) {
			v.connect.RequireHealthy(v)
			v.Fatalf("%s has not reached offset %d", topic, offset)
		}
	}
}

// race times both, which take turns at going first, and then requires that each has written so many records of table t.
func (v *rivals) race(records int, baton, debezium func()) {
	reader := v.cluster.Readers[0]
	var ours, theirs, cpu float64
	turns := []func(){
		func() {
			before := v.cpuSeconds(reader)
			ours = seconds(baton)
			cpu = v.cpuSeconds(reader) - before
		},
		func() { theirs = seconds(debezium) },
	}
	turns[v.number%2]()
	turns[1-v.number%2]()
	v.record("Baton, s", ours)
	v.record("Debezium, s", theirs)
	v.record("Baton's speed / Debezium's", theirs/ours)
	v.record("reader CPU, s", cpu)
	v.recordMemory(reader)
	v.record("Connect worker peak RSS, MiB", v.peakUnder(&rig.Node{Process: v.connect.Process}, 1<<20))
	for _, topics := range []*rig.Kafka{v.ours, v.theirs} {
		count := 0
		topics.EachRecord(v, topics.Prefix+".public.t", func(*kgo.Record) { count++ })
		if count != records {
			v.Fatalf("%s has %d records of the table, want %d", topics.Prefix, count, records)
		}
	}
	v.connect.Kill()
	v.job.Do("verify")
}

// prepare has both follow the backlog's tables, without copying their rows, and stops them.
func (v *rivals) prepare(b backlog) {
	v.job.Options = "mode: latest"
	v.job.Source.Exec(v, b.schema+"; CREATE TABLE ready(id int PRIMARY KEY); "+b.seed)
	v.job.Start(v.cluster)
	v.startDebezium("no_data")
	v.awaitSlot("t")
	rig.Eventually(v, func() error {
		v.job.Source.Exec(v, "INSERT INTO ready SELECT count(*) FROM ready")
		topic := v.theirs.Prefix + ".public.ready"
		if ends, _ := v.theirs.Admin.ListCommittedOffsets(v.Context(), topic); ends[topic][0].Offset <= 0 {
			return errors.New("the connector is not streaming yet")
		}
		return nil
	})
	v.job.Do("pause")
	v.setDebezium("stop")
	v.awaitSlot("f")
}

func raceBacklog(r *round, b backlog, recordsEach int) {
	v := newRivals(r)
	v.prepare(b)
	b.write(r, v.job.Source, 1)
	v.race(b.transactions*recordsEach, func() {
		v.job.Do("resume")
		v.awaitTopic(v.ours, "done", 1)
	}, func() {
		v.setDebezium("resume")
		v.awaitTopic(v.theirs, "done", 1)
	})
}

func raceCopy(r *round) {
	v, rows := newRivals(r), r.scaled(1_000_000)
	v.job.Source.Exec(r, tables+"; "+insertRows(rows))
	v.job.Source.Exec(r, "VACUUM ANALYZE")
	v.job.Source.Exec(r, "CHECKPOINT")
	v.job.Grant()
	v.race(rows, func() { v.job.Start(v.cluster) }, func() {
		v.startDebezium("initial")
		v.await(v.theirs, rows)
	})
}

func raceDelay(r *round) {
	v := newRivals(r)
	v.prepare(backlog{schema: tables})
	var ours, theirs []float64
	turns := []func(){
		func() {
			v.job.Do("resume")
			ours = v.sampleDelay(v.ours)
			v.job.Do("pause")
		},
		func() {
			v.setDebezium("resume")
			theirs = v.sampleDelay(v.theirs)
			v.setDebezium("stop")
			v.awaitSlot("f")
		},
	}
	turns[r.number%2]()
	turns[1-r.number%2]()
	for _, p := range []int{50, 99} {
		r.record(fmt.Sprintf("Baton p%d, ms", p), percentile(ours, p))
		r.record(fmt.Sprintf("Debezium p%d, ms", p), percentile(theirs, p))
	}
	r.recordMemory(v.cluster.Readers[0])
	v.job.Do("resume")
	v.job.RequireEqual()
}

// lastID returns the highest key in the next records that a consumer gets, or zero.
func (r *round) lastID(consumer *kgo.Client) (id int) {
	ctx, cancel := context.WithTimeout(r.Context(), rig.Patience)
	defer cancel()
	records := consumer.PollFetches(ctx).Records()
	rig.Must(r, ctx.Err())
	if len(records) > 0 {
		id = int(r.parse(strings.Trim(string(rig.Payload(records[len(records)-1].Key)), `{"id:}`)))
	}
	return id
}

func (r *round) awaitID(consumer *kgo.Client, id int) {
	for seen := 0; seen < id; {
		seen = r.lastID(consumer)
	}
}

// sampleDelay is sampleLag for a consumer of the topic of table t.
func (v *rivals) sampleDelay(topics *rig.Kafka) []float64 {
	consumer := topics.Consumer(v, kgo.ConsumeTopics(topics.Prefix+".public.t"))
	defer consumer.Close()
	writer := rig.Connect(v, v.job.Source)
	base := int(v.parse(rig.Format(writer.Exec("INSERT INTO t SELECT coalesce(max(id), 0) + 1 FROM t RETURNING id"))))
	v.awaitID(consumer, base)
	return sampleInserts(v.round, writer, base, func() int { return v.lastID(consumer) })
}

func kafkaHandoff(r *round) {
	job, _ := kafkaJob(r)
	topics := job.Sink.(*rig.Kafka)
	job.Source.Exec(r, doneTable)
	counters := rig.StartCounters(r, job, 10_000)
	cluster := rig.NewCluster(r, rig.Options{Readers: 2})
	job.Start(cluster)
	source, consumer := rig.Connect(r, job.Source), topics.Consumer(r, kgo.ConsumeTopics(topics.Prefix+".public.done"))
	for marker := 1; marker <= r.scaled(200); marker++ {
		counters.Advance(10)
		// The marker is written after the old owner has stopped, so only its successor can deliver it.
		r.record("after baton reschedule, s", seconds(func() {
			job.Do("reschedule")
			source.Exec(fmt.Sprintf("INSERT INTO done VALUES (%d)", marker))
			r.awaitID(consumer, marker)
		}))
	}
	requireOrderly(r, job)
	for _, reader := range cluster.Readers {
		r.recordMemory(reader)
	}
	r.record("transactions, each seen once", float64(counters.RequireExactlyOnce()))
}
