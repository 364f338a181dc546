package mysqlsource

import (
	"context"
	"maps"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/offsets"
)

// recheck repeats the part of preflight that is about the server's log, which can stop being true at
// any time. Audit compares the tables themselves.
func (l *session) recheck(ctx context.Context, conn *mysqlconn.Conn, settings variables) error {
	p := preflight{Source: l.source, conn: conn, mariaDB: conn.Version().MariaDB, variables: settings}
	p.Tables = l.tables
	// The filters change only with a restart, which ends the session.
	if !maps.Equal(settings, l.checked) {
		if err := p.findAccount(ctx); err != nil {
			return err
		}
		if err := p.checkSettings(ctx); err != nil {
			return err
		}
		if settings["log_bin"] == "ON" {
			// The stream itself stops at any event that such a setting has spoiled.
			addStep(p.Findings, fault.Resume)
			if err := p.Findings.Err(); err != nil {
				return err
			}
		}
		if err := p.checkFilters(ctx); err != nil {
			return err
		}
	}
	if err := p.checkReplica(ctx); err != nil {
		return err
	}
	addStep(p.Findings, fault.Resync) // the log may lack changes
	if err := p.Findings.Err(); err != nil {
		return err
	}
	l.checked = settings
	return checkNothingReplicated(ctx, conn, l.replicated)
}

func addStep(findings fault.Findings, step fault.Remedy) {
	for i := range findings {
		findings[i].Fix = findings[i].Fix.Then(step)
	}
}

func (v variables) logsReplicaUpdates() bool {
	return v["log_replica_updates"] == "ON" || v["log_slave_updates"] == "ON"
}

// unloggedPosition returns how far a MariaDB server has replicated, if it does not log that. MySQL
// needs no such record, since it counts those transactions as purged.
func unloggedPosition(ctx context.Context, conn *mysqlconn.Conn, settings variables) (*string, error) {
	if !conn.Version().MariaDB || settings.logsReplicaUpdates() {
		return nil, nil
	}
	row, err := conn.QueryRow(ctx, "SELECT @@GLOBAL.gtid_slave_pos")
	if err != nil {
		return nil, err
	}
	return &row[0], nil
}

// checkNothingReplicated notices a server that has been a replica since unloggedPosition, even if it no longer is.
func checkNothingReplicated(ctx context.Context, conn *mysqlconn.Conn, recorded *string) error {
	if recorded == nil {
		return nil
	}
	row, err := conn.QueryRow(ctx, "SELECT @@GLOBAL.gtid_slave_pos")
	if err != nil {
		return err
	}
	then, err := offsets.ParseMariaDBPosition(*recorded)
	if err != nil {
		return err
	}
	now, err := offsets.ParseMariaDBPosition(row[0])
	if err != nil || then.Covers(now) {
		return err
	}
	return fault.Stopf(fault.Remedyf("if it is to replicate, put log_slave_updates in its option file and restart it; then %s", fault.Resync),
		"the server had log_slave_updates OFF, and has since been a replica up to %s: its log may lack those changes", now)
}
