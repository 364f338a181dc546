package plan

import (
	"bytes"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/change"
)

// A table that cannot be altered or swapped yet, because another session of the sink is in the way,
// is suspended: it stays at its place in the log while the others stream on. Once the sink has done
// the work, the table catches up as a run's tables do.

// Blocked reports that another session of the sink keeps a table from being altered or swapped.
// The time is when the job last lacked nothing.
func (p *Planner) Blocked(table change.Name, reason string, currentAt time.Time) {
	set := p.setOf(table)
	if at := p.suspensionOf(set); at >= 0 {
		// It goes to the back of the line. This is not stored, for that would count as progress.
		u := p.Suspended[at]
		u.Reason = reason
		p.Suspended = append(slices.Delete(p.Suspended, at, at+1), u)
		return
	}
	if set != &p.Live && p.Run.Stage != Swapping {
		p.Refused(table, reason) // it is not right at any position yet, and a shadow can be filled meanwhile
		return
	}
	u := &Suspension{Set: Set{Position: set.Position, SourceState: set.SourceState}, Since: currentAt, Reason: reason}
	u.take(set, table)
	p.Suspended, p.changed = append(p.Suspended, u), true
	p.freeName()
}

// suspensionOf returns the index of the suspension that is the set, or -1.
func (s *State) suspensionOf(set *Set) int {
	return slices.IndexFunc(s.Suspended, func(u *Suspension) bool { return &u.Set == set })
}

// take moves a table here from a set at the same position, with those that cascades tie to it and their alterations.
func (u *Suspension) take(from *Set, name change.Name) {
	groups := change.CascadeGroups(from.Sources())
	at := slices.IndexFunc(from.Tables, func(t Table) bool { return t.Name == name })
	var staying []Table
	for i, t := range from.Tables {
		if i == at || groups[i] != 0 && groups[i] == groups[at] {
			t.Group, t.Boundary, t.Splits = 0, nil, nil // its copy is over
			u.Tables = append(u.Tables, t)
		} else {
			staying = append(staying, t)
		}
	}
	from.Tables = staying
	for _, a := range slices.Clone(from.Alterations) {
		if u.find(a.Table) != nil {
			from.takeAlteration(a.Table)
			u.Alterations = append(u.Alterations, a)
		}
	}
}

// Retry returns the next Alter or Swap that a suspended table waits for, or nil. The live tables
// wait for as long as an attempt is blocked, so the caller stops at the first that is.
func (p *Planner) Retry() Command {
	for _, u := range p.Suspended {
		if len(u.Alterations) > 0 {
			return u.Alterations[0].command()
		}
		if at := slices.IndexFunc(u.Tables, Table.shadowed); at >= 0 {
			return p.swap(&u.Tables[at])
		}
	}
	return nil
}

func (u *Suspension) ready() bool {
	return len(u.Alterations) == 0 && !slices.ContainsFunc(u.Tables, Table.shadowed)
}

// Resumable reports whether the sink has done all that some suspended tables waited for.
func (s *State) Resumable() bool { return slices.ContainsFunc(s.Suspended, (*Suspension).ready) }

// Resumed makes those tables the run, at the stage in which that catches up with the live tables.
func (p *Planner) Resumed() {
	at := slices.IndexFunc(p.Suspended, (*Suspension).ready)
	u := p.Suspended[at]
	p.Suspended = slices.Delete(p.Suspended, at, at+1)
	for i := range u.Tables {
		u.Tables[i].Reason, u.Tables[i].InPlace = "it is catching up after it was blocked in the sink", true
	}
	u.ReplayUntil = u.Position
	p.Run, p.changed = &Run{Set: u.Set, Stage: CatchingUp, Step: Measuring, BehindSince: u.Since}, true
}

// BehindSince is the earliest Since of the tables that are suspended or still catching up from that, or zero.
func (s *State) BehindSince() (since time.Time) {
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

// freeName sees to it that no suspended table still has the name that the next live alteration gives.
func (p *Planner) freeName() {
	for live := &p.Live; len(live.Alterations) > 0; p.changed = true {
		next := live.Alterations[0]
		switch u, _ := p.vacating(next.After.Name); {
		case u == nil:
			return
		case u.isAt(live):
			u.take(live, next.Table) // it can wait with that table
		default:
			p.claimName(next.After.Name)
		}
	}
}

func (u *Suspension) isAt(other *Set) bool {
	return u.Position.Covers(other.Position.Position) && other.Position.Covers(u.Position.Position) && bytes.Equal(u.SourceState, other.SourceState)
}

// vacating finds the suspended table, if any, that has yet to give up a name in the sink.
func (s *State) vacating(sinkName change.Name) (*Suspension, change.Name) {
	for _, u := range s.Suspended {
		for _, a := range u.Alterations {
			if a.Before.Name == sinkName && a.After.Name != sinkName {
				return u, a.Table
			}
		}
	}
	return nil, change.Name{}
}

// claimName is for a table that is to have a name in the sink. A rename from that name, made
// afterwards, would carry its rows off.
func (s *State) claimName(sinkName change.Name) {
	if u, table := s.vacating(sinkName); u != nil {
		s.detach(Removal{table, "another table has taken the name that it still has in the sink", Recopy})
	}
}
