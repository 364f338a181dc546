package mysqlschema

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/schema"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
)

// follower implements schema.Follower. It holds no connection between calls.
type follower struct {
	*carrier
	id task.ID
	// level has the source's objects as of the last Follow that left nothing undone.
	level []object
	// lacking has the indexes that the last comparison found no counterpart of.
	lacking []schema.Difference
	// notBefore keeps an edit that the sink took long to refuse from being tried again at once.
	notBefore map[edit]time.Time
}

// forget is for when the sink's tables change, after which it may take what it has refused.
func (f *follower) forget() {
	f.level = nil
	clear(f.notBefore)
}

// claimed runs work in a session with the sink, if the task owns its unit.
func (f *follower) claimed(ctx context.Context, work func(target) error) error {
	sink, err := f.connect(ctx, f.id)
	if err != nil {
		return err
	}
	defer sink.Close()
	if err := sink.requireClaim(ctx); err != nil {
		return err
	}
	return work(sink)
}

func (*follower) Prepare(context.Context, []transform.Table) error { return nil }

func (*follower) Close() {}

// unheld stands for a stream that has yet to start.
var unheld = schema.Stream{
	CaughtUp: func(context.Context) error { return nil },
	Hold:     func(_ context.Context, work func() error) error { return work() },
}

// Created gives empty tables what MySQL can add later only by copying them while the stream waits.
func (f *follower) Created(ctx context.Context, sources []transform.Table) error {
	f.forget()
	if !f.native() {
		return nil
	}
	tables := f.tables(sources)
	wanted, err := f.objects(ctx, f.id, tables, false)
	if err != nil {
		return err
	}
	wanted = slices.DeleteFunc(wanted, func(o object) bool {
		return o.leftOut != "" || o.Kind != kindPartitioning && o.Kind != kindCheck && (o.Kind != kindDefault || !hasSRID(o.definition))
	})
	if len(wanted) == 0 {
		return nil
	}
	sink, err := connectMySQL(ctx, f.spec, f.id)
	if err != nil {
		return err
	}
	defer sink.Close()
	if err := sink.requireClaim(ctx); err != nil {
		return err
	}
	c, err := f.compare(ctx, sink, tables, false)
	if err != nil {
		return err
	}
	if wanted, err = sink.ofEmptyTables(ctx, c.catalog, wanted); err != nil {
		return err
	}
	// Follow makes what is left undone here.
	p := pass{follower: f, tables: tables, wanted: wanted, partial: true, stream: unheld}
	return p.run(ctx, c)
}

func (f *follower) Follow(ctx context.Context, stream schema.Stream) (schema.Outcome, error) {
	p := pass{follower: f, tables: f.tables(stream.Tables), stream: stream}
	err := p.follow(ctx)
	// The rows are right without any of this, so only the stream's own errors stop the job.
	if stop, needsPerson := errors.AsType[*fault.Stop](err); needsPerson && p.streamErr == nil {
		p.Refused = append(p.Refused, schema.Difference{
			Kind: "schema", Name: f.spec.From.Database(), State: schema.Different, Carried: true, Reason: stop.Cause.Error(), Fix: stop.Remedy,
		})
		err = nil
	}
	p.Refused = append(p.Refused, f.lacking...)
	return p.Outcome, err
}

// pass is one attempt to level the sink's schema.
type pass struct {
	*follower
	schema.Outcome
	stream schema.Stream
	tables []*table
	wanted []object
	// partial means that wanted has only some of the objects, so that nothing is to be dropped.
	partial bool
	// whole means that tables has all the job's, and wanted the objects of the whole database.
	whole bool
	// tried has the edits made so far, each with the sink's refusal if there was one.
	tried map[edit]error
	// succeeded counts those that the sink took, and locked has the tables that another session keeps it from altering.
	succeeded int
	locked    map[change.Name]bool
	// streamErr is why the stream did not catch up.
	streamErr error
}

func (p *pass) follow(ctx context.Context) (err error) {
	p.whole = len(p.stream.Copying) == 0
	if p.wanted, err = p.objects(ctx, p.id, p.tables, p.whole); err != nil {
		return err
	}
	if slices.ContainsFunc(p.tables, func(t *table) bool { return t.gone }) {
		p.tables = slices.DeleteFunc(p.tables, func(t *table) bool { return t.gone })
		p.whole = false
	}
	if p.level != nil && slices.Equal(p.wanted, p.level) {
		return nil
	}
	p.level = nil
	err = p.claimed(ctx, func(sink target) error {
		c, err := p.compare(ctx, sink, p.tables, false)
		if err != nil {
			return err
		}
		p.lacking = c.lackingIndexes(p.wanted)
		return p.run(ctx, c)
	})
	if err == nil && p.Waiting == "" && len(p.Refused) == 0 {
		p.level = append([]object{}, p.wanted...)
	}
	return err
}

// run goes round for as long as it gets on, since an object may need one that comes after it, as a view may.
func (p *pass) run(ctx context.Context, c *comparison) error {
	p.tried = map[edit]error{}
	for progress := true; ; {
		edits, err := p.plan(ctx, c)
		if err != nil || len(edits) == 0 || !progress {
			return err
		}
		if progress, err = p.apply(ctx, c.sink, edits); err != nil {
			return err
		}
		if c, err = p.compare(ctx, c.sink, p.tables, false); err != nil {
			return err
		}
	}
}

