// Package plan decides the life of a job's tables and of its copies. It does no I/O and reads no clock.
//
// Next says what to do, going by the state alone. The caller does it, and reports the result to the
// method that the command names. It then stores what Flush returns, and asks again. Every state that
// is stored is one from which any later task can go on.
package plan

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// Job is what stays the same for as long as a task runs.
type Job struct {
	Spec  *job.Spec
	Needs sink.Needs
	// Resyncs has the latest request for each table, and for the whole job.
	Resyncs []task.Resync
	// Shadow is as in sink.Store. It is not called for a sink that needs events.
	Shadow func(run int, table change.Name) change.Name
}

// Planner is the state of a job's stream, with the rules by which it changes. Only its methods may
// change the state, apart from Mapped and the checkpoint of a Reading's tables.
type Planner struct {
	State
	job Job

	// changed is set until the state has been flushed, and replanned if the tasks must then be replaced.
	changed, replanned bool
	tasks              []Task

	// problems holds what the last survey found wrong with tables that the job has never had.
	problems   map[change.Name]string
	surveyedAt time.Time
}

// Open takes over the stream's ledger entry, and acts on new resync requests and changes to the job file.
func Open(j Job, entry ledger.Entry) (*Planner, error) {
	state, err := Read(entry)
	if err != nil {
		return nil, err
	}
	p := &Planner{State: state, job: j, changed: entry.State != nil && state.Format < format}
	if p.Log == LogUnused && j.Spec.Mode != job.Snapshot {
		p.Log = LogUnpinned
	}
	if run := p.Run; run != nil && (run.Step == Overtaking || run.Step == Applying) {
		run.Step = Measuring // the log may have grown a lot since
	}
	if p.repairsAnew {
		p.enter(Repairing)
	}
	p.takeOrders()
	p.freeName()
	return p, nil
}

// Next returns what is to be done now. It changes nothing.
func (p *Planner) Next() Command {
	switch {
	case p.job.Spec.Mode == job.Snapshot && !p.Copying():
		return Finish{}
	case len(p.Live.Alterations) > 0:
		return p.Live.Alterations[0].command()
	case p.Run != nil:
		return p.nextOfRun()
	case p.Resumable():
		return Resume{}
	default:
		return Survey{Discard: p.Abandoned}
	}
}

func (p *Planner) nextOfRun() Command {
	run := p.Run
	switch {
	case len(run.Tables) == 0:
		return Join{}
	case len(run.Alterations) > 0:
		return run.Alterations[0].command()
	case run.Stage == Swapping:
		if at := slices.IndexFunc(run.Tables, Table.shadowed); at >= 0 {
			return p.swap(&run.Tables[at])
		}
		return Join{}
	case run.Stage != Replaying && run.Stage != CatchingUp:
		return RunTasks{Stage: run.Stage}
	case run.Step == Marking, run.Step == Measuring:
		return FindEnd{}
	case run.Step == Delegated:
		return AwaitCatchUp{Stage: run.Stage}
	case run.Step == Overtaking && p.Streams():
		return Overtake{}
	default:
		return p.catchUp()
	}
}

// Streams reports whether there are live tables that follow the log.
func (p *Planner) Streams() bool { return p.Log == LogFollowed && len(p.Live.Tables) > 0 }

// Reading says how to follow the log with a set of tables.
type Reading struct {
	Set     *Set
	Options source.ReadOptions
	// Reads is false if there is nothing to read. The log is then only opened and audited.
	Reads bool
}

// Beside says how the live tables stream while a command is carried out, if the job follows the log.
// The source must keep its log for any copy that has begun or is about to.
func (p *Planner) Beside(command Command) Reading {
	var forCopy offsets.Position
	if _, prepares := command.(Prepare); prepares {
		forCopy = p.Live.Position.Position
	} else if p.Run != nil {
		forCopy = p.Run.Position.Position
	}
	return Reading{Set: &p.Live, Options: source.ReadOptions{Keep: p.keep(forCopy)}, Reads: p.Streams() || forCopy == nil}
}

// keep returns the earliest of a position, which may be nil, and those of the suspended tables.
func (s *State) keep(position offsets.Position) offsets.Position {
	for _, u := range s.Suspended {
		if position == nil || !u.Position.Covers(position) {
			position = u.Position.Position
		}
	}
	return position
}

// Entry returns the stream's ledger entry, with its whole state.
func (p *Planner) Entry() (entry ledger.Entry, err error) {
	if p.Run != nil && len(p.Live.Tables) == 0 {
		// The job's checkpoint is that of the copy while no table is live.
		p.Live.Position, p.Live.SourceState = p.Run.Position, p.Run.SourceState
	}
	entry = ledger.Entry{Unit: task.Stream, Position: p.Live.Position.Position}
	if entry.Definitions, err = p.versions.changes(p.definitions); err != nil {
		return entry, err
	}
	stored := p.State
	stored.Format, stored.Live.Position = format, offsets.Stored{}
	entry.State, err = json.Marshal(stored)
	return entry, err
}

// Save is what has to be stored before the next command.
type Save struct {
	// Entries is empty if nothing has changed, and otherwise starts with the stream's.
	Entries []ledger.Entry
	// Plan means that the other entries replace the job's tasks, as with ledger.Ledger.Plan.
	Plan bool
}

// Flush returns the changes since it was last called. The caller must store them and call Stored, or end its task.
func (p *Planner) Flush() (Save, error) {
	if !p.changed && !p.replanned {
		return Save{}, nil
	}
	save := Save{Entries: make([]ledger.Entry, 1+len(p.tasks)), Plan: p.replanned}
	var err error
	for i := range p.tasks {
		p.Units++
		p.tasks[i].Unit, p.tasks[i].Resynced = p.Units, p.Resynced
		if save.Entries[1+i], err = p.tasks[i].Entry(); err != nil {
			return Save{}, err
		}
	}
	p.changed, p.replanned, p.tasks = false, false, nil
	save.Entries[0], err = p.Entry()
	return save, err
}

// Stored reports that an entry of the stream is durable.
func (p *Planner) Stored(entry ledger.Entry) { p.versions.stored(entry) }

// replan replaces the job's tasks.
func (p *Planner) replan(tasks ...Task) { p.replanned, p.tasks = true, tasks }
