package rig

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/baton-cdc/baton/test/servers"
)

var built struct {
	sync.Once
	dir string
	err error
}

// Binary returns the path of one of Baton's programs, built from this tree, with the race detector if we have it.
func Binary(t T, name string) string {
	t.Helper()
	root := servers.Root(t)
	built.Do(func() { built.dir, built.err = build(root) })
	Must(t, built.err)
	return filepath.Join(built.dir, name)
}

// build writes to a fixed folder, so that the go command links only what has changed.
func build(root string) (string, error) {
	dir, args := filepath.Join(root, "bin", "rig"), []string{"build", "-buildvcs=false", "-ldflags=-s -w"}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		dir, args = dir+"-race", append(args, "-race")
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	cmd := exec.Command("go", append(args, "-o", dir, "./cmd/...")...)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%v: %w\n%s", cmd, err, out)
	}
	return dir, touchSources(root)
}

// touchSources looks at every Go file, which makes `go test` forget a cached result when one changes.
func touchSources(root string) error {
	return filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, ".go") {
			_, err = os.Stat(path)
		}
		return err
	})
}
