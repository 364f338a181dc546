package test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/baton-cdc/baton/test/fakedoris"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

const snapshotInTurn = oneSplitAtATime + "mode: snapshot\n"

const changingTables = `
	CREATE TABLE t(id int PRIMARY KEY, v int, email text UNIQUE, pad text);
	INSERT INTO t SELECT g, 0, 'e' || g, repeat('p', 200) FROM generate_series(1, 1000) g;
	CREATE TABLE keyless AS SELECT 1 AS n;
	CREATE TABLE parts(id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
	CREATE TABLE part1 PARTITION OF parts FOR VALUES FROM (0) TO (10);
	CREATE TABLE part2 PARTITION OF parts FOR VALUES FROM (10) TO (20);
	INSERT INTO parts VALUES (1, 0), (11, 0);
	CREATE SCHEMA aside;
	CREATE TABLE aside.part2 (LIKE parts INCLUDING ALL); INSERT INTO aside.part2 VALUES (11, 1);
	CREATE TABLE aside.replaced (LIKE parts INCLUDING ALL); INSERT INTO aside.replaced VALUES (1, 1), (11, 1);
	DO $$ DECLARE name text; BEGIN
		FOREACH name IN ARRAY '{emptied,frozen,readded,replaced,rewritten}'::text[] LOOP
			EXECUTE format('CREATE TABLE %I (LIKE parts INCLUDING ALL); INSERT INTO %1$I TABLE parts', name);
		END LOOP;
	END $$`

// Most of these write no row, or leave the count as it was.
const changesBetweenSplits = `
	UPDATE t SET v = 1 WHERE id = 1; DELETE FROM t WHERE id = 2; UPDATE t SET id = 0 WHERE id = 999; UPDATE t SET id = 2000 WHERE id = 3;
	UPDATE t SET email = 'freed' WHERE id = 5; UPDATE t SET email = 'e5' WHERE id = 1000;
	INSERT INTO keyless VALUES (1);
	DROP TABLE part2; ALTER TABLE parts ATTACH PARTITION aside.part2 FOR VALUES FROM (10) TO (20);
	DROP TABLE replaced; ALTER TABLE aside.replaced SET SCHEMA public;
	TRUNCATE emptied;
	UPDATE frozen SET v = 1 WHERE id = 1;
	ALTER TABLE readded DROP v, ADD v int DEFAULT 7;
	ALTER TABLE rewritten ALTER v TYPE int USING v + 5;
	GRANT SELECT ON replaced TO PUBLIC`

func TestSnapshotOfChangingTablesIsOneInstant(t *testing.T) {
	t.Parallel()
	// The test holds a transaction open, which other tests' slots would wait for.
	source := privatePostgres(t, nil).Server
	cluster := rig.NewCluster(t, rig.Options{SplitBytes: 64 << 10})
	for _, killed := range []bool{false, true} {
		t.Run(fmt.Sprint("killed=", killed), func(t *testing.T) {
			job := rig.NewJob(t, rig.NewPostgres(t, source), rig.Sink(t, "postgresql"))
			job.Source.Exec(t, changingTables)
			job.Options = snapshotInTurn + "tables: [public.*]"
			job.Grant()
			job.Source.Exec(t, "ALTER ROLE "+job.Source.Role()+" NOREPLICATION")
			// It begins before the first split, and its row is written by a subtransaction.
			early := begin(t, job.Source, "SAVEPOINT s; UPDATE t SET v = 2 WHERE id = 6; RELEASE s")
			gate, openSecond := gateTwice(t, job.Sink, "id = 1 AND v = 1") // only the repair writes this
			open := closeGate(t, job.Sink, gate)
			job.Submit(cluster)
			awaitBlocked(t, job.Sink)
			const untouched = "SELECT xmin FROM t WHERE id = 4"
			copied := rig.Format(job.Sink.Exec(t, untouched))
			early.Exec("COMMIT")
			job.Source.Exec(t, changesBetweenSplits)
			job.Source.Exec(t, "VACUUM FREEZE frozen")
			interruptBlocked(t, job.Sink)
			open()

			awaitSecondGate(t, job.Sink)
			const witness = "SELECT (SELECT count(*) FROM keyless), (SELECT count(*) FROM t), (SELECT sum(v) FROM frozen)"
			job.Source.Exec(t, "BEGIN; DELETE FROM t WHERE id = 7; INSERT INTO keyless VALUES (7); UPDATE frozen SET v = 1; COMMIT")
			if killed {
				job.Owner().Restart()
			}
			openSecond()
			job.Wait()
			if !killed { // the instant is before that transaction, which is undone here so that all else can be compared
				rig.Expect(t, job.Sink, witness, "2 | 999 | 1")
				job.Source.Exec(t, "INSERT INTO t VALUES (7, 0, 'e7', repeat('p', 200)); DELETE FROM keyless WHERE n = 7; UPDATE frozen SET v = 0 WHERE id = 11")
			}
			job.RequireEqual()
			requireSplits(t, job, "public", "t")
			rig.Expect(t, job.Sink, untouched, copied)
			rig.Expect(t, job.Sink, "SELECT count(*) FROM pg_index WHERE indrelid = 't'::regclass AND indisunique", "2")
			if made := job.Source.Belongings(t); len(made) > 0 {
				t.Errorf("the job made %q at the source", made)
			}
		})
	}
	t.Run("quiet", func(t *testing.T) {
		job := rig.NewJob(t, rig.NewPostgres(t, source), rig.Sink(t, "postgresql"))
		job.Source.Exec(t, changingTables)
		job.Options = "mode: snapshot"
		job.Submit(cluster)
		job.RequireEqual()
		requireSplits(t, job, "public", "t")
	})
}

