// Package kafka is a sink that writes each change to a topic as Debezium would, exactly once.
//
// Each unit of a job has a transactional id, and commits its events together with its records in a
// compacted topic, the ledger. Kafka gives an id to whoever asked for it last, so the generations in
// the ledger decide who may use it.
package kafka

import (
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

const engine change.Engine = "kafka"

func init() {
	connector.Register(connector.Connector{
		Syntax: job.Syntax{Engine: engine, Title: "Kafka", Schemes: []string{"kafka"}, HostList: true, PathName: "prefix for its topics", CheckURL: func(url job.URL) error {
			_, err := parseURL(url)
			return err
		}},
		Feed:     func(spec *job.Spec, _ task.Journal) sink.Feed { return New(spec) },
		ReadSink: func(spec *job.Spec, tables []change.Name) source.Reader { return &topicReader{New(spec), tables} },
	})
}
