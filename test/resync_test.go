package test

import (
	"testing"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

const twoTables = `CREATE TABLE t(id int PRIMARY KEY, v int); INSERT INTO t SELECT g, 0 FROM generate_series(1, 100) g;
	CREATE INDEX ON t(v); CREATE TABLE other(id int PRIMARY KEY)`

// slowCopy takes far longer over twoTables than any test waits.
const slowCopy = "copy_rows_per_second: 1"

func TestResyncKeepsOldRowsReadableAndOtherTablesStreaming(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, twoTables)
	cluster := rig.NewCluster(t, rig.Options{Readers: 2})
	job.Start(cluster)
	job.Sink.Exec(t, "DELETE FROM t WHERE id > 50")

	job.Options = slowCopy
	job.Submit(cluster)
	job.Do("resync", "public.t")
	job.AwaitNote("public.t", "copying", "resync")
	rig.Await(t, job.Sink, "SELECT count(*) FROM pg_namespace WHERE nspname ~ '^_baton_'", "1")
	job.Source.Exec(t, "INSERT INTO other VALUES (1); UPDATE t SET v = 1 WHERE id % 2 = 0")
	rig.Await(t, job.Sink, "SELECT count(*) FROM other", "1")
	job.Do("reschedule")
	job.Source.Exec(t, "INSERT INTO other VALUES (2); DELETE FROM t WHERE id = 1")
	rig.Await(t, job.Sink, "SELECT count(*) FROM other", "2")
	rig.Expect(t, job.Sink, "SELECT count(*), sum(v) FROM public.t", "50 | 0")

	job.Options = ""
	job.Submit(cluster)
	job.RequireEqual()
	rig.Expect(t, job.Sink, "SELECT indexname FROM pg_indexes WHERE tablename = 't' ORDER BY 1", "t_pkey\nt_v_idx")
	job.Drop()
}

func TestResyncKeepsWhatUsersAttached(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, twoTables)
	job.Start(rig.NewCluster(t, rig.Options{}))
	job.Sink.Exec(t, "CREATE VIEW total AS SELECT count(id) FROM t; GRANT SELECT ON t TO PUBLIC; DELETE FROM t")
	job.Do("resync", "t")
	job.RequireEqual()
	job.Source.Exec(t, "ALTER TABLE t ALTER v TYPE bigint USING id * 100, ADD r float8 DEFAULT random(), DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v)")
	job.Source.Exec(t, "INSERT INTO t VALUES (1, 1)")
	job.RequireEqual()
	rig.Expect(t, job.Sink, "SELECT count, has_table_privilege('public', 't', 'SELECT') FROM total", "101 | t")
}

func TestChangeDuringTheTablesOwnCopy(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, "CREATE TABLE t(id int PRIMARY KEY, v int, pad text); INSERT INTO t SELECT g, g, repeat('p', 500) FROM generate_series(1, 3000) g; ANALYZE")
	open := closeGate(t, job.Sink, "id % 100 = 0")
	job.Submit(rig.NewCluster(t, rig.Options{SplitBytes: 64 << 10}))
	awaitBlocked(t, job.Sink)
	job.Source.Exec(t, "ALTER TABLE t ALTER v TYPE text USING 'v' || v")
	open()
	job.RequireEqual()
}

func TestResyncRecoversFromALostSlot(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, twoTables)
	job.Start(rig.NewCluster(t, rig.Options{}))
	job.Do("pause")
	job.Source.Exec(t, "SELECT pg_drop_replication_slot('"+job.Status().Tag()+"')")
	job.Source.Exec(t, "DELETE FROM t WHERE id < 10")
	job.Do("resume")
	job.RequireStop("gap", "baton resync")
	job.Do("resync")
	job.Wait()
	job.Source.Exec(t, "INSERT INTO other VALUES (1)")
	job.RequireEqual()
	job.Drop()
}

