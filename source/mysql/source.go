// Package mysql reads MySQL and MariaDB: tables by key range, and changes from the binary log.
package mysql

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/internal/mysqlconn"
	"github.com/baton-cdc/baton/job"
	"github.com/baton-cdc/baton/source"
	"github.com/baton-cdc/baton/task"
)

// Source implements source.Source. It makes nothing on the server, and writes nothing there.
type Source struct {
	spec   *job.Spec
	schema string
}

var _ source.Source = (*Source)(nil)

// New returns the source of a job, without connecting to it.
func New(spec *job.Spec) *Source { return &Source{spec: spec, schema: spec.From.Database()} }

func (s *Source) config() (*mysqlconn.Config, error) {
	if s.schema == "" {
		return nil, fault.Stopf("end the URL with /DATABASE", "%s names no database", s.spec.From)
	}
	return mysqlconn.Parse(s.spec.From, "3306")
}

// sessionSettings override every server default that could change, cut short or end a read. The
// long timeouts let a session wait for a slow sink; Evict ends those of a task that is gone.
const sessionSettings = `SET NAMES utf8mb4, SESSION time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES', autocommit = 1,
	sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_quote_show_create = 1,
	net_write_timeout = 2000000, wait_timeout = 2000000, `

func (s *Source) connect(ctx context.Context, id task.ID) (*mysqlconn.Conn, error) {
	config, err := s.config()
	if err != nil {
		return nil, err
	}
	conn, err := config.Connect(ctx, id)
	if err != nil {
		return nil, err
	}
	own := "max_execution_time = 0, information_schema_stats_expiry = 0"
	if conn.Version().MariaDB {
		own = "max_statement_time = 0, idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0"
	} else if conn.Version().AtLeast(8, 0, 30) {
		own += ", show_gipk_in_create_table_and_information_schema = 1"
	}
	if err = checkVersion(conn.Version()); err == nil {
		err = conn.Run(ctx, sessionSettings+own)
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("set up a session on %s: %w", config, err)
	}
	return conn, nil
}

func checkVersion(version mysqlconn.Version) error {
	if version.MariaDB && version.AtLeast(10, 5, 2) || !version.MariaDB && version.AtLeast(8, 0, 22) {
		return nil
	}
	return fault.Stopf("upgrade it to MySQL 8.0.22, MariaDB 10.5.2 or later", "the source is %s, whose log does not describe its rows well enough", version)
}

// Evict implements source.Source.
func (s *Source) Evict(ctx context.Context, id task.ID) error {
	config, err := s.config()
	if err != nil {
		return err
	}
	return config.Evict(ctx, id)
}

// Guard implements source.Source. Nothing that a job does can make MySQL's writers fail.
func (*Source) Guard(context.Context, uuid.UUID) (source.Backlog, error) {
	return source.Backlog{}, nil
}

// Drop implements source.Source.
func (s *Source) Drop(ctx context.Context, job uuid.UUID) error {
	config, err := s.config()
	if err != nil {
		return err
	}
	return config.EvictJob(ctx, job)
}

func quoted(table change.Name) string { return mysqlconn.Ident(table.Schema, table.Name) }

// variables are a server's global settings. One that it does not have is empty.
type variables map[string]string

func readVariables(ctx context.Context, conn *mysqlconn.Conn) (variables, error) {
	rows, err := conn.Query(ctx, `SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'gtid_mode', 'server_uuid',
		'binlog_format', 'binlog_row_image', 'binlog_row_metadata', 'binlog_row_value_options', 'binlog_expire_logs_seconds',
		'log_slave_updates', 'log_replica_updates', 'lower_case_table_names', 'innodb_native_foreign_keys',
		'server_id', 'hostname', 'port')`)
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