func TestSnapshotFindsDeletedKeysInOtherEngines(t *testing.T) {
	t.Parallel()
	source := privatePostgres(t, nil).Server
	for _, engine := range []string{"mysql", "doris"} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			job := rig.NewJob(t, rig.NewPostgres(t, source), rig.Sink(t, engine))
			job.Source.Exec(t, `
				CREATE TABLE t(id int, flag bool, at timestamptz, price numeric(6, 2), name varchar(9), v int, PRIMARY KEY(id, flag, at, price, name));
				INSERT INTO t SELECT g, g % 2 = 0, '2024-02-29 13:05:09+00'::timestamptz + g * interval '0.25 s', g / 2.0, 'it''s ' || g, 0 FROM generate_series(1, 2000) g;
				CREATE TABLE z(id int PRIMARY KEY)`)
			cluster := rig.NewCluster(t, rig.Options{SplitBytes: 64 << 10})
			job.Options = snapshotInTurn + "copy_rows_per_second: 1"
			job.Submit(cluster)
			job.AwaitState("copying")
			locker := begin(t, job.Source, "LOCK z")
			job.Options = snapshotInTurn
			job.Submit(cluster)
			awaitBlocked(t, job.Source)
			locker.Exec("DELETE FROM t WHERE id <= 8; UPDATE t SET v = 1 WHERE id = 9; UPDATE t SET id = 0 WHERE id = 2000; COMMIT")
			job.Wait()
			if result := job.Try("verify", job.File()); result.Code != 0 {
				t.Errorf("baton verify: %v", result)
			}
			requireSplits(t, job, "public", "t")
		})
	}
}

// With no log, nothing would tell that a row of the first attempt has since been deleted.
func TestSnapshotStartsOverInDoris(t *testing.T) {
	t.Parallel()
	job, doris := dorisJob(t, "postgresql")
	job.Source.Exec(t, "INSERT INTO a VALUES (1, 1)")
	job.Options = "mode: snapshot"
	restarted, done := context.WithCancel(t.Context())
	defer done()
	reached := make(chan struct{}, 1)
	atStep(doris, fakedoris.BeforeLoad, 1, func() fakedoris.Fault {
		reached <- struct{}{}
		<-restarted.Done()
		return fakedoris.Fault{HangUp: true}
	})
	job.Submit(rig.NewCluster(t, rig.Options{}))
	job.AwaitStatus("the first load", func(rig.Status) bool { return len(reached) > 0 })
	job.Sink.Exec(t, "INSERT INTO a VALUES (2, 2)")
	job.Owner().Restart()
	done()
	job.RequireEqual()
}

