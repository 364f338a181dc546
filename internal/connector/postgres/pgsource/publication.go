package pgsource

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

// publicationPatience keeps Baton from queueing for a table's lock, and others behind it, for long.
// It is above the default deadlock_timeout, after which autovacuum gives way.
const publicationPatience = 1500 * time.Millisecond

// allEvents is the option of a publication that leaves out no kind of change.
const allEvents = "publish = 'insert, update, delete, truncate'"

// createPublication returns the statement for an empty publication that suits a job.
func createPublication(name string, version int) string {
	create := "CREATE PUBLICATION " + pg.Ident(name)
	if version >= publishedGeneratedValues {
		create += " WITH (publish_generated_columns = stored)"
	}
	return create
}

// preparedPublication names the publication that an administrator can fill for a job that does not
// exist yet, with tables that its role may not publish. The job takes it for its own when it starts.
func (s *Source) preparedPublication() string {
	const longestName = 63
	name := "baton_for_" + s.spec.Name
	return name[:min(len(name), longestName)]
}

// findPublication names the job's publication or, until Baton's own exists, the prepared one.
func (s *Source) findPublication(ctx context.Context, conn *pg.Conn, job uuid.UUID) (string, error) {
	existing, err := readPublication(ctx, conn, s.publication(job))
	if existing.OID == 0 && s.ownsPublication() {
		return s.preparedPublication(), err
	}
	return s.publication(job), err
}

// publication is a row of pg_publication. Its zero value is one that does not exist.
type publication struct {
	OID uint32
	// Version changes with any of its options, even if they are changed back.
	Version   string
	AllEvents bool
	ViaRoot   bool
	Generated bool // it carries stored generated columns
}

func readPublication(ctx context.Context, conn *pg.Conn, name string) (publication, error) {
	found, err := pg.Collect[publication](ctx, conn, `
		SELECT oid, oid || '/' || xmin, pubinsert AND pubupdate AND pubdelete AND pubtruncate, pubviaroot,
		       coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false)
		FROM pg_publication p WHERE pubname = $1`, name)
	if len(found) == 0 {
		return publication{}, err
	}
	return found[0], nil
}

// tablesPerTransaction keeps a change to the publication within the server's table of locks.
const tablesPerTransaction = 1000

// publish makes the job's publication hold the tables, and returns their shape.
func (s *Source) publish(ctx context.Context, conn *pg.Conn, job uuid.UUID, tables []change.Table) (*shape, error) {
	if s.ownsPublication() {
		if err := s.ensurePublication(ctx, conn, job); err != nil {
			return nil, err
		}
	}
	all := &shape{Tables: map[string]*tableShape{}}
	for some := range slices.Chunk(tables, tablesPerTransaction) {
		found, err := s.publishSome(ctx, conn, job, some)
		if err != nil {
			return nil, err
		}
		maps.Copy(all.Tables, found.Tables)
	}
	return all, nil
}

// publishSome commits only if the tables are still as preflight found them, which it checks while it holds their locks.
func (s *Source) publishSome(ctx context.Context, conn *pg.Conn, job uuid.UUID, tables []change.Table) (found *shape, err error) {
	var missing []string
	if s.ownsPublication() {
		if missing, err = unpublished(ctx, conn, s.publication(job), tables); err != nil {
			return nil, err
		}
	}
	err = untilUnlocked(ctx, conn, func() error {
		if err := alterPublication(ctx, conn, s.publication(job), "ADD", missing); err != nil {
			return changedIfMissing(err)
		}
		oids, err := resolve(ctx, conn, tables)
		if err != nil {
			return err
		}
		now, err := readCatalog(ctx, conn, oids, s.publication(job))
		if err != nil {
			return err
		}
		var findings fault.Findings
		for i, oid := range oids {
			r := now.relations[oid]
			if !now.describes(r, &tables[i]) || !r.isStill(&tables[i]) || !now.sameTypes(&tables[i]) {
				return source.ErrChanged
			}
			r.checkIdentity(&findings)
		}
		check := publicationCheck{conn: conn, name: s.publication(job), own: s.ownsPublication(), findings: &findings}
		if err := check.carriesAll(ctx, now, oids); err != nil {
			return err
		}
		if err := findings.Err(); err != nil {
			return err
		}
		found = newShape(now, oids)
		return nil
	})
	return found, err
}

