package mysqlsource_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// ownServer is a configuration that no other test shares, and so one on which XA has not been used.
func ownServer(gtidMode string) servers.Config {
	return servers.Config{Engine: servers.MySQL, Settings: map[string]string{"gtid_mode": gtidMode, "max_connections": "299"}}
}

func TestBoundaryIsExactWhileTransactionsOverlap(t *testing.T) {
	onEach(t, []servers.Config{ownServer("ON"), ownServer("OFF")}, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, "CREATE TABLE t(n int); CREATE TABLE u(n int)")
		f.inspect()
		f.tables = f.tables[:1]
		rig.Must(t, f.pin(t.Context()))
		start := f.checkpoint
		overlapping := func() string { return "BEGIN; INSERT INTO t VALUES (1); DO SLEEP(0.03 + RAND() / 25); COMMIT" }
		load := rig.StartLoad(t, f, 0, slices.Repeat([]func() string{overlapping}, 8)...)
		noise := rig.StartLoad(t, f, 0, func() string { return "INSERT INTO u VALUES (1)" })
		type copied struct {
			rows     int
			boundary source.Boundary
		}
		var copies []copied
		take := func() {
			load.Advance(8)
			rows, boundary, err := f.copyRanges([]change.Range{{Table: f.tables[0]}}, true)
			rig.Must(t, err)
			copies = append(copies, copied{len(rows), boundary})
		}

		f.exec(fmt.Sprintf("REVOKE LOCK TABLES ON %s.* FROM %s", f.Name, f.Role()))
		for range 5 {
			take()
		}
		noise.Stop()
		// A server that has used XA needs no lock either.
		f.exec("XA START 'x'; INSERT INTO u VALUES (2); XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'")
		take()

		written := int(load.Stop())
		for i, c := range copies {
			f.checkpoint, f.boundaries = start, map[int]source.Boundary{0: c.boundary}
			if streamed := len(f.inserted()); c.rows+streamed != written {
				t.Errorf("copy %d: %d rows were written, %d copied and %d streamed", i, written, c.rows, streamed)
			}
		}
	})
}

func TestLocksFailNoTransactionOfTheApplication(t *testing.T) {
	onBothEngines(t, func(t *testing.T, config servers.Config) {
		// The prepared transaction would keep the jobs of a shared server from starting.
		config.Settings = map[string]string{"max_connections": "298"}
		f := newFixture(t, config, "CREATE TABLE a(n int); CREATE TABLE b(n int); CREATE TABLE other(n int)").start()
		both := []change.Range{{Table: f.tables[0]}, {Table: f.tables[1]}}
		// While this is prepared, only a lock will do.
		prepared := rig.Connect(t, f)
		prepared.Exec("XA START 'locks'; INSERT INTO other VALUES (1); XA END 'locks'; XA PREPARE 'locks'")
		open := rig.Connect(t, f)
		open.Exec("BEGIN; INSERT INTO b VALUES (0)")
		crossing := func() string {
			return "BEGIN; SELECT COUNT(*) FROM b; DO SLEEP(0.02); INSERT INTO b VALUES (1); DO SLEEP(0.02); INSERT INTO a VALUES (1); COMMIT"
		}
		load := rig.StartLoad(t, f, 0, slices.Repeat([]func() string{crossing}, 4)...)
		load.Advance(4)
		_, _, err := f.copyRanges(both, true)
		if err == nil || fault.NeedsPerson(err) {
			t.Fatalf("got %v, want an error that is retried", err)
		}
		rig.Must(t, rig.Mentions(err.Error(), "waiting for a pause in the writes to"))
		written := int(load.Stop())
		open.Exec("COMMIT")
		rows, _, err := f.copyRanges(both, true)
		rig.Must(t, err)
		if len(rows) != 2*written+1 {
			t.Errorf("%d rows were written and %d copied", 2*written+1, len(rows))
		}
		prepared.Exec("XA ROLLBACK 'locks'")
	})
}

func TestServerThatAlwaysCommitsNeedsNoLock(t *testing.T) {
	config := ownServer("OFF")
	config.Settings["binlog_group_commit_sync_delay"] = "20000"
	f := newFixture(t, config, "CREATE TABLE t(n int); CREATE TABLE u(n int)")
	f.inspect()
	f.exec(fmt.Sprintf("REVOKE LOCK TABLES ON %s.* FROM %s", f.Name, f.Role()))
	insert := func() string { return "DO SLEEP(RAND() / 50); INSERT INTO u VALUES (1)" }
	load := rig.StartLoad(t, f, 0, slices.Repeat([]func() string{insert}, 16)...)
	load.Advance(32)
	rig.Must(t, f.pin(t.Context()))
	_, _, err := f.copyRanges([]change.Range{{Table: f.tables[0]}}, true)
	rig.Must(t, err)
	load.Stop()
}
