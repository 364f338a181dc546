package plan

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

func TestReplayWritesNoDefinition(t *testing.T) {
	s, catchUp := farBehind(t)
	s.restart()
	s.move(&s.Run.Set, 30)
	catchUp.MoveTo(offsets.Checkpoint{Position: offsets.LSN(30)})
	entry, err := catchUp.Entry()
	s.ok(err)
	if states := string(entry.State) + string(s.ledger[task.Stream].State); s.written+len(entry.Definitions) > 0 || strings.Contains(states, "columns") {
		t.Errorf("%d and %d definitions were written, with %s", s.written, len(entry.Definitions), states)
	}
}

func TestLedgerKeepsOnlyTheDefinitionsInUseAndTheSinksOwn(t *testing.T) {
	s := streaming(t, table("a"), table("b"))
	s.ledger[task.Stream].Definitions[ledger.WrapperVersion] = []byte("the sink's")
	s.restart()
	s.revise(map[string]change.Table{"a": table("a", "new")})
	s.obey(s.expect("alter a(id) to a(id new)"), 0)
	s.resync("b")
	s.begin(20, s.held(table("b"))...)
	s.complete(20)
	if stored := s.ledger[task.Stream].Definitions; len(stored) != 3 || stored[ledger.WrapperVersion] == nil {
		t.Errorf("the ledger has %s", slices.Collect(maps.Values(stored)))
	}
}

func TestDefinitionOfACommitThatFailedIsWrittenAgain(t *testing.T) {
	s := streaming(t, table("a"))
	s.revise(map[string]change.Table{"a": table("a", "new")})
	_, err := s.Entry()
	s.ok(err)
	s.restart()
	s.expect("alter a(id) to a(id new)")
}

func TestEntryThatCannotBeReadStopsTheJob(t *testing.T) {
	s := streaming(t, table("a"))
	for want, state := range map[string]string{
		"upgrade this reader": `{"format":3}`,
		"damaged":             `{"format":`,
		"names no format":     `{}`,
		"table definition 1":  string(s.ledger[task.Stream].State),
	} {
		_, err := Open(s.job, ledger.Entry{State: []byte(state)})
		if !fault.NeedsPerson(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", state, err, want)
		}
	}
}
