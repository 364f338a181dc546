package test

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/baton-cdc/baton/test/rig"
)

func kafkaJob(t *testing.T, engine, parameters string) (*rig.Job, *rig.Kafka) {
	t.Helper()
	topics := rig.NewKafka(t, rig.FakeKafka(t).ListenAddrs()[0], parameters)
	return rig.NewJob(t, rig.Source(t, engine), topics), topics
}

func requireTopicVerdict(t *testing.T, job *rig.Job, code int, phrases ...string) {
	t.Helper()
	if result := job.Try("verify", job.File()); result.Code != code || rig.Mentions(result.Stdout, phrases...) != nil {
		t.Fatalf("want exit status %d and %q from baton verify, got %v", code, phrases, result)
	}
}

func TestKafkaGetsEachChangeOnce(t *testing.T) {
	t.Parallel()
	for _, engine := range []string{"postgresql", "mysql"} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			freezes := 0
			if *full {
				freezes = 2
			} else if engine == "mysql" {
				onlyInFullRun(t)
			}
			job, _ := kafkaJob(t, engine, "partitions=3&format=json-schemaless")
			counters := rig.StartCounters(t, job, 1000)
			options := rig.Options{Readers: 2, SplitBytes: 16 << 10}
			if freezes > 0 {
				options.Lease = 3 * time.Second
			}
			job.Start(rig.NewCluster(t, options))
			counters.Disturb(2, 1, freezes)
			job.Do("resync")
			job.Wait()
			counters.Advance(10)
			counters.RequireExactlyOnce()
			requireTopicVerdict(t, job, 0, "Equal")
			job.Drop()
		})
	}
}

// describeEvents gives each event as its operation and its rows' values of a column, with - for a tombstone.
func describeEvents(events []rig.Event, column string) string {
	var lines []string
	for _, e := range events {
		lines = append(lines, strings.Join(strings.Fields((e.Op + "-")[:1]+" "+string(e.Before[column])+" "+string(e.After[column])), " "))
	}
	return strings.Join(lines, ", ")
}

func TestKafkaGetsWhatPostgreSQLLogged(t *testing.T) {
	t.Parallel()
	job, topics := kafkaJob(t, "postgresql", "")
	job.Source.Exec(t, `CREATE TABLE docs(id int PRIMARY KEY, n int, body text); ALTER TABLE docs ALTER body SET STORAGE EXTERNAL;
		CREATE TABLE whole(id int PRIMARY KEY, n int); ALTER TABLE whole REPLICA IDENTITY FULL;
		INSERT INTO docs VALUES (1, 0, repeat('x', 3000)), (2, 0, repeat('y', 3000)); INSERT INTO whole VALUES (1, 0)`)
	cluster := rig.NewCluster(t, rig.Options{})
	job.Start(cluster)
	job.Do("pause")
	job.Source.Exec(t, `UPDATE docs SET n = 1 WHERE id = 1; UPDATE docs SET id = 3 WHERE id = 1; UPDATE docs SET id = 4 WHERE id = 2; DELETE FROM docs WHERE id = 4;
		UPDATE whole SET n = 1; UPDATE whole SET n = 1; TRUNCATE whole; INSERT INTO whole VALUES (1, 2)`)
	job.Do("resume")
	job.Wait()
	job.Source.Exec(t, "ALTER TABLE whole ADD flag boolean NOT NULL DEFAULT true; INSERT INTO whole VALUES (2, 3, false)")
	job.Wait()

	docs := topics.Events(t, topics.Prefix+".public.docs")
	if got, want := describeEvents(docs, "id"), "r 1, r 2, u 1, d 1, -, c 3, d 2, -, c 4, d 4, -"; got != want {
		t.Fatalf("docs has the events %s, want %s", got, want)
	}
	for _, i := range []int{2, 5, 8} {
		if body := rig.Text(docs[i].After["body"]); body != "__debezium_unavailable_value" {
			t.Errorf("event %d has the body %.40q, which the log lacks", i, body)
		}
	}
	if got, want := describeEvents(topics.Events(t, topics.Prefix+".public.whole"), "n"), "r 0, u 0 1, u 1 1, d 1, -, t, c 2, c 3"; got != want {
		t.Fatalf("whole has the events %s, want %s", got, want)
	}
	requireTopicVerdict(t, job, 0, "Equal")

	tombstone := &kgo.Record{Topic: docs[5].Topic, Key: docs[5].Key}
	rig.Must(t, topics.Consumer(t).ProduceSync(t.Context(), tombstone).FirstErr())
	requireTopicVerdict(t, job, 1, "public.docs", "3")

	_, err := topics.Admin.DeleteTopic(t.Context(), tombstone.Topic)
	rig.Must(t, err)
	job.Source.Exec(t, "UPDATE docs SET n = 2")
	job.RequireStop(tombstone.Topic, "deleted", "baton resync "+job.Name+" public.docs")
	job.Do("resync", "public.docs")
	job.Wait()
	requireTopicVerdict(t, job, 0, "Equal")
}

