package servers

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"syscall"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/toxics"
	"github.com/rs/zerolog"
)

// Link is a TCP proxy that a test can break.
type Link struct {
	Addr string

	t                  T
	proxy              *toxiproxy.Proxy
	weather, throttles []*toxics.ToxicWrapper // one for each direction
}

// NewLink forwards a loopback address of its own to upstream until t ends.
func NewLink(t T, upstream string) *Link {
	t.Helper()
	zerolog.SetGlobalLevel(zerolog.Disabled) // some toxics log to the global logger
	api := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	l := &Link{Addr: FreeAddr(t), t: t}
	l.proxy = toxiproxy.NewProxy(api, "link", l.Addr, upstream)
	l.weather = l.add("weather", "{}")
	must(t, l.proxy.Start())
	t.Cleanup(func() {
		l.Cut()
		l.calm()
	})
	return l
}

// Cut closes every connection and refuses new ones.
func (l *Link) Cut() { l.proxy.Stop() }

// Redirect closes every connection, and leads new ones to another address, as a proxy does at a failover.
func (l *Link) Redirect(upstream string) {
	l.t.Helper()
	l.Cut()
	l.proxy.Upstream = upstream
	l.Heal()
}

// BlackHole lets nothing through, not even the news that one side has closed, as in a network partition.
func (l *Link) BlackHole() { l.change(func(w *weather) { w.now.heldBelow = math.MaxUint64 }) }

// Strand black-holes the connections that exist, and lets new ones work.
func (l *Link) Strand() { l.change(func(w *weather) { w.now.heldBelow = w.opened }) }

// Delay adds latency in each direction.
func (l *Link) Delay(latency time.Duration) { l.change(func(w *weather) { w.now.latency = latency }) }

// Throttle limits each connection to so many kilobytes a second in each direction.
func (l *Link) Throttle(kilobytes int) {
	l.throttles = l.add("bandwidth", fmt.Sprintf(`{"rate": %d}`, kilobytes))
}

// Heal undoes all of the above. What a black hole held back arrives late.
func (l *Link) Heal() {
	l.t.Helper()
	l.calm()
	for _, throttle := range l.throttles {
		must(l.t, l.proxy.Toxics.RemoveToxic(context.Background(), throttle.Name))
	}
	l.throttles = nil
	// A child that has just been forked holds the old listener until it starts its program.
	for deadline := time.Now().Add(10 * time.Second); !l.proxy.Enabled; time.Sleep(time.Millisecond) {
		if err := l.proxy.Start(); !errors.Is(err, syscall.EADDRINUSE) || time.Now().After(deadline) {
			must(l.t, err)
			return
		}
	}
}

func (l *Link) calm() { l.change(func(w *weather) { w.now = conditions{} }) }

func (l *Link) change(edit func(*weather)) {
	for _, direction := range l.weather {
		direction.Toxic.(*weather).change(edit)
	}
}

func (l *Link) add(kind, attributes string) (added []*toxics.ToxicWrapper) {
	l.t.Helper()
	for _, direction := range []string{"upstream", "downstream"} {
		toxic, err := l.proxy.Toxics.AddToxicJson(strings.NewReader(
			fmt.Sprintf(`{"type": %q, "stream": %q, "attributes": %s}`, kind, direction, attributes)))
		must(l.t, err)
		added = append(added, toxic)
	}
	return added
}
