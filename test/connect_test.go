package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// offLoopback spells the address of a server of ours so that Baton does not count it as loopback.
// The kernel takes a connection to the wildcard to 127.0.0.1.
func offLoopback(db rig.Database) string {
	return strings.Replace(db.Addr(), "127.0.0.1", "0.0.0.0", 1)
}

func TestPlainTextOffLoopbackHasToBeAllowed(t *testing.T) {
	t.Parallel()
	source := rig.Source(t, "postgresql")
	sink := rig.NewMySQL(t, servers.SharedWith(t, servers.Config{Engine: servers.MariaDB, Settings: map[string]string{"ssl": "OFF"}}))
	source.Exec(t, oneRow)
	rig.NewJob(t, source, sink).Grant()
	from, to := source.JobURL(offLoopback(source)), sink.JobURL(offLoopback(sink))

	refused := rig.Baton(t, nil, "check", "--from", from, "--to", to)
	if refused.Code == 0 {
		t.Fatal(refused)
	}
	rig.Must(t, rig.Mentions(refused.String(), "add sslmode=disable", "add ssl-mode=DISABLED"))
	if allowed := rig.Baton(t, nil, "check", "--from", from+"?sslmode=disable", "--to", to+"?ssl-mode=DISABLED"); allowed.Code != 0 {
		t.Fatal(allowed)
	}
}

func TestJobThroughAnEndpointWithLibpqParameters(t *testing.T) {
	t.Parallel()
	const parameters = "keepalives=1&keepalives_idle=30&keepalives_interval=5&keepalives_count=3&tcp_user_timeout=60000" +
		"&gssencmode=disable&hostaddr=127.0.0.1&ssl_min_protocol_version=TLSv1.2&fallback_application_name=shop"
	j := rig.NewJob(t, withParameters{rig.Source(t, "postgresql"), parameters}, withParameters{rig.Sink(t, "postgresql"), parameters})
	j.SourceAddr, j.SinkAddr = servers.NewEndpoint(t, j.Source.Addr()), servers.NewEndpoint(t, j.Sink.Addr())
	j.Source.Exec(t, oneRow)
	j.Start(rig.NewCluster(t, rig.Options{}))
	j.Do("reschedule")
	j.Source.Exec(t, "UPDATE t SET v = 7")
	j.Wait()
	rig.Expect(t, j.Sink, "SELECT * FROM t", "1 | 7")
	j.Drop()
}

func TestSessionThroughAnEndpointCanBeCancelledAndEvicted(t *testing.T) {
	t.Parallel()
	db := rig.Sink(t, "postgresql")
	location, err := job.ParseURL(db.JobURL(servers.NewEndpoint(t, db.Addr())))
	rig.Must(t, err)
	server, id := pg.Server{Side: "sink", URL: location}, task.ID{Job: uuid.New(), Generation: 1}
	conn, err := server.Connect(t.Context(), id.Session())
	rig.Must(t, err)
	defer conn.Close()
	if conn.PID == conn.PgConn().PID() {
		t.Fatal("the endpoint announced the server's own process id")
	}
	sleeps := fmt.Sprintf("SELECT FROM pg_stat_activity WHERE pid = %d AND wait_event = 'PgSleep'", conn.PID)
	interrupt := func(how func() error, wantCode string) {
		t.Helper()
		ended := make(chan error, 1)
		go func() {
			_, err := conn.Exec(t.Context(), "SELECT pg_sleep(60)")
			ended <- err
		}()
		rig.Eventually(t, func() error { return rig.Mentions(db.Exec(t, "SELECT EXISTS ("+sleeps+")::text")[0][0], "true") })
		rig.Must(t, how())
		if err := <-ended; pg.Code(err) != wantCode {
			t.Fatalf("got %v, want SQLSTATE %s", err, wantCode)
		}
	}
	interrupt(func() error { return conn.PgConn().CancelRequest(t.Context()) }, "57014")
	interrupt(func() error { return server.Evict(t.Context(), id) }, "57P01")
}
