package mysqlsource_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

const idTable = "CREATE TABLE t(id int PRIMARY KEY)"

func ignore(change.Change) {}

// numbered selects n from 1 to count, at most 900.
func numbered(count int, columns string) string {
	return fmt.Sprintf("WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < %d) SELECT %s FROM s", count, columns)
}

// purge removes all but the newest file, which a server does only once it has no more use for them.
func (f *fixture) purge() {
	rig.Eventually(f.t, func() error {
		files := f.exec("SHOW BINARY LOGS")
		if len(files) == 1 {
			return nil
		}
		f.exec("PURGE BINARY LOGS TO '" + files[len(files)-1][0] + "'")
		return fmt.Errorf("the log still has %d files", len(files))
	})
}

func TestPurgedLogStopsTheJob(t *testing.T) {
	onEveryKindOfLog(t, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, idTable).start()
		f.exec("INSERT INTO t VALUES (1); FLUSH BINARY LOGS; INSERT INTO t VALUES (2)")
		f.purge()
		_, err := f.follow()
		expectStop(t, err, "purged", "binlog_expire_logs_seconds")
	})
}

func TestIdleJobMovesAcrossRotation(t *testing.T) {
	onEveryKindOfLog(t, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, idTable).start()
		f.exec("FLUSH BINARY LOGS; FLUSH BINARY LOGS")
		expect(t, f.inserted(), "")
		rig.Must(t, f.source().Evict(t.Context(), f.id))
		f.purge()
		f.exec("INSERT INTO t VALUES (1)")
		expect(t, f.inserted(), "1")
	})
}

func TestServerRestart(t *testing.T) {
	onEach(t, []servers.Config{withFiles, mariaDB}, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, idTable).start()
		f.exec("INSERT INTO t VALUES (1)")
		f.Server.Restart(t)
		f.exec("INSERT INTO t VALUES (2)")
		expect(t, f.inserted(), "1\n2")
	})
}

func TestAnotherServerIsRefused(t *testing.T) {
	byFile, byGTID := newFixture(t, withFiles, idTable).start(), newFixture(t, withGTIDs, idTable).start()
	byFile.checkpoint, byGTID.checkpoint = byGTID.checkpoint, byFile.checkpoint
	for _, f := range []*fixture{byFile, byGTID} {
		_, err := f.follow()
		expectStop(t, err, "another server")
	}
}

func TestTaggedGTIDs(t *testing.T) {
	f := newFixture(t, withGTIDs, idTable).start()
	next, want := "AUTOMATIC:nightly", ":nightly:1"
	if strings.HasPrefix(f.exec("SELECT VERSION()")[0][0], "8.0.") { // it has no tags, but can log for another server
		want = "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa:7"
		next = want
	}
	f.exec("SET gtid_next = '" + next + "'; INSERT INTO t VALUES (1)")
	if expect(t, f.inserted(), "1"); !strings.Contains(f.checkpoint.Position.String(), want) {
		t.Errorf("the position is %s", f.checkpoint.Position)
	}
	f.exec("FLUSH BINARY LOGS; INSERT INTO t VALUES (2)")
	expect(t, f.inserted(), "2")
}

// awaitArrival requires a new generation to say that it has found the checkpoint, with nothing new to read.
func (f *fixture) awaitArrival() {
	log, err := f.follow()
	rig.Must(f.t, err)
	defer log.Close()
	ctx, cancel := context.WithTimeout(f.t.Context(), rig.Patience)
	defer cancel()
	f.onArrival = cancel
	if err := log.Read(ctx, source.ReadOptions{}, receiver{f, nil, ignore}); !errors.Is(err, context.Canceled) {
		f.t.Fatalf("the read never arrived: %v", err)
	}
}

func TestXA(t *testing.T) {
	onEveryKindOfLog(t, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, idTable).start()
		prepare := func(xid string, id int) *rig.Session {
			session := rig.Connect(t, f)
			session.Exec(fmt.Sprintf("XA START %[1]s; INSERT INTO t VALUES (%[2]d); XA END %[1]s; XA PREPARE %[1]s", xid, id))
			return session
		}
		prepare("'a'", 1).Exec("XA ROLLBACK 'a'")
		b := prepare("'b', X'FF', 7", 2)
		f.exec("INSERT INTO t VALUES (3); FLUSH BINARY LOGS")
		c := prepare("'a'", 4)
		expect(t, f.inserted(), "3")
		f.awaitArrival()
		f.exec("XA START 'd'; INSERT INTO t VALUES (5); XA END 'd'; XA COMMIT 'd' ONE PHASE")
		expect(t, f.inserted(), "5")
		b.Exec("XA COMMIT 'b', X'FF', 7")
		expect(t, f.inserted(), "2")
		c.Exec("XA COMMIT 'a'")
		if expect(t, f.inserted(), "4"); bytes.Contains(f.checkpoint.SourceState, []byte("reread")) {
			t.Errorf("nothing is prepared, but the source state is %s", f.checkpoint.SourceState)
		}
	})
}

