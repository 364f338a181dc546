package verify

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/compare"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/tally"
)

const (
	// roundsToConvict is how often the sink has to catch up and still differ. One would do, but for
	// rows that change and change back between two readings.
	roundsToConvict = 3
	samplesPerRound = 8
	// sourceReadsPerSample is above one because the source goes through more versions than the sink.
	sourceReadsPerSample = 3
	// quickReading is the longest that a reading of both sides may take if it is to be repeated while waiting.
	quickReading  = 500 * time.Millisecond
	maxVersions   = 200_000
	keysPerLookup = 500
)

// group is the suspects of one table.
type group struct {
	table    *table
	suspects []*suspect
	took     [2]time.Duration // the last reading of each side
}

// recheck decides about a batch of suspects, in rounds. Each round waits until the sink holds all
// that the source had at its start, and then reads the sink and the source.
type recheck struct {
	*run
	groups []*group
	round  int32
	// versions holds what the source has shown in this round and the last. The sink is past any before.
	versions [2]map[uint64]bool
}

func (r *run) recheck(ctx context.Context, groups []*group) error {
	c := recheck{run: r, groups: groups, round: -1, versions: [2]map[uint64]bool{{}, {}}}
	defer r.compare.Close()
	r.tell("checking rows that differed")
	if err := c.readAll(ctx, compare.Source); err != nil {
		return err
	}
	var deadline time.Time
	for c.round = 0; len(c.groups) > 0; c.round++ {
		if c.round == 1 {
			deadline = time.Now().Add(r.options.Patience)
		}
		if c.round > roundsToConvict+1 && time.Now().After(deadline) {
			c.giveUp("they kept changing at the source, and the sink was not seen to follow")
			break
		}
		final, err := c.await(ctx)
		if lag, ok := errors.AsType[*lagError](err); ok {
			c.giveUp(lag.Error())
			break
		}
		if err == nil {
			err = c.finishRound(ctx, final)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *recheck) giveUp(why string) {
	for _, g := range c.groups {
		c.report.undecided(g.table.report, len(g.suspects), why)
	}
}

// await lets the sink catch up. After the first round, which clears all that was plain lag, it
// watches the suspects meanwhile: a few times, or without a pause if some keep changing.
func (c *recheck) await(ctx context.Context) (final bool, err error) {
	for _, g := range c.groups {
		for _, s := range g.suspects {
			s.hot, s.moved = s.moved && c.round > 0, false
		}
	}
	if c.round == 0 {
		c.tell("waiting for the sink to catch up")
		return c.lag.catchUp(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan struct{})
	waiter := guard.NewGroup()
	waiter.Go(func() (err error) {
		defer close(done)
		final, err = c.lag.catchUp(ctx)
		return err
	})
	failure := c.watch(ctx, done)
	if failure != nil {
		cancel()
	}
	err = waiter.Wait()
	return final, cmp.Or(failure, err)
}

func (c *recheck) watch(ctx context.Context, done <-chan struct{}) error {
	for sample, busy := 0, true; busy; sample++ {
		busy = false
		for _, g := range c.groups {
			if g.took[compare.Source]+g.took[compare.Sink] > quickReading {
				continue
			}
			if slices.ContainsFunc(g.suspects, func(s *suspect) bool { return (s.hot || s.moved) && !s.followsSource() }) {
				for range sourceReadsPerSample - 1 {
					if err := c.read(ctx, g, compare.Source); err != nil {
						return err
					}
				}
			} else if sample >= samplesPerRound {
				continue
			}
			if err := errors.Join(c.read(ctx, g, compare.Source), c.read(ctx, g, compare.Sink)); err != nil {
				return err
			}
			busy = true
		}
		select {
		case <-done:
			busy = busy && sample+1 < samplesPerRound
		default:
		}
	}
	return nil
}

func (c *recheck) readAll(ctx context.Context, at compare.Side) error {
	for _, g := range c.groups {
		if err := c.read(ctx, g, at); err != nil {
			return err
		}
	}
	return nil
}

func (c *recheck) read(ctx context.Context, g *group, at compare.Side) error {
	began := time.Now()
	if err := c.look(ctx, g, at); err != nil {
		return err
	}
	g.took[at] = time.Since(began)
	for _, s := range g.suspects {
		changed, version := s.finishReading(at, c.round), s.version(at)
		switch {
		case at == compare.Source && len(c.versions[0]) < maxVersions && (s.moved || s.hot):
			c.versions[0][version] = true
		case at == compare.Sink && changed:
			if s.versions++; c.versions[0][version] || c.versions[1][version] {
				s.matches++
			}
		}
	}
	return nil
}

// look reads the suspects' rows afresh, and leaves in each what the side holds.
func (c *recheck) look(ctx context.Context, g *group, at compare.Side) error {
	t := g.table
	for some := range slices.Chunk(g.suspects, keysPerLookup) {
		keys := make([]change.Row, len(some))
		for i, s := range some {
			keys[i] = s.key
		}
		// The other side may have keys that this one refuses even to look for. Any other error comes again in the scan.
		if !t.Seekable(at) || c.compare.Find(ctx, t.Table, at, keys, collector(t, some)) != nil {
			return c.compare.Scan(ctx, t.Table, at, collector(t, g.suspects))
		}
	}
	return nil
}

// collector starts a reading of the suspects, and returns what takes its rows.
func collector(t *table, suspects []*suspect) func(change.Row) error {
	byID := make(map[tally.Identity]*suspect, len(suspects))
	for _, s := range suspects {
		byID[s.id] = s
		s.reading.reset()
	}
	var key change.Row
	return func(row change.Row) error {
		var id tally.Identity
		if key, id = t.Identify(key[:0], row); byID[id] != nil {
			byID[id].take(t, row)
		}
		return nil
	}
}

// finishRound runs when the sink has caught up. Final means that no job will change it any more.
func (c *recheck) finishRound(ctx context.Context, final bool) error {
	c.tell("checking rows that differed")
	if err := c.readAll(ctx, compare.Sink); err != nil {
		return err
	}
	if !final {
		if err := c.readAll(ctx, compare.Source); err != nil {
			return err
		}
	}
	for _, g := range c.groups {
		g.suspects = slices.DeleteFunc(g.suspects, func(s *suspect) bool { return c.decide(g.table, s, final) })
	}
	c.groups = slices.DeleteFunc(c.groups, func(g *group) bool { return len(g.suspects) == 0 })
	c.versions = [2]map[uint64]bool{{}, c.versions[0]}
	return nil
}

// decide reports on a suspect if enough is known.
func (c *recheck) decide(t *table, s *suspect, final bool) (decided bool) {
	from := c.round + 1 - roundsToConvict
	if final || c.options.Quick {
		from = c.round
	}
	lacking := s.held[compare.Source].count - s.held[compare.Sink].count
	switch count, columns := s.differedSince(from); {
	case s.agrees() && !s.moved:
	case c.spec.Mode == job.Latest && lacking > 0:
		t.report.NotCopied += uint64(lacking)
	case count || columns != nil:
		c.report.differs(t, s, columns)
	case s.followsSource():
		t.report.Changing++
	default:
		return false
	}
	return true
}
