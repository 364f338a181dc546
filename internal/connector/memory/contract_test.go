package memory_test

import (
	"testing"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/memory"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/feedtest"
)

type server struct{ feed *memory.Feed }

func (s server) Feed() sink.Feed { return s.feed }

func (s server) Events(_ *testing.T, table change.Table) (events []feedtest.Event) {
	ops := map[change.Op]feedtest.Op{change.Insert: feedtest.Insert, change.Update: feedtest.Update, change.Delete: feedtest.Delete}
	for _, e := range s.feed.Events() {
		if e.Table.Name != table.Name {
			continue
		}
		event := feedtest.Event{Op: ops[e.Op]}
		if e.Op == change.Delete {
			event.ID = string(e.Old.At(0).Data)
		} else {
			event.ID, event.Value = string(e.New.At(0).Data), string(e.New.At(1).Data)
		}
		if e.Copied {
			event.Op = feedtest.Copy
		}
		events = append(events, event)
	}
	return events
}

func TestContract(t *testing.T) {
	feedtest.Run(t, func(*testing.T) feedtest.Server { return server{memory.Named(uuid.NewString())} })
}
