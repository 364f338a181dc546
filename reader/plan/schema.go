package plan

import (
	"errors"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/transform"
)

// Revised decides what becomes of the live tables if the error is *source.Reshaped, and returns any
// other. The sink is altered afterwards, so that a crash in between leaves the intention behind.
// A table in doubt is repaired, unless the error is also sink.ErrNeedsCopy.
func (p *Planner) Revised(cause error) error {
	reshaped, ok := errors.AsType[*source.Reshaped](cause)
	if !ok {
		return cause
	}
	before := slices.Clone(p.Live.Tables)
	var altered []source.Revision
	for _, revision := range reshaped.Revisions {
		switch name := before[revision.Table].Name; {
		case revision.Altered != nil && p.mayHaveMisread(revision.Altered):
			p.detach(Removal{name, "it has a cascading foreign key, and it or one of its columns was renamed", Repair})
		case revision.Altered != nil:
			altered = append(altered, revision)
		case revision.Gone != "":
			p.detach(Removal{name, revision.Gone, Leave})
		default:
			p.detach(Removal{name, revision.Doubt, fateOfDoubt(cause)})
		}
	}
	for _, revision := range namesFreedFirst(altered) {
		if err := p.planAlteration(&before[revision.Table], revision.Altered); err != nil {
			return err
		}
	}
	if reshaped.SourceState != nil {
		p.Live.SourceState = reshaped.SourceState
	}
	p.changed = true
	p.freeName()
	return nil
}

// mayHaveMisread reports whether a child table was renamed, or one of its columns, in a sink that leaves cascades
// to be repaired. A repair reads by name and ahead of the log, so it may have read whatever had the name next.
func (p *Planner) mayHaveMisread(a *change.Alteration) bool {
	return !p.job.Needs.Cascades && len(a.Before.References) > 0 && a.Renames()
}

// namesFreedFirst orders alterations so that a table gives up its name before another takes it. Tables
// that exchange names in a circle have no such order, and are copied again.
func namesFreedFirst(revisions []source.Revision) (ordered []source.Revision) {
	waiting := map[change.Name]source.Revision{}
	for _, revision := range revisions {
		waiting[revision.Altered.Before.Name] = revision
	}
	var add func(name change.Name)
	add = func(name change.Name) {
		revision, waits := waiting[name]
		if !waits {
			return
		}
		delete(waiting, name)
		add(revision.Altered.After.Name)
		ordered = append(ordered, revision)
	}
	for _, revision := range revisions {
		add(revision.Altered.Before.Name)
	}
	return ordered
}

func (p *Planner) planAlteration(t *Table, altered *change.Alteration) error {
	next := define(transform.Of(p.job.Spec, altered.After))
	inSink, obstacle, err := t.Alter(p.job.Spec, &next.Table, altered.Origins)
	switch {
	case err != nil:
		return err
	case obstacle != "":
		p.detach(Removal{t.Name, obstacle, Recopy})
	case next.Name != t.Name && (p.setOf(next.Name) != nil || p.findDetached(next.Name) != nil):
		// A table that takes another's name is copied under that name, once the other is gone.
		p.detach(Removal{t.Name, tookName(next.Name), Leave})
	default:
		p.Live.find(t.Name).Definition = next
		p.Live.Alterations = append(p.Live.Alterations, alterationOf(next.Name, inSink))
	}
	return nil
}

func tookName(name change.Name) string {
	return "it was renamed, and took the place of " + name.String()
}

// Altered reports that the sink has made an alteration. That is stored before the next, because a
// rename cannot be repeated once another table has taken the name that it gave up.
func (p *Planner) Altered(done Alter) {
	p.setOf(done.Table).takeAlteration(done.Table)
	p.occupy(done.After.Name)
	p.changed = true
	p.freeName()
}

// Refused reports that the sink cannot alter a table in place.
func (p *Planner) Refused(table change.Name, reason string) {
	p.detach(Removal{table, reason, Recopy})
	p.changed = true
	p.freeName()
}

func (p *Planner) swap(t *Table) Swap {
	return Swap{Table: t.Definition, Shadow: t.Shadow, Before: p.former(t), Wait: p.Log != LogFollowed}
}

// Swapped reports that a shadow has taken its table's place. A run stores that only when it ends,
// since a swap is safe to repeat and there may be thousands.
func (p *Planner) Swapped(done Swap) {
	set := p.setOf(done.Table.Name)
	t := set.find(done.Table.Name)
	t.Shadow, t.Former = change.Name{}, nil
	p.occupy(t.Into)
	p.changed = p.changed || p.suspensionOf(set) >= 0
}
