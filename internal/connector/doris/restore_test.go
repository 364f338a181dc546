package doris

import (
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/test/fakedoris"
)

func TestNewPositionIsNeverPairedWithARestoredState(t *testing.T) {
	f := newFixture(t, fakedoris.Options{}, pairs("a")...)
	w, ctx := f.start(), t.Context()
	commit := func(position offsets.LSN, state []byte) {
		f.must(w.Commit(ctx, ledger.Entry{Position: position, State: state}))
	}
	commit(2, []byte("old"))
	backup, err := f.journal.Read(ctx, "")
	f.must(err)
	commit(3, []byte("newer"))
	commit(4, []byte("newest"))
	f.must(f.journal.Write(ctx, f.id, backup...))
	commit(5, nil)

	if _, entry := f.claim(task.Stream); entry.Position != nil || entry.State != nil {
		t.Fatalf("the successor would go on from %v with the state %q", entry.Position, entry.State)
	}
}

func TestOwnerIsFoundWhereDorisIgnoresCase(t *testing.T) {
	f := newFixture(t, fakedoris.Options{IgnoresCase: true}, pairs("Orders")...)
	f.start()
	owners, err := f.sink.Owners(f.ctx, f.id, []change.Name{f.tables[0].Name})
	if _, found := owners[f.id.Job]; err != nil || !found {
		t.Fatalf("the owners are %v, %v", owners, err)
	}
}
