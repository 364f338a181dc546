package coordinator

import (
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
)

func openEngines(spec *job.Spec, journal task.Journal) Pair { return engine.Open(spec, journal) }
