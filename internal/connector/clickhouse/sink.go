// Package clickhouse writes to one ClickHouse server, through its HTTP interface.
//
// Each table is a ReplacingMergeTree, to which every change is added as a new version of a row, so
// that a query with FINAL sees the source's rows. ClickHouse has no transactions: the ledger is in
// the job's journal, and moves after the rows. See fence.go for how a replaced task is kept out.
package clickhouse

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/unfit"
)

func init() {
	connector.Register(connector.Connector{
		Syntax:   job.Syntax{Engine: change.ClickHouse, Title: "ClickHouse", Schemes: []string{"clickhouse"}, CheckURL: checkURL},
		Store:    func(spec *job.Spec, journal task.Journal) sink.Store { return New(spec, journal) },
		ReadSink: func(spec *job.Spec, tables []change.Name) source.Reader { return reader{New(spec, nil), tables} },
	})
}

// Sink implements sink.Store.
type Sink struct {
	spec    *job.Spec
	journal ledger.Journal[work]
}

// New returns a job's sink without connecting to it.
func New(spec *job.Spec, journal task.Journal) *Sink {
	return &Sink{spec: spec, journal: ledger.InJournal[work](journal, "clickhouse/")}
}

// Needs implements sink.Sink. ClickHouse can merge about one new part of a table each second.
func (*Sink) Needs() sink.Needs {
	return sink.Needs{AlwaysReplay: true, CommitInterval: time.Second, OneSchema: true, MarksDeleted: true}
}

// with lends a client for one call.
func (s *Sink) with(id task.ID, use func(*client) error) error {
	c, err := newClient(s.spec.To, id.Session())
	if err != nil {
		return err
	}
	defer c.close()
	return use(c)
}

// Claim implements sink.Store.
func (s *Sink) Claim(ctx context.Context, id task.ID) (sink.TableWriter, ledger.Entry, error) {
	c, err := newClient(s.spec.To, id.Session())
	if err != nil {
		return nil, ledger.Entry{}, err
	}
	claim, entry, err := s.journal.Claim(ctx, id, func(ctx context.Context, last ledger.Head[work], removed bool) (*ledger.Stored, error) {
		if removed {
			return nil, c.evict(ctx, task.ID{Job: id.Job, Unit: last.Unit, Generation: last.Generation}, last)
		}
		return nil, c.evict(ctx, id.Predecessors(), last)
	})
	if err != nil {
		c.close()
		return nil, ledger.Entry{}, err
	}
	return &writer{Claim: claim, client: c, id: id, spec: s.spec}, entry, nil
}

// Evict implements sink.Sink.
func (s *Sink) Evict(ctx context.Context, id task.ID) error {
	last, err := s.journal.Head(ctx, id.Unit)
	if err != nil || !last.Begun {
		return err
	}
	return unlessGone(s.with(id, func(c *client) error { return c.unnamed().evict(ctx, id, last) }))
}

// Drop implements sink.Sink. The fence itself is the coordinator's, whose journal takes no more writes for a dropped job.
func (s *Sink) Drop(ctx context.Context, job uuid.UUID) error {
	stream, err := s.journal.Head(ctx, task.Stream)
	if err != nil || !stream.Begun {
		return err
	}
	last := task.ID{Job: job, Generation: math.MaxUint64}
	return unlessGone(s.with(last, func(c *client) error {
		if err := errors.Join(c.evict(ctx, last, stream), c.endTasks(ctx, task.JobTag(job)+"_", last.Generation)); err != nil {
			return err
		}
		shadows, err := c.query(ctx, "FROM system.tables WHERE database = currentDatabase() AND startsWith(name, "+literal(string(shadowsOf(job)))+")", "name")
		for i := 0; i < len(shadows) && err == nil; i++ {
			err = c.exec(ctx, "DROP TABLE IF EXISTS "+ident(shadows[i][0]))
		}
		if err != nil {
			return err
		}
		return c.exec(ctx, giveUp(job))
	}))
}

// unlessGone counts a database, or a table of Baton's own, that is gone as clean.
func unlessGone(err error) error {
	if code(err) == proto.ErrUnknownDatabase || code(err) == proto.ErrUnknownTable {
		return nil
	}
	return err
}

// ColumnLimits implements sink.Store.
func (s *Sink) ColumnLimits(ctx context.Context, id task.ID, source change.Table) (limits []unfit.Column, err error) {
	err = s.with(id, func(c *client) error {
		allYears, err := c.knowsAllYears(ctx)
		if err != nil {
			return err
		}
		found, err := c.describe(ctx, source.Name.Name)
		t := found[source.Name.Name]
		if t == nil { // it is yet to be made
			t = &table{name: source.Name.Name, columns: plannedColumns(&source)}
		}
		bound := newTarget(&source, t)
		for i := range source.Columns {
			limits = append(limits, bound.limits(i, allYears))
		}
		return err
	})
	return limits, err
}