func TestKafkaGetsMySQLsOldRowsAndIsAdopted(t *testing.T) {
	t.Parallel()
	job, topics := kafkaJob(t, "mysql", "compact=true")
	job.Source.Exec(t, "CREATE TABLE t(id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 0)")
	lost := rig.NewCluster(t, rig.Options{})
	job.Start(lost)
	job.Source.Exec(t, "UPDATE t SET n = id")
	job.Wait()
	lost.Coordinator.Kill()
	lost.Readers[0].Kill()
	job.Source.Exec(t, "DELETE FROM t WHERE id = 2; TRUNCATE t; INSERT INTO t VALUES (3, 3)")

	if result := job.Apply(rig.NewCluster(t, rig.Options{})); result.Code == 0 || rig.Mentions(result.String(), "belongs to the job", "baton adopt") != nil {
		t.Fatalf("a new job was not refused the topic: %v", result)
	}
	if result := job.Try("adopt", job.File()); result.Code != 0 {
		t.Fatalf("baton adopt: %v", result)
	}
	job.RequireEqual()
	events := topics.Events(t, topics.Topic(job.Source.Tables(t)[0]))
	if got, want := describeEvents(events, "n"), "r 0, r 0, u 0 1, u 0 2, d 2, -, d 1, -, c 3"; got != want {
		t.Fatalf("the topic has the events %s, want %s", got, want)
	}
	if first, second := events[2].Source, events[3].Source; string(first["pos"]) != string(second["pos"]) || string(second["row"]) != "1" {
		t.Fatalf("the rows of one statement are at %s and %s", first, second)
	}
	job.Drop()
}

func TestKafkaInTheRestOfAJobsLife(t *testing.T) {
	t.Parallel()
	onlyInFullRun(t)
	cluster := rig.NewCluster(t, rig.Options{})
	start := func(t *testing.T, engine, options string) (*rig.Job, *rig.Kafka) {
		job, topics := kafkaJob(t, engine, "partitions=2")
		job.Options = options
		job.Source.Exec(t, "CREATE TABLE t(id int PRIMARY KEY, note varchar(99)); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
		job.Start(cluster)
		return job, topics
	}
	for _, engine := range []string{"postgresql", "mysql"} {
		t.Run("snapshot twice from "+engine, func(t *testing.T) {
			t.Parallel()
			job, _ := start(t, engine, "mode: snapshot")
			job.Drop()
			job.Source.Exec(t, "DELETE FROM t WHERE id = 1")
			job.Start(cluster)
			job.RequireEqual()
			requireTopicVerdict(t, job, 0, "Equal")
		})
	}
	t.Run("renamed and widened", func(t *testing.T) {
		t.Parallel()
		job, _ := start(t, "postgresql", "")
		job.Source.Exec(t, "ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (3, 'c')")
		job.RequireEqual()
		job.Source.Exec(t, "ALTER TABLE u ALTER id TYPE bigint; DELETE FROM u WHERE id = 1")
		job.RequireEqual()
		requireTopicVerdict(t, job, 0, "Equal")
	})
	t.Run("masked", func(t *testing.T) {
		t.Parallel()
		job, topics := start(t, "postgresql", "columns: {public.t.note: {mask: redact, rename: remark}}")
		job.Source.Exec(t, "UPDATE t SET note = 'private'")
		job.Wait()
		for _, event := range topics.Events(t, topics.Prefix+".public.t") {
			if strings.Contains(string(event.Value), "private") || event.After["remark"] == nil {
				t.Fatalf("the event is %s", rig.Payload(event.Value))
			}
		}
		requireTopicVerdict(t, job, 0, "Equal")
	})
	t.Run("ledger deleted", func(t *testing.T) {
		t.Parallel()
		job, topics := start(t, "postgresql", "")
		_, err := topics.Admin.DeleteTopic(t.Context(), "_baton."+topics.Prefix)
		rig.Must(t, err)
		job.Source.Exec(t, "DELETE FROM t WHERE id = 1")
		job.RequireStop("no record of it", "baton resync")
		job.Do("resync")
		job.RequireEqual()
	})
}
