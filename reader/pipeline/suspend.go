package pipeline

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// A table that cannot be altered or swapped yet, because another session of the sink is in the way,
// is suspended: it stays at its place in the log while the others stream on. Once the sink has done
// the work, the table catches up as a copy run's tables do.

// suspension is tables that wait together. Those with a shadow wait to be swapped.
type suspension struct {
	lane
	Position offsets.Stored `json:"position"`
	Altering []alteration   `json:"altering,omitempty"`
	// Since is when the tables last lacked nothing.
	Since time.Time `json:"since"`
	// Reason names the work and who is in its way.
	Reason string `json:"reason"`

	triedAt time.Time
}

// isAt reports whether the tables are at this very checkpoint.
func (u *suspension) isAt(position offsets.Position, sourceState []byte) bool {
	return u.Position.Covers(position) && position.Covers(u.Position.Position) && bytes.Equal(u.SourceState, sourceState)
}

func (u *suspension) ready() bool {
	return len(u.Altering) == 0 && !slices.ContainsFunc(u.Members, func(m member) bool { return m.shadowed() })
}

// take moves a table here from a lane at the same position, with those that cascades tie to it.
func (u *suspension) take(from *lane, name change.Name) {
	groups := change.CascadeGroups(from.sources())
	at := slices.IndexFunc(from.Members, func(m member) bool { return m.Source.Name == name })
	var staying []member
	for i, m := range from.Members {
		if i == at || groups[i] != 0 && groups[i] == groups[at] {
			m.Group, m.Boundary = 0, nil // its copy is over
			u.Members = append(u.Members, m)
		} else {
			staying = append(staying, m)
		}
	}
	from.Members = staying
}

func (s *stream) suspend(sourceState []byte, position offsets.Position, reason string) *suspension {
	u := &suspension{lane: lane{SourceState: sourceState}, Position: offsets.Stored{Position: position}, Since: s.currentAt(), Reason: reason}
	s.state.Suspended = append(s.state.Suspended, u)
	return u
}

// behindSince is the earliest Since of the tables that are suspended or still catching up from that, or zero.
func (s *streamState) behindSince() (since time.Time) {
	if s.Run != nil {
		since = s.Run.BehindSince
	}
	for _, u := range s.Suspended {
		if since.IsZero() || u.Since.Before(since) {
			since = u.Since
		}
	}
	return since
}

// suspendLive moves a live table, and what is still to be altered of it, to a suspension.
func (s *streamState) suspendLive(u *suspension, name change.Name) {
	u.take(&s.Live, name)
	taken := u.byName()
	s.Altering = slices.DeleteFunc(s.Altering, func(a alteration) bool {
		if taken[a.Source] != nil {
			u.Altering = append(u.Altering, a)
		}
		return taken[a.Source] != nil
	})
}

// removeSuspended takes a table out of its suspension, and hands its alterations back to the state.
func (s *streamState) removeSuspended(name change.Name) (member, bool) {
	for i, u := range s.Suspended {
		m, found := u.remove(name)
		if !found {
			continue
		}
		u.Altering = slices.DeleteFunc(u.Altering, func(a alteration) bool {
			if a.Source == name {
				s.Altering = append(s.Altering, a)
			}
			return a.Source == name
		})
		if len(u.Members) == 0 {
			s.Suspended = slices.Delete(s.Suspended, i, i+1)
		}
		return m, true
	}
	return member{}, false
}

// vacating finds the suspended table, if any, that has yet to give up a name in the sink.
func (s *streamState) vacating(sinkName change.Name) (*suspension, change.Name) {
	for _, u := range s.Suspended {
		for _, a := range u.Altering {
			if a.Before.Name == sinkName && a.After.Name != sinkName {
				return u, a.Source
			}
		}
	}
	return nil, change.Name{}
}

// claimName is for a table that is to have a name in the sink. A rename from that name, made
// afterwards, would carry its rows off.
func (s *streamState) claimName(sinkName change.Name) {
	if u, table := s.vacating(sinkName); u != nil {
		s.sendAway(table, "another table has taken the name that it still has in the sink", false)
	}
}

// keep returns the position after which the source must keep its log, given the one that a copy needs, if any.
func (s *streamState) keep(position offsets.Position) offsets.Position {
	for _, u := range s.Suspended {
		if position == nil || !u.Position.Covers(position) {
			position = u.Position.Position
		}
	}
	return position
}

// followed indexes the tables that need no copy, by their names at the source.
func (s *streamState) followed() map[change.Name]*member {
	members := s.Live.byName()
	for _, u := range s.Suspended {
		maps.Copy(members, u.byName())
	}
	return members
}

func (s *streamState) resumable() bool { return slices.ContainsFunc(s.Suspended, (*suspension).ready) }

// resume makes a suspension that is ready the copy run, at the stage in which that joins the live tables.
func (s *stream) resume(ctx context.Context) error {
	at := slices.IndexFunc(s.state.Suspended, (*suspension).ready)
	u := s.state.Suspended[at]
	s.state.Suspended = slices.Delete(s.state.Suspended, at, at+1)
	for i := range u.Members {
		u.Members[i].Reason = "it is catching up after it was blocked in the sink"
	}
	s.state.Run = &copyRun{lane: u.lane, Stage: levelling, Position: u.Position, ReplayUntil: u.Position, BehindSince: u.Since}
	return s.save(ctx)
}

