// Package pgcutover keeps an application from writing to a PostgreSQL database.
//
// A write block is a schema with a function, and a statement trigger on each table that calls it. Replacing
// the function changes the mode of all tables at once, for open sessions and superusers too. For a job that
// takes the whole database, the block also makes sessions read-only by default. That covers what has no
// triggers, such as DDL and large objects, and tells clients with target_session_attrs to go elsewhere.
package pgcutover

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/cutover"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
)

// ownSession matches the application_name of Baton's sessions.
const ownSession = `'^baton(_[0-9a-f]{32}_|-janitor$)'`

// readOnlyMark ends the comment of a block that has changed the database's default.
const readOnlyMark = ", read-only by default"

type blocker struct {
	conn   *pg.Conn
	server pg.Server
	end    fault.End
	// database is quoted.
	database string
}

// Connect opens a cutover.Blocker.
func Connect(ctx context.Context, end fault.End, url job.URL, id task.ID) (cutover.Blocker, error) {
	server := pg.Server{Side: string(end), URL: url, Settings: map[string]string{"synchronous_commit": "on"}}
	conn, err := server.Connect(ctx, id.Session())
	if err != nil {
		return nil, err
	}
	if err := conn.Evict(ctx, id.Predecessors()); err != nil {
		conn.Close()
		return nil, server.Explain(err, "ending the sessions of an earlier attempt")
	}
	return &blocker{conn: conn, server: server, end: end, database: pg.Ident(conn.Config().Database)}, nil
}

func (b *blocker) Close() { b.conn.Close() }

// state is kept as the comment of the block's schema.
type state struct {
	mode     cutover.Mode // empty if there is no such block
	readOnly bool
}

func (b *blocker) state(ctx context.Context, block string) (state, error) {
	var comment string
	err := b.conn.QueryRow(ctx, `SELECT coalesce(obj_description(to_regnamespace($1), 'pg_namespace'), '')`, block).Scan(&comment)
	mode, readOnly := strings.CutSuffix(comment, readOnlyMark)
	return state{mode: cutover.Mode(mode), readOnly: readOnly}, err
}

// statements put a block into the state, apart from the database's default.
func (s state) statements(block string) string {
	action := "NULL"
	switch s.mode {
	case cutover.Note:
		action = "PERFORM nextval('" + block + ".writes')"
	case cutover.Refuse:
		action = "RAISE read_only_sql_transaction USING MESSAGE = " + pg.Literal(cutover.Refusal)
	}
	comment := string(s.mode)
	if s.readOnly {
		comment += readOnlyMark
	}
	return fmt.Sprintf(`
		CREATE OR REPLACE FUNCTION %[1]s.on_write() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $body$
		BEGIN
			IF current_setting('application_name') !~ %[2]s THEN %[3]s; END IF;
			RETURN NULL;
		END $body$;
		COMMENT ON SCHEMA %[1]s IS %[4]s`, block, ownSession, action, pg.Literal(comment))
}

func (b *blocker) Install(ctx context.Context, block string, scope cutover.Scope, patience time.Duration) error {
	return b.server.Explain(b.install(ctx, block, scope, patience), "preparing to stop writes")
}

func (b *blocker) install(ctx context.Context, block string, scope cutover.Scope, patience time.Duration) error {
	current, err := b.state(ctx, block)
	if err == nil && current.mode == "" {
		// Whoever dumps the database has to be able to read the sequence.
		_, err = b.conn.Exec(ctx, fmt.Sprintf(`CREATE SCHEMA %[1]s; CREATE SEQUENCE %[1]s.writes;
			GRANT USAGE ON SCHEMA %[1]s TO PUBLIC; GRANT SELECT ON SEQUENCE %[1]s.writes TO PUBLIC; %[2]s`,
			block, state{mode: cutover.Allow}.statements(block)))
	}
	if err != nil {
		return err
	}
	tables, err := b.tables(ctx, scope)
	if err != nil {
		return err
	}
	for _, t := range tables {
		if t.Block == block {
			continue
		}
		err := b.alterTable(ctx, t.Quoted, patience, fmt.Sprintf(`
			CREATE OR REPLACE TRIGGER %[1]s BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %[2]s EXECUTE FUNCTION %[3]s.on_write();
			ALTER TABLE ONLY %[2]s ENABLE ALWAYS TRIGGER %[1]s`, cutover.BlockPrefix, t.Quoted, block))
		if err != nil {
			return err
		}
	}
	return nil
}

