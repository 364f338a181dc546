package pgschema

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/schema"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
)

// retryInterval is how soon what the sink has refused is tried again, although neither schema has changed.
const retryInterval = 10 * time.Minute

// follower implements schema.Follower. It holds no connection between calls.
type follower struct {
	*Carrier
	id task.ID
	// last is the last comparison that left nothing to wait for.
	last struct {
		fingerprint string
		at          time.Time
		refused     []schema.Difference
	}
	// unannounced has the indexes that were begun after the stream last looked at their tables.
	unannounced map[key]bool
	// restrained spares a thousand swaps in a row a look at the sink each. It is nil once Follow may have added to it.
	restrained map[change.Name]bool
}

// Follower implements schema.Carrier.
func (c *Carrier) Follower(id task.ID) schema.Follower {
	return &follower{Carrier: c, id: id, unannounced: map[key]bool{}}
}

func (*follower) Close() {}

// fenced runs work if the task still owns its unit. One check is enough: a later claim ends the sessions that passed it.
func (f *follower) fenced(ctx context.Context, work func(*ends) error) error {
	return f.withEnds(ctx, f.id, func(e *ends) error {
		var owns bool
		err := e.to.QueryRow(ctx, `SELECT EXISTS (SELECT FROM _baton.ledger WHERE job = $1 AND unit = $2 AND generation = $3)`,
			f.id.Job, f.id.Unit, f.id.Generation).Scan(&owns)
		if err != nil {
			return err
		}
		if !owns {
			return task.ErrFenced
		}
		return work(e)
	})
}

func sourceNames(tables []transform.Table) map[change.Name]bool {
	names := map[change.Name]bool{}
	for i := range tables {
		names[tables[i].Source.Name] = true
	}
	return names
}

// convergeAll prepares to converge on every object, as far as it is about these tables or about none.
func (e *ends) convergeAll(ctx context.Context, tables []transform.Table) (*convergence, error) {
	program, err := e.findDump(ctx)
	if err != nil {
		return nil, err
	}
	c := &convergence{ends: e, comparison: comparison{all: true}}
	c.readSink = func(ctx context.Context) (objects, error) { return e.to.readAll(ctx, program, tables, e.to.Version) }
	if c.wanted, err = e.from.readAll(ctx, program, tables, e.to.Version); err != nil {
		return nil, err
	}
	e.omitUnselected(&c.wanted)
	present := sourceNames(tables)
	for _, table := range c.wanted.unlogged {
		present[table] = true
	}
	c.ready = func(o *object) bool {
		return !slices.ContainsFunc(o.tables, func(table change.Name) bool { return !present[table] })
	}
	return c, nil
}

func (c *Carrier) omitUnselected(wanted *objects) {
	selected := map[change.Name]bool{}
	for _, o := range wanted.list {
		for _, table := range o.tables {
			if _, known := selected[table]; !known {
				selected[table] = c.selects(table)
			}
			if !selected[table] {
				o.omitted = "it depends on table " + table.String() + ", which the job does not select"
			}
		}
	}
}

// convergeParts prepares to converge on the defaults, checks and indexes of the tables that Baton made.
func (e *ends) convergeParts(ctx context.Context, tables []transform.Table) (*convergence, error) {
	made, err := e.madeTables(ctx)
	if err != nil {
		return nil, err
	}
	tables = slices.DeleteFunc(slices.Clone(tables), func(t transform.Table) bool { return !made[t.Into] })
	inSink := transform.Sinks(tables)
	c := &convergence{ends: e, ready: func(*object) bool { return true }}
	c.describe(inSink)
	c.readSink = func(ctx context.Context) (objects, error) { return e.to.readSinkParts(ctx, inSink, false, &c.wanted) }
	c.wanted, err = e.readSourceParts(ctx, tables)
	// The parts of a table that has just been renamed at the source would all look extra.
	c.concerns = func(g gap) bool {
		return g.wanted != nil || c.wanted.byKey[key{kindTable, g.have.relation.String()}] != nil
	}
	return c, err
}

func (e *ends) madeTables(ctx context.Context) (map[change.Name]bool, error) {
	names, err := pg.Collect[change.Name](ctx, e.to.Conn, `SELECT schema_name, table_name FROM _baton.tables WHERE made_by_baton`)
	made := map[change.Name]bool{}
	for _, name := range names {
		made[name] = true
	}
	return made, err
}

// Prepare makes the tables as the source has them, with their keys and all that does not slow a copy or refuse its rows.
func (f *follower) Prepare(ctx context.Context, tables []transform.Table) error {
	if f.last.fingerprint = ""; !f.all() {
		return nil
	}
	return f.fenced(ctx, func(e *ends) error {
		c, err := e.convergeAll(ctx, tables)
		if err != nil {
			return err
		}
		c.refilled = sourceNames(tables)
		// A new table may inherit from one that is streaming, or have its row type.
		own := c.ready
		c.ready = func(o *object) bool {
			return own(o) || len(o.tables) > 0 && c.refilled[o.tables[0]] && (o.kind == kindTable || o.kind == kindPartition || o.isKey)
		}
		c.concerns = func(g gap) bool {
			switch {
			case g.subject().kind == kindPartition:
				return c.refilled[g.subject().home()] || c.wanted.byKey[key{kindTable, g.subject().name}] != nil
			case g.wanted == nil:
				return g.have.kind == kindTable && c.wanted.byKey[key{kindPartition, g.have.name}] != nil && c.refilled[c.wanted.byKey[key{kindPartition, g.have.name}].home()]
			default:
				return g.have == nil && !g.wanted.constrains()
			}
		}
		left, err := c.run(ctx)
		if err != nil {
			return err
		}
		for _, g := range left {
			if o := g.subject(); (o.kind == kindTable || o.kind == kindPartition) && c.refilled[o.tables[0]] {
				return c.cannotMake(g, left)
			}
		}
		return e.switchTriggers(ctx, false)
	})
}

