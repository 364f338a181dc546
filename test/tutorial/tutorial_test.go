// Package tutorial runs the commands of the tutorial and the guides, and compares what they print with the pages.
package tutorial

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

const interrupt = "Press Ctrl-C"

var (
	// A step is a block of commands, a block of output from the commands before it, or an interruption.
	stepPattern    = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$|" + interrupt)
	trailingSpaces = regexp.MustCompile(`(?m) +$`)
)

func TestTutorial(t *testing.T) {
	t.Parallel()
	// The first section installs Baton and starts two servers. The test brings its own, which cannot outlive it.
	_, text, found := strings.Cut(readPage(t, "tutorial.md"), "\n## 2. ")
	if !found {
		t.Fatal("the tutorial has no second section")
	}
	source := servers.New(t, servers.Config{Engine: servers.PostgreSQL})
	sink := servers.New(t, servers.Config{Engine: servers.PostgreSQL, Settings: map[string]string{"wal_level": "replica"}})
	text = strings.NewReplacer("localhost:5441", source.Addr, "localhost:5442", sink.Addr).Replace(text)
	newShell(t, filepath.Dir(rig.Binary(t, "baton")), source.Bin).follow(t, text)
}

func readPage(t *testing.T, name string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(servers.Root(t), "docs", name))
	rig.Must(t, err)
	return string(page)
}

// follow takes the steps of a page, and returns the `baton run` that it has started.
func (s shell) follow(t *testing.T, text string) (running *servers.Process) {
	t.Helper()
	var latest *servers.Process
	for _, step := range stepPattern.FindAllStringSubmatch(text, -1) {
		language, block := step[1], step[2]
		switch {
		case step[0] == interrupt:
			running.Signal(syscall.SIGINT)
			requireSuccess(t, running, interrupt)
		case language == "sh" && strings.HasSuffix(block, "baton run shop.yaml\n"):
			running = s.start(t, strings.TrimSpace(block))
			latest = running
		case language == "sh":
			latest = s.start(t, block)
			requireSuccess(t, latest, block)
		case language == "text":
			requireOutput(t, latest, block)
		default:
			t.Fatalf("this block is marked neither sh nor text:\n%s", block)
		}
	}
	if running == nil {
		t.Fatal("the page never runs the job")
	}
	return running
}

// shell runs commands in one folder, which is also their home.
type shell struct {
	dir string
	env []string
}

func newShell(t *testing.T, programFolders ...string) shell {
	t.Helper()
	dir := servers.TempDir(t)
	// Without this, psql exits with 0 after a statement has failed.
	rig.Must(t, os.WriteFile(filepath.Join(dir, ".psqlrc"), []byte("\\set ON_ERROR_STOP on\n"), 0o600))
	path := strings.Join(append(programFolders, os.Getenv("PATH")), string(os.PathListSeparator))
	return shell{dir: dir, env: []string{"HOME=" + dir, "PATH=" + path, "GORACE=atexit_sleep_ms=0"}}
}

// start relies on bash to replace itself with a lone command, so that signals reach that command.
func (s shell) start(t *testing.T, commands string) *servers.Process {
	t.Helper()
	cmd := exec.Command("bash", "-e", "-c", commands)
	cmd.Dir, cmd.Env = s.dir, s.env
	return servers.Spawn(t, cmd)
}

func requireSuccess(t *testing.T, process *servers.Process, step string) {
	t.Helper()
	select {
	case <-process.Done():
	case <-time.After(rig.Patience):
		t.Fatalf("%s\nis still running after %v:\n%s", step, rig.Patience, process.Output())
	}
	t.Logf("%s\n%s", step, process.Output())
	if !process.State().Success() {
		t.Fatalf("that step ended with %v", process.State())
	}
}

func requireOutput(t *testing.T, process *servers.Process, want string) {
	t.Helper()
	rig.Eventually(t, func() error {
		got := trailingSpaces.ReplaceAllString(process.Output(), "")
		if !strings.Contains(got, want) {
			return fmt.Errorf("the page shows:\n%s\nbut the commands printed:\n%s", want, got)
		}
		return nil
	})
}
