package memory

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// log is a task's session with the source's log.
type log struct {
	source *Source
	id     task.ID
	tables []change.Table
	from   offsets.Checkpoint
	known  sourceState

	// The source's mutex guards these.
	keep    offsets.Position
	audited offsets.LSN
	closed  bool
}

func (l *log) ended() bool {
	return l.closed || !l.source.pinned || l.id.Generation <= l.source.evicted[l.id.Unit]
}

func (l *log) call(ctx context.Context, method string, work func()) error {
	return l.source.call(ctx, l.id, method, func() error {
		if l.ended() {
			return errEvicted
		}
		work()
		return nil
	})
}

func (l *log) Read(ctx context.Context, options source.ReadOptions, to source.Receiver) error {
	l.Keep(options.Keep)
	judge := new(splitJudge)
	to = source.SkipCopied(to, l.tables, options, judge)
	return l.source.hook.around(ctx, Call{Task: l.id, Method: "Log.Read"}, func() error {
		for position := l.from.Position.(offsets.LSN) + transactionBytes; ; position += transactionBytes {
			tx, err := l.await(ctx, position, to)
			if err != nil {
				return err
			}
			if err := l.reshaped(tx); err != nil {
				return err
			}
			judge.delivering = position
			if err := l.deliver(tx, position, options, to); err != nil {
				return err
			}
		}
	})
}

// splitJudge implements source.SplitJudge.
type splitJudge struct{ delivering offsets.LSN }

func (j *splitJudge) Holds(boundary source.Boundary) (bool, error) {
	position, err := offsets.Decode(string(boundary))
	return err == nil && position.Covers(j.delivering), err
}

func (*splitJudge) Reached(int, change.Row, []change.Row) (int, error) {
	return 0, breach("the source was asked to compare keys that are integers")
}

// await returns the transaction that ends at a position, once there is one.
func (l *log) await(ctx context.Context, position offsets.LSN, to source.Receiver) (transaction, error) {
	for s := l.source; ctx.Err() == nil; {
		s.mu.Lock()
		ended, history, grown := l.ended(), s.history, s.grown
		s.mu.Unlock()
		if ended {
			return transaction{}, errEvicted
		}
		to.Heard(false)
		if index := int(position / transactionBytes); index < len(history) {
			return history[index], nil
		}
		select {
		case <-grown:
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
	return transaction{}, ctx.Err()
}

// reshaped returns *source.Reshaped if the transaction has DDL that the source state does not know of.
func (l *log) reshaped(tx transaction) (err error) {
	reshaped, known := new(source.Reshaped), maps.Clone(l.known)
	for i, followed := range l.tables {
		table := tx.tables[followed.OID]
		if table.defined <= known[followed.OID] {
			continue
		}
		known[followed.OID] = table.defined
		revision := source.Revision{Table: i, Altered: table.alteration}
		if table.alteration == nil {
			revision.Doubt = "it was rewritten"
		}
		reshaped.Revisions = append(reshaped.Revisions, revision)
	}
	if len(reshaped.Revisions) == 0 {
		return nil
	}
	if reshaped.SourceState, err = json.Marshal(known); err != nil {
		return err
	}
	return reshaped
}

func (l *log) deliver(tx transaction, position offsets.LSN, options source.ReadOptions, to source.Receiver) error {
	txn := &change.Txn{ID: position.String(), At: position}
	for _, c := range tx.changes {
		c.Txn = txn
		oid := uint32(c.Table)
		c.Table = slices.IndexFunc(l.tables, func(table change.Table) bool { return table.OID == oid })
		if c.Table < 0 {
			continue
		}
		boundary, err := offsets.Decode(string(options.Boundaries[c.Table]))
		if err != nil {
			return err
		}
		if boundary != nil && boundary.Covers(position) {
			continue
		}
		if err := to.Change(c); err != nil {
			return err
		}
	}
	return to.Commit(offsets.Checkpoint{Position: position, ReplayUntil: options.ReplayUntil, SourceState: l.from.SourceState})
}

func (l *log) Confirm(position offsets.Position) {
	s := l.source
	// A confirmation can be lost without the caller's knowing.
	_ = s.hook.around(context.Background(), Call{Task: l.id, Method: "Log.Confirm", Position: position}, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if l.id.Unit != task.Stream || l.ended() {
			return nil
		}
		if l.keep != nil && position.Covers(l.keep) {
			position = l.keep
		}
		s.freed = max(s.freed, position.(offsets.LSN))
		return nil
	})
}

func (*log) Trim(context.Context, func(context.Context) error) error { return nil }

func (l *log) Keep(position offsets.Position) {
	l.source.mu.Lock()
	defer l.source.mu.Unlock()
	if l.keep == nil || position != nil && position.Covers(l.keep) {
		l.keep = position
	}
}

func (l *log) Head(ctx context.Context) (head offsets.Position, err error) {
	err = l.call(ctx, "Log.Head", func() { head = l.source.end() })
	return head, err
}

func (l *log) Audit(ctx context.Context) (backlog source.Backlog, err error) {
	err = l.call(ctx, "Log.Audit", func() {
		l.audited, backlog = l.source.end(), l.source.backlog()
		backlog.Reshaping = l.reshaped(l.source.at(l.audited)) != nil
	})
	return backlog, err
}

func (l *log) End() offsets.Position {
	l.source.mu.Lock()
	defer l.source.mu.Unlock()
	return l.audited
}

func (*log) RecentlyAltered() []int { return nil }

func (l *log) Tables(ctx context.Context) (names []change.Name, err error) {
	err = l.call(ctx, "Log.Tables", func() {
		for _, table := range l.source.at(l.source.end()).tables {
			names = append(names, table.Name)
		}
	})
	return names, err
}

func (l *log) Counters(ctx context.Context) ([]change.Counter, error) {
	return nil, l.call(ctx, "Log.Counters", func() {})
}

func (l *log) Close() {
	l.source.mu.Lock()
	defer l.source.mu.Unlock()
	l.closed = true
}
