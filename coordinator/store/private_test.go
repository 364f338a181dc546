package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestDataDirIsPrivate(t *testing.T) {
	for _, c := range []struct {
		mode    fs.FileMode
		holds   string
		refused bool
	}{
		{0o755, "etcd", false},
		{0o770, "lost+found", false},
		{0o700, "notes", false},
		{0o755, "notes", true},
		{0o777 | fs.ModeSticky, "etcd", true},
	} {
		dir := t.TempDir()
		if err := errors.Join(os.Mkdir(filepath.Join(dir, c.holds), 0o700), os.Chmod(dir, c.mode)); err != nil {
			t.Fatal(err)
		}
		lock, refusal := lockDir(dir)
		want := c.mode
		if refusal == nil {
			want = 0o700
			_ = lock.Close()
		}
		info, err := os.Stat(dir)
		if err != nil {
			t.Fatal(err)
		}
		if (refusal != nil) != c.refused || info.Mode() != fs.ModeDir|want {
			t.Errorf("%+v: got mode %v and error %v", c, info.Mode(), refusal)
		}
	}
}