func TestStartWaitsForPreparedXA(t *testing.T) {
	onBothEngines(t, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, idTable)
		session := rig.Connect(t, f)
		session.Exec("XA START 'b'; INSERT INTO t VALUES (2); XA END 'b'; XA PREPARE 'b'")
		rig.Must(t, rig.Mentions(fmt.Sprint(f.inspect()), "prepared XA"))
		pinned := make(chan error, 1)
		go func() { pinned <- f.pin(t.Context()) }()
		select {
		case err := <-pinned:
			t.Errorf("the start did not wait: %v", err)
			pinned <- err
		case <-time.After(500 * time.Millisecond):
		}
		awaited, err := f.source().Awaited(t.Context(), task.ID{})
		rig.Must(t, err)
		rig.Must(t, rig.Mentions(awaited, `XA transactions ["b"]`))
		session.Exec("XA COMMIT 'b'")
		rig.Must(t, <-pinned)
		expect(t, f.copy(0), "2")
		expect(t, f.inserted(), "")
	})
}

func TestUnseenXAStopsTheJob(t *testing.T) {
	f := newFixture(t, withGTIDs, idTable)
	session := rig.Connect(t, f)
	session.Exec("REVOKE XA_RECOVER_ADMIN ON *.* FROM " + f.Role() + "; XA START 'b'; INSERT INTO t VALUES (2); XA END 'b'; XA PREPARE 'b'")
	f.start()
	session.Exec("XA COMMIT 'b'")
	expectStop(t, f.catchUp(ignore), "XA_RECOVER_ADMIN")
}

func TestXAThatWasPreparedAtTheCheckpointIsPendingOnceCommitted(t *testing.T) {
	f := newFixture(t, withGTIDs, idTable).start()
	session := rig.Connect(t, f)
	session.Exec("XA START 'o'; INSERT INTO t VALUES (2); XA END 'o'; XA PREPARE 'o'")
	f.exec("INSERT INTO t VALUES (3)")
	expect(t, f.inserted(), "3")
	session.Exec("XA COMMIT 'o'")
	head, err := f.source().Head(t.Context(), f.id, f.checkpoint.Position)
	rig.Must(t, err)
	pending, err := f.source().Pending(t.Context(), f.id, f.id.Job, f.tables, f.checkpoint.Position, head)
	if err != nil || !pending {
		t.Errorf("got %v and the error %v, want a pending change", pending, err)
	}
}

// Servers log rolled-back rows when a transaction has also done something that cannot be undone.
func TestLoggedRollbacks(t *testing.T) {
	onEach(t, []servers.Config{withFiles, mariaDB}, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, idTable).start()
		f.exec(`CREATE TABLE other(n int) ENGINE=MyISAM;
			BEGIN; INSERT INTO t VALUES (1); SAVEPOINT a; INSERT INTO t VALUES (2); SAVEPOINT b; INSERT INTO t VALUES (3);
			INSERT INTO other VALUES (1); ROLLBACK TO A; INSERT INTO t VALUES (4); ROLLBACK TO a; INSERT INTO t VALUES (5); COMMIT;
			BEGIN; SAVEPOINT first; INSERT INTO t VALUES (6); INSERT INTO other VALUES (2); ROLLBACK TO first; INSERT INTO t VALUES (7); COMMIT;
			BEGIN; INSERT INTO t VALUES (8); CREATE TEMPORARY TABLE scratch(n int); INSERT INTO other VALUES (3); ROLLBACK`)
		expect(t, f.inserted(), "1\n5\n7")
	})
}

