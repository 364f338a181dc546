// Package upgrade hands jobs that an earlier release has run to the binaries of this tree.
package upgrade

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

var released = flag.String("released", "", "the baton program of an earlier release")

func TestMain(m *testing.M) { os.Exit(servers.Main(m)) }

// upgraded is a job with one data folder for both releases.
type upgraded struct {
	*rig.Job
	t             *testing.T
	dataDir, addr string
	env           []string
}

func newJob(t *testing.T, source, sink, setup string) upgraded {
	t.Helper()
	if *released == "" {
		t.Skip("it needs an earlier release, which make test-upgrade builds")
	}
	job := rig.NewJob(t, rig.Source(t, source), rig.Sink(t, sink))
	job.Source.Exec(t, setup)
	return upgraded{Job: job, t: t, dataDir: filepath.Join(servers.TempDir(t), "data"), addr: servers.FreeAddr(t)}
}

func (j upgraded) runArgs(flags ...string) []string {
	return append([]string{"run", j.File(), "--data-dir", j.dataDir, "--listen", j.addr}, flags...)
}

func (j upgraded) releasedCommand(args ...string) *exec.Cmd {
	command := exec.Command(*released, args...)
	command.Env = slices.Concat(os.Environ(), j.env, []string{"BATON_ADDR=" + j.addr})
	return command
}

// releasedTasks returns what `baton tasks` prints, which may be an error.
func (j upgraded) releasedTasks() string {
	output, _ := j.releasedCommand("tasks", j.Name).CombinedOutput()
	return string(output)
}

func (j upgraded) startReleased(flags ...string) *servers.Process {
	process := servers.Spawn(j.t, j.releasedCommand(j.runArgs(flags...)...))
	j.t.Cleanup(process.Kill)
	return process
}

func (j upgraded) catchUpWithReleased() {
	j.t.Helper()
	if process := j.startReleased("--until-caught-up"); !process.State().Success() {
		j.t.Fatal(process.Output())
	}
}

func (j upgraded) catchUp() {
	j.t.Helper()
	if result := rig.Baton(j.t, j.env, j.runArgs("--until-caught-up")...); result.Code != 0 {
		j.t.Fatal(result)
	}
	rig.Must(j.t, rig.Compare(j.t, j.Source, j.Sink))
}

// ledger returns the text of the sink's records.
func (j upgraded) ledger() string {
	table := "_baton_state"
	if _, isPostgres := j.Sink.(rig.Postgres); isPostgres {
		table = "_baton.ledger"
	}
	return rig.Format(j.Sink.Exec(j.t, "SELECT * FROM "+table))
}

var workloads = map[string]struct{ setup, writes, later string }{
	"postgresql": {
		setup: `CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN price AS numeric(8, 2) CHECK (VALUE >= 0);
			CREATE TYPE place AS (x int, y int); CREATE SEQUENCE tickets;
			CREATE TABLE t(id serial PRIMARY KEY, n int DEFAULT nextval('tickets') UNIQUE, m mood, p price, at place, name varchar(9) COLLATE "C",
				twice int GENERATED ALWAYS AS (id * 2) STORED);
			CREATE TABLE parts(id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
			CREATE TABLE mid PARTITION OF parts FOR VALUES FROM (0) TO (100) PARTITION BY RANGE (id);
			CREATE TABLE leaf(v int, id int NOT NULL); ALTER TABLE mid ATTACH PARTITION leaf DEFAULT;
			CREATE TABLE bag(n int); ALTER TABLE bag REPLICA IDENTITY FULL`,
		writes: `INSERT INTO t(m, p, at, name) VALUES ('sad', 1.5, '(1,2)', 'x'); UPDATE t SET p = p + 1;
			INSERT INTO parts SELECT max(id), 1 FROM t; INSERT INTO bag VALUES (1)`,
		later: "ALTER TABLE t ADD extra int DEFAULT 5; ALTER TABLE bag RENAME TO sack",
	},
	"mysql": {
		setup: `CREATE TABLE t(id int AUTO_INCREMENT PRIMARY KEY, m enum('sad', 'glad'), n int, twice int AS (n * 2) STORED,
				at datetime DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP, KEY by_n (n));
			CREATE TABLE child(id int AUTO_INCREMENT PRIMARY KEY, t int, FOREIGN KEY (t) REFERENCES t(id) ON DELETE CASCADE);
			CREATE TABLE bag(n int)`,
		writes: "INSERT INTO t(m, n) VALUES ('sad', 1); UPDATE t SET n = n + 1; INSERT INTO child(t) SELECT max(id) FROM t; INSERT INTO bag VALUES (1)",
		later:  "ALTER TABLE bag ADD extra int DEFAULT 5; ALTER TABLE t DROP INDEX by_n; DELETE FROM t WHERE id = 1",
	},
}

