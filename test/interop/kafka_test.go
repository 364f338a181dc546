package interop

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func TestKafkaGetsEachChangeOnceThroughFaults(t *testing.T) {
	broker := servers.NewKafka(t, servers.QuickJava)
	for _, engine := range []string{"postgresql", "mysql"} {
		t.Run(engine, func(t *testing.T) {
			job := rig.NewJob(t, rig.Source(t, engine), rig.NewKafka(t, broker.Addr, "partitions=3"))
			counters := rig.StartCounters(t, job, 5000)
			cluster := rig.NewCluster(t, rig.Options{Readers: 2, Lease: 3 * time.Second, SplitBytes: 16 << 10})
			job.Submit(cluster)
			job.AwaitState("copying")
			cluster.Readers[0].Restart()
			job.Wait()
			counters.Disturb(15, 4, 2)
			if engine == "postgresql" {
				broker.CrashAndRestart(t)
				job.Wait()
			}
			job.Do("resync")
			counters.Disturb(0, 1, 0)
			counters.RequireExactlyOnce()
			job.Do("verify")
			job.Drop()
		})
	}

	t.Run("transaction timeout", func(t *testing.T) {
		topics := rig.NewKafka(t, broker.Addr, "transaction.timeout=8s")
		job := rig.NewJob(t, rig.Source(t, "postgresql"), topics)
		job.Source.Exec(t, "CREATE TABLE t(id int PRIMARY KEY, n int)")
		cluster := rig.NewCluster(t, rig.Options{})
		job.Start(cluster)
		job.Source.Exec(t, "INSERT INTO t SELECT g, g FROM generate_series(1, 100000) g")
		topic := topics.Prefix + ".public.t"
		for begun := false; !begun; {
			ends, err := topics.Admin.ListEndOffsets(t.Context(), topic)
			rig.Must(t, err)
			begun = ends[topic][0].Offset > 0
		}
		cluster.Readers[0].Freeze()
		if events := topics.Events(t, topic); len(events) != 0 {
			t.Fatalf("the reader was frozen inside a transaction, yet a consumer sees %d of its events", len(events))
		}
		cluster.Readers[0].Thaw()
		job.RequireEqual()
	})

	t.Run("large record and deleted topic", func(t *testing.T) {
		topics := rig.NewKafka(t, broker.Addr, "")
		job := rig.NewJob(t, rig.Source(t, "postgresql"), topics)
		job.Source.Exec(t, "CREATE TABLE t(id int PRIMARY KEY, note text)")
		job.Start(rig.NewCluster(t, rig.Options{}))
		job.Source.Exec(t, "INSERT INTO t VALUES (42, repeat('x', 1500000))")
		job.RequireStop("public.t", `id="42"`, "max.message.bytes")
		topic, limit := topics.Prefix+".public.t", "3145728"
		_, err := topics.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: &limit}}, topic)
		rig.Must(t, err)
		job.Do("resume")
		job.RequireEqual()

		_, err = topics.Admin.DeleteTopic(t.Context(), topic)
		rig.Must(t, err)
		job.Source.Exec(t, "UPDATE t SET note = 'small'")
		job.RequireStop(topic, "deleted")
		job.Do("resync", "public.t")
		job.RequireEqual()
	})
}
