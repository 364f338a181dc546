package coordinator

import (
	"github.com/baton-cdc/baton/engine"
	"github.com/baton-cdc/baton/job"
	"github.com/baton-cdc/baton/task"
)

func openEngines(spec *job.Spec, journal task.Journal) Pair { return engine.Open(spec, journal) }
