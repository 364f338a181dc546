// Package pg holds what the PostgreSQL source and sink share: connections, quoting, error classes
// and the description of columns and types.
package pg

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/idle"
	"github.com/baton-cdc/baton/internal/job"
)

const (
	connectTimeout = 10 * time.Second
	goodbyeTimeout = 100 * time.Millisecond
	// resetTimeout is how long an idle session may take to answer before a new one is opened instead.
	resetTimeout = time.Second
)

// sessionSettings make the text of every value the same on all servers and for all roles, and
// lift limits that were meant for other work. Those that a version lacks are passed over.
var sessionSettings = map[string]string{
	"DateStyle": "ISO, MDY", "IntervalStyle": "postgres", "TimeZone": "UTC", "extra_float_digits": "3",
	"bytea_output": "hex", "lc_monetary": "C", "xmloption": "content", "array_nulls": "on",
	"standard_conforming_strings": "on", "quote_all_identifiers": "off", "search_path": "",
	"statement_timeout": "0", "lock_timeout": "0", "transaction_timeout": "0",
	"idle_in_transaction_session_timeout": "0", "idle_session_timeout": "0",
	"default_transaction_isolation": "read committed", "default_transaction_read_only": "off",
	"row_security": "off", // an error, where a policy would silently hide rows
	"jit":          "off", "client_min_messages": "warning",
}

// Server is one end of a job.
type Server struct {
	Side     string // "source" or "sink", for messages
	URL      job.URL
	Settings map[string]string // for every session, besides the usual ones
}

// Conn is a session with fixed settings.
type Conn struct {
	*pgx.Conn
	Version int // such as 180001
	// PID is the server's process for the session. A proxy may have announced another to pgx, for cancelling.
	PID uint32
	// hangUp closes every socket of the session, also those that pgx opens to cancel a statement.
	hangUp context.CancelFunc
	// These are set in a session that Borrow returned.
	passOn func()
	pacer  *Pacer
}

// Connect opens a session with the given application_name.
func (s Server) Connect(ctx context.Context, name string, adjust ...func(*pgconn.Config)) (*Conn, error) {
	config, err := s.config()
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["application_name"] = name
	config.RuntimeParams["client_encoding"] = "UTF8"
	for _, f := range adjust {
		f(&config.Config)
	}
	lifetime, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	config.DialFunc = dialUntil(lifetime, config.DialFunc)
	conn := &Conn{hangUp: hangUp}
	if conn.Conn, err = pgx.ConnectConfig(ctx, config.ConnConfig); err != nil {
		hangUp()
		return nil, s.connectError(err, config.tlsByDefault)
	}
	if err := s.configure(ctx, conn, name); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func dialUntil(lifetime context.Context, dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(lifetime, cancel)()
		socket, err := dial(ctx, network, address)
		if err == nil {
			context.AfterFunc(lifetime, func() { _ = socket.Close() })
		}
		return socket, err
	}
}

func (s Server) connectError(err error, tlsByDefault bool) error {
	const notAcceptingConnections, noRuleAdmits, unknownSetting = "55000", "28000", "42704"
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	failure := fmt.Errorf("cannot reach the %s %s: %s", s.Side, s.URL, strings.Join(strings.Fields(err.Error()), " "))
	switch {
	case refused && refusal.Code == noRuleAdmits && brokeOff(err):
		// The server may well admit the attempt with TLS, which came before this one in plain text.
		return failure
	case refused && refusal.Code == noRuleAdmits && tlsByDefault:
		return fault.Stopf("check the URL's user and the server's pg_hba.conf; if that admits only plain text, add sslmode=disable to the URL",
			"%s, connecting to %s with TLS: %w", s.Side, s.URL, refusal)
	case refused && refusal.Code == unknownSetting:
		return fault.Stopf("correct or remove it", "the %s URL %s has a parameter that neither libpq nor the server knows: %w", s.Side, s.URL, refusal)
	case refused && refusal.Code != notAcceptingConnections:
		return s.Explain(refusal, "connecting to %s", s.URL)
	}
	if stop, ok := errors.AsType[*fault.Stop](err); ok {
		return fmt.Errorf("cannot trust the %s %s: %w", s.Side, s.URL, stop)
	}
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case unverified:
		return fault.Stopf("name the server's authority with sslrootcert, and connect by the name on its certificate", "%w", failure)
	case lacksTLS(err) && tlsByDefault:
		return fault.Stopf("turn TLS on in the server, or add sslmode=disable to the URL to allow plain text", "%w; TLS is required off loopback", failure)
	case lacksTLS(err):
		return fault.Stopf("turn TLS on in the server, or allow plain text with sslmode=disable and no sslrootcert", "%w", failure)
	}
	return failure
}

