package chaos

import (
	"context"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// A host is a SQL server as its clients know it. After a failover another server answers for it.
type host struct {
	target
	engine servers.Engine
	role   string // source, sink, or both
	server atomic.Pointer[servers.Server]
	// authority is the file that vouches for a server that demands TLS.
	authority string
	route     *route
	link      *servers.Link
}

func (h *host) current() *servers.Server { return h.server.Load() }

// serverConfig adds the settings that every world wants.
func serverConfig(engine servers.Engine, settings map[string]string) servers.Config {
	config := servers.Config{Engine: engine, Settings: map[string]string{}}
	if engine == servers.PostgreSQL {
		// The tellers often deadlock over the hot accounts.
		config.Settings["deadlock_timeout"] = "200ms"
		// The tables are small, and so is then the cost of a start and of each new session.
		maps.Copy(config.Settings, map[string]string{"shared_buffers": "16MB", "max_connections": "100", "max_wal_senders": "16", "max_replication_slots": "16"})
	}
	maps.Copy(config.Settings, settings)
	return config
}

func (w *world) host(engine servers.Engine, role string) *host {
	return w.hostOf(servers.New(w.t, serverConfig(engine, nil)), role)
}

func (w *world) hostWithTLS(engine servers.Engine, role string) *host {
	server, authority := servers.NewWithTLS(w.t, engine)
	h := w.hostOf(server, role)
	h.authority = authority
	return h
}

func (w *world) hostOf(server *servers.Server, role string) *host {
	h := &host{target: target{name: fmt.Sprint(server.Engine, " ", role)}, engine: server.Engine, role: role}
	h.server.Store(server)
	h.route = w.route("readers to " + h.name)
	h.link = h.route.add(w.t, server.Addr)
	w.hosts = append(w.hosts, h)
	if h.engine == servers.MySQL { // PostgreSQL's sessions would go on without their first process
		w.add(1, &h.target, "freeze "+h.name, func(lasts time.Duration) bool { return freeze(h.current().Signal)(lasts) })
	}
	return h
}

// addRestarts makes them rare for MySQL, which takes long to start.
func (w *world) addRestarts(hosts ...*host) {
	for _, h := range hosts {
		start := func() { h.current().Restart(w.t) }
		restart, crash := span(func() { h.current().Stop(w.t) }, start), span(func() { h.current().Crash() }, start)
		if h.engine == servers.PostgreSQL {
			w.add(1, &h.target, "restart "+h.name, restart)
			w.add(1, &h.target, "crash "+h.name, crash)
		} else {
			w.addRare(&h.target, "restart "+h.name, excuses{}, restart)
			w.addRare(&h.target, "crash "+h.name, excuses{}, crash)
		}
	}
}

// A site is a database on a host, and a rig.Database that follows the host's failovers. Only Dial may be called during one.
type site struct {
	rig.Database
	host *host
	name string
}

func (w *world) site(h *host) *site {
	s := &site{host: h}
	if h.engine == servers.PostgreSQL {
		db := rig.NewPostgres(w.t, h.current())
		s.Database, s.name = db, db.Name
	} else {
		db := rig.NewMySQL(w.t, h.current())
		s.Database, s.name = db, db.Name
		if h.authority != "" {
			db.Exec(w.t, "ALTER USER "+db.Role()+" REQUIRE SSL")
		}
	}
	w.add(3, &h.target, "end a session at the "+h.role, func(time.Duration) bool {
		return within(time.Second, func() bool { return s.endSession(w.t.Context()) })
	})
	return s
}

func (s *site) onCurrentServer() *servers.Database {
	return &servers.Database{Server: s.host.current(), Name: s.name}
}

// follow has all methods use the host's current server.
func (s *site) follow() {
	if s.host.engine == servers.PostgreSQL {
		s.Database = rig.Postgres{Database: s.onCurrentServer()}
	} else {
		s.Database = rig.MySQL{Database: s.onCurrentServer()}
	}
}

func (s *site) Dial(ctx context.Context) (servers.Conn, error) { return s.onCurrentServer().Dial(ctx) }

func (s *site) Addr() string { return s.host.link.Addr }

func (s *site) JobURL(addr string) string {
	url := s.Database.JobURL(addr)
	switch {
	case s.host.authority == "":
		return url
	case s.host.engine == servers.PostgreSQL:
		return url + "?sslmode=verify-full&sslrootcert=" + s.host.authority
	}
	return url + "?ssl-mode=VERIFY_IDENTITY&ssl-ca=" + s.host.authority
}

// Tables leaves out those of DDL histories, which are compared by their own code.
func (s *site) Tables(rig.T) []rig.Table {
	schema := s.schema()
	return []rig.Table{
		{Schema: schema, Name: "accounts", Columns: []string{"id", "balance", "payments", "seat", "version"}},
		{Schema: schema, Name: "tellers", Columns: []string{"id", "n"}},
		{Schema: schema, Name: "journal", Columns: []string{"teller", "n"}},
	}
}

func (s *site) schema() string {
	if s.host.engine == servers.PostgreSQL {
		return "public"
	}
	return s.name
}

// endSession ends one of Baton's sessions and leaves it the others, and reports whether there was one.
func (s *site) endSession(ctx context.Context) bool {
	conn, err := s.Dial(ctx)
	if err != nil {
		return false
	}
	defer conn.Close()
	choose, end := "SELECT id FROM information_schema.processlist WHERE user = '%s' ORDER BY rand() LIMIT 1", "KILL %s"
	if s.host.engine == servers.PostgreSQL {
		choose, end = "SELECT pid FROM pg_stat_activity WHERE usename = '%s' ORDER BY random() LIMIT 1", "SELECT pg_terminate_backend(%s)"
	}
	sessions, err := conn.Query(ctx, fmt.Sprintf(choose, s.Role()))
	if err != nil || len(sessions) == 0 {
		return false
	}
	ended, err := conn.Query(ctx, fmt.Sprintf(end, sessions[0][0]))
	return err == nil && rig.Format(ended) != "f"
}
