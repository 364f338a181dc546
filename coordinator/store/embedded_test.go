package store

import (
	"bytes"
	"encoding/base64"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/google/uuid"
	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

func jobWith(t *testing.T, id uuid.UUID, password string) scheduler.Records {
	spec, err := job.FromProto(&batonv1.JobSpec{Name: "shop", From: "postgres://cdc:" + password + "@db/shop", To: "postgres://db/replica"})
	check(t, err)
	return scheduler.Records{Jobs: []scheduler.Job{{ID: id, Spec: spec, Standing: scheduler.Paused}}}
}

// holds looks for a password in every file, also as base64 at each of its alignments.
func holds(t *testing.T, dir, password string) (found bool) {
	forms := [][]byte{[]byte(password)}
	for skipped := range 3 {
		forms = append(forms, base64.StdEncoding.AppendEncode(nil, []byte(password[skipped:skipped+9])))
	}
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		for _, form := range forms {
			found = found || bytes.Contains(content, form)
		}
		return err
	}))
	return found
}

func TestPasswordsGoWithTheirJob(t *testing.T) {
	dir, id := t.TempDir(), uuid.New()
	etcd, err := Embed(dir)
	check(t, err)
	defer func() { check(t, etcd.Close()) }()
	check(t, etcd.Store.Save(t.Context(), jobWith(t, id, "first-secret")))
	check(t, etcd.Store.Save(t.Context(), jobWith(t, id, "second-thought")))
	if holds(t, dir, "first-secret") || !holds(t, dir, "second-thought") {
		t.Error("want only the new password after a change")
	}

	// The process ends after it has written a spec, and before it stores the job's record.
	_, err = etcd.Store.storeJob(jobWith(t, id, "never-stored").Jobs[0])
	check(t, err)
	check(t, etcd.Close())
	etcd, err = Embed(dir)
	check(t, err)
	got, err := etcd.Store.Load(t.Context())
	check(t, err)
	if !reflect.DeepEqual(got.Jobs, jobWith(t, id, "second-thought").Jobs) || holds(t, dir, "never-stored") {
		t.Errorf("after a restart: %+v", got.Jobs)
	}

	check(t, etcd.Store.Save(t.Context(), scheduler.Records{Dropped: []uuid.UUID{id}}))
	if holds(t, dir, "second-thought") {
		t.Error("a dropped job's password is still there")
	}
}

func raiseQuotaAlarm(t *testing.T, s *server) {
	_, err := s.etcd.Server.Alarm(t.Context(), &etcdserverpb.AlarmRequest{
		Action: etcdserverpb.AlarmRequest_ACTIVATE, Alarm: etcdserverpb.AlarmType_NOSPACE, MemberID: uint64(s.etcd.Server.MemberID()),
	})
	check(t, err)
	_, err = s.Client.Put(t.Context(), "key", "value")
	if !AtQuota(err) {
		t.Fatalf("a write at the quota: %v", err)
	}
}

func TestAStoreWithSpecsInEtcdIsUpgraded(t *testing.T) {
	dir, kept, dropped := t.TempDir(), uuid.New(), uuid.New()
	old, err := startServer(filepath.Join(dir, etcdDir))
	check(t, err)
	s, want := New(old.Client), jobWith(t, kept, "still-in-use")
	owner := ended(kept, 3, 1, "stream")
	owner.Outcome = ""
	want.Issued, want.Tasks = 3, []scheduler.Task{owner}
	for unit := range task.Unit(copyPage + 1) {
		want.Splits = append(want.Splits, scheduler.Split{Job: kept, Unit: unit + 1})
	}
	check(t, s.Save(t.Context(), want))
	check(t, s.Journal(kept).Write(t.Context(), owner.ID, task.Record{Key: "k", Value: []byte("v")}))
	check(t, s.Save(t.Context(), jobWith(t, dropped, "long-forgotten")))
	check(t, s.Save(t.Context(), scheduler.Records{Dropped: []uuid.UUID{dropped}}))
	want, err = s.Load(t.Context())
	check(t, err)
	raiseQuotaAlarm(t, old)
	old.stop()
	if !holds(t, dir, "long-forgotten") {
		t.Fatal("the search does not find a password in etcd's files")
	}
	// An earlier upgrade was interrupted between its two renames.
	check(t, os.Rename(filepath.Join(dir, etcdDir), filepath.Join(dir, oldEtcdDir)))
	check(t, os.MkdirAll(filepath.Join(dir, newEtcdDir, specsDir), 0o700))

	etcd, err := Embed(dir)
	check(t, err)
	defer func() { check(t, etcd.Close()) }()
	got, err := etcd.Store.Load(t.Context())
	check(t, err)
	journal, err := etcd.Store.Journal(kept).Read(t.Context(), "")
	check(t, err)
	if !reflect.DeepEqual(got, want) || len(journal) != 1 || string(journal[0].Value) != "v" {
		t.Errorf("got jobs %+v, %d splits and the journal %v", got.Jobs, len(got.Splits), journal)
	}
	check(t, etcd.Store.Save(t.Context(), scheduler.Records{Issued: 4, Dropped: []uuid.UUID{kept}}))
	if holds(t, dir, "long-forgotten") || holds(t, dir, "still-in-use") {
		t.Error("a dropped job's password is still there")
	}
}

func TestAStartReclaimsSpaceAndLiftsTheQuotaAlarm(t *testing.T) {
	dir := t.TempDir()
	etcd, err := Embed(dir)
	check(t, err)
	defer func() { check(t, etcd.Close()) }()
	const versions, size = 24, 1 << 19
	for range versions {
		_, err := etcd.Client.Put(t.Context(), "key", strings.Repeat("x", size))
		check(t, err)
	}
	raiseQuotaAlarm(t, etcd.server)
	check(t, etcd.Close())

	etcd, err = Embed(dir)
	check(t, err)
	if left := etcd.etcd.Server.Backend().Size(); left > 4*size {
		t.Errorf("the database still takes %d bytes", left)
	}
	_, err = etcd.Client.Put(t.Context(), "key", "value")
	check(t, err)
}

// A limit on the size of files stands in for a full disk, in a process of its own because etcd ends that.
func TestAFullDiskIsNamed(t *testing.T) {
	const variable = "BATON_TEST_FULL_DISK"
	if dir := os.Getenv(variable); dir != "" {
		etcd, err := Embed(dir)
		check(t, err)
		check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: 1 << 20}))
		for range 100 {
			_, err := etcd.Client.Put(t.Context(), "key", strings.Repeat("x", 1<<19))
			check(t, err)
		}
		return
	}
	dir := t.TempDir()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestAFullDiskIsNamed$")
	child.Env = append(os.Environ(), variable+"="+dir)
	output, err := child.CombinedOutput()
	if err == nil || !bytes.Contains(output, []byte(dir)) || !bytes.Contains(output, []byte("make room on the disk")) {
		t.Fatalf("got %v: %s", err, output)
	}
	etcd, err := Embed(dir)
	check(t, err)
	check(t, etcd.Close())
}
