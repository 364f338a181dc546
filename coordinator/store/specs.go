package store

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/job"
)

// specFiles keeps the jobs' specs, which hold passwords, beside an embedded etcd and not in it. What
// etcd has once stored stays in its log and its free pages, where a file can be deleted.
//
// Each version of a spec is a new file, which is durable before a record names it. So a crash leaves a
// job's record with the spec that it was stored with.
type specFiles struct {
	dir     string
	current map[uuid.UUID]specFile
	// stale is set while the folder may hold a file that is not current.
	stale bool
}

type specFile struct {
	name    string
	content []byte
}

func (f *specFiles) read(id uuid.UUID, name string) (job.Spec, error) {
	content, err := os.ReadFile(filepath.Join(f.dir, name))
	if err != nil {
		return job.Spec{}, fmt.Errorf("%w. To fix: restore the whole data directory from a backup", err)
	}
	f.current[id] = specFile{name: name, content: content}
	return decodeSpec(content)
}

// write returns the name of a file that holds the spec.
func (f *specFiles) write(id uuid.UUID, spec *job.Spec) (string, error) {
	content, err := encodeSpec(spec)
	if err != nil {
		return "", err
	}
	if current := f.current[id]; bytes.Equal(current.content, content) {
		return current.name, nil
	}
	f.stale = true
	name := id.String() + "." + rand.Text()
	file, err := os.OpenFile(filepath.Join(f.dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", explainDisk(err)
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close(), syncDir(f.dir)); err != nil {
		return "", explainDisk(err)
	}
	f.current[id] = specFile{name: name, content: content}
	return name, nil
}

// sweep deletes the files of dropped jobs and of earlier versions. No stored record may still name one.
func (f *specFiles) sweep(dropped []uuid.UUID) error {
	for _, id := range dropped {
		delete(f.current, id)
		f.stale = true
	}
	if !f.stale {
		return nil
	}
	entries, err := os.ReadDir(f.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		prefix, _, _ := strings.Cut(entry.Name(), ".")
		id, err := uuid.Parse(prefix)
		if err != nil || f.current[id].name == entry.Name() {
			continue
		}
		if err := os.Remove(filepath.Join(f.dir, entry.Name())); err != nil {
			return err
		}
	}
	f.stale = false
	return nil
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
