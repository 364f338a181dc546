package mysqlsink

import (
	"context"
	"slices"

	"github.com/baton-cdc/baton/internal/sink"
)

var _ sink.Twinned = (*writer)(nil)

// InsertsApart implements sink.Twinned. The check of a second unique index locks gaps, even at READ COMMITTED.
func (w *writer) InsertsApart(table int) bool {
	t := w.targets[table]
	key := t.found.keyIndex(&t.source)
	return !t.found.constrained(&t.source) && (key == nil || key.name == primaryIndex) && len(t.recomputed) == 0
}

// Twin implements sink.Twinned.
func (w *writer) Twin(ctx context.Context) (sink.TableWriter, error) {
	session, err := w.sink.connect(ctx, w.id)
	if err != nil {
		return nil, err
	}
	// After a failover the address can lead to a copy of the ledger. The twin's checkpoint would
	// there pass rows that only the first writer's server has.
	if err := session.RequireBeside(ctx, w.Conn, w.id); err != nil {
		session.Close()
		return nil, err
	}
	twin := newWriter(session, w.sink)
	twin.targets, twin.maxPacket = slices.Clone(w.targets), w.maxPacket
	return twin, nil
}