// alter has the sink make the first of the stored alterations.
func (s *stream) alter(ctx context.Context) error {
	a := s.state.Altering[0]
	// A table that takes a suspended one's name can wait with it, if both are at one place in the log.
	if u, _ := s.state.vacating(a.After.Name); u != nil && u.isAt(s.position, s.state.Live.SourceState) {
		s.state.suspendLive(u, a.Source)
		return s.save(ctx)
	}
	s.state.claimName(a.After.Name)
	s.enter(altering(a))
	err := s.applyAlteration(ctx, a, &s.state.Altering)
	if blocked, ok := errors.AsType[*sink.Blocked](err); ok {
		s.state.suspendLive(s.suspend(s.state.Live.SourceState, s.position, waiting(altering(a), blocked)), a.Source)
	} else if err != nil {
		return err
	}
	return s.save(ctx)
}

// applyAlteration takes the first alteration off its list, unless it returns an error.
func (s *stream) applyAlteration(ctx context.Context, a alteration, list *[]alteration) error {
	err := s.writer.Alter(ctx, a.Alteration)
	switch {
	case errors.Is(err, sink.ErrNeedsCopy):
		s.state.sendAway(a.Source, err.Error(), false)
	case err != nil:
		return err
	default:
		slog.InfoContext(ctx, "followed a schema change", "job", s.task.Spec.Name, "table", a.Source)
		*list = (*list)[1:]
		s.state.occupy(a.After.Name)
	}
	return nil
}

// swapRun swaps the run's shadows in, and suspends the tables for which that has to wait.
func (s *stream) swapRun(ctx context.Context) error {
	run := s.state.Run
	for i := 0; i < len(run.Members); i++ {
		m := &run.Members[i]
		if !m.shadowed() {
			continue
		}
		s.enter(swappingIn(m))
		if run.Position.Position == nil { // with no log, there is nothing else to get on with
			if err := s.persist(ctx, swappingIn(m), func() error { return s.swap(ctx, m) }); err != nil {
				return err
			}
			continue
		}
		err := s.swap(ctx, m)
		if blocked, ok := errors.AsType[*sink.Blocked](err); ok {
			s.suspend(run.SourceState, run.Position.Position, waiting(swappingIn(m), blocked)).take(&run.lane, m.Source.Name)
			i = -1 // tables before it may have gone with it
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) swap(ctx context.Context, m *member) error {
	err := s.writer.store.Swap(ctx, m.Shadow, s.state.former(m), m.Sink())
	if err == nil {
		m.Shadow, m.Former = change.Name{}, nil
		s.state.occupy(m.Into)
	}
	return err
}

func altering(a alteration) string { return "altering " + a.Source.String() + " in the sink" }

func swappingIn(m *member) string { return "swapping in the new copy of " + m.Source.Name.String() }

func waiting(step string, blocked *sink.Blocked) string {
	return step + ": " + task.BlockedBy + blocked.By
}

// retrySuspended tries again what the suspended tables wait for. It runs between the live tables' batches,
// which wait for as long as an attempt is blocked. So the suspensions take turns, and it stops at the first
// that still is. Such an attempt is no progress: to count it would hide a stream that is dead.
func (s *stream) retrySuspended(ctx context.Context) error {
	inTurn := slices.Clone(s.state.Suspended)
	slices.SortStableFunc(inTurn, func(a, b *suspension) int { return a.triedAt.Compare(b.triedAt) })
	detail := ""
	for _, u := range inTurn {
		u.triedAt = time.Now()
		step, err := s.retry(ctx, u)
		if blocked, ok := errors.AsType[*sink.Blocked](err); ok {
			u.Reason = waiting(step, blocked)
			detail = u.Reason
			break
		}
		if err != nil {
			return err
		}
	}
	s.report(func(progress *task.Progress) { progress.Detail = detail })
	s.announce()
	return nil
}

// retry returns the step that has failed, if one has. It stores each step before the next, because
// a rename cannot be repeated once another table has taken the name that it gave up.
func (s *stream) retry(ctx context.Context, u *suspension) (step string, err error) {
	for len(u.Altering) > 0 {
		a := u.Altering[0]
		if err := s.applyAlteration(ctx, a, &u.Altering); err != nil {
			return altering(a), err
		}
		if err := s.save(ctx); err != nil {
			return "", err
		}
	}
	for i := range u.Members {
		m := &u.Members[i]
		if !m.shadowed() {
			continue
		}
		if err := s.swap(ctx, m); err != nil {
			return swappingIn(m), err
		}
		if err := s.save(ctx); err != nil {
			return "", err
		}
	}
	return "", nil
}

// persist repeats a schema call for as long as it is blocked, in a task that has nothing else to do.
func (p *Pipeline) persist(ctx context.Context, step string, call func() error) error {
	for {
		err := call()
		blocked, ok := errors.AsType[*sink.Blocked](err)
		if !ok {
			p.describe("")
			return err
		}
		p.describe(waiting(step, blocked))
		if err := sleep(ctx, min(auditInterval, p.task.Spec.TaskTimeout/4)); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// recopyOutdated turns a sink's call for a new copy of some of a leg's tables into the end of that leg.
func recopyOutdated(err error) error {
	outdated, ok := errors.AsType[*sink.Outdated](err)
	if !ok {
		return err
	}
	reshaped := new(source.Reshaped)
	for table, reason := range outdated.Reasons {
		reshaped.Revisions = append(reshaped.Revisions, source.Revision{Table: table, Doubt: reason})
	}
	return reshaped
}
