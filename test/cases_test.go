package test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

// TestCases runs every folder cases/ENGINE/NAME and cases/SOURCE-to-SINK/NAME. docs/development.md has the format.
func TestCases(t *testing.T) {
	t.Parallel()
	dirs, err := filepath.Glob("cases/*/*")
	rig.Must(t, err)
	cluster := rig.NewCluster(t, rig.Options{Readers: 2})
	for _, dir := range dirs {
		c := loadCase(t, dir)
		for _, way := range c.ways() {
			t.Run(strings.TrimPrefix(dir, "cases/")+"/"+way, func(t *testing.T) {
				t.Parallel()
				c.run(t, cluster, way)
			})
		}
	}
}

// The ways in which a case runs.
const (
	byStream  = "stream"  // the job has caught up before the changes
	byCopy    = "copy"    // the job starts after the changes
	byRefusal = "refusal" // preflight must refuse the job
)

type sqlCase struct {
	source, sink                      string // engines
	setup, sinkSetup, changes, expect script
	options                           string
	errorPhrases                      []string
}

func loadCase(t *testing.T, dir string) sqlCase {
	files := map[string]string{}
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if !errors.Is(err, fs.ErrNotExist) {
			rig.Must(t, err)
			files[name] = string(text)
		}
		return string(text)
	}
	c := sqlCase{
		setup: parseScript(read("setup.sql")), sinkSetup: parseScript(read("sink.sql")),
		changes: parseScript(read("changes.sql")), expect: parseScript(read("expect.sql")),
		options: read("job.yaml"),
	}
	for line := range strings.Lines(read("error.txt")) {
		c.errorPhrases = append(c.errorPhrases, strings.TrimSpace(line))
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != len(files) {
		t.Fatalf("%s holds a file that the runner does not know: %v (%v)", dir, entries, err)
	}
	if c.errorPhrases == nil && !slices.ContainsFunc(c.expect, func(s statement) bool { return s.want != nil }) {
		t.Fatalf("%s needs an error.txt, or expected rows in expect.sql", dir)
	}
	var paired bool
	if c.source, c.sink, paired = strings.Cut(filepath.Base(filepath.Dir(dir)), "-to-"); !paired {
		c.sink = c.source
	}
	return c
}

// ways runs a case by copy as well if nothing in it depends on when the job starts.
func (c sqlCase) ways() []string {
	switch {
	case c.changes == nil && c.errorPhrases != nil:
		return []string{byRefusal}
	case c.changes == nil:
		return []string{byCopy}
	case c.errorPhrases != nil || slices.ContainsFunc(c.changes, func(s statement) bool { return s.step != "" && s.step != "wait" }):
		return []string{byStream}
	}
	return []string{byStream, byCopy}
}

func (c sqlCase) run(t *testing.T, cluster *rig.Cluster, way string) {
	open := func(t *testing.T, engine string) rig.Database { return rig.Source(t, engine) }
	if c.source == "mysql" && c.sink == "doris" && strings.Contains(c.options, "mode: latest") {
		open = silentlyCascading // a logged cascade is an update, which would bring the sink an older row
	}
	job := rig.NewJob(t, open(t, c.source), rig.Sink(t, c.sink))
	job.Options = c.options
	if c.changes.has("kill") {
		cluster = rig.NewCluster(t, rig.Options{})
	}
	p := newPlayer(t, job)
	p.play(c.sinkSetup, "sink")
	p.play(c.setup, "source")

	switch way {
	case byRefusal:
		result := job.Apply(cluster)
		if result.Code == 0 {
			t.Fatalf("the job was accepted: %v", result)
		}
		rig.Must(t, rig.Mentions(result.String(), p.expandAll(c.errorPhrases)...))
		if made := job.Source.Belongings(t); len(made) > 0 {
			t.Errorf("a refused job made %q", made)
		}
		p.play(c.expect, "sink")
		job.AwaitNoSessions()
		return
	case byStream:
		p.start(cluster)
		p.play(c.changes, "source")
	case byCopy:
		p.play(c.changes, "source")
		p.start(cluster)
	}

	switch {
	case c.errorPhrases != nil:
		job.RequireStop(p.expandAll(c.errorPhrases)...)
	case c.expect.has("differs"):
		job.Wait()
	default:
		job.RequireEqual()
	}
	p.play(c.expect, "sink")
	job.Drop()
}
