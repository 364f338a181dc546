package servers

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// ClickHouse returns the URL, without a database, of a server that lives at least until t ends. That is the
// one in BATON_TEST_CLICKHOUSE_URL, or else ClickHouse's engine behind the HTTP front in clickhouse.py.
func ClickHouse(t T) string {
	t.Helper()
	if location := os.Getenv("BATON_TEST_CLICKHOUSE_URL"); location != "" {
		return location
	}
	addr := FreeAddr(t)
	front := filepath.Join(Root(t), "test", "servers", "clickhouse.py")
	server := Spawn(t, exec.Command(filepath.Join(Tool(t, "clickhouse"), "python"), front, addr, TempDir(t)))
	for {
		if conn, err := net.Dial("tcp", addr); err == nil {
			must(t, conn.Close())
			return "clickhouse://default@" + addr
		}
		select {
		case <-server.Done():
			t.Fatalf("ClickHouse did not start:\n%s", server.Output())
		case <-time.After(20 * time.Millisecond):
		}
	}
}
