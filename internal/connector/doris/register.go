package doris

import (
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector"
	"github.com/baton-cdc/baton/internal/job"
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
