package test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func TestSinkNeverShowsHalfATransaction(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, `CREATE TABLE checking(id int PRIMARY KEY, balance int, pad text); CREATE TABLE savings(LIKE checking INCLUDING ALL);
		INSERT INTO checking SELECT g, 0 FROM generate_series(1, 100) g; INSERT INTO savings SELECT * FROM checking`)
	job.Start(rig.NewCluster(t, rig.Options{Readers: 2}))
	random := rand.New(rand.NewPCG(1, 1))
	writer := rig.StartLoad(t, job.Source, time.Millisecond, func() string {
		return fmt.Sprintf("UPDATE checking SET balance = balance - %d WHERE id = %d; UPDATE savings SET balance = balance + %[1]d WHERE id = %[2]d",
			random.IntN(1000), 1+random.IntN(100))
	})
	// A division by zero fails the load.
	auditor := rig.StartLoad(t, job.Sink, time.Millisecond, func() string {
		return "SELECT 1 / ((SELECT sum(balance) FROM checking) + (SELECT sum(balance) FROM savings) = 0)::int"
	})
	writer.Advance(200)
	job.Do("reschedule")
	writer.Advance(200)
	writer.Stop()

	// This one is larger than a batch, and TRUNCATE could show an old snapshot an empty table.
	job.Source.Exec(t, `UPDATE checking SET balance = balance - 7 WHERE id = 1;
		INSERT INTO savings SELECT g, 0, repeat('p', 100000) FROM generate_series(101, 700) g;
		UPDATE savings SET balance = balance + 7 WHERE id = 1`)
	job.Source.Exec(t, "TRUNCATE checking, savings; INSERT INTO checking VALUES (1, -5); INSERT INTO savings VALUES (1, 5)")
	job.RequireEqual()
	auditor.Advance(1)
	auditor.Stop()
}

func TestServerRestarts(t *testing.T) {
	t.Parallel()
	source, sink := privatePostgres(t, nil), privatePostgres(t, nil)
	job := rig.NewJob(t, source, sink)
	source.Exec(t, "CREATE TABLE log(n int); ALTER TABLE log REPLICA IDENTITY FULL")
	job.Run(rig.Options{})
	job.AwaitState("streaming")
	for _, server := range []*servers.Server{source.Server, sink.Server} {
		for _, stop := range []func(){func() { server.Stop(t) }, server.Crash} {
			source.Exec(t, "INSERT INTO log SELECT generate_series(1, 1000)")
			stop()
			job.AwaitStatus("an error", func(s rig.Status) bool { return s.Error != "" })
			server.Restart(t)
			source.Exec(t, "INSERT INTO log VALUES (0)")
			job.RequireEqual()
		}
	}
	rig.Expect(t, sink, "SELECT count(*) FROM log", "4004")
	job.AwaitStatus("the error to clear", func(s rig.Status) bool { return s.Error == "" })
}

func TestSlotInvalidatedWhileStopped(t *testing.T) {
	t.Parallel()
	job := rig.NewJob(t, privatePostgres(t, map[string]string{"max_slot_wal_keep_size": "1MB"}), rig.Sink(t, "postgresql"))
	job.Source.Exec(t, oneRow)
	job.Start(rig.NewCluster(t, rig.Options{}))
	job.Do("pause")
	rig.Await(t, job.Source, "UPDATE t SET v = v + 1; SELECT pg_switch_wal(); CHECKPOINT; SELECT wal_status FROM pg_replication_slots", "lost")
	job.Do("resume")
	job.RequireStop("slot", "max_slot_wal_keep_size")
	job.Drop()
}

func TestStalledSinkDoesNotTimeTheSourceOut(t *testing.T) {
	t.Parallel()
	const senderTimeout = 3 * time.Second
	job := postgresJob(t, "CREATE TABLE t(id int PRIMARY KEY, pad text)")
	job.Source.Exec(t, fmt.Sprintf("ALTER ROLE %s SET wal_sender_timeout = %d", job.Source.Role(), senderTimeout.Milliseconds()))
	job.Start(rig.NewCluster(t, rig.Options{}))
	before := job.Status()

	locker := begin(t, job.Sink, "LOCK t IN SHARE MODE")
	job.Source.Exec(t, "INSERT INTO t SELECT g, repeat('p', 100000) FROM generate_series(1, 1500) g")
	// The source has more to send than the reader will take.
	rig.Await(t, job.Source, "SELECT wait_event FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'walsender'", "WalSenderWriteData")
	awaitBlocked(t, job.Sink)
	rig.Sleep(t, 2*senderTimeout)
	locker.Exec("COMMIT")

	job.Wait()
	rig.Expect(t, job.Sink, "SELECT count(*), sum(length(pad)) FROM t", "1500 | 150000000")
	if job.Status().Generation != before.Generation {
		t.Errorf("the stream was restarted: %+v", job.Tasks())
	}
}

func TestSourceEncodings(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, rig.Options{})
	jobIn := func(t *testing.T, encoding string) *rig.Job {
		return rig.NewJob(t, recode(t, rig.Source(t, "postgresql"), encoding), rig.Sink(t, "postgresql"))
	}
	t.Run("converted", func(t *testing.T) {
		job := jobIn(t, "WIN1251")
		job.Source.Exec(t, "CREATE TABLE слова(слово text PRIMARY KEY); INSERT INTO слова VALUES ('копия'), ('до')")
		job.Start(cluster)
		job.Source.Exec(t, "UPDATE слова SET слово = 'поток' WHERE слово = 'до'")
		job.RequireEqual()
		rig.Expect(t, job.Sink, "SELECT * FROM слова ORDER BY 1", "копия\nпоток")
		job.Drop()
	})
	t.Run("bytes that are not text", func(t *testing.T) {
		job := jobIn(t, "SQL_ASCII")
		job.Source.Exec(t, "CREATE TABLE words(id int PRIMARY KEY, word text)")
		job.Start(cluster)
		job.Source.Exec(t, `INSERT INTO words VALUES (1, E'caf\351')`)
		job.RequireStop("0xe9")
		rig.Expect(t, job.Sink, "SELECT count(*) FROM words", "0")
	})
}
