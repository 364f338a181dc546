package rig

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Counters is a workload in which any event that a topic loses, repeats or reorders stays visible. Each
// transaction adds one to a counter, and writes a row to a journal that has no key.
type Counters struct {
	*Load
	job *Job
}

// StartCounters makes so many counters at the job's source, and begins to write. The sink must be Kafka.
func StartCounters(t T, job *Job, counters int) *Counters {
	t.Helper()
	rows := make([]string, counters)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%d, 0)", i)
	}
	job.Source.Exec(t, "CREATE TABLE counters(id int PRIMARY KEY, n int); CREATE TABLE journal(n int); INSERT INTO counters VALUES "+strings.Join(rows, ","))
	if source, ok := job.Source.(Postgres); ok {
		source.Exec(t, "ALTER TABLE journal REPLICA IDENTITY FULL; ANALYZE")
	}
	job.Grant()
	random, written := rand.New(rand.NewPCG(1, 1)), 0
	return &Counters{job: job, Load: StartLoad(t, job.Source, 2*time.Millisecond, func() string {
		written++
		return fmt.Sprintf("BEGIN; UPDATE counters SET n = n + 1 WHERE id = %d; INSERT INTO journal VALUES (%d); COMMIT", random.IntN(counters), written)
	})}
}

// RequireExactlyOnce stops the load, and requires that the topics end at the source's tables, and that every
// update of a counter is the next after the event before it. It returns the number of transactions.
func (c *Counters) RequireExactlyOnce() int64 {
	t, topics := c.t, c.job.Sink.(*Kafka)
	t.Helper()
	transactions := c.Stop()
	c.job.RequireEqual()
	last, updates := map[string]int{}, 0
	schema := c.job.Source.Tables(t)[0].Schema
	topics.EachRecord(t, topics.Topic(Table{Schema: schema, Name: "counters"}), func(record *kgo.Record) {
		event := ReadEvent(t, record)
		if event.After == nil {
			return
		}
		id := Text(event.After["id"])
		n, err := strconv.Atoi(Text(event.After["n"]))
		Must(t, err)
		if event.Op == "u" {
			if updates++; n != last[id]+1 {
				t.Fatalf("counter %s goes from %d to %d at offset %d of partition %d", id, last[id], n, record.Offset, record.Partition)
			}
		} else if n < last[id] {
			t.Fatalf("a copy takes counter %s back from %d to %d", id, last[id], n)
		}
		last[id] = n
	})
	if updates == 0 {
		t.Fatalf("no update was streamed")
	}
	return transactions
}

// Disturb moves the job, kills its reader and freezes it, each so many times, with writes in between.
// The cluster needs two readers and a short lease.
func (c *Counters) Disturb(moves, kills, freezes int) {
	c.t.Helper()
	job := c.job
	for range moves {
		c.Advance(10)
		job.Do("reschedule")
	}
	for range kills {
		c.Advance(10)
		owner := job.Owner()
		owner.Restart()
		job.cluster.AwaitReader(owner)
		job.Wait()
	}
	for range freezes {
		c.Advance(10)
		owner, generation := job.Owner(), job.AwaitState("streaming").Generation
		owner.Freeze()
		job.AwaitSuccessor(generation)
		job.Wait()
		owner.Thaw()
		job.cluster.AwaitReader(owner)
	}
}
