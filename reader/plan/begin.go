package plan

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/offsets"
)

// TypicalRowBytes turns a number of rows into a size where nothing better is known.
const TypicalRowBytes = 100

// Discarded reports that a Survey has removed the abandoned shadows, apart from those that were in use.
func (p *Planner) Discarded(kept []change.Name) { p.Abandoned, p.changed = kept, true }

// Surveyed takes what Judge has left of a survey, and returns how to prepare a run if one is needed.
func (p *Planner) Surveyed(found engine.Preflight) (prepare Prepare, needed bool) {
	if p.Resumable() {
		return prepare, false
	}
	for i := range p.Detached {
		if d := &p.Detached[i]; d.awaited() && findCandidate(found, d.Name) == nil {
			d.Reason, d.Fate, p.changed = "it is no longer one of the job's tables at the source", Leave, true
		}
	}
	if len(found.Tables) == 0 && p.Log == LogFollowed {
		return prepare, false
	}
	startsAtEnd := p.job.Spec.Mode == job.Latest && p.Runs == 0 && p.Resynced == 0
	prepare = Prepare{Tables: found.Tables, Pin: p.Log != LogUnused, Divide: !startsAtEnd}
	for _, t := range found.Tables {
		prepare.Whole = append(prepare.Whole, len(t.Source.Key) == 0 || p.job.Needs.Events && p.Log == LogUnused)
	}
	return prepare, true
}

// Sources describes the tables as the source has them.
func (c Prepare) Sources() []change.Table {
	tables := make([]change.Table, len(c.Tables))
	for i := range c.Tables {
		tables[i] = c.Tables[i].Source
	}
	return tables
}

// Division is the result of a Prepare.
type Division struct {
	Start      offsets.Checkpoint
	Ranges     [][]change.Range // by table; nil if it was not to divide them
	SplitBytes int64
}

// Prepared begins a run.
func (p *Planner) Prepared(prepare Prepare, division Division) (create Create) {
	for _, t := range prepare.Tables {
		p.detach(Removal{t.Source.Name, "it shares cascading foreign keys with a table that is being copied", Repair})
		p.claimName(t.Into)
	}
	p.Runs++
	p.Run = &Run{Stage: Copying}
	p.Run.MoveTo(division.Start)
	if prepare.Pin {
		p.Log = LogFollowed
	}
	layout := p.layOut(prepare, division)
	for i, candidate := range prepare.Tables {
		t := p.admit(candidate, layout.inPlace[i])
		if layout.repaired[layout.groups[i]] {
			t.Group = layout.groups[i]
		}
		inPieces := len(layout.ranges[i]) > 1 || t.Group != 0
		switch {
		case p.job.Needs.Events, t.InPlace, p.job.Needs.InPlace:
		case candidate.Held, candidate.Staged, candidate.Whole && inPieces:
			// An attempt that did not finish may have left one with other columns.
			t.Shadow = p.job.Shadow(p.Runs, t.Into)
			create.Discard = append(create.Discard, t.Shadow)
		}
		p.Run.Tables = append(p.Run.Tables, t)
	}
	for i, table := range transform.Sinks(p.Run.Written()) {
		t := &p.Run.Tables[i]
		if t.InPlace && t.Former != nil && !p.job.Needs.InPlace {
			continue // it is the job's already
		}
		if t.shadowed() {
			table.Replaces = new(p.former(t))
		}
		if ranges := layout.ranges[i]; len(ranges) > 0 {
			// The rows count too, because a table may have fewer ranges than its size calls for.
			table.EstimatedBytes = int64(len(ranges)) * max(division.SplitBytes, int64(ranges[0].EstimatedRows)*TypicalRowBytes)
		}
		create.Tables = append(create.Tables, table)
	}
	p.replan(slices.Concat(p.truncates(prepare), p.pack(p.splits(prepare, layout, division.bytes()), division))...)
	if len(p.tasks) == 0 && len(p.Run.Alterations) == 0 {
		p.enter(Keying)
	}
	return create
}

// admit makes a table of the run, and ends its time as a detached one.
func (p *Planner) admit(candidate engine.Candidate, inPlace bool) Table {
	t := Table{Definition: define(candidate.Table), InPlace: inPlace}
	was := p.findDetached(t.Name)
	if was == nil {
		if p.Runs > 1 {
			t.Reason = "it is new"
		}
		return t
	}
	if t.Former, t.Reason = was.Former, was.Reason; !was.awaited() {
		t.Reason = "the source has a table of this name again"
	}
	if inPlace && !p.job.Needs.InPlace {
		t.MissingIndexes = was.MissingIndexes
		if after := t.Sink(); !reflect.DeepEqual(t.Former.Table, after) {
			p.Run.Alterations = append(p.Run.Alterations, alterationOf(t.Name, change.ByName(t.Former.Table, after)))
		}
	}
	if t.Former != nil && t.Former.Name != t.Into {
		p.vacate(*t.Former)
	}
	p.Detached = slices.DeleteFunc(p.Detached, func(d Detached) bool { return d.Name == t.Name })
	return t
}

