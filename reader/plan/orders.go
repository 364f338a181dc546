package plan

import (
	"reflect"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/offsets"
)

// takeOrders acts on new resync requests and on changes to the job file.
func (p *Planner) takeOrders() {
	isBuilt := func(t *Table) bool { return p.isBuilt(p.setOf(t.Name), t) }
	for _, removal := range p.job.overrule(p.Tables(), p.Resynced, isBuilt) {
		p.detach(removal)
		p.changed = true
	}
	for _, set := range p.sets() {
		p.changed = p.job.redact(set) || p.changed
	}
	for i := range p.Detached {
		if d := &p.Detached[i]; d.Fate == Repair && p.job.asked(d.Name, p.Resynced, Recopy) {
			d.Reason, d.Fate = resyncAsked, Recopy
		}
	}
	taken := p.Resynced
	for _, request := range p.job.Resyncs {
		if request.Serial <= taken {
			continue
		}
		p.Resynced, p.changed = max(p.Resynced, request.Serial), true
		if request.Table == (change.Name{}) && !request.Repair {
			p.startOver()
		}
	}
}

// startOver gives up the job's position, for a resync that has detached every table.
func (p *Planner) startOver() {
	p.Run, p.Live.SourceState, p.Live.Position = nil, nil, offsets.Stored{}
	if p.Log == LogFollowed {
		p.Log = LogUnpinned
	}
}

const resyncAsked = "a resync was asked for"

// overrule lists the tables that the job file, or a request after the one that was last taken up,
// forbids going on with. A table that is not built yet needs no repair, since it is being copied.
func (j Job) overrule(tables []Table, taken uint64, isBuilt func(*Table) bool) (removals []Removal) {
	for i := range tables {
		t := &tables[i]
		now := transform.Of(j.Spec, transform.Redact(j.Spec, t.Source))
		switch selected, _ := j.Spec.Select([]change.Name{t.Name}); {
		case j.asked(t.Name, taken, Recopy):
			removals = append(removals, Removal{t.Name, resyncAsked, Recopy})
		case len(selected) == 0:
			removals = append(removals, Removal{t.Name, "the job no longer selects it", Leave})
		case !now.SameColumns(&t.Table):
			removals = append(removals, Removal{t.Name, "the job's rename, names, exclude_columns, columns or mask_key changed", Recopy})
		case now.Filter != t.Filter:
			removals = append(removals, Removal{t.Name, "the job's where changed", Repair})
		case j.asked(t.Name, taken, Repair) && isBuilt(t):
			removals = append(removals, Removal{t.Name, "a repair was asked for", Repair})
		}
	}
	return removals
}

// asked reports whether a request that has not been taken up wants that fate for a table.
func (j Job) asked(table change.Name, taken uint64, fate Fate) bool {
	return slices.ContainsFunc(j.Resyncs, func(r task.Resync) bool {
		return r.Serial > taken && r.Repair == (fate == Repair) && (r.Table == table || r.Table == change.Name{})
	})
}

// redact applies the job's exclusions to stored tables, and reports whether that changed any. An
// earlier release stored the whole definition of an excluded column.
func (j Job) redact(set *Set) (changed bool) {
	for i := range set.Tables {
		table := set.Tables[i].Table
		if redacted := transform.Redact(j.Spec, table.Source); !reflect.DeepEqual(redacted, table.Source) {
			table.Source = redacted
			set.Tables[i].Definition, changed = define(table), true
		}
	}
	return changed
}
