// Package pgsource reads a PostgreSQL database: by key ranges for the copy, and through pgoutput after it.
package pgsource

import (
	"context"
	"maps"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// The versions that change what Baton does, as in server_version_num.
const (
	oldestVersion            = 140000
	schemaPublications       = 150000
	inheritingGrants         = 160000
	failoverSlots            = 170000
	publishedGeneratedValues = 180000
)

// Source implements source.Source.
type Source struct {
	spec   *job.Spec
	needs  sink.Needs
	server pg.Server
	// sinkTables is set if the database is a sink. They take the place of the job's patterns.
	sinkTables []change.Name
}

// New returns the job's source without connecting to it.
func New(spec *job.Spec, needs sink.Needs) *Source {
	settings := map[string]string{
		"synchronous_commit":              "local", // Baton's own few commits must not wait for a standby
		"max_parallel_workers_per_gather": "0",     // splits are the parallelism that the job asked for
	}
	return &Source{spec: spec, needs: needs, server: pg.Server{Side: "source", URL: spec.From, Settings: settings}}
}

func (s *Source) streams() bool { return s.spec.Mode != job.Snapshot }

func (s *Source) ownsPublication() bool { return s.spec.Publication == "" }

func (s *Source) publication(job uuid.UUID) string {
	if s.ownsPublication() {
		return task.JobTag(job)
	}
	return s.spec.Publication
}

// Pin implements source.Source. It only ever adds, so a stale task that runs it harms no successor.
func (s *Source) Pin(ctx context.Context, id task.ID, tables []change.Table, admit func(context.Context) error) (start offsets.Checkpoint, err error) {
	err = s.server.Do(ctx, id.Session(), "creating the publication and slot", func(conn *pg.Conn) error {
		if err := admit(ctx); err != nil {
			return err
		}
		if err := conn.Evict(ctx, id.Predecessors()); err != nil {
			return err
		}
		// A slot keeps the source's log, so none is made for a job that would stop at once.
		var findings fault.Findings
		if err := s.checkServerAgain(ctx, conn, &findings); err != nil {
			return err
		}
		if err := findings.Err(); err != nil {
			return err
		}
		// The slot decodes with the catalog as it was, so the publication has to be there first.
		var published *shape
		err := retryRaces(ctx, conn, func() (err error) {
			published, err = s.publish(ctx, conn, id.Job, tables)
			return err
		})
		if err != nil {
			return err
		}
		if err := createSlot(ctx, conn, task.JobTag(id.Job)); err != nil {
			return err
		}
		server, err := s.readServer(ctx, conn, id)
		if err != nil {
			return err
		}
		published.Origin, published.Timeline = server.Origin, server.Timeline
		end, err := markEnd(ctx, conn)
		if err != nil {
			return err
		}
		start = offsets.Checkpoint{Position: end, SourceState: published.encode()}
		// A transaction that is open now may have written before its table was published, or be in
		// the log and not yet visible, as while it waits for a standby. Only the copy can have it.
		if err := awaitOpenTransactions(ctx, conn, end); err != nil {
			return err
		}
		return requireSamePartitions(ctx, conn, tables)
	})
	return start, err
}

func dropSlot(ctx context.Context, conn *pg.Conn, name string) error {
	_, err := conn.Exec(ctx, `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1`, name)
	return err
}

// Join implements source.Source.
func (*Source) Join(live, copied []byte) ([]byte, error) {
	joined, err := decodeShape(live)
	if err != nil {
		return nil, err
	}
	added, err := decodeShape(copied)
	if err != nil {
		return nil, err
	}
	maps.Copy(joined.Tables, added.Tables)
	return joined.encode(), nil
}

// Evict implements source.Source.
func (s *Source) Evict(ctx context.Context, id task.ID) error { return s.server.Evict(ctx, id) }

// Guard implements source.Source.
func (s *Source) Guard(ctx context.Context, job uuid.UUID) (backlog source.Backlog, err error) {
	if !s.streams() {
		return backlog, nil
	}
	err = s.server.Do(ctx, pg.Janitor, "checking replica identities", func(conn *pg.Conn) (err error) {
		if backlog, err = measureSlot(ctx, conn, task.JobTag(job)); err != nil || !s.ownsPublication() {
			return err
		}
		oids, err := s.ownTables(ctx, conn, job, false)
		if err != nil {
			return err
		}
		return s.review(ctx, conn, job, oids, func(*catalog) error { return nil })
	})
	return backlog, err
}

// Drop implements source.Source.
func (s *Source) Drop(ctx context.Context, job uuid.UUID) error {
	return s.server.Do(ctx, pg.Janitor, "removing the slot and publication", func(conn *pg.Conn) error {
		if err := conn.EvictJob(ctx, job); err != nil {
			return err
		}
		name := task.JobTag(job)
		if err := dropSlot(ctx, conn, name); err != nil {
			return err
		}
		// A standby refuses the statement even if there is nothing to drop.
		own, err := readPublication(ctx, conn, name)
		if err == nil && own.OID != 0 {
			_, err = conn.Exec(ctx, "DROP PUBLICATION IF EXISTS "+pg.Ident(name))
		}
		return err
	})
}