// alterTable runs DDL that needs a strong lock, behind which the application queues while Baton waits for
// it. So it waits only for moments. Autovacuum gives way only to a longer wait, which is therefore for a
// weaker lock, behind which nobody queues. A later change of the block's mode makes the commit durable.
func (b *blocker) alterTable(ctx context.Context, table string, patience time.Duration, statements string) error {
	const pause = 100 * time.Millisecond
	for deadline := time.Now().Add(patience); ; {
		_, err := b.conn.Exec(ctx, fmt.Sprintf(`BEGIN; SET LOCAL synchronous_commit = off;
			SET LOCAL lock_timeout = '1500ms'; LOCK ONLY %s IN SHARE UPDATE EXCLUSIVE MODE;
			SET LOCAL lock_timeout = '100ms'; %s; COMMIT`, table, statements))
		if code := pg.Code(err); code != pg.LockNotAvailable && code != pg.Deadlock {
			return err
		}
		if _, err := b.conn.Exec(ctx, "ROLLBACK"); err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("table %s: %w for %v", table, cutover.ErrLocked, patience)
		}
		time.Sleep(pause)
	}
}

func (b *blocker) Refuse(ctx context.Context, block string, scope cutover.Scope) error {
	return b.server.Explain(b.refuse(ctx, block, scope), "stopping writes")
}

func (b *blocker) refuse(ctx context.Context, block string, scope cutover.Scope) error {
	tables, err := b.tables(ctx, scope)
	if err != nil {
		return err
	}
	for _, t := range tables {
		if t.Block != block {
			return fmt.Errorf("table %s was made or altered during the cutover", t.Quoted)
		}
	}
	next, err := b.state(ctx, block)
	if err != nil {
		return err
	}
	next.mode = cutover.Refuse
	var setDefault string
	if scope.Whole {
		// A default that the user has set is not the block's to reset.
		var alreadySet bool
		err := b.conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_db_role_setting, unnest(setconfig) setting
			WHERE setdatabase = `+thisDatabase+` AND setrole = 0 AND setting ~* '^default_transaction_read_only=(on|t|y|1)')`).Scan(&alreadySet)
		if err != nil {
			return err
		}
		if !alreadySet {
			next.readOnly, setDefault = true, "; ALTER DATABASE "+b.database+" SET default_transaction_read_only = on"
		}
	}
	if _, err := b.conn.Exec(ctx, next.statements(block)+setDefault); err != nil {
		return err
	}
	return b.endWriters(ctx, oidsOf(tables), scope.Whole)
}

func (b *blocker) Admit(ctx context.Context, block string, mode cutover.Mode) error {
	return b.server.Explain(b.admit(ctx, block, mode), "allowing writes")
}

func (b *blocker) admit(ctx context.Context, block string, mode cutover.Mode) error {
	current, err := b.state(ctx, block)
	if err != nil || current.mode == "" {
		return err
	}
	if current.readOnly {
		if _, err := b.conn.Exec(ctx, "ALTER DATABASE "+b.database+" RESET default_transaction_read_only"); err != nil {
			return err
		}
		// A session that began under the default would stay read-only.
		if err := b.endSessions(ctx); err != nil {
			return err
		}
	}
	statements := state{mode: mode}.statements(block)
	if mode == cutover.Note && current.mode != cutover.Note {
		statements += "; ALTER SEQUENCE " + block + ".writes RESTART"
	}
	_, err = b.conn.Exec(ctx, statements)
	return err
}

func (b *blocker) Written(ctx context.Context, block string) (written bool, err error) {
	current, err := b.state(ctx, block)
	if err == nil && current.mode == "" {
		return true, nil // someone has removed the block, and nothing proves the opposite
	}
	if err == nil {
		err = b.conn.QueryRow(ctx, "SELECT is_called FROM "+block+".writes").Scan(&written)
	}
	return written, b.server.Explain(err, "looking for writes")
}

func (b *blocker) Remove(ctx context.Context, block string, patience time.Duration) error {
	return b.server.Explain(b.remove(ctx, block, patience), "removing the triggers that stop writes")
}

func (b *blocker) remove(ctx context.Context, block string, patience time.Duration) error {
	current, err := b.state(ctx, block)
	if err != nil || current.mode == "" || current.mode == cutover.Refuse {
		return err
	}
	rows, _ := b.conn.Query(ctx, `SELECT tgrelid::regclass::text FROM pg_trigger WHERE tgfoid = to_regproc($1)`, block+".on_write")
	tables, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	for _, table := range tables {
		if err := b.alterTable(ctx, table, patience, "DROP TRIGGER IF EXISTS "+cutover.BlockPrefix+" ON "+table); err != nil {
			return err
		}
	}
	_, err = b.conn.Exec(ctx, dropBlock(block))
	return err
}

func dropBlock(block string) string { return "DROP SCHEMA IF EXISTS " + block + " CASCADE" }
