package servers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

type postgresFlavor struct{}

// Every role but the administrator has to give its password.
const hostRules = `host all postgres 127.0.0.1/32 trust
host replication postgres 127.0.0.1/32 trust
host all all 127.0.0.1/32 scram-sha-256
`

// initialize runs initdb every time: it is quick, and copies of one folder would share a system identifier.
func (postgresFlavor) initialize(s *Server) error {
	if s.Primary != nil {
		return s.runIn(filepath.Join(s.Bin, "pg_basebackup"), "--pgdata", s.dataDir(), "--checkpoint=fast", "--no-sync", "--write-recovery-conf",
			"--create-slot", "--slot=standby", "--dbname", s.flavor.adminURL(s.Primary.Addr, "").String())
	}
	err := s.runIn(filepath.Join(s.Bin, "initdb"), "--pgdata", s.dataDir(), "--username=postgres", "--auth=trust",
		"--encoding=UTF8", "--locale=C", "--no-sync")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(s.dataDir(), "pg_hba.conf"), []byte(hostRules), 0o600)
}

func (postgresFlavor) command(s *Server) *exec.Cmd {
	settings := map[string]string{
		"listen_addresses":        loopback,
		"port":                    s.port,
		"unix_socket_directories": "",
		"wal_level":               "logical",
		"max_connections":         "300",
		"max_replication_slots":   "64",
		"max_wal_senders":         "64",
		"log_line_prefix":         "%m [%p] %d %a ",
	}
	if !s.Durable {
		// synchronous_commit stays on: decoding sees a commit only once it is flushed.
		maps.Copy(settings, map[string]string{"fsync": "off", "full_page_writes": "off", "jit": "off"})
	}
	maps.Copy(settings, s.Settings)
	args := []string{"-D", s.dataDir()}
	for name, value := range settings {
		args = append(args, "-c", name+"="+value)
	}
	return exec.Command(filepath.Join(s.Bin, "postgres"), args...)
}

func (postgresFlavor) signals() (stop, crash syscall.Signal) { return syscall.SIGINT, syscall.SIGQUIT }

func (postgresFlavor) adminURL(addr, database string) *url.URL {
	if database == "" {
		database = "postgres"
	}
	return &url.URL{Scheme: "postgres", User: url.User("postgres"), Host: addr, Path: "/" + database}
}

func (postgresFlavor) connect(ctx context.Context, u *url.URL) (Conn, error) {
	conn, err := pgconn.Connect(ctx, u.String()+"?sslmode=disable&client_encoding=UTF8")
	if err != nil {
		return nil, err
	}
	return postgresConn{conn}, nil
}

// dropDatabase retries while a slot is active: its session has been told to end, but ends in its own time.
func (postgresFlavor) dropDatabase(ctx context.Context, admin Conn, name string) error {
	const objectInUse = "55006"
	for {
		_, err := admin.Query(ctx, fmt.Sprintf("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '%s'", name))
		if err == nil {
			_, err = admin.Query(ctx, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)")
		}
		if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != objectInUse {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

type postgresConn struct{ conn *pgconn.PgConn }

func (c postgresConn) Query(ctx context.Context, sql string) (Rows, error) {
	var rows Rows
	results := c.conn.Exec(ctx, sql)
	for results.NextResult() {
		rows = nil
		for result := results.ResultReader(); result.NextRow(); {
			row := make([]string, len(result.Values()))
			for i, value := range result.Values() {
				if row[i] = string(value); value == nil {
					row[i] = Null
				}
			}
			rows = append(rows, row)
		}
	}
	return rows, results.Close()
}

func (c postgresConn) Close() { _ = c.conn.Close(context.Background()) }
