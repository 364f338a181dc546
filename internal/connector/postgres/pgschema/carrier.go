// Package pgschema carries a schema from one PostgreSQL database to another.
//
// Both ends are read in the same way, as a list of objects. The parts of a table, such as its defaults,
// checks and indexes, come from the catalog, since they change one by one and have to be made beside
// the stream. Everything else comes from pg_dump. The sink remembers which objects are Baton's.
package pgschema

import (
	"context"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/schema"
	"github.com/baton-cdc/baton/internal/task"
)

// lockPatience bounds a wait for a lock. Even to spell an index takes the one that a SELECT does, which a migration may hold up for long.
const lockPatience = "2s"

// Carrier implements schema.Carrier.
type Carrier struct {
	spec         *job.Spec
	source, sink pg.Server
}

// New returns the job's carrier without connecting.
func New(spec *job.Spec) schema.Carrier {
	return &Carrier{
		spec:   spec,
		source: pg.Server{Side: "source", URL: spec.From, Settings: map[string]string{"lock_timeout": lockPatience}},
		sink:   pg.Server{Side: "sink", URL: spec.To, Settings: map[string]string{"lock_timeout": lockPatience, "check_function_bodies": "off"}},
	}
}

func (c *Carrier) all() bool { return c.spec.Schema == job.SchemaAll }

func (c *Carrier) selects(table change.Name) bool {
	selected, _ := c.spec.Select([]change.Name{table})
	return len(selected) > 0
}

// end is a session with the source or the sink.
type end struct {
	*pg.Conn
	server  pg.Server
	session string
}

func connect(ctx context.Context, server pg.Server, id task.ID) (*end, error) {
	conn, err := server.Borrow(ctx, id.Session())
	if err != nil {
		return nil, err
	}
	return &end{Conn: conn, server: server, session: id.Session()}, nil
}

// exec runs statements without preparing them. Several are one transaction.
func (e *end) exec(ctx context.Context, sql string) error {
	return e.PgConn().Exec(ctx, sql).Close()
}

// close also ends a statement that was interrupted, which would otherwise keep its locks until it is done.
func (e *end) close(ctx context.Context) {
	if ctx.Err() == nil {
		e.Release()
		return
	}
	e.Close()
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	// If this fails, the session is evicted with its task.
	_ = e.server.Do(ctx, e.session, "ending a statement", func(conn *pg.Conn) error {
		return conn.Await(ctx, `SELECT count(pg_terminate_backend(pid)) = 0 FROM pg_stat_get_activity($1) WHERE application_name = $2`, e.PID, e.session)
	})
}

// ends is a session with each end, for one call.
type ends struct {
	*Carrier
	id       task.ID
	from, to *end
}

// withEnds runs work with both ends.
func (c *Carrier) withEnds(ctx context.Context, id task.ID, work func(*ends) error) (err error) {
	e := &ends{Carrier: c, id: id}
	if e.to, err = connect(ctx, c.sink, id); err != nil {
		return err
	}
	defer e.to.close(ctx)
	if e.from, err = connect(ctx, c.source, id); err != nil {
		return err
	}
	defer e.from.Release()
	// Neither the sink's event triggers nor its foreign keys are meant for Baton's statements.
	err = e.to.exec(ctx, `DO $$ BEGIN SET session_replication_role = replica; EXCEPTION WHEN insufficient_privilege THEN END $$`)
	if err == nil {
		err = work(e)
	}
	// Whatever reads the source has explained its own errors.
	return c.sink.Explain(err, "carrying the schema")
}

// ownSchema matches the schemas that are the server's or Baton's own.
const ownSchema = `'^(pg_|information_schema$|` + pg.LedgerSchema + `($|_))'`
