package main

import (
	"fmt"
	"maps"
	"net/http"
	"os"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func init() {
	workloads["oltp-debezium"] = workload{about: "the oltp backlog into PostgreSQL, beside Debezium, a broker and Debezium's JDBC sink", round: raceJDBCSink}
}

// jdbcTuning is large fetches and batches, one statement for many rows, and only the last change of a key in each batch.
var jdbcTuning = map[string]string{
	"batch.size": "10000", "use.reduction.buffer": "true",
	"consumer.override.max.poll.records": "10000", "consumer.override.max.partition.fetch.bytes": "16777216",
	"consumer.override.metadata.max.age.ms": "1000", // to notice new topics
}

func raceJDBCSink(r *round) {
	const prefix, connector = "debezium", "/connectors/debezium"
	b, job, sink := oltpBacklog(r), postgresJob(r, nil), postgresSink(r)
	source := job.Source.(rig.Postgres)
	// The seed is the same wherever it is made, which spares Debezium a snapshot.
	for _, db := range []rig.Postgres{source, sink} {
		db.Exec(r, b.schema+"; "+b.seed)
		settle(r, db)
	}
	r.catchUp(job)

	broker := servers.NewKafka(r, servers.TunedJava)
	connect := servers.NewConnect(r, broker, servers.TunedJava, nil)
	reading := servers.DebeziumFor(source.Database, broker, prefix)
	maps.Copy(reading, debeziumTuning)
	reading["snapshot.mode"], reading["tombstones.on.delete"] = "no_data", "false"
	connect.Do(r, http.MethodPut, connector+"/config", reading)
	connect.Do(r, http.MethodPut, "/connectors/jdbc/config", jdbcSink(sink, prefix))
	awaitSlot := func(active string) {
		rig.Await(r, source, "SELECT active FROM pg_replication_slots WHERE slot_name = '"+prefix+"' AND confirmed_flush_lsn IS NOT NULL", active)
	}
	awaitSlot("t")

	// Topics do not keep each other's order, so a last row of t marks the end of a backlog.
	write := func(b backlog, marker int) (arrived string) {
		b.write(r, source, 1)
		source.Exec(r, fmt.Sprintf("INSERT INTO t VALUES (%d)", marker))
		return fmt.Sprint("SELECT 1 FROM t WHERE id = ", marker)
	}
	// Both get a smaller backlog first, so that Debezium is not timed while Java compiles it.
	warmUp := b
	warmUp.transactions = r.scaled(20_000)
	arrived := write(warmUp, -1)
	rig.Eventually(r, func() error {
		connect.RequireHealthy(r)
		return rig.Mentions(rig.Format(sink.Exec(r, arrived)), "1")
	})
	connect.Do(r, http.MethodPut, connector+"/stop", nil)
	awaitSlot("f")
	r.catchUp(job)
	settle(r, job.Sink)
	settle(r, sink)

	arrived = write(b, -2)
	watcher := rig.Connect(r, sink)
	r.race("oltp-debezium", job, peer{name: "Debezium", sink: sink, daemons: []int{broker.Pid(), connect.Pid()}, run: func() *os.ProcessState {
		connect.Do(r, http.MethodPut, connector+"/resume", nil)
		r.poll(watcher, arrived)
		return nil
	}})
	rig.Await(r, sink, "SELECT count(*) FROM done", "2")
	rig.Must(r, rig.Compare(r, source, job.Sink))
	rig.Must(r, rig.Compare(r, source, sink))
}

func jdbcSink(sink rig.Postgres, prefix string) map[string]string {
	config := map[string]string{
		"connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector", "topics.regex": prefix + `\.public\..*`,
		"connection.url":      fmt.Sprintf("jdbc:postgresql://%s/%s?reWriteBatchedInserts=true", sink.Addr(), sink.Name),
		"connection.username": "postgres", "connection.password": "",
		"insert.mode": "upsert", "primary.key.mode": "record_key", "delete.enabled": "true",
		"collection.name.format": "${source.table}", "consumer.override.isolation.level": "read_committed",
	}
	maps.Copy(config, jdbcTuning)
	return config
}