// layout is how a run fills each of its tables.
type layout struct {
	inPlace []bool
	ranges  [][]change.Range // to copy
	// groups has the same number, and not zero, for tables that the log cannot make agree: those
	// through which one cascade can pass and, with no log to replay, all.
	groups []int
	// repaired marks the groups that get a repair. Any other is copied in one snapshot.
	repaired map[int]bool
}

func (p *Planner) layOut(prepare Prepare, division Division) layout {
	count := len(prepare.Tables)
	l := layout{inPlace: p.chooseInPlace(prepare), ranges: make([][]change.Range, count), groups: make([]int, count), repaired: map[int]bool{}}
	switch {
	case !prepare.Divide:
		return l
	case p.Log == LogUnused:
		l.groups = slices.Repeat([]int{1}, count)
	case p.job.Needs.Cascades:
		l.groups = change.CascadeGroups(prepare.Sources())
	}
	// Without a log, nothing else would remove the rows that such a sink has kept of a split that failed.
	l.repaired[1] = p.Log == LogUnused && p.job.Needs.AlwaysReplay && !p.job.Needs.Events
	rows := map[int]uint64{}
	for i, group := range l.groups {
		if l.inPlace[i] {
			if group == 0 {
				l.groups[i] = count + 1 + i
			}
			l.repaired[l.groups[i]] = true
			continue
		}
		l.ranges[i] = division.Ranges[i]
		if group == 0 || prepare.Whole[i] {
			continue
		}
		// A group is too large for one snapshot if its divisible tables are more than a split's worth.
		_, several := rows[group]
		rows[group] += l.ranges[i][0].EstimatedRows
		if len(l.ranges[i]) > 1 || several && rows[group] > uint64(division.SplitBytes)/TypicalRowBytes {
			l.repaired[group] = true
		}
	}
	return l
}

// truncates makes the task that empties the tables of which a sink of events has had earlier rows.
func (p *Planner) truncates(prepare Prepare) []Task {
	truncate := Task{Path: []string{p.runName(), string(Truncating)}, Stage: Truncating}
	truncate.Position = p.Run.Position
	for i, t := range p.Run.Tables {
		if p.job.Needs.Events && prepare.Tables[i].Held && prepare.Divide {
			truncate.Tables = append(truncate.Tables, t.forTask())
		}
	}
	if len(truncate.Tables) == 0 {
		return nil
	}
	return []Task{truncate}
}

// splits makes a split of each range, except that a group without a repair is read in one snapshot.
func (p *Planner) splits(prepare Prepare, l layout, copyBytes int64) (splits []Task) {
	splitOfGroup := map[int]int{}
	for i, t := range p.Run.Tables {
		keyless, group := len(t.Source.Key) == 0, l.groups[i]
		if t.Group != 0 {
			group = 0
		}
		replayable := !keyless && group == 0 && !p.job.Needs.Events && (!prepare.Tables[i].Whole || t.shadowed())
		for n, keys := range l.ranges[i] {
			at, begun := splitOfGroup[group]
			if !begun || group == 0 {
				at, splitOfGroup[group] = len(splits), len(splits)
				path := []string{p.runName(), t.Name.String(), strconv.Itoa(n + 1)}
				splits = append(splits, Task{Path: path, Stage: Copying, CopyBytes: copyBytes, Exact: !replayable && p.Log == LogFollowed})
				splits[at].Position = p.Run.Position
			}
			splits[at].Tables = append(splits[at].Tables, t.forTask())
			splits[at].Ranges = append(splits[at].Ranges, Range{Lower: keys.Lower, Upper: keys.Upper, EstimatedRows: keys.EstimatedRows})
		}
	}
	return splits
}

// bytes is the rough size of all the tables. Where the source gives none, every range counts as a full split.
func (d Division) bytes() (total int64) {
	for _, ranges := range d.Ranges {
		total += cmp.Or(ranges[0].Table.EstimatedBytes, int64(len(ranges))*d.SplitBytes)
	}
	return total
}

func (p *Planner) runName() string { return "copy-" + strconv.Itoa(p.Runs) }

// forTask leaves out what only the stream needs.
func (t Table) forTask() Table {
	t.Former, t.Reason, t.MissingIndexes = nil, "", nil
	return t
}
