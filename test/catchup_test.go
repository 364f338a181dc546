package test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// replayedTables suits both engines. Bag has no key, so a change that is lost or repeated stays visible.
const replayedTables = `
	CREATE TABLE t(id int PRIMARY KEY, v int, pad text); CREATE INDEX by_v ON t(v);
	INSERT INTO t WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 600) SELECT n, 0, repeat('p', 200) FROM s;
	CREATE TABLE bag(n int); CREATE TABLE altered(id int PRIMARY KEY); CREATE TABLE again(id int PRIMARY KEY); CREATE TABLE live(id int PRIMARY KEY)`

// gateShadows makes each write to a shadow of t wait while the advisory lock that the expression numbers is held.
func gateShadows(t *testing.T, sink rig.Database, lock string) {
	t.Helper()
	sink.Exec(t, fmt.Sprintf(`
		CREATE FUNCTION add_gate() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ DECLARE shadow text; BEGIN
			FOR shadow IN SELECT object_identity FROM pg_event_trigger_ddl_commands() WHERE object_type = 'table' AND object_identity ~ '^_baton_.*\.t$' LOOP
				EXECUTE 'ALTER TABLE ' || shadow || ' ADD CONSTRAINT gate CHECK (pg_advisory_xact_lock_shared(%s) IS NOT NULL)';
			END LOOP;
		END $$;
		CREATE EVENT TRIGGER add_gate ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION add_gate();
		ALTER EVENT TRIGGER add_gate ENABLE ALWAYS`, lock))
}

// heldReplay is a job that is copying all of replayedTables again but live, and is held up in the replay over t.
type heldReplay struct {
	*rig.Job
	cluster *rig.Cluster
	keeper  *rig.Session
	schema  string
	writes  int
}

func holdReplay(t *testing.T, source rig.Database, options rig.Options) *heldReplay {
	t.Helper()
	options.SplitBytes = 64 << 10
	h := &heldReplay{Job: rig.NewJob(t, source, rig.Sink(t, "postgresql")), cluster: rig.NewCluster(t, options)}
	source.Exec(t, replayedTables)
	if h.schema = source.Tables(t)[0].Schema; h.schema == "public" {
		source.Exec(t, "ALTER TABLE bag REPLICA IDENTITY FULL; ANALYZE")
	}
	h.Options = oneSplitAtATime
	h.Start(h.cluster)
	gateShadows(t, h.Sink, "CASE WHEN id = 600 THEN 1 WHEN id = 1 AND v = 1 THEN 2 ELSE 0 END")
	h.keeper = rig.Connect(t, h.Sink)
	h.keeper.Exec("SELECT pg_advisory_lock(1), pg_advisory_lock(2)")
	h.Do("pause")
	for _, table := range []string{"t", "bag", "altered", "again"} {
		h.Do("resync", table)
	}
	h.Do("resume")
	awaitBlocked(t, h.Sink)
	source.Exec(t, "UPDATE t SET v = 1; UPDATE t SET id = -id WHERE id % 7 = 0; INSERT INTO bag VALUES (0), (0)")
	h.keeper.Exec("SELECT pg_advisory_unlock(1)")
	awaitSecondGate(t, h.Sink)
	return h
}

// requireStreaming writes to every table, and waits for the row of the live one.
func (h *heldReplay) requireStreaming(t *testing.T) {
	t.Helper()
	h.writes++
	h.Source.Exec(t, fmt.Sprintf(`DELETE FROM t WHERE id = 100 + %[1]d; INSERT INTO bag VALUES (0);
		INSERT INTO altered(id) VALUES (%[1]d); INSERT INTO again VALUES (%[1]d); INSERT INTO live(id) VALUES (%[1]d)`, h.writes))
	rig.Await(t, h.Sink, "SELECT count(*) FROM "+h.schema+".live", fmt.Sprint(h.writes))
	rig.Expect(t, h.Sink, "SELECT count(*), sum(v) FROM "+h.schema+".t", "600 | 0")
}