// plan records the objects that are as they should be, and returns the edits that would mend the others.
func (p *pass) plan(ctx context.Context, c *comparison) (edits []edit, err error) {
	records := map[key]*record{}
	if !p.partial {
		if edits, err = p.planDrops(ctx, c, records); err != nil {
			return nil, err
		}
	}
	standings, err := c.judge(ctx, slices.DeleteFunc(slices.Clone(p.wanted), func(o object) bool { return !p.carries(o, c.catalog) }))
	if err != nil {
		return nil, err
	}
	done, refusals := map[key]bool{}, map[key]string{}
	for e, refusal := range p.tried {
		if stop, refused := errors.AsType[*fault.Stop](refusal); refused && e.to != "" {
			refusals[e.key] = stop.Cause.Error()
		}
		done[e.key] = done[e.key] || refusal == nil && e.to != ""
	}
	p.Refused = nil
	for _, s := range standings {
		old, recorded := c.records[s.key]
		now := record{Wanted: s.definition, Shown: s.shown}
		switch {
		case s.equal && s.shown == "", !s.equal && !s.ours:
			continue
		case !s.equal && (!done[s.key] || strings.HasSuffix(s.shown, notValid) && s.Kind != kindComment):
			e := edit{key: s.key, from: s.shown, to: s.definition}
			if now.Refusal = refusals[s.key]; now.Refusal == "" && old.Wanted == s.definition {
				now.Refusal = old.Refusal
			}
			if now.Refusal != "" {
				p.Refused = append(p.Refused, c.difference(s, true, now.Refusal))
			}
			if time.Now().Before(p.notBefore[edit{key: e.key, to: e.to}]) {
				break
			}
			edits = append(edits, e)
			if now.Refusal == "" {
				now = record{Wanted: s.definition, Pending: true}
			}
		}
		if !recorded || now != old {
			records[s.key] = &now
		}
	}
	return edits, c.sink.store(ctx, records)
}

func (p *pass) planDrops(ctx context.Context, c *comparison, records map[key]*record) (edits []edit, err error) {
	for _, k := range c.surplus(p.wanted) {
		if k.Table == (change.Name{}) && !p.whole {
			continue // the source's objects of the whole database have not been read
		}
		ours := false
		if c.objects[k] != "" {
			if ours, err = c.isOurs(ctx, k); err != nil {
				return nil, err
			}
		}
		if _, recorded := c.records[k]; ours {
			edits = append(edits, edit{key: k, from: c.objects[k]})
		} else if recorded {
			records[k] = nil
		}
	}
	if !p.whole {
		return edits, nil
	}
	orphans, err := c.orphans(ctx, records)
	return append(orphans, edits...), err
}

// orphans is for the tables that have left the job. They keep their rows and what guards them, except for
// their foreign keys, which would bind the tables that go on changing.
func (c *comparison) orphans(ctx context.Context, records map[key]*record) (edits []edit, err error) {
	var left []change.Name
	for k := range c.records {
		if _, inJob := c.tables[k.Table]; inJob || k.Table == (change.Name{}) {
			continue
		}
		if records[k] = nil; k.Kind == kindForeignKey {
			left = append(left, k.Table)
		}
	}
	if len(left) == 0 {
		return nil, nil
	}
	found, err := c.sink.read(ctx, left, false)
	for k, shown := range found.objects {
		if r, recorded := c.records[k]; recorded && k.Kind == kindForeignKey && (r.Pending || r.Shown == shown) {
			delete(records, k)
			edits = append(edits, edit{key: k, from: shown})
		}
	}
	return edits, err
}

// longestHold is how long further edits are begun while the stream waits. To hold it once for each would
// be slow, since it checks all its tables afterwards.
const longestHold = time.Second

// apply reports whether any edit succeeded.
func (p *pass) apply(ctx context.Context, sink target, edits []edit) (progress bool, err error) {
	if len(p.tried) == 0 {
		// The stream may have yet to bring the columns that the edits name, or rows from before a constraint.
		if p.streamErr = p.stream.CaughtUp(ctx); p.streamErr != nil {
			return false, p.streamErr
		}
	}
	p.Waiting, p.locked = "", map[change.Name]bool{}
	before := p.succeeded
	var held []edit
	for _, e := range edits {
		if err := p.attempt(ctx, sink, e, false); errors.Is(err, errNeedsHold) {
			held = append(held, e)
		} else if err != nil {
			return false, err
		}
	}
	for len(held) > 0 && err == nil {
		err = p.stream.Hold(ctx, func() (err error) {
			for began := time.Now(); len(held) > 0 && err == nil && time.Since(began) < longestHold; held = held[1:] {
				err = p.attempt(ctx, sink, held[0], true)
			}
			return err
		})
	}
	return p.succeeded > before, err
}

// attempt notes a refusal or a lock in the way, and returns any other error.
func (p *pass) attempt(ctx context.Context, to target, e edit, held bool) error {
	if refusal, tried := p.tried[e]; tried && refusal == nil || p.locked[e.Table] || time.Now().Before(p.notBefore[edit{key: e.key, to: e.to}]) {
		return nil
	}
	began := time.Now()
	err := to.apply(ctx, e, held)
	switch p.tried[e] = err; {
	case err == nil:
		p.succeeded++
		p.Changed = p.Changed || e.Kind != kindDefault && e.Kind != kindComment && e.Table != (change.Name{})
	case errors.As(err, new(*sink.Blocked)):
		p.locked[e.Table] = true
		p.Waiting = fmt.Sprintf("changing %s %s: %v", e.Kind, e.key, err)
	case fault.NeedsPerson(err):
		// An edit that takes long to fail, or that holds the stream, gets a hundredth of the time.
		const quick, restFactor = 100 * time.Millisecond, 100
		if took := time.Since(began); took > quick || held {
			p.notBefore[edit{key: e.key, to: e.to}] = began.Add(max(restFactor*took, time.Minute))
		}
	default:
		return fmt.Errorf("change %s %s in the sink: %w", e.Kind, e.key, err)
	}
	return nil
}