// brokeOff reports whether an attempt to connect lost its connection.
func brokeOff(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// lacksTLS reports whether the last attempt at some address failed because its server has no TLS. Where plain text
// is allowed another attempt follows, and the error of that one counts. pgx has no types for this.
func lacksTLS(err error) bool {
	var attempts interface{ Unwrap() []error }
	if !errors.As(err, &attempts) {
		return false
	}
	refused := map[string]bool{}
	for _, attempt := range attempts.Unwrap() {
		address, cause, _ := strings.Cut(attempt.Error(), " ")
		refused[address] = strings.Contains(cause, "server refused TLS connection")
	}
	return slices.Contains(slices.Collect(maps.Values(refused)), true)
}

// configure applies the settings, unless a pooler would pass them on to other clients. A pooler makes
// up the process id that it announces, but so does a proxy that gives each client a session of its own.
// Only such a session was started with this client's name: a pooler starts its sessions itself, and
// sets the name afterwards.
func (s Server) configure(ctx context.Context, conn *Conn, name string) error {
	settings := maps.Clone(sessionSettings)
	maps.Copy(settings, s.Settings)
	settings["client_encoding"] = conn.clientEncoding()
	var pairs []string
	for name, value := range settings {
		pairs = append(pairs, "("+Literal(name)+","+Literal(value)+")")
	}
	results, err := conn.PgConn().Exec(ctx, fmt.Sprintf(`
		SELECT pg_catalog.current_setting('server_version_num'), pg_catalog.pg_backend_pid(), pg_catalog.set_config(name, value, false)
		FROM (VALUES %s) AS s(name, value)
		WHERE pg_catalog.current_setting(name, true) IS NOT NULL
		  AND (pg_catalog.pg_backend_pid() = %d
		       OR (SELECT p.reset_val FROM pg_catalog.pg_settings p WHERE p.name = 'application_name') = %s::pg_catalog.name)`,
		strings.Join(pairs, ","), conn.PgConn().PID(), Literal(name))).ReadAll()
	if err != nil {
		return s.Explain(err, "setting up a session")
	}
	if len(results[0].Rows) == 0 {
		return fault.Stopf("use a direct connection to one PostgreSQL server, not the port of PgBouncer or another pooler",
			"the %s %s is reached through a connection pooler", s.Side, s.URL)
	}
	row := results[0].Rows[0]
	version, versionErr := strconv.Atoi(string(row[0]))
	pid, pidErr := strconv.ParseUint(string(row[1]), 10, 32)
	conn.Version, conn.PID = version, uint32(pid)
	return errors.Join(versionErr, pidErr)
}

// Close ends the session without waiting on the network, and leaves no goroutine behind.
func (c *Conn) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), goodbyeTimeout)
	defer cancel()
	_ = c.Conn.Close(ctx)
	c.hangUp()
	<-c.PgConn().CleanupDone()
}

// Borrow is Connect, unless an earlier call of the task has just released a session of that name.
func (s Server) Borrow(ctx context.Context, name string, adjust ...func(*pgconn.Config)) (conn *Conn, err error) {
	if len(adjust) > 0 {
		return s.Connect(ctx, name, adjust...)
	}
	key := name + " " + s.URL.Reveal().String()
	conn, _ = idle.Take(ctx, key).(*Conn)
	if conn != nil && s.reset(ctx, conn, name) != nil {
		conn.Close()
		conn = nil
	}
	if conn == nil {
		pacer := new(Pacer)
		if conn, err = s.Connect(ctx, name, pacer.Install); err != nil {
			return nil, err
		}
		conn.pacer = pacer
	}
	conn.passOn = func() { idle.Put(ctx, key, conn) }
	return conn, nil
}

// reset gives a used session the settings of a new one.
func (s Server) reset(ctx context.Context, conn *Conn, name string) error {
	ctx, cancel := context.WithTimeout(ctx, resetTimeout)
	defer cancel()
	if err := conn.PgConn().Exec(ctx, "RESET ROLE; RESET ALL").Close(); err != nil {
		return err
	}
	return s.configure(ctx, conn, name)
}

// Release is Close for a session that holds nothing but its settings, and so may be borrowed again.
func (c *Conn) Release() {
	const noTransaction = 'I'
	if c.passOn == nil || c.IsClosed() || c.PgConn().IsBusy() || c.PgConn().TxStatus() != noTransaction {
		c.Close()
		return
	}
	c.passOn()
}

// Do runs work in a borrowed session, and explains a server's error as one of that step. Work that
// succeeds must leave no temporary object or lock behind.
func (s Server) Do(ctx context.Context, name, step string, work func(*Conn) error, adjust ...func(*pgconn.Config)) error {
	conn, err := s.Borrow(ctx, name, adjust...)
	if err != nil {
		return err
	}
	finish := conn.Close
	defer func() { finish() }()
	if err := work(conn); err != nil {
		return s.Explain(err, "%s", step)
	}
	finish = conn.Release
	return nil
}

// Instance identifies the database. The start time tells a server from a physical copy of it.
func (c *Conn) Instance(ctx context.Context) (instance string, err error) {
	err = c.QueryRow(ctx, `SELECT concat_ws('/', system_identifier, pg_postmaster_start_time(), current_database())
		FROM pg_control_system()`).Scan(&instance)
	return instance, err
}

// Collect runs a query and scans each row, by position, into the fields of a T.
func Collect[T any](ctx context.Context, c *Conn, sql string, args ...any) ([]T, error) {
	rows, _ := c.Query(ctx, sql, args...)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[T])
}

// Await repeats a query until it returns true.
func (c *Conn) Await(ctx context.Context, sql string, args ...any) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		var done bool
		if err := c.QueryRow(ctx, sql, args...).Scan(&done); err != nil || done {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
