package servers

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
)

// Pooler is a PgBouncer that pools transactions for one user, who may also use its console.
type Pooler struct {
	Addr string

	dir  string
	user *url.Userinfo
}

// NewPooler puts PgBouncer in front of a PostgreSQL server for one user, and returns its address.
func NewPooler(t T, s *Server, user, password string) string {
	t.Helper()
	return startPooler(t, fmt.Sprintf("* = host=%s port=%s", loopback, s.port), user, password).Addr
}

// NewPoolerFor returns a PgBouncer with the one pool app, which leads to a database.
func NewPoolerFor(t T, db *Database, user, password string) *Pooler {
	t.Helper()
	return startPooler(t, poolFor(db), user, password)
}

func poolFor(db *Database) string {
	return fmt.Sprintf("app = host=%s port=%s dbname=%s", loopback, db.Server.port, db.Name)
}

func startPooler(t T, pool, user, password string) *Pooler {
	t.Helper()
	p := &Pooler{Addr: FreeAddr(t), dir: TempDir(t), user: url.UserPassword(user, password)}
	_, port, err := net.SplitHostPort(p.Addr)
	must(t, err)
	config := fmt.Sprintf(`[databases]
%%include pool
[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
pool_mode = transaction
auth_type = scram-sha-256
auth_file = users
admin_users = %s
`, loopback, port, user)
	must(t, os.WriteFile(filepath.Join(p.dir, "pgbouncer.ini"), []byte(config), 0o600))
	must(t, os.WriteFile(p.PoolFile(), []byte(pool+"\n"), 0o600))
	must(t, os.WriteFile(filepath.Join(p.dir, "users"), fmt.Appendf(nil, "%q %q\n", user, password), 0o600))
	must(t, handOver(p.dir))
	pooler := Spawn(t, unprivileged(exec.Command(filepath.Join(Tool(t, "pgbouncer"), "pgbouncer"), "pgbouncer.ini"), p.dir))
	must(t, pooler.AwaitListening(p.Addr))
	return p
}

// URL returns the user's URL for a pool, or for the console, whose name is pgbouncer.
func (p *Pooler) URL(pool string) string {
	return (&url.URL{Scheme: "postgres", User: p.user, Host: p.Addr, Path: "/" + pool}).String()
}

// PoolFile is the file that defines the pool.
func (p *Pooler) PoolFile() string { return filepath.Join(p.dir, "pool") }

// SwitchTo returns a shell command that has the pool app lead to a database once PgBouncer has reloaded.
func (p *Pooler) SwitchTo(db *Database) string {
	return fmt.Sprintf("echo '%s' > '%s'", poolFor(db), p.PoolFile())
}

// AwaitListening returns when the process accepts connections at addr, or has ended.
func (p *Process) AwaitListening(addr string) error {
	return p.awaitReady(func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
