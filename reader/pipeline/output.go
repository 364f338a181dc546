package pipeline

import (
	"context"

	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/adapter"
)

// output is a task's session with the sink.
type output struct {
	sink.Writer
	// store is the same writer if the sink holds tables, and nil if it is a feed.
	store  *adapter.Writer
	extras sink.Extras
}

// claim fences the task's unit in the sink.
func (p *Pipeline) claim(ctx context.Context) (*output, ledger.Entry, error) {
	if p.ends.Feed != nil {
		writer, entry, err := p.ends.Feed.Claim(ctx, p.task.ID)
		return &output{Writer: writer}, entry, err
	}
	writer, entry, err := p.ends.Store.Open(ctx, p.task.ID)
	if err != nil {
		return nil, entry, err
	}
	return &output{Writer: writer, store: writer, extras: writer.Extras()}, entry, nil
}

// takeMapped returns the number of unfit values that were written in another form since the last call.
func (o *output) takeMapped() uint64 {
	if o.store == nil {
		return 0
	}
	return o.store.TakeMapped()
}
