package servers

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"
	"time"
)

const orphanEnv = "BATON_TEST_ORPHAN"

func TestMain(m *testing.M) {
	if os.Getenv(orphanEnv) != "" {
		os.Exit(Run(func(t T) {
			fmt.Println(New(t, Config{Engine: PostgreSQL}).Addr)
			<-t.Context().Done()
		}))
	}
	os.Exit(Main(m))
}

func TestDataSurvivesRestart(t *testing.T) {
	for _, engine := range []Engine{PostgreSQL, MySQL, MariaDB} {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			server := New(t, Config{Engine: engine})
			db := server.Database(t)
			db.Exec(t, "CREATE TABLE t(a varchar(9), b int, c text); INSERT INTO t VALUES ('é😀', NULL, '')")
			server.Restart(t)
			if got, want := db.Exec(t, "SELECT 1; SELECT * FROM t"), (Rows{{"é😀", Null, ""}}); !reflect.DeepEqual(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
			conn, err := db.Dial(t.Context())
			must(t, err)
			defer conn.Close()
			if _, err := conn.Query(t.Context(), "SELECT 1; SELECT * FROM missing; SELECT 2"); err == nil {
				t.Error("an error in the middle of a script was lost")
			}
		})
	}
}

func TestServerEndsWithItsKilledParent(t *testing.T) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), orphanEnv+"=1")
	out, err := cmd.StdoutPipe()
	must(t, err)
	parent := Spawn(t, cmd)
	addr, err := bufio.NewReader(out).ReadString('\n')
	must(t, err)
	parent.Kill()
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		conn, err := net.Dial("tcp", strings.TrimSpace(addr))
		if err != nil {
			return
		}
		conn.Close()
	}
	t.Error("the server still listens")
}

func TestLink(t *testing.T) {
	server := Shared(t, PostgreSQL)
	link := NewLink(t, server.Addr)
	dial := func(limit time.Duration) (Conn, error) {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		return server.flavor.connect(ctx, server.flavor.adminURL(link.Addr, ""))
	}
	old, err := dial(time.Minute)
	must(t, err)
	defer old.Close()

	link.Strand()
	answered := make(chan error, 1)
	go func() {
		_, err := old.Query(t.Context(), "SELECT 1")
		answered <- err
	}()
	fresh, err := dial(time.Minute)
	must(t, err)
	fresh.Close()
	if len(answered) > 0 {
		t.Fatal("a stranded connection was answered")
	}
	link.Heal()
	must(t, <-answered)

	link.BlackHole()
	if _, err := dial(200 * time.Millisecond); err == nil {
		t.Error("connected through a black hole")
	}
	link.Heal()
	link.Cut()
	if _, err := old.Query(t.Context(), "SELECT 1"); err == nil {
		t.Error("a connection survived a cut")
	}
}
