package sim_test

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var runMutants = flag.Bool("mutants", false, "build the simulation without each of some rules, and require it to fail")

// mutant is the production code with one rule taken out.
type mutant struct{ rule, file, code, without string }

var mutants = []mutant{
	{
		"the source keeps its log for a copy", "reader/plan/plan.go",
		"forCopy = p.Run.Position.Position", "forCopy = p.Position()",
	},
	{
		"the source keeps its log for suspended tables", "reader/plan/plan.go",
		"position == nil || !u.Position.Covers(position)", "false",
	},
	{
		"a replay skips what a snapshot holds", "reader/plan/set.go",
		"t.Boundary != nil && s.Checkpoint().Replaying()", "false",
	},
	{
		"copied tables catch up after their indexes are built", "reader/plan/stages.go",
		"p.enter(CatchingUp)", "p.enter(Swapping)",
	},
	{
		"a table in doubt is repaired", "reader/plan/begin.go",
		"t.Group = layout.groups[i]", "t.Group = 0",
	},
	{
		"the source is told last", "reader/pipeline/session.go",
		"s.set.MoveTo(next)", "s.set.MoveTo(next); s.log.Confirm(next.Position)",
	},
	{
		"a silent reader keeps its tasks for the whole lease", "coordinator/scheduler/readers.go",
		"true, s.now, s.now.Add(s.lease)", "true, s.now, s.now.Add(s.lease / 3)",
	},
}

// overlay returns the file for the flag -overlay of the go command.
func (m mutant) overlay(t *testing.T) string {
	path, err := filepath.Abs("../../" + m.file)
	if err != nil {
		t.Fatal(err)
	}
	code, err := os.ReadFile(path)
	if count := strings.Count(string(code), m.code); err != nil || count != 1 {
		t.Fatalf("%s has %q %d times (%v)", m.file, m.code, count, err)
	}
	mutated, overlay := filepath.Join(t.TempDir(), "mutated.go"), filepath.Join(t.TempDir(), "overlay.json")
	replacement, err := json.Marshal(map[string]map[string]string{"Replace": {path: mutated}})
	err = errors.Join(err, os.WriteFile(overlay, replacement, 0o600),
		os.WriteFile(mutated, []byte(strings.Replace(string(code), m.code, m.without, 1)), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	return overlay
}

var violated = regexp.MustCompile(`violated: .*`)

func TestSimulationFailsWithoutEachRule(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.rule, func(t *testing.T) {
			overlay := m.overlay(t) // even if it is not run, to notice that the code has moved
			if !*runMutants {
				t.Skip("make mutants runs it")
			}
			command := exec.CommandContext(t.Context(), "go", "test", "-count=1", "-vet=off", "-overlay", overlay, ".", "-run", "TestPipeline", "-pipeline-seeds", "100")
			output, err := command.CombinedOutput()
			violation := violated.Find(output)
			if violation == nil {
				t.Fatalf("the simulation found nothing wrong (%v):\n%s", err, output)
			}
			t.Logf("%s", violation)
		})
	}
}
