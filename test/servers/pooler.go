package servers

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
)

// NewPooler puts PgBouncer, pooling transactions, in front of a PostgreSQL server for one user, and returns its address.
func NewPooler(t T, s *Server, user, password string) string {
	t.Helper()
	dir, addr := TempDir(t), FreeAddr(t)
	_, port, err := net.SplitHostPort(addr)
	must(t, err)
	config := fmt.Sprintf(`[databases]
* = host=%s port=%s
[pgbouncer]
listen_addr = %[1]s
listen_port = %[3]s
unix_socket_dir =
pool_mode = transaction
auth_type = scram-sha-256
auth_file = users
`, loopback, s.port, port)
	must(t, os.WriteFile(filepath.Join(dir, "pgbouncer.ini"), []byte(config), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "users"), fmt.Appendf(nil, "%q %q\n", user, password), 0o600))
	must(t, handOver(dir))
	pooler := Spawn(t, unprivileged(exec.Command(filepath.Join(Tool(t, "pgbouncer"), "pgbouncer"), "pgbouncer.ini"), dir))
	must(t, pooler.AwaitListening(addr))
	return addr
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
