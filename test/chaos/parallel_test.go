package chaos

import (
	"regexp"
	"strings"

	"github.com/baton-cdc/baton/test/rig"
)

// severalSessions matches what a reader logs when it divides a batch among sessions that it has just opened.
var severalSessions = regexp.MustCompile(`writing through several sink sessions.* job=(job\d+)`)

// loggedReader has the world read a reader's log before a restart begins a new one.
type loggedReader struct {
	*rig.Node
	world *world
}

func (r loggedReader) Restart() {
	r.world.readLog(r.Node)
	r.Node.Restart()
}

func (w *world) readLog(reader *rig.Node) {
	for _, match := range severalSessions.FindAllStringSubmatch(reader.Output(), -1) {
		w.parallel.Store(match[1], true)
		w.report.count(checks, "tasks that wrote through several sink sessions", 1)
	}
}

// fallBehind gives the job a batch of several transactions, which the few faults of a short run may not.
func (b *bank) fallBehind() {
	b.insist("pause", "pause", b.job.Name)
	b.awaitTransfers(6)
	b.insist("resume", "resume", b.job.Name)
	b.wait()
}

func (w *world) requireParallelApply() {
	for _, reader := range w.cluster.Readers {
		w.readLog(reader)
	}
	for _, b := range w.banks {
		_, isSQL := b.job.Sink.(*site)
		if _, used := w.parallel.Load(strings.TrimSuffix(b.job.Name, "-reverse")); isSQL && !used {
			w.t.Fatalf("%s never wrote through several sink sessions", b.job.Name)
		}
	}
}
