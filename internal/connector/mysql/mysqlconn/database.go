package mysqlconn

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
)

// Database is a job's source or sink on MySQL or MariaDB. It reads its URL's files at each call, so
// a renewed certificate needs no restart.
type Database struct {
	URL job.URL
	// Setup returns the statements that a new session runs after the common ones, or refuses the server.
	Setup func(Version) ([]string, error)
}

// OwnSession is a variable that only Baton's sessions have set, by which a cutover's triggers know them.
const OwnSession = "@baton_session"

// ReservedPrefix starts the names of what Baton keeps in a database for itself.
const ReservedPrefix = "_baton_"

// NoOwnTrigger is a condition on information_schema.TRIGGERS that leaves out Baton's, which ignore its writes.
const NoOwnTrigger = "INSTR(TRIGGER_NAME, '" + ReservedPrefix + "') <> 1"

// commonSettings override the server's defaults that could change, cut short or end any statement.
func commonSettings(version Version) string {
	const settings = `SET NAMES utf8mb4, SESSION time_zone = '+00:00', autocommit = 1, completion_type = 'NO_CHAIN',
		sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_quote_show_create = 1, ` + OwnSession + " = 1, "
	if version.MariaDB {
		return settings + "max_statement_time = 0"
	}
	return settings + "max_execution_time = 0, information_schema_stats_expiry = 0"
}

func (d Database) config() (*Config, error) {
	if d.URL.Database() == "" {
		return nil, fault.Stopf("end the URL with /DATABASE", "%s names no database", d.URL)
	}
	return Parse(d.URL, "3306")
}

// Connect opens a task's session, on which no setting of the server or the account can change a result.
func (d Database) Connect(ctx context.Context, id task.ID) (*Conn, error) {
	config, err := d.config()
	if err != nil {
		return nil, err
	}
	conn, err := config.Connect(ctx, id)
	if err != nil {
		return nil, err
	}
	own, err := d.Setup(conn.Version())
	if err == nil {
		err = conn.Run(ctx, append([]string{commonSettings(conn.Version())}, own...)...)
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("set up a session on %s: %w", config, err)
	}
	return conn, nil
}

// Evict is Config.Evict.
func (d Database) Evict(ctx context.Context, id task.ID) error {
	config, err := d.config()
	if err != nil {
		return err
	}
	return config.Evict(ctx, id)
}

// EvictJob is Config.EvictJob.
func (d Database) EvictJob(ctx context.Context, job uuid.UUID) error {
	config, err := d.config()
	if err != nil {
		return err
	}
	return config.EvictJob(ctx, job)
}
