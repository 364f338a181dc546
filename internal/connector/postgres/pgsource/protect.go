package pgsource

import (
	"context"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
)

// PostgreSQL refuses to update or delete a published row that it cannot identify. The functions here
// keep Baton's own publication from being the reason for that.

// review reads the catalog for some tables, and calls use in the same snapshot. Before that, it mends
// Baton's own publication if it is harming the application or lacks the options that a job needs.
func (s *Source) review(ctx context.Context, conn *pg.Conn, job uuid.UUID, oids []uint32, use func(*catalog) error) error {
	name := s.publication(job)
	for {
		var now *catalog
		var sound bool
		err := inSnapshot(ctx, conn, func() (err error) {
			if now, err = readCatalog(ctx, conn, oids, name); err != nil {
				return err
			}
			sound = !s.ownsPublication() || len(now.endangered()) == 0 && !now.publication.lacksOptions(conn.Version)
			if !sound {
				return nil
			}
			return use(now)
		})
		if err != nil || sound {
			return err
		}
		if err := now.unpublishEndangered(ctx, conn, name); err != nil {
			return err
		}
		if err := restoreOptions(ctx, conn, name); err != nil {
			return err
		}
	}
}

// lacksOptions is true of a publication that exists, and is not as createPublication makes it. One
// that pg_upgrade brought from before version 18 lacks the generated columns.
func (p publication) lacksOptions(version int) bool {
	return p.OID != 0 && (!p.AllEvents || p.ViaRoot || version >= publishedGeneratedValues && !p.Generated)
}

// restoreOptions gives Baton's own publication the options that it lacks. That changes its version,
// so every table is copied again.
func restoreOptions(ctx context.Context, conn *pg.Conn, name string) error {
	existing, err := readPublication(ctx, conn, name)
	if err != nil || !existing.lacksOptions(conn.Version) {
		return err
	}
	published, err := publishedTables(ctx, conn, name)
	if err != nil {
		return err
	}
	oids := make([]uint32, len(published))
	for i, table := range published {
		oids[i] = table.OID
	}
	var now *catalog
	err = inSnapshot(ctx, conn, func() (err error) {
		now, err = readCatalog(ctx, conn, oids, name)
		return err
	})
	if err != nil {
		return err
	}
	if err := now.unpublishEndangered(ctx, conn, name); err != nil {
		return err
	}
	options := allEvents + ", publish_via_partition_root = false"
	if conn.Version >= publishedGeneratedValues {
		options += ", publish_generated_columns = stored"
	}
	_, err = conn.Exec(ctx, "ALTER PUBLICATION "+pg.Ident(name)+" SET ("+options+")")
	return err
}

// endangered lists the tables whose updates and deletes fail because they are published.
func (c *catalog) endangered() (tables []*relation) {
	for _, r := range c.relations {
		if r.Membership != "" && r.endangered() != nil {
			tables = append(tables, r)
		}
	}
	slices.SortFunc(tables, func(a, b *relation) int { return strings.Compare(a.name().String(), b.name().String()) })
	return tables
}

// unpublishEndangered makes the updates and deletes of every endangered table work again, and then stops the job.
func (c *catalog) unpublishEndangered(ctx context.Context, conn *pg.Conn, name string) error {
	var labels, quoted []string
	for _, r := range c.endangered() {
		label := r.name().String()
		if r.Partitioned {
			label += " (partition " + strings.Join(r.endangered(), ", ") + ")"
		}
		labels, quoted = append(labels, label), append(quoted, pg.Qualified(r.name()))
	}
	if len(labels) == 0 {
		return nil
	}
	action, copied := "took it out of the publication", "it"
	err := unpublish(ctx, conn, name, quoted)
	if code := pg.Code(err); code == pg.LockNotAvailable || code == pg.Deadlock {
		// CREATE INDEX CONCURRENTLY holds the lock for its whole build. A publication's options need none.
		action, copied, err = "stopped publishing any update or delete, as the table was locked,", "every table", nil
		if c.publication.AllEvents {
			_, err = conn.Exec(ctx, "ALTER PUBLICATION "+pg.Ident(name)+" SET (publish = 'insert, truncate')")
		}
	}
	if err != nil {
		return err
	}
	if !c.publication.AllEvents {
		copied = "every table"
	}
	return fault.Stopf(fault.Remedyf("give it and each of its partitions a primary key or REPLICA IDENTITY FULL, then %s, which copies %s again", fault.Resume, copied),
		"source table %s lost its replica identity, so Baton %s to keep its UPDATEs and DELETEs working", strings.Join(labels, ", "), action)
}
