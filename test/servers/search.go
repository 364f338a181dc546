package servers

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// SearchFiles is Search in the server's data directory.
func (s *Server) SearchFiles(t T, texts ...string) string {
	t.Helper()
	return Search(t, s.dataDir(), texts...)
}

// Search returns a file under a folder that holds any of the texts, or "".
func Search(t T, dir string, texts ...string) (found string) {
	t.Helper()
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && entry.Type().IsRegular() {
			content, err = os.ReadFile(path)
		}
		if slices.ContainsFunc(texts, func(text string) bool { return bytes.Contains(content, []byte(text)) }) {
			found = path
			return fs.SkipAll
		}
		if errors.Is(err, fs.ErrNotExist) { // a running server removes files
			return nil
		}
		return err
	})
	if err != nil {
		t.Fatalf("search %s: %v", dir, err)
	}
	return found
}
