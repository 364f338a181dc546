package plan

import (
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/job"
)

// chooseInPlace marks the tables of a new run that are repaired where they are, instead of being copied.
func (p *Planner) chooseInPlace(prepare Prepare) []bool {
	inPlace := make([]bool, len(prepare.Tables))
	if p.job.Needs.Events || !prepare.Divide {
		return inPlace
	}
	groups, copied := change.CascadeGroups(prepare.Sources()), map[int]bool{}
	for i, t := range prepare.Tables {
		inPlace[i] = p.repairable(t)
		copied[groups[i]] = copied[groups[i]] || !inPlace[i]
	}
	// Tables that share cascades with one that is copied are copied too, unless their rows have to stay.
	for i, group := range groups {
		if group != 0 && copied[group] && p.job.Spec.Mode != job.Existing && !p.job.Needs.InPlace {
			inPlace[i] = false
		}
	}
	return inPlace
}

func (p *Planner) repairable(t engine.Candidate) bool {
	switch was := p.findDetached(t.Source.Name); {
	case !t.Held:
		return false
	case p.job.Needs.InPlace:
		return true
	case was == nil:
		return p.job.Spec.Mode == job.Existing
	default:
		return was.Fate == Repair && change.Fits(was.Former.Table, t.Sink())
	}
}