// A commit that waits for a synchronous standby is in the log, and has been applied, before a copy can see it.
func TestResyncWhileACommitIsNotYetVisible(t *testing.T) {
	t.Parallel()
	source := privatePostgres(t, nil)
	job := rig.NewJob(t, source, rig.Sink(t, "postgresql"))
	source.Exec(t, oneRow)
	job.Start(rig.NewCluster(t, rig.Options{}))
	// A table's first row in the log has the catalog checked, which waits until that commit is visible.
	source.Exec(t, "UPDATE t SET v = v + 1")
	job.Wait()
	setStandby := func(name string) {
		source.Exec(t, "ALTER SYSTEM SET synchronous_standby_names = '"+name+"'")
		source.Exec(t, "SELECT pg_reload_conf()")
	}
	setStandby("absent")
	load := rig.StartLoad(t, source, 0, func() string { return "UPDATE t SET v = v + 1" })
	rig.Await(t, source, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'", "1")
	visible := source.Exec(t, "SELECT v + 1 FROM t")
	rig.Await(t, job.Sink, "SELECT v FROM t", rig.Format(visible))

	job.Do("resync", "t")
	rig.Await(t, source, "SELECT count(*) FROM pg_stat_activity WHERE query LIKE '%pg_snapshot_xmin%' AND application_name LIKE 'baton%'", "1")
	rig.Expect(t, job.Sink, "SELECT v FROM t", rig.Format(visible))
	setStandby("")
	load.Stop()
	job.RequireEqual()
}

// failover is a job whose source has a standby.
type failover struct {
	*rig.Job
	cluster          *rig.Cluster
	primary, standby rig.Postgres
}

func newFailover(t *testing.T, standbySettings map[string]string) failover {
	t.Helper()
	f := failover{cluster: rig.NewCluster(t, rig.Options{SplitBytes: 64 << 10})}
	f.primary = privatePostgres(t, nil)
	f.primary.Exec(t, oneRow)
	f.Job = rig.NewJob(t, f.primary, rig.Sink(t, "postgresql"))
	f.Grant()
	standby := servers.New(t, servers.Config{Engine: servers.PostgreSQL, Primary: f.primary.Server, Settings: standbySettings})
	f.standby = rig.Postgres{Database: &servers.Database{Server: standby, Name: f.primary.Name}}
	f.Start(f.cluster)
	return f
}

func (f failover) promote(t *testing.T) {
	t.Helper()
	f.primary.Server.Crash()
	f.standby.Exec(t, "SELECT pg_promote()")
	f.standby.Exec(t, "INSERT INTO t VALUES (9, 9)")
	f.Source, f.SourceAddr = f.standby, f.standby.Addr()
	f.Submit(f.cluster)
}

// newSyncedFailover returns when the standby has the job's slot.
func newSyncedFailover(t *testing.T) failover {
	t.Helper()
	if !postgresAtLeast(t, rig.Source(t, "postgresql"), 17) {
		t.Skip("failover slots came with PostgreSQL 17")
	}
	f := newFailover(t, map[string]string{"hot_standby_feedback": "on"})
	f.primary.Exec(t, "ALTER SYSTEM SET synchronized_standby_slots = 'standby'")
	f.primary.Exec(t, "SELECT pg_reload_conf()")
	f.standby.Exec(t, "ALTER SYSTEM SET primary_conninfo = '"+f.primary.URL()+"'")
	f.standby.Exec(t, "ALTER SYSTEM SET sync_replication_slots = on")
	f.standby.Exec(t, "SELECT pg_reload_conf()")
	rig.Eventually(t, func() error {
		// The standby keeps the slot once the primary's has moved past its own oldest transaction.
		f.primary.Exec(t, "UPDATE t SET v = v + 1; SELECT pg_log_standby_snapshot()")
		return rig.Mentions(rig.Format(f.standby.Exec(t, "SELECT synced AND NOT temporary FROM pg_replication_slots")), "t")
	})
	return f
}

// detach ends the standby's replication.
func (f failover) detach(t *testing.T) {
	t.Helper()
	f.standby.Exec(t, "ALTER SYSTEM SET primary_conninfo = ''")
	f.standby.Exec(t, "SELECT pg_reload_conf()")
	rig.Await(t, f.primary, "SELECT active FROM pg_replication_slots WHERE slot_name = 'standby'", "f")
}

func TestFailoverWithASyncedSlot(t *testing.T) {
	t.Parallel()
	f := newSyncedFailover(t)
	f.Do("pause")
	f.primary.Exec(t, "INSERT INTO t VALUES (2, 2)")
	rig.Await(t, f.standby, "SELECT count(*) FROM t", "2")
	f.promote(t)
	f.Do("resume")
	f.RequireEqual()
	if runs := f.CopyRuns(); runs != 1 {
		t.Errorf("%d copies, want 1", runs)
	}
}

func TestFailoverThatLosesChangesStopsUntilResync(t *testing.T) {
	t.Parallel()
	f := newFailover(t, nil)
	f.detach(t)
	f.primary.Exec(t, "INSERT INTO t VALUES (2, 2)")
	f.Wait()
	f.promote(t)
	f.RequireStop("forked", "baton resync")
	f.Do("resync")
	f.RequireEqual()
}

func TestAnotherServerStopsUntilResync(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, rig.Options{})
	source := rig.Source(t, "postgresql").(rig.Postgres)
	job := rig.NewJob(t, source, rig.Sink(t, "postgresql"))
	source.Exec(t, oneRow)
	job.Start(cluster)

	stranger := rig.Postgres{Database: &servers.Database{Server: servers.New(t, servers.Config{Engine: servers.PostgreSQL}), Name: source.Name}}
	stranger.Server.Exec(t, "CREATE DATABASE "+source.Name)
	stranger.Exec(t, "CREATE ROLE "+source.Role()+" LOGIN PASSWORD '"+rig.Password+"'; CREATE TABLE t(id int PRIMARY KEY); INSERT INTO t VALUES (5)")
	stranger.Grant(t, rig.SourceSide)
	job.Source, job.SourceAddr = stranger, stranger.Addr()
	job.Submit(cluster)
	job.RequireStop("different database", "baton resync")
	job.Do("resync")
	job.RequireEqual()
}
