package cutover

import (
	"fmt"
	"testing"
)

// world is the two databases, as far as the stages change them.
type world struct {
	record               Record
	source, sink         Mode
	drained, sinkWritten bool
	failures             int
}

// work returns the world after the work of its stage. A kill can come before that work or after it.
func (w world) work() (world, Outcome) {
	var outcome Outcome
	switch w.record.Stage {
	case Stopping:
		w.source = Refuse
	case Draining:
		w.drained = w.source == Refuse
	case Trying:
		if w.record.Switches {
			w.sink = Note
		}
	case Opening:
		w.sink = Allow
	case Retracting:
		if outcome.Written = w.sinkWritten; !outcome.Written {
			w.sink = Refuse
		}
	case Reopening:
		w.source, w.drained = Allow, false
	}
	return w, outcome
}

func (w world) violation() string {
	switch stage := w.record.Stage; {
	case w.source != Refuse && w.sink != Refuse:
		return "both sides take writes"
	case w.sink != Refuse && (!w.drained || !w.record.HoldsJob()):
		return "the sink takes writes while it lacks some, or while the job may run"
	case stage == Undone && (w.source != Allow || w.sinkWritten || w.record.Cause == "" || w.record.HoldsJob()):
		return "the undo has lost a write, or has left the source or the job stopped"
	case stage == Done && w.sink != Allow:
		return "the sink refuses writes after the cutover"
	default:
		return ""
	}
}

func TestEveryFailureEndsWithOnePrimary(t *testing.T) {
	const mostFailures = 3
	stages := map[Stage]bool{}
	var explore func(w world, path string)
	explore = func(w world, path string) {
		path = fmt.Sprint(path, " ", w.record.Stage)
		stages[w.record.Stage] = true
		if violation := w.violation(); violation != "" {
			t.Fatalf("%s, after%s", violation, path)
		}
		if w.sink != Refuse && !w.sinkWritten {
			written := w
			written.sinkWritten = true
			explore(written, path+" (write)")
		}
		if w.record.Over() {
			return
		}
		worked, outcome := w.work()
		for _, failed := range []world{w, worked} {
			if failed.failures++; failed.failures <= mostFailures {
				failed.record = failed.record.Next(Outcome{Failure: "killed"})
				explore(failed, path+" (killed)")
			}
		}
		worked.record = worked.record.Next(outcome)
		explore(worked, path)
	}
	for _, switches := range []bool{false, true} {
		explore(world{record: Record{Stage: Preparing, Switches: switches}, source: Allow, sink: Refuse}, "")
	}
	for stage := range activities {
		if !stages[stage] {
			t.Errorf("no history reaches the stage %s", stage)
		}
	}
}

func TestOnlyTheCommandsSuccessCountsAsSwitched(t *testing.T) {
	switching := Record{Stage: Switching, Switches: true}
	if next := switching.Next(Outcome{}); !next.Switched {
		t.Errorf("after success: %+v", next)
	}
	overruled := switching.Next(Outcome{Failure: "exit status 1"}).Next(Outcome{Written: true})
	if overruled.Stage != Opening || overruled.Switched || overruled.Cause != "exit status 1" {
		t.Errorf("after a failure and a write to the sink: %+v", overruled)
	}
}
