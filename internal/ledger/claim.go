package ledger

import (
	"cmp"
	"context"

	"github.com/baton-cdc/baton/internal/task"
)

// Claim is a task's hold on its unit in a Journal. It implements Ledger for a sink that has made the
// task's rows durable before it calls Commit.
type Claim[W any] struct {
	journal Journal[W]
	id      task.ID
	head    Head[W] // as last stored
	end     Ender[W]
	// keys is the unit's records other than its head.
	keys map[string]bool
}

// Ender ends what the last task of a unit has left in the sink. If that task had recorded an entry
// with its work, and the work could be finished, it returns the entry. A removed split's work is not
// to be finished.
type Ender[W any] func(ctx context.Context, last Head[W], removed bool) (finished *Stored, err error)

// Claim takes over a unit, as a sink's Claim does. The coordinator made id the unit's owner before it
// started the task, so the head that is read here is the last that a predecessor will ever write.
func (j Journal[W]) Claim(ctx context.Context, id task.ID, end Ender[W]) (*Claim[W], Entry, error) {
	records, err := j.Read(ctx, j.unitPrefix(id.Unit))
	if err != nil {
		return nil, Entry{}, err
	}
	c := &Claim[W]{journal: j, id: id, end: end, keys: map[string]bool{}}
	if c.head, err = j.findHead(id.Unit, records); err != nil {
		return nil, Entry{}, err
	}
	if c.head.Generation >= id.Generation {
		return nil, Entry{}, task.ErrFenced
	}
	if err := c.checkListed(ctx); err != nil {
		return nil, Entry{}, err
	}
	next := c.head
	next.Generation, next.Work = id.Generation, *new(W)
	finished, err := c.endWork(ctx, c.head, false)
	if err != nil {
		return nil, Entry{}, err
	}
	if finished != nil {
		next.Entry = *finished
	}

	u := unpacker{prefix: j.unitPrefix(id.Unit), records: records}
	entry := u.entry(id.Unit, next.Entry)
	entry.Definitions = u.definitions(&next.Entry)
	if id.Unit == task.Stream && u.mismatched {
		// A task that outlives a restore of the journal puts its new head beside an old state. Together
		// they could skip changes, so the entry counts as lost.
		entry, next.Entry = Entry{}, Stored{}
	} else if u.err != nil {
		return nil, Entry{}, Damaged(id.Unit, u.err)
	}
	for _, key := range u.keys() {
		c.keys[key] = true
	}
	return c, entry, c.store(ctx, next, nil)
}

func (c *Claim[W]) endWork(ctx context.Context, last Head[W], removed bool) (*Stored, error) {
	if !last.Begun || last.Generation == 0 {
		return nil, nil
	}
	return c.end(ctx, last, removed)
}

// checkListed fences a split that is not in the stream's plan.
func (c *Claim[W]) checkListed(ctx context.Context) error {
	if c.id.Unit == task.Stream {
		return nil
	}
	stream, err := c.journal.Head(ctx, task.Stream)
	if err == nil && (!stream.lists(c.id.Unit) || c.head.Plan != stream.Plan) {
		return task.ErrFenced
	}
	return err
}

// store writes a head, after the records that it points to and before deleting those that it gives up.
func (c *Claim[W]) store(ctx context.Context, next Head[W], records []task.Record) error {
	if err := c.checkListed(ctx); err != nil {
		return err
	}
	head, err := c.journal.record(next)
	if err != nil {
		return err
	}
	records = append(records, head)
	keys, last := c.keys, c.head
	if next.Generation != last.Generation || next.Entry.blob != last.Entry.blob || next.Entry.Index != last.Entry.Index {
		keys = map[string]bool{}
		for _, key := range next.Entry.keys(c.journal.unitPrefix(c.id.Unit)) {
			keys[key] = true
		}
		for key := range c.keys {
			if !keys[key] {
				records = append(records, task.Record{Key: key})
			}
		}
	}
	if err := c.journal.Write(ctx, c.id, records); err != nil {
		return err
	}
	c.head, c.keys = next, keys
	return nil
}

// Work returns what the task last noted.
func (c *Claim[W]) Work() W { return c.head.Work }

// Fence fails unless the task still owns its unit.
func (c *Claim[W]) Fence(ctx context.Context) error { return c.store(ctx, c.head, nil) }

// Note records what the task is about to do in the sink. Records are those of an entry that the work holds.
func (c *Claim[W]) Note(ctx context.Context, work W, records ...task.Record) error {
	next := c.head
	next.Begun, next.Work = true, work
	return c.store(ctx, next, records)
}

// Stage returns the stored form of the unit's next entry, and the records to write before it or with it.
func (c *Claim[W]) Stage(entry Entry) (Stored, []task.Record) {
	return c.head.Entry.follow(c.journal.unitPrefix(c.id.Unit), entry)
}

// Advance makes a staged entry the unit's. Records are those of the entry that Note has not written.
func (c *Claim[W]) Advance(ctx context.Context, entry Stored, work W, records ...task.Record) error {
	next := c.head
	next.Entry, next.Work = entry, work
	return c.store(ctx, next, records)
}

// Commit implements Ledger.
func (c *Claim[W]) Commit(ctx context.Context, entry Entry) error {
	staged, records := c.Stage(entry)
	return c.Advance(ctx, staged, c.head.Work, records...)
}

// Plan implements Ledger.
func (c *Claim[W]) Plan(ctx context.Context, entries []Entry) error {
	next := c.head
	next.Begun = true
	next.Plan, next.Removed = cmp.Or(next.Plan, c.id.Generation), next.LastSplit
	var records []task.Record
	for _, entry := range entries {
		var parts []task.Record
		if entry.Unit == task.Stream {
			next.Entry, parts = c.Stage(entry)
			records = append(records, parts...)
			continue
		}
		split := Head[W]{Unit: entry.Unit, Begun: true, Plan: next.Plan}
		split.Entry, parts = Stored{}.follow(c.journal.unitPrefix(entry.Unit), entry)
		head, err := c.journal.record(split)
		if err != nil {
			return err
		}
		records = append(append(records, parts...), head)
		next.Removed, next.LastSplit = min(next.Removed, entry.Unit-1), max(next.LastSplit, entry.Unit)
	}
	next.Swept = min(next.Swept, next.Removed)
	if err := c.store(ctx, next, records); err != nil {
		return err
	}
	return c.sweep(ctx)
}

// sweep ends what the splits that were removed have left open, and deletes their records.
func (c *Claim[W]) sweep(ctx context.Context) error {
	next := c.head
	if next.Swept == next.Removed {
		return nil
	}
	var deletions []task.Record
	err := c.journal.eachSplit(ctx, next, next.Swept+1, next.Removed, func(split Head[W], u *unpacker) error {
		// The head goes last, so that a sweep that is cut short finds the rest again.
		for _, key := range append(u.keys(), c.journal.headKey(split.Unit)) {
			deletions = append(deletions, task.Record{Key: key})
		}
		_, err := c.endWork(ctx, split, true)
		return err
	})
	if err != nil {
		return err
	}
	next.Swept = next.Removed
	return c.store(ctx, next, deletions)
}

// Splits implements Ledger.
func (c *Claim[W]) Splits(ctx context.Context) ([]Entry, error) {
	stream, err := c.journal.Head(ctx, task.Stream)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	err = c.journal.eachSplit(ctx, stream, stream.Removed+1, stream.LastSplit, func(split Head[W], u *unpacker) error {
		entries = append(entries, u.entry(split.Unit, split.Entry))
		return Damaged(split.Unit, u.err)
	})
	return entries, err
}
