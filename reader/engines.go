package reader

import (
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/reader/pipeline"
)

func preparePipeline(a Assignment) Runner {
	return pipeline.New(pipeline.Task{ID: a.ID, Spec: a.Spec, Known: a.Known, Resyncs: a.Resyncs}, engine.Open(&a.Spec, a.Journal), a.Host)
}
