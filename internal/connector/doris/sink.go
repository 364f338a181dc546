// Package doris writes to Apache Doris: rows through Stream Load, and definitions through the
// front end's MySQL port.
//
// Doris cannot check a generation in the transaction that writes rows, so the fence is the job's
// journal. A writer prepares its loads, records them there, and only then commits them: one that
// has lost its unit cannot record, and so never commits. Its successor brings what was recorded to
// a final state before it loads anything. The entry moves last, so a failure costs a replay.
package doris

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

func init() {
	connector.Register(connector.Connector{
		Syntax:   job.Syntax{Engine: change.Doris, Title: "Doris", Schemes: []string{"doris"}, SinkKeys: []string{"table_properties"}},
		Store:    func(spec *job.Spec, journal task.Journal) sink.Store { return New(spec, journal) },
		ReadSink: func(spec *job.Spec, tables []change.Name) source.Reader { return reader{New(spec, nil), tables} },
	})
}

// Sink is one job's Doris database.
type Sink struct {
	spec    *job.Spec
	journal ledger.Journal[work]
}

var _ sink.Store = (*Sink)(nil)

// New returns a job's sink. The journal may be nil if only Inspect is called.
func New(spec *job.Spec, journal task.Journal) *Sink {
	return &Sink{spec: spec, journal: ledger.InJournal[work](journal, journalPrefix)}
}

// Needs implements sink.Store. Each load adds a version to a table, which Doris must later compact.
func (*Sink) Needs() sink.Needs {
	return sink.Needs{AlwaysReplay: true, CommitInterval: time.Second, OneSchema: true}
}

// Claim implements sink.Store.
func (s *Sink) Claim(ctx context.Context, id task.ID) (sink.TableWriter, ledger.Entry, error) {
	cluster, err := newCluster(s.spec.To)
	if err != nil {
		return nil, ledger.Entry{}, err
	}
	w := &writer{id: id, cluster: cluster, journal: s.journal, spec: s.spec, parts: map[*target]*roundPart{}}
	var entry ledger.Entry
	if w.Claim, entry, err = s.journal.Claim(ctx, id, w.endLoads); err != nil {
		cluster.loads.Close()
		return nil, ledger.Entry{}, needsPerson(err)
	}
	return w, entry, nil
}

// Evict implements sink.Store. Loads that were recorded with their entry are committed, not aborted.
func (s *Sink) Evict(ctx context.Context, id task.ID) error {
	last, err := s.journal.Head(ctx, id.Unit)
	if err != nil || !last.Begun || last.Work.Finished {
		return err
	}
	return s.cleanUp(func(c *cluster) error {
		if last.Generation > id.Generation {
			return c.dropShadows(ctx, id)
		}
		_, err := c.endWork(ctx, id, last)
		return err
	})
}

// Drop implements sink.Store. The fence itself is the coordinator's, whose journal takes no more
// writes for a dropped job.
func (s *Sink) Drop(ctx context.Context, job uuid.UUID) error {
	heads, err := s.journal.Heads(ctx)
	if err != nil || !heads[0].Begun {
		return err
	}
	return s.cleanUp(func(c *cluster) error {
		for _, h := range slices.Backward(heads) {
			if h.Generation == 0 || h.Work.Finished {
				continue
			}
			id := task.ID{Job: job, Unit: h.Unit, Generation: math.MaxUint64}
			if _, err := c.endWork(ctx, id, h); err != nil {
				return fmt.Errorf("end the loads of unit %d: %w", h.Unit, err)
			}
		}
		return c.withSurvey(ctx, func(db *catalog) error { return db.leave(ctx, job) })
	})
}

// with lends the way to the cluster for one call.
func (s *Sink) with(use func(*cluster) error) error {
	c, err := newCluster(s.spec.To)
	if err != nil {
		return err
	}
	defer c.loads.Close()
	return use(c)
}

// look lends a SQL connection that has surveyed the database to someone who is not a task of the job.
func (s *Sink) look(ctx context.Context, use func(*catalog) error) error {
	return s.with(func(c *cluster) error { return c.withSurvey(ctx, use) })
}

// cleanUp counts a database that is gone as clean.
func (s *Sink) cleanUp(clean func(*cluster) error) error {
	err := s.with(clean)
	if missing(err) || mysqlconn.Code(err) == mysql.ER_BAD_DB_ERROR {
		return nil
	}
	return err
}