func TestLargeTransactionsTakeLittleMemory(t *testing.T) {
	const rows, rowBytes = 600, 80_000
	insert := "INSERT INTO t " + numbered(rows, fmt.Sprintf("REPEAT('x', %d)", rowBytes))
	for name, c := range map[string]struct {
		config servers.Config
		sql    string
	}{
		"plain":      {withFiles, insert},
		"compressed": {withFiles, "SET binlog_transaction_compression = ON; " + insert},
		"xa":         {mariaDB, "XA START 'x'; " + insert + "; XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'"},
		"savepoints": {mariaDB, "BEGIN; INSERT INTO other VALUES (1); SAVEPOINT a; " + insert + "; SAVEPOINT b; INSERT INTO t " +
			numbered(100, "REPEAT('y', 80000)") + "; INSERT INTO other VALUES (1); ROLLBACK TO b; COMMIT"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.config, "CREATE TABLE t(v longblob)").start()
			f.exec("CREATE TABLE other(n int) ENGINE=MyISAM; " + c.sql)
			live := func() int64 {
				var stats runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&stats)
				return int64(stats.HeapAlloc)
			}
			before, most, seen, want := live(), int64(0), 0, bytes.Repeat([]byte("x"), rowBytes)
			rig.Must(t, f.catchUp(func(c change.Change) {
				if seen++; seen%100 == 1 {
					most = max(most, live()-before)
				}
				if !bytes.Equal(c.New.At(0).Data, want) {
					t.Fatalf("row %d is wrong", seen)
				}
			}))
			if seen != rows || most > rows*rowBytes/3 {
				t.Errorf("got %d rows of %d, with %d bytes in use", seen, rows, most)
			}
		})
	}
}

func TestRowOfSeveralPackets(t *testing.T) {
	f := newFixture(t, withGTIDs, "CREATE TABLE t(v longblob)").start()
	f.exec("INSERT INTO t VALUES (REPEAT('ab', 9000000)), ('c')")
	want := strings.Repeat("ab", 9000000) + "\nc"
	expect(t, f.inserted(), want)
	expect(t, f.copy(0), want)
}

func TestMariaDBCompressedEvents(t *testing.T) {
	f := newFixture(t, mariaDB, "CREATE TABLE t(v text)").start()
	f.setGlobal("log_bin_compress", "ON")
	f.exec("INSERT INTO t VALUES (REPEAT('x', 5000)); UPDATE t SET v = REPEAT('y', 5000); DELETE FROM t; TRUNCATE /*" + strings.Repeat(" ", 500) + "*/ t")
	var got []string
	rig.Must(t, f.catchUp(func(c change.Change) { got = append(got, fmt.Sprint(c.Op, len(c.Old), len(c.New))) }))
	if want := "1 0 5004, 2 5004 5004, 3 5004 0, 4 0 0"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}

func TestLabelsWithoutRowMetadata(t *testing.T) {
	onBothEngines(t, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, `CREATE TABLE t(e enum('2','1','x,y','it''s\\'), s set('r','w','x'), u int unsigned)`).start()
		f.setGlobal("binlog_row_metadata", "MINIMAL")
		f.exec("INSERT INTO t VALUES ('1', 'r,x', 4294967295), ('x,y', '', 0), (4, 'w', 0)")
		f.exec("SET GLOBAL binlog_row_metadata = FULL")
		expect(t, f.inserted(), "1 | r,x | 4294967295\nx,y |  | 0\nit's\\ | w | 0")
	})
}

func TestLandmarkIsUsedOnlyWhereItHolds(t *testing.T) {
	onBothEngines(t, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, idTable).start()
		f.exec("FLUSH BINARY LOGS; CREATE TABLE other " + numbered(180, "REPEAT('x', 100000) AS v") + "; INSERT INTO t VALUES (1); INSERT INTO t VALUES (2)")
		if expect(t, f.inserted(), "1\n2"); !bytes.Contains(f.checkpoint.SourceState, []byte(`"landmark":{"at":"file:binlog.`)) {
			t.Fatalf("the source state has no landmark: %s", f.checkpoint.SourceState)
		}
		f.exec("INSERT INTO t VALUES (3)")
		// The server would refuse to search for this position, so only the landmark can lead there.
		if config.Engine == servers.MariaDB {
			last := f.checkpoint.Position.String()
			var err error
			f.checkpoint.Position, err = offsets.ParseMariaDBPosition("0-1" + last[strings.LastIndexByte(last, '-'):])
			rig.Must(t, err)
		}
		expect(t, f.inserted(), "3")
		f.checkpoint.SourceState = bytes.Replace(f.checkpoint.SourceState, []byte("file:binlog."), []byte("file:gone."), 1)
		f.exec("INSERT INTO t VALUES (4)")
		expect(t, f.inserted(), "4")
	})
}