// awaitCatchUp returns the task that replays the log, once it is later than a generation and is held up.
func (h *heldReplay) awaitCatchUp(t *testing.T, after uint64) (catchUp rig.Task) {
	t.Helper()
	rig.Eventually(t, func() error {
		tasks := h.Tasks()
		at := slices.IndexFunc(tasks, func(task rig.Task) bool {
			return isCatchUp(task) && task.Outcome == "running" && task.Generation > after
		})
		if at < 0 {
			return fmt.Errorf("no catch-up task after generation %d is running: %+v", after, tasks)
		}
		catchUp = tasks[at]
		if len(h.Sink.Exec(t, fmt.Sprintf("SELECT pid %s AND application_name ~ '_%d$'", blockedSessions, catchUp.Generation))) == 0 {
			return fmt.Errorf("%+v is not held up", catchUp)
		}
		return nil
	})
	return catchUp
}

func isCatchUp(task rig.Task) bool {
	return len(task.Path) == 3 && (task.Path[2] == "replaying" || task.Path[2] == "catching-up")
}

func (h *heldReplay) finish() {
	h.keeper.Exec("SELECT pg_advisory_unlock(2)")
	h.RequireEqual()
}

func TestOtherTablesStreamWhileTheLogIsReplayedOverACopy(t *testing.T) {
	t.Parallel()
	engines := []string{"postgresql", "mysql"}
	if *full {
		engines = append(engines, "mariadb")
	}
	for _, engine := range engines {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			h := holdReplay(t, rig.Source(t, engine), rig.Options{Readers: 2})
			h.requireStreaming(t)
			catchUp := h.awaitCatchUp(t, 0)

			h.Do("reschedule")
			h.requireStreaming(t)
			h.Source.Exec(t, "ALTER TABLE live ADD note int")
			h.requireStreaming(t)

			h.cluster.Reader(catchUp.Reader).Restart()
			catchUp = h.awaitCatchUp(t, catchUp.Generation)
			h.requireStreaming(t)

			h.Do("pause")
			h.AwaitNoSessions()
			h.Do("resync", "again")
			h.Do("resume")
			h.awaitCatchUp(t, catchUp.Generation)
			h.Source.Exec(t, "ALTER TABLE altered ADD note int DEFAULT 5")
			h.requireStreaming(t)

			h.finish()
			if runs := h.CopyRuns(); runs != 3 {
				t.Errorf("%d copies, want the first, the resync, and one for the two tables that left it: %+v", runs, h.Tasks())
			}
			for _, task := range h.Tasks() {
				if len(task.Path) > 2 && (task.Path[1] == "copy-1" && isCatchUp(task) || task.Path[1] == "copy-3" && task.Path[2] == h.schema+".t") {
					t.Errorf("a needless task: %+v", task)
				}
			}
			h.Drop()
		})
	}
}

const temporarySlots = "SELECT count(*) FROM pg_replication_slots WHERE temporary AND database = current_database()"

func TestFrozenCatchUpLosesItsSlotAndWritesNothing(t *testing.T) {
	onlyInFullRun(t)
	t.Parallel()
	h := holdReplay(t, rig.Source(t, "postgresql"), rig.Options{Readers: 2, Lease: shortLease})
	catchUp := h.awaitCatchUp(t, 0)
	frozen := h.cluster.Reader(catchUp.Reader)
	frozen.Freeze()
	h.awaitCatchUp(t, catchUp.Generation)
	rig.Await(t, h.Source, temporarySlots, "1")
	h.requireStreaming(t)
	frozen.Thaw()
	h.finish()
	rig.Await(t, h.Source, temporarySlots, "0")
}

func TestDropInMidCatchUp(t *testing.T) {
	t.Parallel()
	h := holdReplay(t, rig.Source(t, "postgresql"), rig.Options{})
	rig.Expect(t, h.Source, temporarySlots, "1")
	h.Drop()
}

