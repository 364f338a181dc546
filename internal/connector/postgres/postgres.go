// Package postgres registers PostgreSQL as a source and as a sink.
package postgres

import (
	"fmt"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector"
	"github.com/baton-cdc/baton/internal/connector/postgres/pgcutover"
	"github.com/baton-cdc/baton/internal/connector/postgres/pgschema"
	"github.com/baton-cdc/baton/internal/connector/postgres/pgsink"
	"github.com/baton-cdc/baton/internal/connector/postgres/pgsource"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

func init() {
	connector.Register(connector.Connector{
		Syntax: job.Syntax{
			Engine: change.Postgres, Title: "PostgreSQL", Schemes: []string{"postgres", "postgresql"},
			SourceKeys: []string{"publication"}, LocalSocket: true,
		},
		Source:     func(spec *job.Spec, needs sink.Needs) source.Source { return pgsource.New(spec, needs) },
		NativeType: nativeType,
		Store:      func(spec *job.Spec, _ task.Journal) sink.Store { return pgsink.New(spec) },
		Blocker:    pgcutover.Connect,
		ReadSink:   func(spec *job.Spec, tables []change.Name) source.Reader { return pgsource.ReadSink(spec.To, tables) },
	})
	connector.RegisterSchema(change.Postgres, change.Postgres, pgschema.New)
}

func nativeType(t change.Type) change.Native {
	switch t.Kind {
	case change.Bool:
		return change.Native{Type: "boolean"}
	case change.Int:
		return change.Native{Type: "bigint"}
	case change.Instant:
		return change.Native{Type: "timestamp with time zone"}
	default:
		return change.Native{Type: fmt.Sprintf("character varying(%d)", t.Size)}
	}
}
