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
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

// Sink is one job's Doris database.
type Sink struct {
	spec   *job.Spec
	ledger journalLedger
}

var _ sink.Store = (*Sink)(nil)

// New returns a job's sink. The journal may be nil if only Inspect is called.
func New(spec *job.Spec, journal task.Journal) *Sink {
	return &Sink{spec: spec, ledger: journalLedger{journal}}
}

// Needs implements sink.Store. Each load adds a version to a table, which Doris must later compact.
func (*Sink) Needs() sink.Needs {
	return sink.Needs{AlwaysReplay: true, CommitInterval: time.Second, OneSchema: true}
}

// Claim implements sink.Store. The coordinator made id the unit's owner before it started the task,
// so the head that is read here is the last that a predecessor will ever write.
func (s *Sink) Claim(ctx context.Context, id task.ID) (sink.TableWriter, ledger.Entry, error) {
	cluster, err := newCluster(s.spec.To)
	if err != nil {
		return nil, ledger.Entry{}, err
	}
	w := &writer{id: id, cluster: cluster, ledger: s.ledger, spec: s.spec, lanes: map[*target]*lane{}}
	entry, err := w.claim(ctx)
	if err != nil {
		w.Close()
		return nil, ledger.Entry{}, err
	}
	return w, entry, nil
}

// Evict implements sink.Store. Loads that were recorded with their entry are committed, not aborted.
func (s *Sink) Evict(ctx context.Context, id task.ID) error {
	last, err := s.ledger.head(ctx, id.Unit)
	if err != nil || !last.Begun || last.Finished {
		return err
	}
	return s.cleanUp(func(c *cluster) error {
		if last.Generation > id.Generation {
			return c.dropShadows(ctx, id)
		}
		_, err := c.settle(ctx, id, last)
		return err
	})
}

// Drop implements sink.Store. The fence itself is the coordinator's, whose journal takes no more
// writes for a dropped job.
func (s *Sink) Drop(ctx context.Context, job uuid.UUID) error {
	stream, err := s.ledger.head(ctx, task.Stream)
	if err != nil || !stream.Begun {
		return err
	}
	splits, err := s.ledger.units(ctx, stream, stream.Swept+1, stream.LastSplit)
	if err != nil {
		return err
	}
	return s.cleanUp(func(c *cluster) error {
		for _, u := range append(splits, unit{head: stream}) {
			if u.number != task.Stream && (u.head.Generation == 0 || u.head.Finished) {
				continue
			}
			id := task.ID{Job: job, Unit: u.number, Generation: math.MaxUint64}
			if _, err := c.settle(ctx, id, u.head); err != nil {
				return fmt.Errorf("end the loads of unit %d: %w", u.number, err)
			}
		}
		return c.withCatalog(ctx, func(db *catalog) error { return db.leave(ctx, job) })
	})
}

// cleanUp counts a database that is gone as clean.
func (s *Sink) cleanUp(clean func(*cluster) error) error {
	c, err := newCluster(s.spec.To)
	if err != nil {
		return err
	}
	defer c.loads.Close()
	err = clean(c)
	if missing(err) || mysqlconn.Code(err) == mysql.ER_BAD_DB_ERROR {
		return nil
	}
	return err
}