// cannotMake explains why the sink lacks a table. The first object that failed is the likely cause.
func (c *convergence) cannotMake(table gap, left []gap) error {
	o, failure := table.subject(), c.failures[table.subject().key]
	if pg.Code(failure) == pg.LockNotAvailable {
		return fmt.Errorf("%s %s is locked in the sink", o.kind, o.name)
	}
	cause := reason(failure)
	if first := left[0].subject(); first != o {
		cause += fmt.Sprintf("; before that, for %s %s, %s", first.kind, first.name, reason(c.failures[first.key]))
	}
	return fault.Stopf(fault.Remedyf("remove the cause in the sink (`baton verify --schema` gives the statements), then %s", fault.Resume),
		"cannot make %s %s as the source has it: %s", o.kind, o.name, cause)
}

func (*follower) Created(context.Context, []transform.Table) error { return nil }

func (f *follower) Follow(ctx context.Context, stream schema.Stream) (outcome schema.Outcome, err error) {
	err = f.fenced(ctx, func(e *ends) error {
		began := time.Now()
		if outcome, err = f.followObjects(ctx, e, stream); err != nil || !f.all() {
			return err
		}
		schemaChanged := f.last.at.After(began)
		return e.followContents(ctx, schemaChanged)
	})
	// The rows are right without any of this, so a role that may not do it does not stop them.
	if stop, ok := errors.AsType[*fault.Stop](err); ok {
		failure := schema.Difference{Kind: "schema", Name: "of the sink", State: schema.Different, Carried: true, Reason: stop.Cause.Error(), Fix: stop.Remedy}
		outcome.Refused, err = append(slices.Clip(outcome.Refused), failure), nil
	}
	return outcome, err
}

func (f *follower) followObjects(ctx context.Context, e *ends, stream schema.Stream) (outcome schema.Outcome, err error) {
	atSource, err := e.from.fingerprint(ctx, f.all())
	if err != nil {
		return outcome, err
	}
	fingerprint := func() (string, error) {
		inSink, err := e.to.fingerprint(ctx, f.all())
		return fmt.Sprint(atSource, inSink, len(stream.Tables), stream.Copying), err
	}
	now, err := fingerprint()
	if err != nil || now == f.last.fingerprint && (len(f.last.refused) == 0 || time.Since(f.last.at) < retryInterval) {
		return schema.Outcome{Refused: f.last.refused}, err
	}
	c, err := f.convergeBeside(ctx, e, stream)
	if err != nil {
		return outcome, err
	}
	// The fingerprint is taken before each reading, so that it vouches for nothing that came later.
	read := c.readSink
	c.readSink = func(ctx context.Context) (have objects, err error) {
		if now, err = fingerprint(); err != nil {
			return have, err
		}
		return read(ctx)
	}
	left, err := c.run(ctx)
	if err != nil {
		return outcome, err
	}
	outcome.Changed = c.progressed
	for _, g := range left {
		o := g.subject()
		if failure := c.failures[o.key]; pg.Code(failure) == pg.LockNotAvailable {
			outcome.Waiting = fmt.Sprintf("%s %s waits for a lock that another session of the sink holds", o.kind, o.name)
		} else {
			outcome.Refused = append(outcome.Refused, c.difference(g, reason(failure)))
		}
	}
	if outcome.Waiting == "" {
		f.last.fingerprint, f.last.at, f.last.refused = now, time.Now(), outcome.Refused
	}
	return outcome, nil
}

// convergeBeside prepares a convergence that runs beside the stream.
func (f *follower) convergeBeside(ctx context.Context, e *ends, stream schema.Stream) (c *convergence, err error) {
	if f.all() {
		c, err = e.convergeAll(ctx, stream.Tables)
	} else {
		c, err = e.convergeParts(ctx, stream.Tables)
	}
	if err != nil {
		return nil, err
	}
	f.restrained = nil
	c.caughtUp, c.hold = stream.CaughtUp, stream.Hold
	c.building = func(o *object) { f.unannounced[o.key] = true }
	if !f.all() {
		return c, nil
	}
	live := sourceNames(stream.Tables)
	c.concerns = func(g gap) bool {
		if g.have == nil {
			return true
		}
		// A table that the stream writes is renamed, or given up, by the stream first. So is all that belongs to it.
		return !slices.ContainsFunc(g.have.tables, func(table change.Name) bool {
			wanted := c.wanted.byKey[key{kindTable, table.String()}]
			return slices.Contains(stream.Copying, table) || live[table] && (wanted == nil || g.have.kind == kindTable) ||
				g.wanted == nil && wanted != nil && !c.ready(wanted)
		})
	}
	return c, nil
}
