package pg

import (
	"context"
	"math"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/task"
)

// Janitor names the sessions that clean up after tasks.
const Janitor = "baton-janitor"

// Evict ends the sessions of id's unit up to and including its generation, and returns when they
// are gone and hold no slot.
func (c *Conn) Evict(ctx context.Context, id task.ID) error {
	return c.evict(ctx, id.SessionPrefix(), id.Generation)
}

// EvictJob ends every session of the job.
func (c *Conn) EvictJob(ctx context.Context, job uuid.UUID) error {
	return c.evict(ctx, task.JobTag(job), math.MaxInt64)
}

// evict picks and signals sessions in one statement, by name, so it cannot hit a later session that
// has the same process id.
func (c *Conn) evict(ctx context.Context, prefix string, upTo task.Generation) error {
	var pids []int32
	err := c.QueryRow(ctx, `
		WITH stale AS MATERIALIZED (
			SELECT pid FROM pg_stat_get_activity(NULL)
			WHERE starts_with(application_name, $1) AND substring(application_name, '_([0-9]+)$')::numeric <= $2::int8
			  AND datid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND leader_pid IS NULL)
		SELECT array_agg(pid) FROM stale WHERE pg_terminate_backend(pid)`, prefix, int64(upTo)).Scan(&pids)
	if err != nil || len(pids) == 0 {
		return err
	}
	return c.Await(ctx, `
		SELECT NOT EXISTS (SELECT FROM pg_stat_get_activity(NULL) WHERE pid = ANY($1) AND starts_with(application_name, $2))
		   AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE active_pid = ANY($1))`, pids, prefix)
}

// Evict is Conn.Evict over a fresh connection.
func (s Server) Evict(ctx context.Context, id task.ID) error {
	return s.Do(ctx, Janitor, "ending a task's sessions", func(conn *Conn) error { return conn.Evict(ctx, id) })
}