// A delayed group commit keeps a transaction in the log for a while before any snapshot can see it.
func TestStartPositionIsVisible(t *testing.T) {
	onEach(t, []servers.Config{withGTIDs, withFiles}, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, idTable)
		f.inspect()
		f.setGlobal("sync_binlog", "1")
		f.setGlobal("binlog_group_commit_sync_delay", "1000000")
		size := func() string { return fmt.Sprint(f.exec("SHOW BINARY LOGS")) }
		before := size()
		load := rig.StartLoad(t, f, 0, func() string { return "INSERT IGNORE INTO t VALUES (1)" })
		rig.Eventually(t, func() error {
			if size() == before {
				return errors.New("nothing is logged")
			}
			return nil
		})
		rig.Must(t, f.pin(t.Context()))
		copied := f.copy(0)
		load.Stop()
		if seen := len(copied) + len(f.inserted()); seen == 0 {
			t.Error("the row is in neither the copy nor the stream")
		}
	})
}

func TestBoundaryPartsTheCopyFromTheStream(t *testing.T) {
	onEveryKindOfLog(t, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, "CREATE TABLE t(n int)").start()
		insert := func() string { return "INSERT INTO t VALUES (1)" }
		twoPhase := func() string { return "XA START 'c'; " + insert() + "; XA END 'c'; XA PREPARE 'c'; XA COMMIT 'c'" }
		load := rig.StartLoad(t, f, 0, insert, twoPhase)
		load.Advance(20)
		copied, boundary, err := f.copyRanges([]change.Range{{Table: f.tables[0]}}, true)
		rig.Must(t, err)
		load.Advance(20)
		f.boundaries = map[int]source.Boundary{0: boundary}
		if written, streamed := int(load.Stop()), len(f.inserted()); len(copied)+streamed != written {
			t.Errorf("%d rows were written, %d copied and %d streamed", written, len(copied), streamed)
		}
	})
}

func TestSuccessorEndsOnlyItsPredecessorsDump(t *testing.T) {
	onBothEngines(t, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, idTable).start()
		other := *f
		other.id.Job[0]++
		stale := *f
		var logs []source.Log
		for _, next := range []*fixture{&other, f, f, &stale} {
			log, err := next.follow()
			rig.Must(t, err)
			defer log.Close()
			logs = append(logs, log)
		}
		f.exec("INSERT INTO t VALUES (1)")
		head, err := logs[0].Head(t.Context())
		rig.Must(t, err)
		for i, want := range []string{"caught up", "EOF", "caught up"} {
			reader := stale
			rig.Must(t, rig.Mentions(logs[i].Read(t.Context(), source.ReadOptions{}, receiver{&reader, head, ignore}).Error(), want))
		}
	})
}

func TestDeadConnectionIsNoticed(t *testing.T) {
	f := newFixture(t, withGTIDs, idTable).start()
	link := servers.NewLink(t, f.Addr())
	f.through(link.Addr)
	other := *f
	other.id.Job[0]++
	released, err := other.follow()
	rig.Must(t, err)
	waiting, err := f.follow()
	rig.Must(t, err)
	link.Strand()

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := released.Read(ctx, source.ReadOptions{}, receiver{f, nil, ignore}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a cancelled read gave %v", err)
	}
	released.Close()
	if err := waiting.Read(t.Context(), source.ReadOptions{}, receiver{f, nil, ignore}); fault.NeedsPerson(err) || !strings.Contains(err.Error(), "no heartbeat") {
		t.Errorf("a stranded read gave %v", err)
	}
	waiting.Close()
	f.exec("INSERT INTO t VALUES (1)")
	expect(t, f.inserted(), "1")
	link.Heal()
}

func TestDumpOutlastsABlockedReceiver(t *testing.T) {
	f := newFixture(t, withGTIDs, "CREATE TABLE t(v longblob)").start()
	f.exec("INSERT INTO t " + numbered(300, "REPEAT('x', 100000)"))
	f.setGlobal("net_write_timeout", "1")
	seen := 0
	rig.Must(t, f.catchUp(func(change.Change) {
		if seen++; seen == 1 {
			rig.Sleep(t, 4500*time.Millisecond) // longer than the source may be silent, too
		}
	}))
	if seen != 300 {
		t.Errorf("got %d rows", seen)
	}
}

func TestReconnectInsideATransaction(t *testing.T) {
	onEveryKindOfLog(t, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, "CREATE TABLE t(id int PRIMARY KEY, v text)").start()
		f.exec("INSERT INTO t " + numbered(400, "n, REPEAT('x', 60000)"))
		link := servers.NewLink(t, f.Addr())
		f.through(link.Addr)
		before, seen := offsets.Encode(f.checkpoint.Position), 0
		err := f.catchUp(func(change.Change) {
			if seen++; seen == 1 {
				link.Cut()
			}
		})
		if err == nil || fault.NeedsPerson(err) || offsets.Encode(f.checkpoint.Position) != before {
			t.Fatalf("after %d rows: %v at %s", seen, err, f.checkpoint.Position)
		}
		if f.through(f.Addr()); len(f.inserted()) != 400 {
			t.Error("the transaction did not come again whole")
		}
	})
}

