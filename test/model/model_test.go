// Package model_test checks the Promela model of the handoff with spin.
package model_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/test/servers"
)

func TestHandoffIsSafeInEveryState(t *testing.T) {
	t.Parallel()
	report := verify(t)
	if !strings.Contains(report, "errors: 0") || regexp.MustCompile(`too small|not completed|out of memory`).MatchString(report) {
		t.Fatalf("the search found an error, or was cut short:\n%s", report)
	}
	t.Log(regexp.MustCompile(`\S+ states, stored`).FindString(report))
}

func TestEachMissingSafeguardIsFound(t *testing.T) {
	t.Parallel()
	for mutation, asserted := range map[string]string{
		"NO_RELEASE_WAIT":     "reaped",
		"NO_GENERATION_CHECK": "newer_was_running",
		"NO_SINK_FENCE":       "fence==g",
	} {
		t.Run(mutation, func(t *testing.T) {
			t.Parallel()
			if report := verify(t, "-D"+mutation); !regexp.MustCompile(`assertion violated .*` + asserted).MatchString(report) {
				t.Fatalf("the assertion on %s held:\n%s", asserted, report)
			}
		})
	}
}

// verify has spin write a verifier for the model, and returns what that prints.
func verify(t *testing.T, defines ...string) string {
	t.Helper()
	model, err := os.ReadFile("handoff.pml")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "handoff.pml"), model, 0o600); err != nil {
		t.Fatal(err)
	}
	run := func(program string, args ...string) string {
		command := exec.CommandContext(t.Context(), program, args...)
		command.Dir = dir
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", program, err, output)
		}
		return string(output)
	}
	run(filepath.Join(servers.Tool(t, "spin"), "spin"), append(defines, "-a", "handoff.pml")...)
	run("cc", "-DSAFETY", "-w", "-o", "pan", "pan.c")
	return run("./pan", "-n", "-w22")
}