func TestSnapshotOfMySQLIsOneInstant(t *testing.T) {
	t.Parallel()
	job, schema := cascadingJob(t, "mysql", "mode: snapshot", "id = 500", rig.Sink(t, "postgresql"), rig.NewCluster(t, rig.Options{SplitBytes: 35_000}))
	requireEqualButOutside(t, job, schema)
	job.AwaitState("completed")
	requireSplits(t, job, schema, "t", "early")
	job.AwaitNoSessions()
}

func TestSnapshotThatStopsIsNotToldToResync(t *testing.T) {
	t.Parallel()
	job := rig.NewJob(t, rig.Source(t, "mysql"), rig.Sink(t, "postgresql"))
	job.Source.Exec(t, "CREATE TABLE t(id int PRIMARY KEY, v varchar(9) CHARSET cp1250); SET sql_mode = ''; INSERT INTO t VALUES (1, _cp1250 x'81')")
	job.Options = "mode: snapshot"
	job.Submit(rig.NewCluster(t, rig.Options{}))
	job.RequireStop("cannot be carried", "baton drop")
	if message := job.Status().Error; strings.Contains(message, "resync") {
		t.Errorf("a snapshot takes no resync, but its error is: %s", message)
	}
}

func TestSnapshotOfMySQLNeedsNoLog(t *testing.T) {
	t.Parallel()
	job := rig.NewJob(t, rig.Source(t, "mariadb"), rig.Sink(t, "postgresql"))
	job.Source.Exec(t, cascadingTables)
	job.Grant()
	job.Source.Exec(t, "REVOKE REPLICATION SLAVE, REPLICATION CLIENT ON *.* FROM "+job.Source.Role())
	job.Options = "mode: snapshot"
	job.Submit(rig.NewCluster(t, rig.Options{SplitBytes: 35_000}))
	job.RequireEqual()
	requireSplits(t, job, rig.Format(job.Source.Exec(t, "SELECT DATABASE()")), "t", "early")
}

// Each transaction moves a row to a new key, swaps two unique values and counts itself in a table without a key.
func TestSnapshotOfAStandbyUnderLoad(t *testing.T) {
	t.Parallel()
	primary := privatePostgres(t, nil)
	primary.Exec(t, `CREATE TABLE t(id int PRIMARY KEY, moves int, seat int UNIQUE, pad text); CREATE TABLE journal(n int);
		INSERT INTO t SELECT g, 0, g, repeat('p', 200) FROM generate_series(1, 2000) g`)
	job := rig.NewJob(t, primary, rig.Sink(t, "postgresql"))
	job.Sink.Exec(t, "CREATE TABLE t(id int PRIMARY KEY, moves int, seat int UNIQUE, pad text)")
	job.Grant()
	standby := servers.New(t, servers.Config{Engine: servers.PostgreSQL, Primary: primary.Server, Settings: map[string]string{"hot_standby_feedback": "on"}})
	job.SourceAddr, job.Options = standby.Addr, snapshotInTurn+"copy_rows_per_second: 3000"
	random := rand.New(rand.NewPCG(*seed, 0))
	load := rig.StartLoad(t, primary, 2*time.Millisecond, func() string {
		return fmt.Sprintf(`BEGIN; UPDATE t SET seat = 0, id = -id, moves = moves + 1 WHERE seat = %d;
			UPDATE t SET seat = %[1]d WHERE seat = %d; UPDATE t SET seat = %[2]d WHERE seat = 0; INSERT INTO journal VALUES (1); COMMIT`,
			1+random.IntN(1000), 1001+random.IntN(1000))
	})
	job.Start(rig.NewCluster(t, rig.Options{SplitBytes: 64 << 10}))
	load.Stop()
	rig.Expect(t, job.Sink, "SELECT count(*), sum(abs(id)), sum(seat), sum(moves) > 0, sum(moves) - (SELECT count(*) FROM journal) FROM t",
		"2000 | 2001000 | 2001000 | t | 0")
	requireSplits(t, job, "public", "t")
}
