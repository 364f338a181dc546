package chaos

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// target is a process or a route, which suffers one fault at a time.
type target struct {
	sync.Mutex
	name string
}

// An action breaks something for a time, mends it, and reports whether there was anything to break.
type action func(lasts time.Duration) (hit bool)

type fault struct {
	target *target
	kind   string
	do     action
	excuses

	after    time.Duration // the start of the fault before it
	intoRush time.Duration // how far the application gets with its burst of work first
	lasts    time.Duration
}

// excuses says what the docs allow in a round, beyond what they always do.
type excuses struct {
	copies  bool // a table may be copied or repaired, and stands still meanwhile
	rewinds bool // a server loses its last commits
	stops   bool // the job may stop and ask for a resync
}

func (e excuses) and(other excuses) excuses {
	return excuses{e.copies || other.copies, e.rewinds || other.rewinds, e.stops || other.stops}
}

func span(begin, end func()) action {
	return func(lasts time.Duration) bool {
		begin()
		time.Sleep(lasts)
		end()
		return true
	}
}

// within reports whether a condition comes to hold in that time.
func within(limit time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(150 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// add puts so many cards for a fault into the deck.
func (w *world) add(cards int, on *target, kind string, do action) {
	w.deck = append(w.deck, slices.Repeat([]fault{{target: on, kind: kind, do: do}}, cards)...)
}

func (w *world) addRare(on *target, kind string, e excuses, do action) {
	w.rare = append(w.rare, fault{target: on, kind: kind, do: do, excuses: e})
}

type process interface {
	Kill()
	Restart()
	Freeze()
	Thaw()
}

func (w *world) addProcess(role string, on *target, p process, cards int) {
	w.add(cards, on, "kill "+role, span(p.Kill, p.Restart))
	w.add(cards, on, "freeze "+role, span(p.Freeze, p.Thaw))
}

func freeze(signal func(syscall.Signal)) action {
	return span(func() { signal(syscall.SIGSTOP) }, func() { signal(syscall.SIGCONT) })
}

// A route is the links that break together.
type route struct {
	target
	links []*servers.Link
}

func (r *route) add(t rig.T, upstream string) *servers.Link {
	link := servers.NewLink(t, upstream)
	r.links = append(r.links, link)
	return link
}

func (r *route) each(do func(*servers.Link)) func() {
	return func() {
		for _, link := range r.links {
			do(link)
		}
	}
}

var (
	// instance matches what tells routes of one kind apart.
	instance = regexp.MustCompile(`-\w\b|postgresql |mysql `)
	singular = strings.NewReplacer("readers", "reader", "coordinators", "coordinator")
)

// route makes the route and its cards at the first call.
func (w *world) route(name string) *route {
	if w.routes[name] != nil {
		return w.routes[name]
	}
	r := &route{target: target{name: name}}
	w.routes[name] = r
	kind, heal, cards := singular.Replace(instance.ReplaceAllString(name, "")), r.each((*servers.Link).Heal), 3
	if strings.Contains(name, "coordinator") { // these routes are many, and carry no rows
		cards = 1
	}
	w.add(cards, &r.target, "cut "+kind, span(r.each((*servers.Link).Cut), heal))
	w.add(cards, &r.target, "black-hole "+kind, span(r.each((*servers.Link).BlackHole), heal))
	w.add(1, &r.target, "delay "+kind, span(r.each(func(link *servers.Link) { link.Delay(150 * time.Millisecond) }), heal))
	return r
}

// deal takes cards from shuffled decks, so that a long run has every fault on every target.
func (w *world) deal(count int) (storm []fault) {
	for range count {
		if len(w.undealt) == 0 {
			w.undealt = slices.Clone(w.deck)
			w.random.Shuffle(len(w.undealt), func(i, j int) { w.undealt[i], w.undealt[j] = w.undealt[j], w.undealt[i] })
		}
		storm, w.undealt = append(storm, w.timed(w.undealt[0])), w.undealt[1:]
	}
	return storm
}

const longestPause = 300 * time.Millisecond

// timed makes most faults short. Under many long ones at once, a job would only wait to retry, and be hit by none.
func (w *world) timed(f fault) fault {
	f.after, f.lasts = between(w.random, 0, longestPause), between(w.random, 20*time.Millisecond, 250*time.Millisecond)
	f.intoRush = between(w.random, 0, burst*burstPause)
	if w.random.IntN(7) == 0 { // long enough to end leases
		f.lasts = between(w.random, lease, electionLease+lease)
	}
	return f
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return (least + time.Duration(random.Int64N(int64(most-least)))).Round(time.Millisecond)
}
