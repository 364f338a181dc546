// Package pgbouncer pauses and resumes the pools that lead to a database.
package pgbouncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/job"
)

// console is the name of the database through which PgBouncer takes commands.
const console = "pgbouncer"

// Pools is some entries of a PgBouncer's [databases] section. It holds no connection between calls.
type Pools struct {
	server pg.Server
	Names  []string
}

// entry is a row of SHOW DATABASES.
type entry struct {
	name, port, database string
	paused               bool
}

// Find returns the pool that the console's URL names in place of a database, or else those that lead to the
// source. It counts the paused ones that lead to the sink too, since an interrupted cutover leaves them so.
func Find(ctx context.Context, address job.URL, source, sink *url.URL) (*Pools, error) {
	p := &Pools{server: pg.Server{Side: "PgBouncer", URL: address}}
	return p, p.do(ctx, func(conn *pgconn.PgConn) error {
		entries, err := list(ctx, conn)
		if err != nil {
			return err
		}
		p.Names = choose(entries, address.Database(), source, sink)
		for _, name := range p.Names {
			if isPaused(entries, name) {
				continue
			}
			// To resume a pool that is not paused changes nothing, and shows whether the user may give such commands.
			if err := run(ctx, conn, "RESUME", name); err != nil && !strings.Contains(err.Error(), "not paused") {
				return fmt.Errorf("%w. To fix: connect as one of its admin_users, and end the URL with the name of the application's pool", err)
			}
		}
		return nil
	})
}

func choose(entries []entry, named string, source, sink *url.URL) []string {
	if named != console {
		return []string{named}
	}
	// Hosts have too many spellings to compare, and a proxy can change the port.
	for _, byPort := range []bool{true, false} {
		var names []string
		for _, e := range entries {
			if e.name != console && (e.leadsTo(source, byPort) || e.paused && e.leadsTo(sink, byPort)) {
				names = append(names, e.name)
			}
		}
		if len(names) > 0 {
			return names
		}
	}
	// The entry * makes a pool only when it is first used.
	return []string{strings.TrimPrefix(source.Path, "/")}
}

func (e entry) leadsTo(database *url.URL, byPort bool) bool {
	return "/"+e.database == database.Path && (!byPort || e.port == cmp.Or(database.Port(), "5432"))
}

func isPaused(entries []entry, name string) bool {
	return slices.ContainsFunc(entries, func(e entry) bool { return e.name == name && e.paused })
}

// Pause returns when the pools' transactions have ended. Clients then wait, without an error. The pools
// may be paused even if it fails.
func (p *Pools) Pause(ctx context.Context) error {
	return p.do(ctx, func(conn *pgconn.PgConn) error {
		for _, name := range p.Names {
			if err := run(ctx, conn, "PAUSE", name); err != nil {
				return err
			}
		}
		return nil
	})
}

// Resume resumes those of the pools that are paused. If reload is set, it first has PgBouncer read its
// configuration again, so that they go on at the server that it names now.
func (p *Pools) Resume(ctx context.Context, reload bool) error {
	return p.do(ctx, func(conn *pgconn.PgConn) error {
		var reloadErr error
		if reload {
			reloadErr = conn.Exec(ctx, "RELOAD").Close()
		}
		entries, err := list(ctx, conn)
		for _, name := range p.Names {
			if isPaused(entries, name) {
				err = errors.Join(err, run(ctx, conn, "RESUME", name))
			}
		}
		return errors.Join(reloadErr, err)
	})
}

func (p *Pools) do(ctx context.Context, work func(*pgconn.PgConn) error) error {
	conn, err := p.server.Console(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	if err := work(conn); err != nil {
		return fmt.Errorf("PgBouncer at %s: %w", p.server.URL, err)
	}
	return nil
}

func run(ctx context.Context, conn *pgconn.PgConn, command, pool string) error {
	if err := conn.Exec(ctx, command+" "+pg.Ident(pool)).Close(); err != nil {
		return fmt.Errorf("%s %s: %w", command, pool, err)
	}
	return nil
}

func list(ctx context.Context, conn *pgconn.PgConn) (entries []entry, err error) {
	results, err := conn.Exec(ctx, "SHOW DATABASES").ReadAll()
	if err != nil {
		return nil, err
	}
	for _, result := range results {
		for _, row := range result.Rows {
			values := map[string]string{}
			for i, field := range result.FieldDescriptions {
				values[field.Name] = string(row[i])
			}
			entries = append(entries, entry{name: values["name"], port: values["port"], database: values["database"], paused: values["paused"] == "1"})
		}
	}
	return entries, nil
}
