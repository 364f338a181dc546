package adapter

import (
	"testing"
	"time"
)

func TestGovernorUsesSessionsOnlyWhileTheyHelp(t *testing.T) {
	g := newGovernor()
	for _, phase := range []struct {
		name         string
		milliseconds map[int]time.Duration // of a batch, by sessions
		room, want   int
	}{
		{"two cores", map[int]time.Duration{1: 100, 2: 60, 4: 58, 8: 60}, 12, 2},
		{"a slow disk", map[int]time.Duration{1: 800, 2: 420, 4: 230, 8: 130}, 12, 8},
		{"small batches", map[int]time.Duration{1: 400, 2: 210, 4: 120}, 5, 4},
		{"conflicts", map[int]time.Duration{1: 100, 2: 140, 4: 300, 8: 700}, 12, 1},
		{"no gain", map[int]time.Duration{1: 100, 2: 95, 4: 95, 8: 95}, 12, 1},
	} {
		const settling, counted = 3 * staleAfter, 100
		used := map[int]int{}
		for batch := range settling + counted {
			sessions := g.sessions(phase.room)
			g.observe(sessions, 1<<20, phase.milliseconds[sessions]*time.Millisecond)
			if batch >= settling {
				used[sessions]++
			}
		}
		if used[phase.want] < counted*9/10 {
			t.Errorf("%s: the batches for each number of sessions are %v, want nearly all with %d", phase.name, used, phase.want)
		}
	}
}

func TestGovernorIsNotMisledByCachesThatWarmUp(t *testing.T) {
	g := newGovernor()
	g.rest = 0
	for _, milliseconds := range []time.Duration{900, 500, 350, 300, 290, 285} {
		g.observe(g.sessions(12), 1<<20, milliseconds*time.Millisecond)
	}
	if g.best() != 2 {
		t.Errorf("the governor has settled on %d sessions, which were never faster than 2", g.best())
	}
}

func TestGovernorTriesFewerSessionsAlthoughMoreAreVerySlow(t *testing.T) {
	g := newGovernor()
	milliseconds := map[int]time.Duration{1: 50, 2: 100, 4: 400}
	for range 4 * staleAfter {
		sessions := g.sessions(12)
		g.observe(sessions, 1<<20, milliseconds[sessions]*time.Millisecond)
	}
	if g.best() != 1 {
		t.Errorf("the governor has settled on %d sessions, want 1", g.best())
	}
}

func TestSmallBatchesDoNotPutTrialsOff(t *testing.T) {
	g := newGovernor()
	for batch := range 4 * staleAfter {
		room := 12
		if batch%5 == 0 {
			room = 3
		}
		sessions := g.sessions(room)
		g.observe(sessions, room<<20, time.Duration(room)*40*time.Millisecond/time.Duration(sessions))
	}
	if g.best() != 8 {
		t.Errorf("the governor has settled on %d sessions, want 8", g.best())
	}
}

func TestGovernorSpendsLittleOnTrials(t *testing.T) {
	g := newGovernor()
	milliseconds := map[int]time.Duration{1: 150, 2: 100, 4: 900}
	var all, onTrials time.Duration
	for range 1000 {
		sessions := g.sessions(12)
		took := milliseconds[sessions] * time.Millisecond
		if sessions != 2 {
			if all < firstRest {
				t.Fatalf("%d sessions were tried after %v", sessions, all)
			}
			onTrials += took
		}
		g.observe(sessions, 1<<20, took)
		all += took
	}
	if onTrials == 0 || onTrials > all/restFactor {
		t.Errorf("trials took %v of %v", onTrials, all)
	}
}
