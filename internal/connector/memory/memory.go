// Package memory is the smallest connector: a feed that appends events to a list in the process.
// It is the example for a new feed. Only tests import it, since the list ends with the process.
package memory

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

func init() {
	connector.Register(connector.Connector{
		Syntax: job.Syntax{Engine: "memory", Title: "A list in memory", Schemes: []string{"memory"}, LocalSocket: true},
		Feed:   func(spec *job.Spec, _ task.Journal) sink.Feed { return Named(spec.To.Database()) },
	})
}

// Event is a change with the table that it was made to.
type Event struct {
	change.Change
	Table  *change.Table
	Copied bool
}

// Feed stands for a server. One lock makes each call a transaction.
type Feed struct {
	mu      sync.Mutex
	events  []Event
	owners  map[change.Name]uuid.UUID
	ledgers map[uuid.UUID]map[task.Unit]*unit // nil for a job that was dropped
}

type unit struct {
	entry   ledger.Entry
	claimed task.Generation
}

var feeds sync.Map

// Named returns the feed with the URL memory:///NAME.
func Named(name string) *Feed {
	feed, _ := feeds.LoadOrStore(name, &Feed{owners: map[change.Name]uuid.UUID{}, ledgers: map[uuid.UUID]map[task.Unit]*unit{}})
	return feed.(*Feed)
}

// Events returns what has been committed, in order.
func (f *Feed) Events() []Event {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.events)
}

// Needs implements sink.Sink.
func (*Feed) Needs() sink.Needs { return sink.Needs{Events: true} }

// Inspect implements sink.Sink.
func (f *Feed) Inspect(_ context.Context, id task.ID, tables []change.Table) (sink.Inspection, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	found := sink.Inspection{Findings: f.rivals(id.Job, tables)}
	for _, table := range tables {
		found.Held = append(found.Held, f.owners[table.Name] == id.Job)
	}
	return found, nil
}

func (f *Feed) rivals(job uuid.UUID, tables []change.Table) (findings fault.Findings) {
	for _, table := range tables {
		if owner, owned := f.owners[table.Name]; owned && owner != job {
			findings.Problemf("drop that job, or use another feed", "table %s belongs to another job (%s)", table.Name, owner).Table = table.Name
		}
	}
	return findings
}

// Owners implements sink.Sink.
func (f *Feed) Owners(_ context.Context, _ task.ID, tables []change.Name) (map[uuid.UUID]task.Generation, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	owners := map[uuid.UUID]task.Generation{}
	for _, table := range tables {
		owner := f.owners[table]
		for _, u := range f.ledgers[owner] {
			owners[owner] = max(owners[owner], u.claimed)
		}
	}
	return owners, nil
}

// Claim implements sink.Feed.
func (f *Feed) Claim(_ context.Context, id task.ID) (sink.Writer, ledger.Entry, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, known := f.ledgers[id.Job]; !known {
		f.ledgers[id.Job] = map[task.Unit]*unit{task.Stream: {}}
	}
	u := f.ledgers[id.Job][id.Unit]
	if u == nil || id.Generation <= u.claimed {
		return nil, ledger.Entry{}, task.ErrFenced
	}
	u.claimed = id.Generation
	entry := u.entry
	entry.Definitions = maps.Clone(entry.Definitions)
	return &writer{feed: f, id: id}, entry, nil
}

// Evict implements sink.Sink. A writer holds nothing that could be in another's way.
func (*Feed) Evict(context.Context, task.ID) error { return nil }

// Drop implements sink.Sink.
func (f *Feed) Drop(_ context.Context, job uuid.UUID) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ledgers[job] = nil
	maps.DeleteFunc(f.owners, func(_ change.Name, owner uuid.UUID) bool { return owner == job })
	return nil
}

// store applies an entry as ledger.Entry describes.
func (u *unit) store(entry ledger.Entry) {
	u.entry.Unit, u.entry.Position = entry.Unit, entry.Position
	if entry.State != nil {
		u.entry.State = entry.State
	}
	if u.entry.Definitions == nil {
		u.entry.Definitions = map[ledger.Version][]byte{}
	}
	maps.Copy(u.entry.Definitions, entry.Definitions)
	maps.DeleteFunc(u.entry.Definitions, func(_ ledger.Version, definition []byte) bool { return definition == nil })
}
