package chaos

import (
	"fmt"
	"net"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// replication is how an engine's administrator keeps a standby.
type replication interface {
	settings(role string) map[string]string
	// follow starts a new standby.
	follow(t rig.T, primary *servers.Server) *servers.Server
	// awaitReady returns when the standby could take over.
	awaitReady(t rig.T, primary, standby *servers.Server)
	// retire ends the primary once the standby has all its commits.
	retire(t rig.T, primary, standby *servers.Server)
	// detach has the standby receive nothing more.
	detach(t rig.T, standby *servers.Server)
	promote(t rig.T, standby *servers.Server)
}

// siteWithStandby makes a database whose address sometimes passes to a real standby, which then gets a standby of its own.
// The job may stop after a failover that loses commits only if stops is set.
func (w *world) siteWithStandby(engine servers.Engine, role string, stops bool) *site {
	var r replication = mysqlReplication{}
	if engine == servers.PostgreSQL {
		r = postgresReplication{}
	}
	config := serverConfig(engine, r.settings(role))
	if engine == servers.PostgreSQL {
		config.Version = "18" // older ones have no failover slots
	}
	h := w.hostOf(servers.New(w.t, config), role)
	standby := r.follow(w.t, h.current())
	s := w.site(h)
	w.preparations = append(w.preparations, func() { r.awaitReady(w.t, h.current(), standby) })

	redirect := func() {
		h.route.Lock()
		defer h.route.Unlock()
		h.link.Redirect(standby.Addr)
	}
	takeOver := func() {
		r.promote(w.t, standby)
		h.server.Store(standby)
		s.follow()
		redirect()
		standby = r.follow(w.t, standby)
	}
	w.addRare(&h.target, "switchover of "+h.name, excuses{copies: true}, span(func() { r.retire(w.t, h.current(), standby) }, takeOver))
	w.addRare(&h.target, "failover of "+h.name+" to a standby that lags", excuses{copies: true, rewinds: true, stops: stops}, func(lasts time.Duration) bool {
		r.detach(w.t, standby)
		time.Sleep(lasts + 500*time.Millisecond)
		h.current().Crash()
		takeOver()
		return true
	})
	return s
}

type postgresReplication struct{}

// settings are those of docs/postgresql.md.
func (postgresReplication) settings(role string) map[string]string {
	if role == "sink" {
		return nil
	}
	return map[string]string{"sync_replication_slots": "on", "hot_standby_feedback": "on", "synchronized_standby_slots": "standby"}
}

func (postgresReplication) follow(t rig.T, primary *servers.Server) *servers.Server {
	config := primary.Config
	config.Primary = primary
	return servers.New(t, config)
}

func (postgresReplication) awaitReady(t rig.T, primary, standby *servers.Server) {
	goal := primary.Exec(t, `SELECT pg_current_wal_flush_lsn(), count(*), coalesce(max(confirmed_flush_lsn), '0/0')
		FROM pg_replication_slots WHERE failover`)[0]
	ready := fmt.Sprintf(`SELECT pg_last_wal_replay_lsn() >= '%s' AND count(*) = %s
		FROM pg_replication_slots WHERE synced AND NOT temporary AND confirmed_flush_lsn >= '%s'`, goal[0], goal[1], goal[2])
	rig.Eventually(t, func() error {
		if rig.Format(standby.Exec(t, ready)) == "t" {
			return nil
		}
		// Each of these comes by itself, but only after many seconds.
		primary.Exec(t, "SELECT pg_log_standby_snapshot()")
		standby.Exec(t, "SELECT pg_reload_conf()")
		time.Sleep(200 * time.Millisecond)
		return fmt.Errorf("the standby is not ready: %s", ready)
	})
}

func (postgresReplication) retire(t rig.T, primary, _ *servers.Server) { primary.Stop(t) }

func (postgresReplication) detach(t rig.T, standby *servers.Server) {
	standby.Exec(t, "ALTER SYSTEM SET primary_conninfo = ''")
	standby.Exec(t, "SELECT pg_reload_conf()")
}

func (postgresReplication) promote(t rig.T, standby *servers.Server) {
	if rig.Format(standby.Exec(t, "SELECT pg_promote()")) != "t" {
		t.Fatalf("the standby was not promoted:\n%s", standby.Log())
	}
}

type mysqlReplication struct{}

func (mysqlReplication) settings(string) map[string]string { return nil }

// follow has an empty server read the primary's whole log.
func (mysqlReplication) follow(t rig.T, primary *servers.Server) *servers.Server {
	replica := servers.New(t, primary.Config)
	address, port, err := net.SplitHostPort(primary.Addr)
	rig.Must(t, err)
	replica.Exec(t, fmt.Sprintf(`CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %s, SOURCE_USER = 'root',
		SOURCE_AUTO_POSITION = 1, SOURCE_CONNECT_RETRY = 1, GET_SOURCE_PUBLIC_KEY = 1; START REPLICA`, address, port))
	return replica
}

func (mysqlReplication) awaitReady(t rig.T, primary, replica *servers.Server) {
	executed := rig.Format(primary.Exec(t, "SELECT @@gtid_executed"))
	if rig.Format(replica.Exec(t, fmt.Sprintf("SELECT WAIT_FOR_EXECUTED_GTID_SET('%s', %.0f)", executed, rig.Patience.Seconds()))) != "0" {
		t.Fatalf("the replica does not catch up:\n%s", replica.Log())
	}
}

func (r mysqlReplication) retire(t rig.T, primary, replica *servers.Server) {
	primary.Exec(t, "SET GLOBAL super_read_only = ON")
	r.awaitReady(t, primary, replica)
	primary.Crash()
}

func (mysqlReplication) detach(t rig.T, replica *servers.Server) {
	replica.Exec(t, "STOP REPLICA IO_THREAD")
}

func (mysqlReplication) promote(t rig.T, replica *servers.Server) {
	replica.Exec(t, "STOP REPLICA; RESET REPLICA ALL")
}
