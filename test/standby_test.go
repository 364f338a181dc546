package test

import (
	"regexp"
	"testing"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func newStandby(t *testing.T, primary rig.Postgres, settings map[string]string) rig.Postgres {
	t.Helper()
	server := servers.New(t, servers.Config{Engine: servers.PostgreSQL, Primary: primary.Server, Settings: settings})
	return rig.Postgres{Database: &servers.Database{Server: server, Name: primary.Name}}
}

func awaitReplay(t *testing.T, primary, standby rig.Postgres) {
	t.Helper()
	end := rig.Format(primary.Exec(t, "SELECT pg_current_wal_flush_lsn()"))
	rig.Await(t, standby, "SELECT pg_last_wal_replay_lsn() >= '"+end+"'", "t")
}

func TestStreamFromAStandby(t *testing.T) {
	t.Parallel()
	if !postgresAtLeast(t, rig.Source(t, "postgresql"), 16) {
		t.Skip("decoding on a standby came with PostgreSQL 16")
	}
	primary := privatePostgres(t, nil)
	primary.Exec(t, oneRow+"; CREATE TABLE bag(n int); ALTER TABLE bag REPLICA IDENTITY FULL; CREATE PUBLICATION p FOR TABLE t, bag")
	job := rig.NewJob(t, primary, rig.Sink(t, "postgresql"))
	job.Grant()
	standby := newStandby(t, primary, nil)
	job.Source, job.SourceAddr = standby, standby.Addr()
	cluster := rig.NewCluster(t, rig.Options{Readers: 2})
	rig.Must(t, rig.Mentions(job.Apply(cluster).String(), "cannot make a publication", "ALTER SYSTEM SET hot_standby_feedback"))
	standby.Exec(t, "ALTER SYSTEM SET hot_standby_feedback = on")
	standby.Exec(t, "SELECT pg_reload_conf()")
	requireEqual := func() {
		t.Helper()
		awaitReplay(t, primary, standby)
		job.RequireEqual()
	}

	// A busy primary logs its running transactions by itself, but only every 15 s.
	load := rig.StartLoad(t, primary, 10*time.Millisecond,
		func() string {
			return "INSERT INTO bag VALUES (1); UPDATE t SET v = v + 1; SELECT pg_log_standby_snapshot()"
		})
	job.Options = "publication: p"
	job.Start(cluster)
	job.Do("reschedule")
	job.Do("resync", "bag")
	job.Wait()
	load.Advance(10)
	load.Stop()
	requireEqual()
	requireVerdict(t, job, "", 0, "equal")

	primary.Exec(t, "ALTER TABLE t ADD w int DEFAULT 5")
	requireEqual()

	runs := job.CopyRuns()
	primary.Server.Crash()
	standby.Exec(t, "SELECT pg_promote()")
	standby.Exec(t, "INSERT INTO t VALUES (9, 9)")
	job.Wait()
	job.Do("reschedule")
	standby.Exec(t, "INSERT INTO bag VALUES (9)")
	job.RequireEqual()
	if job.CopyRuns() != runs {
		t.Error("the job copied again after its standby was promoted")
	}
	job.Drop()
}

func TestBatonIsNeverASynchronousStandby(t *testing.T) {
	t.Parallel()
	primary := privatePostgres(t, nil)
	primary.Exec(t, oneRow)
	job := rig.NewJob(t, primary, rig.Sink(t, "postgresql"))
	job.Grant()
	newStandby(t, primary, map[string]string{"cluster_name": "East 1"})
	const standbys = "SELECT string_agg(application_name || ' ' || sync_state, ', ') FROM pg_stat_replication"
	set := func(statement string) {
		primary.Exec(t, statement)
		primary.Exec(t, "SELECT pg_reload_conf()")
	}
	const anyStandby = "ALTER SYSTEM SET synchronous_standby_names = 'ANY 1 (*)'"
	set(anyStandby)
	rig.Await(t, primary, standbys, "East 1 quorum")

	cluster := rig.NewCluster(t, rig.Options{})
	refusal := job.Apply(cluster).String()
	fix := regexp.MustCompile(`ALTER SYSTEM SET synchronous_standby_names = '.*?'`).FindString(refusal)
	if fix == "" {
		t.Fatalf("the job was not refused with a fix: %s", refusal)
	}
	set(fix)
	rig.Await(t, primary, "SHOW synchronous_standby_names", `ANY 1 ("East 1")`)
	job.Start(cluster)

	set(anyStandby)
	rig.Must(t, rig.Mentions(job.AwaitState("failed").Error, "synchronous standby", fix))
	rig.Await(t, primary, standbys, "East 1 quorum")
	primary.Exec(t, "INSERT INTO t VALUES (2, 2)")
	set(fix)
	job.Do("resume")
	job.RequireEqual()
}

func TestTimelineWithoutWALFileNames(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow+"; REVOKE EXECUTE ON FUNCTION pg_walfile_name FROM PUBLIC")
	job.Start(rig.NewCluster(t, rig.Options{}))
	job.Do("reschedule")
	job.Source.Exec(t, "INSERT INTO t VALUES (2, 2)")
	job.RequireEqual()
}
