package chaos

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// A full disk counts as a fault only if a process says that a write failed.
var noSpace = regexp.MustCompile(`(?i)no space left|is full|errno:? 28|error number 28`)

const timeToNotice = 5 * time.Second

func TestFullDiskRefusesWrites(t *testing.T) {
	if noDisks != nil {
		t.Skip(noDisks)
	}
	disk := servers.NewDisk(t)
	write := func() error { return os.WriteFile(filepath.Join(disk.Dir, "file"), []byte("text"), 0o600) }
	disk.Fill()
	if err := write(); !errors.Is(err, syscall.ENOSPC) || !noSpace.MatchString(err.Error()) {
		t.Errorf("a write to a full disk gave: %v", err)
	}
	disk.Free()
	rig.Must(t, write())
}

// hostOnDisk starts a server whose disk is sometimes full, if this machine can do that.
func (w *world) hostOnDisk(engine servers.Engine, role string) *host {
	if noDisks != nil {
		return w.host(engine, role)
	}
	disk, config := servers.NewDisk(w.t), serverConfig(engine, nil)
	config.DataDir = filepath.Join(disk.Dir, "data")
	server := servers.New(w.t, config)
	h := w.hostOf(server, role)
	w.addRare(&h.target, "full disk of "+h.name, excuses{copies: true}, func(lasts time.Duration) bool {
		logged := len(server.Log())
		disk.Fill()
		if role == "sink" { // a stream alone can go on for long in the pages that the tables have
			w.resyncAccounts()
		}
		hit := within(timeToNotice, func() bool {
			w.rush()
			return noSpace.MatchString(server.Log()[logged:])
		})
		time.Sleep(lasts)
		disk.Free()
		// MySQL's administrator does not wait for its next try. And a server that is aborting still takes connections for a moment.
		if said := server.Log()[logged:]; strings.Contains(said, "Retry in 60 secs") || strings.Contains(said, "Assertion failure") {
			server.Crash()
		}
		rig.Eventually(w.t, func() error {
			if !server.Running() {
				server.Restart(w.t)
			}
			conn, err := (&servers.Database{Server: server}).Dial(w.t.Context())
			if err == nil {
				conn.Close()
			}
			return err
		})
		return hit
	})
	return h
}

func (w *world) resyncAccounts() {
	b := w.banks[0]
	b.attempt("resync of a table", "resync", b.job.Name, "accounts")
}

// addCoordinatorsDisk gives the only coordinator a disk that is sometimes full. It may then exit, but has to name the cause.
func (w *world) addCoordinatorsDisk() {
	if noDisks != nil {
		return
	}
	disk, applied := servers.NewDisk(w.t), 0
	w.options.DataDir = filepath.Join(disk.Dir, "data")
	w.addRare(w.coordinator, "full disk of coordinator", excuses{}, func(time.Duration) bool {
		node, b := w.cluster.Coordinator, w.banks[0]
		disk.Fill()
		// Its log and its database have room to spare, but a changed job takes a new file.
		options := b.job.Options
		defer func() { b.job.Options = options }()
		applied++
		b.job.Options += fmt.Sprint("copy_parallelism: ", 2+applied%3)
		hit := within(timeToNotice, func() bool {
			return noSpace.MatchString(b.try("apply on a full disk", "apply", b.job.File()).String()) || !node.Running()
		})
		if !node.Running() && !noSpace.MatchString(node.Output()) {
			w.t.Fatalf("the coordinator exited on a full disk, and did not say so:\n%s", node.Output())
		}
		disk.Free()
		node.Restart()
		return hit
	})
}

// addReadersDisk gives the readers a TMPDIR that is sometimes full. A new copy of a table goes through it on its way into
// Kafka, and into a PostgreSQL sink that has an old snapshot open.
func (w *world) addReadersDisk(sink *site) {
	if noDisks != nil {
		return
	}
	disk := servers.NewDisk(w.t)
	w.options.Env = append(w.options.Env, "TMPDIR="+disk.Dir)
	on := &target{name: "readers' disk"}
	if sink != nil {
		on = &sink.host.target
	}
	w.addRare(on, "full disk of readers", excuses{copies: true}, func(lasts time.Duration) bool {
		if sink != nil {
			conn, err := sink.Dial(w.t.Context())
			rig.Must(w.t, err)
			defer conn.Close()
			_, err = conn.Query(w.t.Context(), "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
			rig.Must(w.t, err)
		}
		disk.Fill()
		defer disk.Free()
		w.resyncAccounts()
		job := w.banks[0].job
		hit := within(2*timeToNotice, func() bool {
			time.Sleep(time.Second)
			return noSpace.MatchString(job.Try("status", job.Name).Stdout)
		})
		time.Sleep(lasts)
		return hit
	})
}
