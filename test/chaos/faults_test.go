package chaos

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/baton-cdc/baton/test/servers"
)

// target is a process or a route, which suffers one fault at a time.
type target struct {
	sync.Mutex
	name string
}

type fault struct {
	target       *target
	kind         string
	begin, end   func()
	after, lasts time.Duration // after the start of the fault before it
}

// add puts so many cards for a fault into the deck.
func (w *world) add(cards int, on *target, kind string, begin, end func()) {
	w.deck = append(w.deck, slices.Repeat([]fault{{target: on, kind: kind, begin: begin, end: end}}, cards)...)
}

type process interface {
	Kill()
	Restart()
	Freeze()
	Thaw()
}

func (w *world) addProcess(role, name string, p process, cards int) {
	on := &target{name: name}
	w.add(2*cards, on, "kill "+role, p.Kill, p.Restart)
	w.add(2*cards, on, "freeze "+role, p.Freeze, p.Thaw)
}

// addServer adds few cards, because a server takes long to start.
func (w *world) addServer(t *testing.T, side string, server *servers.Server) {
	on, start := &target{name: fmt.Sprint(server.Engine, " ", side)}, func() { server.Restart(t) }
	w.add(1, on, "restart "+side, func() { server.Stop(t) }, start)
	w.add(1, on, "crash "+side, server.Crash, start)
}

// instance matches what tells routes of one kind apart.
var instance = regexp.MustCompile(`-\w\b|s\b|postgresql |mysql `)

func (w *world) addRoute(name string, links []*servers.Link) {
	each := func(do func(*servers.Link)) func() {
		return func() {
			for _, link := range links {
				do(link)
			}
		}
	}
	on, kind, heal := &target{name: name}, instance.ReplaceAllString(name, ""), each((*servers.Link).Heal)
	w.add(3, on, "cut "+kind, each((*servers.Link).Cut), heal)
	w.add(2, on, "delay "+kind, each(func(link *servers.Link) { link.Delay(150 * time.Millisecond) }), heal)
	w.add(3, on, "black-hole "+kind, each((*servers.Link).BlackHole), heal)
}

// plan deals from shuffled decks, so that a long run has every fault on every target.
func (w *world) plan(random *rand.Rand, count int) (plan []fault) {
	for len(plan) < count {
		for _, card := range random.Perm(len(w.deck)) {
			f := w.deck[card]
			f.after, f.lasts = between(random, 0, 400*time.Millisecond), between(random, 20*time.Millisecond, lease)
			if random.IntN(4) == 0 { // long enough to end leases
				f.lasts = between(random, lease, electionLease+lease)
			}
			plan = append(plan, f)
		}
	}
	return plan[:count]
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return (least + time.Duration(random.Int64N(int64(most-least)))).Round(time.Millisecond)
}