// alterPublication adds or drops tables, in a transaction of untilUnlocked.
func alterPublication(ctx context.Context, conn *pg.Conn, name, action string, tables []string) error {
	return lockEach(ctx, conn, tables, publicationPatience, func(table string) string {
		return "ALTER PUBLICATION " + pg.Ident(name) + " " + action + " TABLE ONLY " + table
	})
}

// ensurePublication makes Baton's own publication exist, with the options that a job needs.
func (s *Source) ensurePublication(ctx context.Context, conn *pg.Conn, job uuid.UUID) error {
	name, err := s.findPublication(ctx, conn, job)
	if err != nil {
		return err
	}
	existing, err := readPublication(ctx, conn, name)
	switch {
	case err != nil:
	case existing.OID == 0:
		_, err = conn.Exec(ctx, createPublication(task.JobTag(job), conn.Version))
	case name != task.JobTag(job):
		_, err = conn.Exec(ctx, "ALTER PUBLICATION "+pg.Ident(name)+" RENAME TO "+pg.Ident(task.JobTag(job)))
	}
	if err != nil {
		return err
	}
	return restoreOptions(ctx, conn, task.JobTag(job))
}

// unpublished returns the quoted names of those tables that the publication lacks.
func unpublished(ctx context.Context, conn *pg.Conn, name string, tables []change.Table) ([]string, error) {
	published, err := publishedTables(ctx, conn, name)
	if err != nil {
		return nil, err
	}
	has := map[change.Name]bool{}
	for _, table := range published {
		has[table.Name()] = true
	}
	var missing []string
	for _, table := range tables {
		if !has[table.Name] {
			missing = append(missing, pg.Qualified(table.Name))
		}
	}
	return missing, nil
}

type publishedTable struct {
	OID           uint32
	Schema, Table string
}

func (p publishedTable) Name() change.Name { return change.Name{Schema: p.Schema, Name: p.Table} }

func publishedTables(ctx context.Context, conn *pg.Conn, name string) ([]publishedTable, error) {
	return pg.Collect[publishedTable](ctx, conn, `
		SELECT c.oid, n.nspname, c.relname
		FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid
		JOIN pg_class c ON c.oid = r.prrelid JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE p.pubname = $1`, name)
}

// ownTables lists the tables of Baton's own publication. If prune is set, it first takes out those
// that the job no longer selects.
func (s *Source) ownTables(ctx context.Context, conn *pg.Conn, job uuid.UUID, prune bool) (oids []uint32, err error) {
	published, err := publishedTables(ctx, conn, task.JobTag(job))
	var unwanted []string
	for _, table := range published {
		if oids = append(oids, table.OID); prune && !s.selects(table.Name()) {
			unwanted = append(unwanted, pg.Qualified(table.Name()))
		}
	}
	if len(unwanted) > 0 {
		err = unpublish(ctx, conn, task.JobTag(job), unwanted)
	}
	if code := pg.Code(err); code == pg.LockNotAvailable || code == pg.UndefinedTable {
		return oids, nil // a later audit tries again
	}
	return oids, err
}

func (s *Source) selects(table change.Name) bool {
	selected, _ := s.spec.Select([]change.Name{table})
	return len(selected) > 0
}

func unpublish(ctx context.Context, conn *pg.Conn, name string, tables []string) error {
	for some := range slices.Chunk(tables, tablesPerTransaction) {
		drop := func() error { return alterPublication(ctx, conn, name, "DROP", some) }
		if err := untilUnlocked(ctx, conn, drop); err != nil {
			return err
		}
	}
	return nil
}
