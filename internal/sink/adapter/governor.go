package adapter

import (
	"slices"
	"time"
)

// sessionSteps are the numbers of sessions among which the governor chooses.
var sessionSteps = [...]int{1, 2, 4, 8}

const (
	// worthwhile is how many times as fast the next step must be to earn its sessions.
	worthwhile = 1.15
	// staleAfter is the number of batches after which a step's speed is measured again.
	staleAfter = 32
	// A trial pays for new sessions, whose caches are cold. So the first waits for firstRest of writing, and
	// one that has changed nothing is followed by restFactor times its own length.
	firstRest, restFactor = 3 * time.Second, 10
)

// governor finds by trial how many sessions help. That depends on the server's cores and disks, on the
// link, and on the workload's conflicts, all of which can change.
type governor struct {
	step    int // the best so far, as an index into sessionSteps
	batches int
	// tried is set after a batch with another number of sessions. The next goes back to the step before anything
	// is judged, or caches that warm up would favour whatever was tried last.
	tried bool
	// inTrial is set during a batch whose number was chosen to be measured, and not for want of room.
	inTrial bool
	// rest is the time to be spent on writing before the next trial.
	rest   time.Duration
	speeds [len(sessionSteps)]speed
}

type speed struct {
	bytesPerSecond float64
	batch          int // the one that last measured it, or zero
}

// newGovernor begins with two sessions, because a short backlog is over before trials could pay.
func newGovernor() *governor { return &governor{step: 1, rest: firstRest} }

func (g *governor) best() int { return sessionSteps[g.step] }

// sessions returns how many to use for the next batch, which has room for so many.
func (g *governor) sessions(most int) int {
	step := g.step
	for step > 0 && sessionSteps[step] > most {
		step--
	}
	up, down := step+1, step-1
	upIsDue := up < len(sessionSteps) && sessionSteps[up] <= most && g.stale(up)
	downIsDue := down >= 0 && g.stale(down) && g.batches >= staleAfter
	switch {
	case g.tried, g.stale(step), g.rest > 0:
	case upIsDue && (!downIsDue || g.speeds[up].batch <= g.speeds[down].batch):
		step, g.inTrial = up, true
	case downIsDue:
		step, g.inTrial = down, true
	}
	return sessionSteps[step]
}

func (g *governor) stale(step int) bool {
	return g.speeds[step].batch == 0 || g.batches-g.speeds[step].batch >= staleAfter
}

// observe takes the time of a batch for which sessions returned that number.
func (g *governor) observe(sessions, bytes int, took time.Duration) {
	g.batches++
	step := slices.Index(sessionSteps[:], sessions)
	measured := float64(bytes) / max(took, time.Microsecond).Seconds()
	if !g.stale(step) && !g.tried {
		measured = (measured + 3*g.speeds[step].bytesPerSecond) / 4
	}
	g.speeds[step] = speed{bytesPerSecond: measured, batch: g.batches}
	g.tried = step != g.step
	g.rest -= took
	if g.inTrial {
		g.rest, g.inTrial = restFactor*took, false
	}

	up, down := g.step+1, g.step-1
	switch {
	case g.tried:
	case down >= 0 && !g.stale(down) && !g.helps(g.step):
		g.step, g.rest = down, 0
	case up < len(sessionSteps) && !g.stale(up) && g.helps(up):
		g.step, g.rest = up, 0
	}
}

// helps compares a step with the one below it.
func (g *governor) helps(step int) bool {
	return g.speeds[step].bytesPerSecond >= worthwhile*g.speeds[step-1].bytesPerSecond
}
