package servers

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
)

// ClickHouse returns the URL, without a database, of a server that lives at least until t ends. That is the
// one in BATON_TEST_CLICKHOUSE_URL, or else ClickHouse's engine behind the HTTP front in clickhouse.py.
func ClickHouse(t T) string {
	t.Helper()
	if location := os.Getenv("BATON_TEST_CLICKHOUSE_URL"); location != "" {
		return location
	}
	return NewClickHouse(t).URL()
}

// ClickHouseEngine is ClickHouse's engine behind the HTTP front in clickhouse.py. It keeps its address and data across restarts.
type ClickHouseEngine struct {
	*Process

	t         T
	addr, dir string
}

// NewClickHouse starts an engine that lives until t ends.
func NewClickHouse(t T) *ClickHouseEngine {
	t.Helper()
	c := &ClickHouseEngine{t: t, addr: FreeAddr(t), dir: TempDir(t)}
	c.Restart()
	return c
}

// URL names no database.
func (c *ClickHouseEngine) URL() string { return "clickhouse://default@" + c.addr }

// Restart kills the engine if it is running, and returns when it listens again.
func (c *ClickHouseEngine) Restart() {
	c.t.Helper()
	if c.Process != nil {
		c.Kill()
	}
	front := filepath.Join(Root(c.t), "test", "servers", "clickhouse.py")
	c.Process = Spawn(c.t, exec.Command(filepath.Join(Tool(c.t, "clickhouse"), "python"), front, c.addr, c.dir))
	must(c.t, c.awaitReady(func(context.Context) error {
		conn, err := net.Dial("tcp", c.addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}))
}
