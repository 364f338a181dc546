// Package connector is the registry of engines. Each engine has a folder beneath this one, whose
// package registers it when it is imported.
package connector

import (
	"context"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/cutover"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

// Connector is what an engine can be in a job. Of its functions, only Blocker connects.
type Connector struct {
	job.Syntax
	// Source is nil for an engine that can only be a sink.
	Source func(spec *job.Spec, needs sink.Needs) source.Source
	// NativeType spells, in the SQL of a source, the type of a column that Baton adds to its tables.
	NativeType func(change.Type) change.Native
	// Exactly one of Feed and Store is set. The journal is nil for a caller that claims nothing.
	Feed  func(spec *job.Spec, journal task.Journal) sink.Feed
	Store func(spec *job.Spec, journal task.Journal) sink.Store
	// ReadSink returns a reader of the job's sink, whose Inspect describes at least the named tables that exist.
	ReadSink func(spec *job.Spec, tables []change.Name) source.Reader
	// Blocker connects to the database at one end of a job, and ends the sessions of id's predecessors
	// there. It is nil for an engine that cannot be an application's primary.
	Blocker func(ctx context.Context, end fault.End, url job.URL, id task.ID) (cutover.Blocker, error)
}

var registered = map[change.Engine]Connector{}

// Register makes an engine available to jobs. It is called while the program is initialized.
func Register(c Connector) {
	registered[c.Engine] = c
	c.IsSource, c.HoldsTables = c.Source != nil, c.Store != nil
	job.Register(c.Syntax)
}

// For returns the connector that serves a URL. Every valid URL has one.
func For(url job.URL) Connector { return registered[url.Engine()] }