func TestStreamingJobGoesOnWithoutACopy(t *testing.T) {
	for _, pair := range [][2]string{{"postgresql", "postgresql"}, {"postgresql", "mysql"}, {"mysql", "mysql"}, {"mysql", "postgresql"}} {
		t.Run(pair[0]+"-to-"+pair[1], func(t *testing.T) {
			t.Parallel()
			workload := workloads[pair[0]]
			job := newJob(t, pair[0], pair[1], workload.setup)
			for i, catchUp := range []func(){job.catchUpWithReleased, job.catchUpWithReleased, job.catchUp, job.catchUp} {
				job.Source.Exec(t, workload.writes)
				if catchUp(); i == 1 {
					job.recordLedger()
				}
			}
			job.Source.Exec(t, workload.later)
			job.catchUp()
			job.requireRuns(1)
		})
	}
}

func TestStreamingDorisJobGoesOnWithoutACopy(t *testing.T) {
	t.Run("streaming-to-doris", func(t *testing.T) {
		job := newJob(t, "postgresql", "doris", "CREATE TABLE t(id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'copied')")
		job.catchUpWithReleased()
		job.recordJournal()
		// A new copy would bring this row back.
		job.Sink.Exec(t, "DELETE FROM t WHERE id = 1")
		job.Source.Exec(t, "INSERT INTO t VALUES (2, 'streamed')")
		if result := rig.Baton(t, nil, job.runArgs("--until-caught-up")...); result.Code != 0 {
			t.Fatal(result)
		}
		rig.Expect(t, job.Sink, "SELECT id, v FROM t", "2 | streamed")
	})
}

// requireRuns checks how many copies the job has begun.
func (j upgraded) requireRuns(want int) {
	j.t.Helper()
	if runs := regexp.MustCompile(`"runs":\d+`).FindString(j.ledger()); runs != fmt.Sprint(`"runs":`, want) {
		j.t.Errorf("the ledger has %s, want %d", runs, want)
	}
}

// The first release followed a swap of two tables wrongly, and crashed on the result if their columns differed.
func TestLedgerDamagedByASwapRecovers(t *testing.T) {
	for name, columns := range map[string]string{"same columns": "", "other columns": ", w int"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job := newJob(t, "postgresql", "postgresql", `CREATE TABLE t(id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'old'), (2, 'old');
				CREATE TABLE u(id int PRIMARY KEY, v text`+columns+`); INSERT INTO u VALUES (1, 'new'), (3, 'new')`)
			job.catchUpWithReleased()
			process := job.startReleased()
			job.Source.Exec(t, "INSERT INTO t VALUES (9, 'old')")
			rig.Await(t, job.Sink, "SELECT count(*) FROM t", "3")
			job.Source.Exec(t, "ALTER TABLE t RENAME TO t_old; ALTER TABLE u RENAME TO t; INSERT INTO t VALUES (4, 'after')")
			rig.Eventually(t, func() error { return rig.Mentions(job.ledger(), "it was renamed to public.t") })
			process.Kill()

			job.catchUp()
			rig.Expect(t, job.Sink, "SELECT id FROM t ORDER BY id", "1\n3\n4")
		})
	}
}
