package pgsource

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
)

// A walsender whose name synchronous_standby_names matches counts as a synchronous standby. The
// application's commits would then wait for Baton's sink, and no longer for a real standby.

// standbyName is a name in synchronous_standby_names, quoted or not. It matches that setting's
// keywords and numbers too, none of which can be Baton's name.
var standbyName = regexp.MustCompile(`"(?:[^"]|"")*"|[^\s,()"]+`)

// batonSession matches the names of Baton's sessions.
var batonSession = regexp.MustCompile(`(?i)^baton_[0-9a-f]{32}_`)

// namesBaton reports whether a name in that setting can stand for one of them.
func namesBaton(name string) bool {
	name = strings.Trim(name, `"`)
	return name == "*" || batonSession.MatchString(name)
}

// checkSynchronous finds a synchronous_standby_names that would match Baton. A standby ignores that setting.
func checkSynchronous(ctx context.Context, conn *pg.Conn, findings *fault.Findings) error {
	var setting string
	err := conn.QueryRow(ctx, `SELECT CASE WHEN pg_is_in_recovery() THEN '' ELSE current_setting('synchronous_standby_names') END`).Scan(&setting)
	if err != nil || !slices.ContainsFunc(standbyName.FindAllString(setting, -1), namesBaton) {
		return err
	}
	var standbys []string
	err = conn.QueryRow(ctx, `SELECT ARRAY(
		SELECT DISTINCT application_name FROM pg_stat_replication WHERE application_name !~ '^(baton_|pg_basebackup$|$)' ORDER BY 1)`).Scan(&standbys)
	if err != nil {
		return err
	}
	fix := fault.Remedyf("list the real standbys in synchronous_standby_names by their application_name, and reload the server's settings")
	if len(standbys) > 0 {
		for i, name := range standbys {
			standbys[i] = pg.Ident(name)
		}
		named := standbyName.ReplaceAllStringFunc(setting, func(name string) string {
			if namesBaton(name) {
				return strings.Join(standbys, ", ")
			}
			return name
		})
		admin, err := conn.Administration(ctx)
		if err != nil {
			return err
		}
		fix = admin.Set(fault.Source, "synchronous_standby_names", named).Then(fault.Remedyf("add any standby that is not connected now"))
	}
	findings.Problem(fix, "the source's synchronous_standby_names is %s, which would make Baton a synchronous standby, so that commits wait for the sink", pg.Literal(setting))
	return nil
}

// requireAsynchronous stops the job if the source would count it as a synchronous standby.
func (l *log) requireAsynchronous(ctx context.Context) error {
	const step = "checking synchronous_standby_names"
	check := func(conn *pg.Conn) error {
		var findings fault.Findings
		if err := checkSynchronous(ctx, conn, &findings); err != nil {
			return err
		}
		return findings.Then(fault.Resume).Err()
	}
	if !l.mu.TryLock() {
		// An audit may itself be waiting for a transaction that waits for Baton.
		return l.server.Do(ctx, l.id.Session(), step, check)
	}
	defer l.mu.Unlock()
	return l.server.Explain(check(l.conn), step)
}

// approve has the durable position reported only after such a check, so that a report never releases
// a commit that is waiting for a real standby.
func (l *log) approve(ctx context.Context) error {
	l.approving.Lock()
	defer l.approving.Unlock()
	durable := l.confirmed.Load()
	if err := l.requireAsynchronous(ctx); err != nil {
		return err
	}
	if l.approved.Swap(durable) != durable {
		await.Signal(l.report)
	}
	return nil
}

// approvePositions approves at intervals. It ends when stopped is closed, and leaves a query to
// finish, because cancelling it would close the catalog's connection.
func (l *log) approvePositions(ctx context.Context, stopped <-chan struct{}) error {
	ticker := time.NewTicker(statusInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-stopped:
			return nil
		}
		if err := l.approve(ctx); err != nil {
			return err
		}
	}
}
