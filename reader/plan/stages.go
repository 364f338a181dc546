package plan

import (
	"slices"

	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// enter moves the run to a stage or, if it has nothing to do there, to the next in which it has.
func (p *Planner) enter(stage Stage) {
	run := p.Run
	run.Stage, run.Step = stage, ""
	p.replan()
	switch stage {
	case Keying:
		if p.delegate(p.toBuild) {
			p.shareBuilds()
		} else {
			p.enter(Repairing)
		}
	case Repairing:
		if !p.delegate(func(t Table) bool { return t.Group != 0 }) {
			p.enter(Replaying)
		}
	case Replaying:
		if run.Step = Marking; p.Log != LogFollowed {
			p.CaughtUp()
		}
	case Indexing:
		for i := range run.Tables {
			if p.toBuild(run.Tables[i]) {
				run.Tables[i].MissingIndexes = nil // the tasks find them anew
			}
		}
		if p.delegate(p.toBuild) {
			p.shareBuilds()
		}
	case CatchingUp:
		if run.Step = Measuring; p.Log != LogFollowed {
			p.CaughtUp()
		}
	}
}

// delegate gives the work of the run's stage to one task, so that the live tables can stream meanwhile.
// It reports whether there is any table for it.
func (p *Planner) delegate(wanted func(Table) bool) bool {
	run := p.Run
	t := Task{Path: []string{p.runName(), string(run.Stage)}, Stage: run.Stage}
	t.Position, t.ReplayUntil, t.SourceState = run.Position, run.ReplayUntil, run.SourceState
	for _, table := range run.Tables {
		if wanted(table) {
			t.Tables = append(t.Tables, table.forTask())
		}
	}
	if len(t.Tables) > 0 {
		p.replan(t)
	}
	return len(t.Tables) > 0
}

// toBuild reports whether a table may lack its key and indexes. Where any table that is found in the
// sink is repaired in place, it may be one that an unfinished copy has made.
func (p *Planner) toBuild(t Table) bool {
	return !p.job.Needs.Events && (!t.InPlace || p.job.Spec.Mode == job.Existing || p.job.Needs.InPlace)
}

// awaitsIndexes reports whether the run's tables are exact, and have indexes that are yet to be built.
// Those come this late because splits that were read at different times could break a unique one.
func (p *Planner) awaitsIndexes() bool {
	run := p.Run
	return run.Stage == Replaying && !run.Checkpoint().Replaying() && slices.ContainsFunc(run.Tables, func(t Table) bool {
		return p.toBuild(t) && (len(t.Source.Indexes) > 0 || t.shadowed() && p.job.Needs.FinishesShadows)
	})
}

// TasksRead takes the entries of the run's tasks, and moves on if all are done. It returns what to
// tell the coordinator, or nil.
func (p *Planner) TasksRead(entries []ledger.Entry) (*task.CopyOrder, error) {
	run := p.Run
	tasks, err := p.takeProgress(entries)
	if err != nil || len(run.Tables) == 0 {
		return nil, err
	}
	tables, totals := run.byName(), newTotals(run.Copied)
	tasks = slices.DeleteFunc(tasks, func(t Task) bool {
		return !slices.ContainsFunc(t.Tables, func(table Table) bool { return tables[table.Name] != nil })
	})
	for i := range tasks {
		totals.add(&tasks[i])
	}
	if len(totals.order.Pending) > 0 {
		if tasks[0].Stage == Truncating && !tasks[0].Done {
			totals.order.Pending = totals.order.Pending[:1] // the splits have to come after it
		}
		return &totals.order, nil
	}
	for i := range tasks {
		p.Mapped += tasks[i].Mapped
		for _, result := range tasks[i].Tables {
			if t := tables[result.Name]; t != nil {
				t.takeResult(&tasks[i], &result)
			}
		}
	}
	if run.Stage != Copying {
		p.endTasks()
		return nil, nil
	}
	run.Copied = totals.order.Tables
	p.enter(Keying)
	return &totals.order, nil // for its totals
}

func (t *Table) takeResult(from *Task, result *Table) {
	switch {
	case from.Stage == Indexing:
		t.MissingIndexes = append(t.MissingIndexes, result.MissingIndexes...)
	case from.Exact && (from.Ranges[0].Lower != nil || from.Ranges[0].Upper != nil):
		t.Splits = append(t.Splits, source.Split{Lower: from.Ranges[0].Lower, Boundary: result.Boundary})
	case from.Stage == Repairing, from.Exact:
		t.Boundary, t.Repaired = result.Boundary, result.Repaired
	}
}

func (p *Planner) endTasks() {
	switch run := p.Run; {
	case run.Stage == Keying:
		p.enter(Repairing)
	case run.Stage == Repairing:
		p.enter(Replaying)
	case run.Stage == Indexing:
		p.enter(CatchingUp)
	case p.awaitsIndexes():
		p.enter(Indexing)
	default:
		run.Step = Overtaking
		p.replan()
	}
}

// CatchUpMoved takes the entry of a catch-up task that is running. It returns the position after which
// the source must keep its log, once the state is stored.
func (p *Planner) CatchUpMoved(entries []ledger.Entry) (keep offsets.Position, err error) {
	_, err = p.takeProgress(entries)
	return p.keep(p.Run.Position.Position), err
}

// takeProgress takes over what the tasks have committed, whether or not they are done.
func (p *Planner) takeProgress(entries []ledger.Entry) (tasks []Task, err error) {
	run := p.Run
	tasks = make([]Task, len(entries))
	for i, entry := range entries {
		if tasks[i], err = readTask(entry); err != nil {
			return nil, err
		}
		p.dropFromRun(tasks[i].GivenUp)
	}
	if run.Step != Delegated {
		return tasks, nil
	}
	if len(tasks) != 1 || tasks[0].Stage != run.Stage {
		return nil, fault.Stopf(fault.Resync, "the sink's ledger has lost the record of how far the log was replayed over a copy")
	}
	p.changed = p.changed || !run.Position.Covers(tasks[0].Position.Position)
	run.MoveTo(tasks[0].Checkpoint())
	return tasks, nil
}

func (p *Planner) dropFromRun(removals []Removal) {
	for _, removal := range removals {
		if p.Run.find(removal.Name) != nil {
			p.detach(removal)
			p.changed = true
		}
	}
}

// EndFound takes the end of the log. The live tables wait while the stream applies the log to the
// run's, so a catch-up task does that first if more than littleBytes are left.
func (p *Planner) EndFound(end offsets.Position, littleBytes uint64) {
	run := p.Run
	if run.Step == Marking {
		run.ReplayUntil.Position = end
	}
	run.Step = Overtaking
	if p.Streams() && !p.job.Needs.OneStream && !offsets.Near(run.Position.Position, end, littleBytes) {
		run.Step = Delegated
		p.delegate(func(Table) bool { return true })
	}
}

// Overtaken takes the position that the live tables have reached at the end of the log. If that is
// not past all that the run has read, the source has lost some of it.
func (p *Planner) Overtaken(reached offsets.Position) error {
	run := p.Run
	if !reached.Covers(run.Position.Position) || !reached.Covers(run.ReplayUntil.Position) {
		return p.Abandon(source.ErrForked)
	}
	run.Step = Applying
	return nil
}

func (p *Planner) catchUp() CatchUp {
	run := p.Run
	var live offsets.Position
	until := run.Position.Position
	if p.Streams() {
		live, until = p.Position(), p.Position()
	} else if run.Stage == Replaying {
		until = run.ReplayUntil.Position
	}
	reading := run.Replay(until)
	reading.Options.Keep = p.keep(live)
	return CatchUp{reading}
}

// CaughtUp reports that a CatchUp has ended where it was told to.
func (p *Planner) CaughtUp() {
	switch run := p.Run; {
	case run.Checkpoint().Replaying():
		run.Step = Measuring // the source has read newer rows, and so moved the end of the replay
	case p.awaitsIndexes():
		p.enter(Indexing)
	default:
		run.Stage, run.Step, p.changed = Swapping, "", true
	}
}

// Abandon leaves to the next run the tables that cannot go on after an error from the log. It returns any other error.
func (p *Planner) Abandon(cause error) error {
	removals, err := p.Run.lost(cause)
	if err == nil {
		p.dropFromRun(removals)
		p.Run.Step = Measuring
	}
	return err
}

// Joined makes the run's tables live. The function is the source's Join.
func (p *Planner) Joined(join func(live, copied []byte) ([]byte, error)) (err error) {
	run, live := p.Run, &p.Live
	if len(live.Tables) == 0 {
		live.Position, live.SourceState = run.Position, run.SourceState
	} else if len(run.Tables) > 0 {
		if live.SourceState, err = join(live.SourceState, run.SourceState); err != nil {
			return err
		}
	}
	for _, t := range run.Tables {
		live.Tables = append(live.Tables, Table{Definition: t.Definition, MissingIndexes: t.MissingIndexes, Repaired: t.Repaired})
	}
	p.Run = nil
	p.replan()
	return nil
}
