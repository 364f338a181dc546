package fault_test

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
)

var orders = change.Name{Schema: "public", Name: "orders"}

func TestExplainSpellsEveryCommandForTheJob(t *testing.T) {
	renamed := change.Name{Schema: "archive", Name: "sales"}
	err := fmt.Errorf("apply: %w", errors.Join(
		fault.Stopf(fault.Remedyf("restore it, or %s", fault.ResyncTable(fault.Sink, renamed)), "table JOB is gone"),
		fault.Stopf(fault.Source.Run("GRANT x").Notef("then %s", fault.Resume), "100%% denied")))
	for want, spelledFor := range map[string]fault.Job{
		"copy the table again with `baton resync shop public.orders`": {Name: "shop", Sources: map[change.Name]change.Name{renamed: orders}},
		"copy the tables again with `baton resync shop`":              {Name: "shop"},
		"drop the job with `baton drop shop`, drop or empty its tables in the sink or keep their rows with `mode: existing`, and start it again": {Name: "shop", Snapshot: true},
	} {
		want = "apply: table JOB is gone. To fix: restore it, or " + want + "\n100% denied. To fix: GRANT x; -- then run `baton resume shop`"
		if got := spelledFor.Explain(err); got.Error() != want || !fault.NeedsPerson(got) {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAResyncCommandSelectsItsTableThroughAShell(t *testing.T) {
	for _, name := range []string{"orders", "Order Items", "a.b", "*", `it's "x", $HOME`, "two\nlines\\'", "é`id`", "-x", "a!b"} {
		table := change.Name{Schema: name, Name: name}
		remedy := fault.ResyncTable(fault.Source, table).For(fault.Job{Name: "shop"}).String()
		_, word, _ := strings.Cut(strings.TrimSuffix(remedy, "`"), "baton resync shop ")
		argument, err := exec.CommandContext(t.Context(), "bash", "-c", "printf %s "+word).Output()
		if err != nil {
			t.Fatal(word, err)
		}
		pattern, err := job.ParsePattern(string(argument))
		if err != nil || !pattern.Matches(table) || pattern.Matches(change.Name{Schema: name, Name: name + "2"}) || argument[0] == '-' {
			t.Errorf("%q became %q: %v", name, argument, err)
		}
	}
}

func TestFindingsGroupByCause(t *testing.T) {
	var findings fault.Findings
	for _, table := range []string{"a", "b"} {
		findings.Problem(fault.Source.Run("GRANT USAGE", "GRANT "+table).Notef("or\nelse"), "%s is unreadable", table).Among("these are unreadable", table)
		findings.Problemf("make it", "the schema is missing")
	}
	findings.Problemf("give it one", "c has no key").Among("these have no key", "c")
	findings.Advisef("tune it", "it is slow")
	const want = "these are unreadable: a, b | the schema is missing | c has no key. To fix: GRANT USAGE; GRANT a; GRANT b; -- or else | make it | give it one"
	if got := findings.Err().Error(); got != want {
		t.Errorf("got %s", got)
	}
}
