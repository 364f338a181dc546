package mysqlconn_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func TestMain(m *testing.M) { os.Exit(servers.Main(m)) }

func parse(t *testing.T, text string) (*mysqlconn.Config, error) {
	t.Helper()
	url, err := job.ParseURL(text)
	rig.Must(t, err)
	return mysqlconn.Parse(url, "3306")
}

// eachFlavor gives the test a user that may only read its own database.
func eachFlavor(t *testing.T, test func(*testing.T, rig.MySQL, *mysqlconn.Config)) {
	t.Helper()
	for _, engine := range []servers.Engine{servers.MySQL, servers.MariaDB} {
		t.Run(string(engine), func(t *testing.T) {
			db := rig.NewMySQL(t, servers.Shared(t, engine))
			db.Exec(t, fmt.Sprintf("GRANT SELECT ON %s.* TO %s", db.Name, db.Role()))
			config, err := parse(t, db.JobURL(db.Addr()))
			rig.Must(t, err)
			test(t, db, config)
		})
	}
}

func connect(t *testing.T, config *mysqlconn.Config, id task.ID) *mysqlconn.Conn {
	t.Helper()
	conn, err := config.Connect(t.Context(), id)
	rig.Must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func TestEvictEndsExactlyTheUnitUpToAGeneration(t *testing.T) {
	eachFlavor(t, func(t *testing.T, db rig.MySQL, config *mysqlconn.Config) {
		const limit = 1<<40 + 5
		ours := uuid.New()
		ids := []task.ID{
			{Job: ours, Unit: 1, Generation: 0}, {Job: ours, Unit: 1, Generation: 7}, {Job: ours, Unit: 1, Generation: limit},
			{Job: ours, Unit: 1, Generation: limit + 1}, {Job: ours, Unit: 1, Generation: 1 << 63}, {Job: ours, Unit: 11, Generation: 1},
			{Job: uuid.New(), Unit: 1, Generation: 1},
		}
		var conns []*mysqlconn.Conn
		for _, id := range ids {
			conns = append(conns, connect(t, config, id))
		}
		wantGone := func(first int) {
			t.Helper()
			var listed []string
			for _, row := range db.Exec(t, "SHOW PROCESSLIST") {
				listed = append(listed, row[0])
			}
			for i, conn := range conns {
				if gone := !slices.Contains(listed, fmt.Sprint(conn.ID())); gone != (i < first) {
					t.Errorf("%+v: gone is %t", ids[i], gone)
				}
			}
		}
		rig.Must(t, config.Evict(t.Context(), ids[2]))
		wantGone(3)
		if err := conns[0].Run(t.Context(), "DO 1"); err == nil || fault.NeedsPerson(err) {
			t.Errorf("an evicted session got %v, want a transient error", err)
		}
		rig.Must(t, config.EvictJob(t.Context(), ours))
		wantGone(6)
	})
}

func TestBlockedCallEndsWithItsContextAndItsStatementWithEvict(t *testing.T) {
	eachFlavor(t, func(t *testing.T, db rig.MySQL, config *mysqlconn.Config) {
		db.Exec(t, "CREATE TABLE t (a int)")
		rig.Connect(t, db).Exec("LOCK TABLES t WRITE")
		id := task.ID{Job: uuid.New(), Generation: 1}
		conn := connect(t, config, id)
		ctx, cancel := context.WithCancel(t.Context())
		result := make(chan error, 1)
		go func() { result <- conn.Run(ctx, "SELECT * FROM t") }()
		const running = `: SELECT \* FROM t$`
		db.AwaitStatement(t, running)
		cancel()
		if err := <-result; !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		rig.Must(t, config.Evict(t.Context(), id))
		if left := db.Statements(t, running); len(left) > 0 {
			t.Errorf("the eviction left %q", left)
		}
	})
}

func TestASessionWithAnEmojiInItsStatementIsSeenAndEvicted(t *testing.T) {
	eachFlavor(t, func(t *testing.T, _ rig.MySQL, config *mysqlconn.Config) {
		id := task.ID{Job: uuid.New(), Generation: 1}
		busy, watcher := connect(t, config, id), connect(t, config, task.ID{})
		session := busy.ID()
		result := make(chan error, 1)
		go func() { result <- busy.Run(t.Context(), "SELECT SLEEP(600), '😀'") }()
		rig.Eventually(t, func() error {
			process, err := watcher.Process(t.Context(), session)
			if err == nil && process.State != "User sleep" {
				return fmt.Errorf("the session is %+v", process)
			}
			return err
		})
		rig.Must(t, config.Evict(t.Context(), id))
		<-result
		if _, err := watcher.Process(t.Context(), session); !errors.Is(err, mysqlconn.ErrNoRows) {
			t.Errorf("looking for the evicted session gave %v", err)
		}
	})
}

func TestTextStaysTextUnderAnyMode(t *testing.T) {
	eachFlavor(t, func(t *testing.T, _ rig.MySQL, config *mysqlconn.Config) {
		conn := connect(t, config, task.ID{})
		modes := []string{"", "NO_BACKSLASH_ESCAPES", "ANSI"}
		if conn.Version().MariaDB {
			modes = append(modes, "EMPTY_STRING_IS_NULL")
		}
		for _, mode := range modes {
			rig.Must(t, conn.Run(t.Context(), "SET sql_mode = '"+mode+"'"))
			for _, text := range []string{"", `'`, `\`, `\'`, `"`, "a\x00b", "😀", "x\n"} {
				name := mysqlconn.Ident("a`\\'\"b")
				row, err := conn.QueryRow(t.Context(), fmt.Sprintf("SELECT CONCAT('<', %[1]s, '>'), 1.50e0, 01.50 FROM (SELECT %[2]s AS %[1]s) t", name, mysqlconn.Literal(text)))
				if want := []string{"<" + text + ">", "1.5", "1.50"}; err != nil || !slices.Equal(row, want) {
					t.Errorf("under %q: got %q, %v; want %q", mode, row, err, want)
				}
			}
		}
	})
}

func TestInstanceAndRefusals(t *testing.T) {
	seen := map[string]bool{}
	eachFlavor(t, func(t *testing.T, db rig.MySQL, config *mysqlconn.Config) {
		admin, err := parse(t, db.URL())
		rig.Must(t, err)
		other := *admin
		other.Database = "mysql"
		for i, config := range []*mysqlconn.Config{config, admin, &other} {
			conn := connect(t, config, task.ID{})
			instance, err := conn.Instance(t.Context())
			if err != nil || seen[instance] != (i == 1) {
				t.Errorf("connection %d: %q, %v; seen before: %t", i, instance, err, seen[instance])
			}
			seen[instance] = true
			if v := conn.Version(); v.MariaDB != (db.Server.Engine == servers.MariaDB) || !v.AtLeast(8, 0, 0) {
				t.Errorf("the version is %v", v)
			}
		}
		config.Password = "wrong"
		if _, err := config.Dial(t.Context()); !fault.NeedsPerson(err) || strings.Contains(err.Error(), "wrong") {
			t.Errorf("a wrong password gave %v", err)
		}
		config.Address = servers.FreeAddr(t)
		if _, err := config.Dial(t.Context()); err == nil || fault.NeedsPerson(err) {
			t.Errorf("a closed port gave %v", err)
		}
	})
}
