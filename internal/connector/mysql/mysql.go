// Package mysql registers MySQL and MariaDB as a source and as a sink.
package mysql

import (
	"fmt"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlcutover"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlschema"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlsink"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlsource"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

func init() {
	connector.Register(connector.Connector{
		Syntax:     job.Syntax{Engine: change.MySQL, Title: "MySQL", Schemes: []string{"mysql"}},
		Source:     func(spec *job.Spec, needs sink.Needs) source.Source { return mysqlsource.New(spec, needs) },
		NativeType: nativeType,
		Store:      func(spec *job.Spec, _ task.Journal) sink.Store { return mysqlsink.New(spec) },
		Blocker:    mysqlcutover.Connect,
		ReadSink:   func(spec *job.Spec, tables []change.Name) source.Reader { return mysqlsource.ReadSink(spec.To, tables) },
	})
	connector.RegisterSchema(change.MySQL, change.MySQL, mysqlschema.New)
	connector.RegisterSchema(change.MySQL, change.Postgres, mysqlschema.New)
	connector.RegisterSchema(change.Postgres, change.MySQL, mysqlschema.New)
}

func nativeType(t change.Type) change.Native {
	switch t.Kind {
	case change.Bool:
		return change.Native{Type: "tinyint(1)"}
	case change.Int:
		return change.Native{Type: "bigint"}
	case change.Instant:
		return change.Native{Type: "datetime(6)"}
	default:
		return change.Native{Type: fmt.Sprintf("varchar(%d)", t.Size), Collation: "utf8mb4_bin"}
	}
}
