package pipeline

import (
	"slices"
	"time"

	"github.com/baton-cdc/baton/offsets"
)

const (
	// deliveryGrace is how long a source may go without proof that it has delivered all its log.
	// An idle source gives that proof at each audit.
	deliveryGrace = 5 * auditInterval / 2
	// The log can end in part of a record, which an idle source does not read until the rest is
	// flushed. A source that has stayed so near to an end for that long has delivered all before it.
	unflushedBytes, unflushedWait = 64 << 10, time.Second
	maxLogEnds                    = 64
)

// delivery follows how far in time a source has delivered its log. An empty queue alone proves
// nothing: the source may be cut off, or be reading through other tables' changes.
type delivery struct {
	// through is a time before which every commit has been delivered. It is zero until one is known.
	through  time.Time
	position offsets.Position
	idleAt   time.Time // when the source last gave a position without a transaction
	ends     []logEnd  // those that it has yet to reach, oldest first
}

// logEnd is where the source's log ended at some time.
type logEnd struct {
	position offsets.Position
	at       time.Time
}

func (d *delivery) reached(checkpoint offsets.Checkpoint) {
	d.position = checkpoint.Position
	if checkpoint.Time.IsZero() {
		d.idleAt = time.Now()
	} else if checkpoint.Time.After(d.through) && !checkpoint.Time.After(time.Now()) {
		// A source's clock that is ahead would vouch for commits that are yet to come.
		d.through = checkpoint.Time
	}
}

func (d *delivery) expect(end logEnd) {
	d.passEnds()
	// Giving up the newest end only delays the news that the source has got there.
	d.ends = append(d.ends[:min(len(d.ends), maxLogEnds-1)], end)
}

// passEnds takes the times of the ends that the source has reached.
func (d *delivery) passEnds() {
	d.ends = slices.DeleteFunc(d.ends, func(end logEnd) bool {
		rested := d.idleAt.Sub(end.at) >= unflushedWait && offsets.Near(d.position, end.position, unflushedBytes)
		passed := rested || d.position.Covers(end.position)
		if passed && end.at.After(d.through) {
			d.through = end.at
		}
		return passed
	})
}

// lag is the greatest age of a change that the source has yet to deliver.
func (d *delivery) lag() (lag time.Duration, known bool) {
	d.passEnds()
	if d.through.IsZero() {
		return 0, false
	}
	if age := time.Since(d.through); age > deliveryGrace {
		return age, true
	}
	return 0, true
}

// expect tells the queue where the source's log ended at some time.
func (q *queue) expect(end logEnd) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.delivery.expect(end)
}

// sinkLag is the age of the oldest change that the sink lacks, whether or not the source has delivered it.
func (q *queue) sinkLag() (lag time.Duration, known bool) {
	q.mu.Lock()
	undelivered, known := q.delivery.lag()
	q.mu.Unlock()
	return max(undelivered, q.lag()), known
}

// lagMeter measures a task's lag, across its sessions and the time between them.
type lagMeter struct {
	changes *queue // of the session that measures it now, if one does
	// currentAt is when the sink was last known to lack nothing. It is zero until a session has found out.
	currentAt time.Time
	// behindSince is since when a table has been left behind by the others, if one has.
	behindSince time.Time
}

func (m *lagMeter) read() (lag time.Duration, known bool) {
	lag, known = m.readSession()
	if m.behindSince.IsZero() {
		return lag, known
	}
	return max(lag, time.Since(m.behindSince)), true
}

func (m *lagMeter) readSession() (lag time.Duration, known bool) {
	if m.changes != nil {
		if lag, known = m.changes.sinkLag(); known {
			m.currentAt = time.Now().Add(-lag)
			return lag, true
		}
	}
	if m.currentAt.IsZero() {
		return 0, false
	}
	return time.Since(m.currentAt), true
}

// measureLagBy makes the queue the measure of the task's lag. Given nil, the lag grows on from its last value.
func (p *Pipeline) measureLagBy(changes *queue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lag.read()
	p.lag.changes = changes
}

// currentAt is when the tables that the sessions measure last lacked nothing, or now if that is unknown.
func (p *Pipeline) currentAt() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	lag, _ := p.lag.readSession()
	return time.Now().Add(-lag)
}
