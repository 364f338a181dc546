package connector

import (
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/schema"
)

type pair struct{ from, to change.Engine }

var carriers = map[pair]func(*job.Spec) schema.Carrier{}

// RegisterSchema says what carries a schema from one engine to another. It is called while the program is initialized.
func RegisterSchema(from, to change.Engine, open func(*job.Spec) schema.Carrier) {
	carriers[pair{from, to}] = open
}

// SchemaOf returns the job's carrier without connecting, or nil if its sink only gets tables and their columns.
func SchemaOf(spec *job.Spec) schema.Carrier {
	open, known := carriers[pair{spec.From.Engine(), spec.To.Engine()}]
	if !known {
		return nil
	}
	return open(spec)
}
