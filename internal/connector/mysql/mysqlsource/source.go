// Package mysqlsource reads MySQL and MariaDB: tables by key range, and changes from the binary log.
package mysqlsource

import (
	"context"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

// Source implements source.Source. It makes nothing on the server, and writes nothing there.
type Source struct {
	spec   *job.Spec
	schema string
	needs  sink.Needs
	// sinkTables is set if the database is a sink, and has the names of the tables to read in lower case.
	sinkTables map[string]bool
}

var _ source.Source = (*Source)(nil)

// New returns the source of a job, without connecting to it.
func New(spec *job.Spec, needs sink.Needs) *Source {
	return &Source{spec: spec, schema: spec.From.Database(), needs: needs}
}

func (s *Source) database() mysqlconn.Database {
	return mysqlconn.Database{URL: s.spec.From, Setup: setup}
}

// setup has long timeouts, which let a session wait for a slow sink. Evict ends those of a task that is gone.
func setup(version mysqlconn.Version) ([]string, error) {
	settings := "SET SESSION sql_mode = 'ALLOW_INVALID_DATES', net_write_timeout = 2000000, wait_timeout = 2000000"
	if version.MariaDB {
		settings += ", idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0"
	} else if version.AtLeast(8, 0, 30) {
		settings += ", show_gipk_in_create_table_and_information_schema = 1"
	}
	return []string{settings}, checkVersion(version)
}

func (s *Source) connect(ctx context.Context, id task.ID) (*mysqlconn.Conn, error) {
	return s.database().Connect(ctx, id)
}

func checkVersion(version mysqlconn.Version) error {
	if version.MariaDB && version.AtLeast(10, 5, 2) || !version.MariaDB && version.AtLeast(8, 0, 22) {
		return nil
	}
	return fault.Stopf("upgrade it to MySQL 8.0.22, MariaDB 10.5.2 or later", "the source is %s, whose log does not describe its rows well enough", version)
}

// Evict implements source.Source.
func (s *Source) Evict(ctx context.Context, id task.ID) error {
	return s.database().Evict(ctx, id)
}

// Guard implements source.Source. Nothing that a job does can make MySQL's writers fail.
func (*Source) Guard(context.Context, uuid.UUID) (source.Backlog, error) {
	return source.Backlog{}, nil
}

// Drop implements source.Source.
func (s *Source) Drop(ctx context.Context, job uuid.UUID) error {
	return s.database().EvictJob(ctx, job)
}

func quoted(table change.Name) string { return mysqlconn.Ident(table.Schema, table.Name) }

// variables are a server's global settings. One that it does not have is empty.
type variables map[string]string

func readVariables(ctx context.Context, conn *mysqlconn.Conn) (variables, error) {
	rows, err := conn.Query(ctx, `SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'gtid_mode', 'server_uuid',
		'binlog_format', 'binlog_row_image', 'binlog_row_metadata', 'binlog_row_value_options', 'binlog_expire_logs_seconds',
		'log_slave_updates', 'log_replica_updates', 'lower_case_table_names', 'innodb_native_foreign_keys',
		'expire_logs_days', 'binlog_expire_logs_auto_purge', 'server_id', 'hostname', 'port', 'binlog_order_commits')`)
	found := variables{}
	for _, row := range rows {
		found[row[0]] = row[1]
	}
	return found, err
}

// logsCascades is true where MySQL carries out foreign keys above InnoDB, and so logs their effects.
func (v variables) logsCascades() bool { return v["innodb_native_foreign_keys"] == "OFF" }

// fold gives names that the server takes to be the same table the same spelling.
func (v variables) fold(table change.Name) change.Name {
	if v["lower_case_table_names"] == "0" {
		return table
	}
	return change.Name{Schema: strings.ToLower(table.Schema), Name: strings.ToLower(table.Name)}
}
