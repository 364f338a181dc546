package sim_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/reader/plan"
	"github.com/baton-cdc/baton/test/memory"
)

// The job file names the first two tables, so only those after them are renamed at the source.
const namedTables, mostTables = 2, 5

// tables is one job's source and sink for the real pipeline.
type tables struct {
	*world
	source  *memory.Source
	sink    *memory.Sink
	checker *memory.Checker
}

func newTables(w *world) databases {
	d := &tables{world: w}
	d.source, d.sink = memory.NewSource(d.hook), memory.NewSink(d.hook)
	d.checker = &memory.Checker{Source: d.source, Sink: d.sink}
	d.source.CreateFilled("accounts", true)
	d.source.CreateFilled("events", false)
	d.source.CreateFilled("orders", true)
	var write func()
	write = func() {
		if w.stormy {
			d.source.WriteRandom(w.random)
			w.after(w.upTo(150*time.Millisecond), write)
		}
	}
	w.after(0, write)
	return d
}

// spec returns one of several job files.
func (d *tables) spec(name string) job.Spec {
	wire := &batonv1.JobSpec{Name: name, From: "postgres://127.0.0.1/shop", To: "postgres://127.0.0.1/replica"}
	if d.fault(30) {
		wire.Rename = map[string]string{"public.accounts": "public.customers"}
	}
	if d.fault(30) {
		wire.Exclude = []string{"public.events"}
	}
	spec, err := job.FromProto(wire)
	d.require(err == nil, "a valid job", "%v", err)
	return spec
}

// disturb does something to the job or its databases. It ignores refusals.
func (d *tables) disturb(s *scheduler.Scheduler, job string) {
	all := d.source.Tables()
	oid := d.random.IntN(len(all))
	name, renamed := all[oid].Name, max(oid, namedTables)
	other := namedTables + d.random.IntN(len(all)-namedTables)
	choice := d.random.IntN(15)
	d.trace("disturbance %d of %s", choice, name)
	switch choice {
	case 0, 1:
		_, _ = s.Resync(job, name)
	case 2:
		_, _ = s.Resync(job, change.Name{})
	case 3:
		_, _ = s.Repair(job, []change.Name{name})
	case 4:
		_, _ = s.Repair(job, nil)
	case 5, 6:
		_ = s.Update(d.spec(job))
	case 7:
		d.source.AddColumn(oid)
	case 8, 9:
		d.source.Overwrite(oid)
	case 10:
		d.source.Rename(map[int]string{renamed: fmt.Sprint("t", d.steps)})
	case 11:
		if other != renamed {
			d.source.Rename(map[int]string{renamed: all[other].Name.Name, other: all[renamed].Name.Name})
		}
	case 12:
		if len(all) < mostTables {
			d.source.CreateFilled(fmt.Sprint("t", d.steps), d.fault(70))
		}
	default:
		d.sink.SetLocked(name, true)
		d.after(d.upTo(6*time.Second), func() { d.sink.SetLocked(name, false) })
		d.source.AddColumn(oid)
	}
}

// noteState records what the runs have been through.
func (d *tables) noteState(state *plan.State) {
	if len(state.Suspended) > 0 {
		d.trace("%s is suspended", state.Suspended[0].Tables[0].Name)
		d.seen["suspended"]++
	}
	if len(state.Live.Alterations) > 0 {
		d.seen["altering"]++
	}
	if run := state.Run; run != nil {
		d.trace("run %d of %d tables is %s %s at %v", state.Runs, len(run.Tables), run.Stage, run.Step, run.Position.Position)
		d.seen[string(run.Stage)]++
		if run.Step != "" {
			d.seen[string(run.Step)]++
		}
	}
}

// holds allows for any position that the source has had. The checker holds the stream to more.
func (d *tables) holds(position offsets.Position) bool { return d.source.End().Covers(position) }

func (d *tables) evict(id task.ID) {
	err := d.source.Evict(context.Background(), id)
	d.require(err == nil && d.sink.Evict(context.Background(), id) == nil, "eviction", "%v", err)
}

func (d *tables) drop() {
	var job [16]byte
	err := d.source.Drop(context.Background(), job)
	d.require(err == nil && d.sink.Drop(context.Background(), job) == nil, "drop", "%v", err)
}

// behind is nil if the sink has every table that the job selects, and no run is left.
func (d *tables) behind(status scheduler.Status) error {
	inSink, entries := d.sink.Committed()
	stream := entries[task.Stream]
	state, err := plan.Read(stream)
	switch {
	case err != nil:
		return err
	case len(entries) > 1, state.Copying(), stream.Position != d.source.End():
		return fmt.Errorf("it is at %v with %d entries, and the state %s", stream.Position, len(entries), stream.State)
	case slices.ContainsFunc(status.Resyncs, func(r task.Resync) bool { return r.Serial > state.Resynced }):
		return errors.New("a request has not been taken up")
	}
	for _, want := range d.source.Tables() {
		got := inSink[status.Spec.SinkName(want.Name)]
		built := got.Keyed && (got.Indexed || len(want.Indexes) == 0)
		if selects(&status.Spec, want.Name) && (!got.Equal(want) || !built) {
			return fmt.Errorf("the sink has %v (built: %t), and the source %v", got.Table, built, want)
		}
	}
	return nil
}

func selects(spec *job.Spec, table change.Name) bool {
	selected, _ := spec.Select([]change.Name{table})
	return len(selected) > 0
}

// selection is a source that has only the tables which a job selects.
type selection struct {
	*memory.Source
	spec *job.Spec
}

func (s selection) Inspect(ctx context.Context, id task.ID) (source.Inspection, error) {
	found, err := s.Source.Inspect(ctx, id)
	found.Tables = slices.DeleteFunc(found.Tables, func(t change.Table) bool { return !selects(s.spec, t.Name) })
	return found, err
}

func (s selection) Follow(ctx context.Context, id task.ID, tables []change.Table, from offsets.Checkpoint) (source.Log, error) {
	log, err := s.Source.Follow(ctx, id, tables, from)
	return selectedLog{log, s.spec}, err
}

type selectedLog struct {
	source.Log
	spec *job.Spec
}

func (l selectedLog) Tables(ctx context.Context) ([]change.Name, error) {
	names, err := l.Log.Tables(ctx)
	return slices.DeleteFunc(names, func(name change.Name) bool { return !selects(l.spec, name) }), err
}
