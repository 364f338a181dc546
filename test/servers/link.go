package servers

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/toxics"
	"github.com/rs/zerolog"
)

// Link is a TCP proxy that a test can break.
type Link struct {
	Addr string

	t     T
	proxy *toxiproxy.Proxy
}

// NewLink forwards a loopback address of its own to upstream until t ends.
func NewLink(t T, upstream string) *Link {
	t.Helper()
	zerolog.SetGlobalLevel(zerolog.Disabled) // some toxics log to the global logger
	api := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	l := &Link{Addr: FreeAddr(t), t: t}
	l.proxy = toxiproxy.NewProxy(api, "link", l.Addr, upstream)
	must(t, l.proxy.Start())
	t.Cleanup(func() {
		l.Cut()
		l.proxy.Toxics.ResetToxics(context.Background())
	})
	return l
}

// Cut closes every connection and refuses new ones.
func (l *Link) Cut() { l.proxy.Stop() }

// BlackHole lets nothing through, not even the news that one side has closed, as in a network partition.
func (l *Link) BlackHole() { l.add("hold", "{}") }

// Strand black-holes the connections that exist, and lets new ones work.
func (l *Link) Strand() {
	for _, toxic := range l.add("hold", "{}") {
		toxic.(*hold).spareNew.Store(true)
	}
}

// Delay adds latency in each direction.
func (l *Link) Delay(latency time.Duration) {
	l.add("latency", fmt.Sprintf(`{"latency": %d}`, latency.Milliseconds()))
}

// Throttle limits each connection to so many kilobytes a second in each direction.
func (l *Link) Throttle(kilobytes int) { l.add("bandwidth", fmt.Sprintf(`{"rate": %d}`, kilobytes)) }

// Heal undoes all of the above. What a black hole held back arrives late.
func (l *Link) Heal() {
	l.t.Helper()
	l.proxy.Toxics.ResetToxics(context.Background())
	if !l.proxy.Enabled {
		must(l.t, l.proxy.Start())
	}
}

func (l *Link) add(kind, attributes string) (added []toxics.Toxic) {
	l.t.Helper()
	for _, direction := range []string{"upstream", "downstream"} {
		toxic, err := l.proxy.Toxics.AddToxicJson(strings.NewReader(
			fmt.Sprintf(`{"type": %q, "stream": %q, "attributes": %s}`, kind, direction, attributes)))
		must(l.t, err)
		added = append(added, toxic.Toxic)
	}
	return added
}

// hold stops reading. Toxiproxy's own timeout toxic passes a close on, which a partition does not.
type hold struct{ spareNew atomic.Bool }

func init() { toxics.Register("hold", new(hold)) }

// NewState is called once for each connection, and says whether to spare it.
func (h *hold) NewState() any { return h.spareNew.Load() }

func (h *hold) Pipe(stub *toxics.ToxicStub) {
	if stub.State.(bool) {
		new(toxics.NoopToxic).Pipe(stub)
		return
	}
	<-stub.Interrupt
}
