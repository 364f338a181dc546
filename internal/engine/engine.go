// Package engine joins a job's URLs to the source and sink that serve them.
package engine

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/schema"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/adapter"
	"github.com/baton-cdc/baton/internal/sink/history"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
)

// Pair is the two ends of a job.
type Pair struct {
	// Source gives rows as the sink is to have them.
	Source *transform.Source
	// Sink is Feed or, if that is nil, Store. A history is a feed into a store, and has both.
	Sink  sink.Sink
	Feed  sink.Feed
	Store *adapter.Store
	// Ledger is nil if the job's ledger is not in the sink.
	Ledger ledger.Reader
	// Schema is nil for a sink that only gets tables and their columns.
	Schema schema.Carrier
	// ReadSink returns a reader of the sink, whose Inspect describes at least the named tables that exist.
	ReadSink func(tables []change.Name) source.Reader
	spec     *job.Spec
}

// Open returns the ends of a job without connecting to them. The journal may be nil for a caller that claims nothing.
func Open(spec *job.Spec, journal task.Journal) Pair {
	pair, to := Pair{spec: spec}, connector.For(spec.To)
	if !spec.Reshapes() {
		pair.Schema = connector.SchemaOf(spec)
	}
	pair.ReadSink = func(tables []change.Name) source.Reader { return to.ReadSink(spec, tables) }
	if to.Feed != nil {
		pair.Feed = to.Feed(spec, journal)
		pair.Sink = pair.Feed
		pair.Ledger, _ = pair.Feed.(ledger.Reader)
	} else {
		store := to.Store(spec, journal)
		pair.Store = adapter.NewStore(store, spec)
		pair.Sink = pair.Store
		pair.Ledger, _ = store.(ledger.Reader)
	}
	if spec.Write == job.History {
		pair.Feed = history.New(pair.Store)
		pair.Sink = pair.Feed
		pair.ReadSink = func(tables []change.Name) source.Reader {
			return history.Reader(to.ReadSink(spec, tables), pair.written)
		}
	}
	needs := pair.Sink.Needs()
	pair.Source = transform.Wrap(connector.For(spec.From).Source(spec, needs), spec, needs)
	return pair
}

// written describes the job's tables as the sink is given them.
func (p *Pair) written(ctx context.Context, id task.ID) ([]change.Table, error) {
	found, err := p.Source.Inspect(ctx, id)
	tables := make([]transform.Table, len(found.Tables))
	for i, table := range found.Tables {
		tables[i] = transform.Of(p.spec, table)
	}
	return transform.Sinks(tables), err
}

// Evict ends the sessions of id's unit, up to and including its generation, at both ends. An end
// that does not answer does not hold up the other.
func (p Pair) Evict(ctx context.Context, id task.ID) error {
	atSink := guard.NewGroup()
	atSink.Go(func() error { return p.Sink.Evict(ctx, id) })
	atSource := guard.Call(func() error { return p.Source.Evict(ctx, id) })
	return errors.Join(atSource, atSink.Wait())
}

// Guard protects the source's writers while the job has no task, and measures the log kept for it.
func (p Pair) Guard(ctx context.Context, job uuid.UUID) (backlog source.Backlog, err error) {
	err = guard.Call(func() (err error) {
		backlog, err = p.Source.Guard(ctx, job)
		return err
	})
	return backlog, p.spec.ForRemedies().Explain(err)
}

// Drop removes what the job made at the source, and fences it in the sink. The source comes first,
// so that a sink that is gone cannot make it keep its log.
func (p Pair) Drop(ctx context.Context, job uuid.UUID) error {
	atSource := guard.Call(func() error { return p.Source.Drop(ctx, job) })
	atSink := guard.Call(func() error { return p.Sink.Drop(ctx, job) })
	return errors.Join(atSource, atSink)
}