func TestStreamReplaysIfTheSourceHasNoRoomForACatchUp(t *testing.T) {
	t.Parallel()
	limits := []string{"max_replication_slots"}
	if *full {
		limits = append(limits, "max_wal_senders")
	}
	for _, limit := range limits {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			h := holdReplay(t, privatePostgres(t, map[string]string{limit: "1"}), rig.Options{})
			h.AwaitStatus("the stream's own replay", func(s rig.Status) bool { return rig.Mentions(s.Detail, "wait meanwhile") == nil })
			h.finish()
		})
	}
}

// The stream waits for the standby, but neither a split nor a catch-up task does.
func TestFailoverInMidCopyCopiesThatTableAgain(t *testing.T) {
	onlyInFullRun(t)
	t.Parallel()
	f := newSyncedFailover(t)
	f.primary.Exec(t, "CREATE TABLE live(id int PRIMARY KEY); ALTER TABLE live OWNER TO "+f.primary.Role())
	f.Wait()
	gateShadows(t, f.Sink, "1")
	keeper := begin(t, f.Sink, "SELECT pg_advisory_xact_lock(1)")
	f.Do("resync", "t")
	awaitBlocked(t, f.Sink)
	f.primary.Exec(t, "INSERT INTO live VALUES (1)")
	rig.Await(t, f.Sink, "SELECT count(*) FROM live", "1")
	f.detach(t)
	f.primary.Exec(t, "INSERT INTO t SELECT g, g FROM generate_series(10, 2000) g")
	keeper.Exec("COMMIT")
	rig.Eventually(t, func() error {
		if tasks := f.Tasks(); !slices.ContainsFunc(tasks, func(task rig.Task) bool { return isCatchUp(task) && task.Outcome == "completed" }) {
			return fmt.Errorf("no catch-up task has completed: %+v", tasks)
		}
		return nil
	})
	// The new primary's log passes every position of the old one's, so that only its history tells.
	f.Do("pause")
	f.promote(t)
	f.standby.Exec(t, "INSERT INTO live SELECT generate_series(2, 20000)")
	f.Do("resume")
	f.RequireEqual()
}

func TestMySQLFailoverInMidCopyCopiesAgain(t *testing.T) {
	t.Parallel()
	failOverInMidCopy(t, "DO 'nothing is left to replay'")
}

func TestMySQLFailoverInMidCopyCopiesAgainAfterWrites(t *testing.T) {
	onlyInFullRun(t)
	t.Parallel()
	failOverInMidCopy(t, "INSERT INTO z VALUES (2)")
}

func failOverInMidCopy(t *testing.T, afterPromotion string) {
	t.Helper()
	config := servers.Config{Engine: servers.MariaDB, Settings: map[string]string{"log_slave_updates": "ON"}}
	primary, replica := servers.New(t, config), servers.New(t, config)
	replicate(t, primary, replica)
	old := rig.NewMySQL(t, primary)
	promoted := rig.MySQL{Database: &servers.Database{Server: replica, Name: old.Name}}
	job := rig.NewJob(t, old, rig.Sink(t, "postgresql"))
	old.Exec(t, replayedTables+"; CREATE TABLE z(id int PRIMARY KEY)")
	job.Grant()
	open := closeGateIn(t, job.Sink, old.Name, "id = 1")
	job.Options = oneSplitAtATime
	cluster := rig.NewCluster(t, rig.Options{})
	job.Submit(cluster)
	awaitBlocked(t, job.Sink)
	rig.Await(t, promoted, "SELECT @@gtid_binlog_pos", rig.Format(old.Exec(t, "SELECT @@gtid_binlog_pos")))
	replica.Exec(t, "STOP REPLICA; RESET REPLICA ALL")

	// The split of z reads a row that the replica never gets, and the job is held until it has.
	old.Exec(t, "INSERT INTO z VALUES (1)")
	keeper := begin(t, job.Sink, "LOCK "+old.Name+".live IN ACCESS SHARE MODE")
	open()
	rig.Await(t, job.Sink, "SELECT count(*) FROM "+old.Name+".z", "1")
	job.Do("pause")
	keeper.Exec("COMMIT")
	promoted.Exec(t, afterPromotion)
	job.Source, job.SourceAddr = promoted, promoted.Addr()
	job.Submit(cluster)
	job.Do("resume")
	job.RequireEqual()
}
