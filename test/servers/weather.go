package servers

import (
	"sync"
	"time"

	"github.com/Shopify/toxiproxy/v2/stream"
	"github.com/Shopify/toxiproxy/v2/toxics"
)

// weather is a toxic that stays on a link and changes in place, because Toxiproxy can deadlock if a
// toxic is added or removed just as a connection breaks.
type weather struct {
	mu      sync.Mutex
	now     conditions
	changed chan struct{} // closed at the next change, if anyone waits for one
	opened  uint64        // connections so far
}

type conditions struct {
	heldBelow uint64 // nothing passes on connections with a lower number, not even a close
	latency   time.Duration
}

// passage is one connection's way through the weather.
type passage struct {
	number uint64
	chunks []*stream.StreamChunk
	ended  bool
}

const mostChunksInFlight = 1024

func init() { toxics.Register("weather", new(weather)) }

// NewState is called once for each connection.
func (w *weather) NewState() any {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.opened++
	return &passage{number: w.opened - 1}
}

func (w *weather) change(edit func(*weather)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit(w)
	if w.changed != nil {
		close(w.changed)
		w.changed = nil
	}
}

func (w *weather) current() (conditions, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.changed == nil {
		w.changed = make(chan struct{})
	}
	return w.now, w.changed
}

func (w *weather) Pipe(stub *toxics.ToxicStub) {
	for p := stub.State.(*passage); ; {
		var input <-chan *stream.StreamChunk
		var output chan<- *stream.StreamChunk
		var next *stream.StreamChunk
		var due <-chan time.Time
		now, changed := w.current()
		switch {
		case p.number < now.heldBelow:
		case len(p.chunks) > 0:
			if early := time.Until(p.chunks[0].Timestamp.Add(now.latency)); early > 0 {
				due = time.After(early)
			} else {
				output, next = stub.Output, p.chunks[0]
			}
			if now.latency > 0 && !p.ended && len(p.chunks) < mostChunksInFlight {
				input = stub.Input
			}
		case p.ended:
			stub.Close()
			return
		default:
			input = stub.Input
		}
		select {
		case chunk := <-input:
			if p.ended = chunk == nil; !p.ended {
				p.chunks = append(p.chunks, chunk)
			}
		case output <- next:
			p.chunks = p.chunks[1:]
		case <-due:
		case <-changed:
		case <-stub.Interrupt:
			return
		}
	}
}