func TestUnloggedDDLIsNoticed(t *testing.T) {
	f := newFixture(t, withGTIDs, "CREATE TABLE t(id int PRIMARY KEY, a int, b int)").start()
	f.exec("SET sql_log_bin = 0; ALTER TABLE t MODIFY a int AFTER b")
	log, err := f.follow()
	rig.Must(t, err)
	defer log.Close()
	_, err = log.Audit(t.Context())
	if reshaped, ok := errors.AsType[*source.Reshaped](err); !ok || reshaped.Revisions[0].Doubt == "" {
		t.Errorf("the audit gave %v", err)
	}
}

func TestStatementsInAnotherCharacterSet(t *testing.T) {
	onBothEngines(t, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, "CREATE TABLE `café`(id int PRIMARY KEY)").start()
		f.exec("SET NAMES latin1, sql_mode = 'ANSI_QUOTES'; TRUNCATE \"caf\xe9\"")
		var last change.Op
		if rig.Must(t, f.catchUp(func(c change.Change) { last = c.Op })); last != change.Truncate {
			t.Error("the TRUNCATE was missed")
		}
	})
}

func TestEvictEndsACopyThatWaitsForALock(t *testing.T) {
	onBothEngines(t, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, idTable).start()
		rig.Connect(t, f).Exec("LOCK TABLES t WRITE")
		copied := make(chan error, 1)
		go func() {
			_, _, err := f.copyRanges([]change.Range{{Table: f.tables[0]}}, false)
			copied <- err
		}()
		const waiting = "^Waiting for table metadata lock"
		f.AwaitStatement(t, waiting)
		rig.Must(t, f.source().Evict(t.Context(), f.id))
		if left := f.Statements(t, waiting); len(left) > 0 {
			t.Errorf("the eviction left %q", left)
		}
		if err := <-copied; err == nil || fault.NeedsPerson(err) {
			t.Errorf("the copy gave %v", err)
		}
	})
}

// After a failover, the log may have a transaction past the position before one that is up to it.
func TestUntilHoldsInAnyOrder(t *testing.T) {
	f := newFixture(t, withGTIDs, idTable).start()
	server := uuid.NewString()
	f.exec(fmt.Sprintf("SET gtid_next = '%s:2'; INSERT INTO t VALUES (2); SET gtid_next = '%[1]s:1'; INSERT INTO t VALUES (1)", server))
	until, err := offsets.ParseGTIDSet(f.checkpoint.Position.String() + "," + server + ":1")
	rig.Must(t, err)
	log, err := f.follow()
	rig.Must(t, err)
	defer log.Close()
	var rows []change.Row
	keep := func(c change.Change) { rows = append(rows, bytes.Clone(c.New)) }
	if err := log.Read(t.Context(), source.ReadOptions{Until: until}, receiver{f, until, keep}); !errors.Is(err, errCaughtUp) {
		t.Fatal(err)
	}
	expect(t, rows, "1")
	expect(t, f.inserted(), "2")
}

func TestCheckpointHasTheTimeOfItsCommit(t *testing.T) {
	onEveryKindOfLog(t, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, idTable).start()
		before := time.Now()
		f.exec("INSERT INTO t VALUES (1)")
		after := time.Now().Add(time.Second) // MariaDB logs whole seconds
		if f.inserted(); f.checkpoint.Time.Before(before) || f.checkpoint.Time.After(after) {
			t.Errorf("the commit was at %v, not %v", before, f.checkpoint.Time)
		}
	})
}

// Without gtid_strict_mode, a replica that is also written to logs a sequence number twice.
func TestTransactionOutOfOrderStopsEveryGeneration(t *testing.T) {
	for name, before := range map[string]string{
		"by its GTID":     "DO 0",
		"from a landmark": "FLUSH BINARY LOGS; CREATE TABLE other " + numbered(180, "REPEAT('x', 100000) AS v"),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, mariaDB, idTable).start()
			f.setGlobal("gtid_strict_mode", "OFF")
			f.exec(before + "; INSERT INTO t VALUES (1)")
			expect(t, f.inserted(), "1")
			last := f.checkpoint.Position.String()
			f.exec("SET server_id = 77, gtid_seq_no = " + last[strings.LastIndexByte(last, '-')+1:] + "; INSERT INTO t VALUES (2)")
			f.exec("INSERT INTO t VALUES (3)")
			expectStop(t, f.catchUp(ignore), "out of order")
		})
	}
}
