package chaos

import (
	"fmt"
	"strings"
	"time"

	"github.com/baton-cdc/baton/test/histories"
	"github.com/baton-cdc/baton/test/rig"
)

// An errand is what an operator or the application does during a storm, so that faults hit more than a stream.
// The faults may make it fail.
type errand struct {
	run func()
	// finish, if set, runs after the storm.
	finish func()
	// startsTasks has the errand run first, and the storm break when a task of its copy or repair begins.
	startsTasks bool
	excuses
}

// try runs a baton command, and counts it under a name.
func (b *bank) try(name string, args ...string) rig.Result {
	b.t.Logf("baton %s", strings.Join(args, " "))
	result := b.job.Try(args...)
	b.t.Logf("baton %s: %.1500v", args[0], result)
	if result.Code != 0 {
		name += ", which did not succeed"
	}
	b.report.count(operations, name, 1)
	return result
}

// attempt gives a command a few chances, since the coordinator is often down.
func (b *bank) attempt(name string, args ...string) {
	for range 4 {
		if b.try(name, args...).Code == 0 {
			return
		}
		time.Sleep(500 * time.Millisecond)
	}
}

// insist repeats a command until it succeeds, as it must once the faults are over.
func (b *bank) insist(name string, args ...string) {
	rig.Eventually(b.t, func() error {
		result := b.try(name, args...)
		if result.Code == 0 {
			return nil
		}
		if status := b.job.Status(); status.State == "failed" {
			b.wait()
		}
		return fmt.Errorf("baton %s: %v", args[0], result)
	})
}

func (b *bank) reschedule() errand {
	return errand{run: func() { b.attempt("reschedule", "reschedule", b.job.Name) }}
}

func (b *bank) pauseAndResume() errand {
	var resumed bool
	return errand{
		run: func() {
			b.try("pause", "pause", b.job.Name)
			resumed = b.try("resume", "resume", b.job.Name).Code == 0
		},
		finish: func() {
			if !resumed {
				b.insist("resume", "resume", b.job.Name)
			}
		},
	}
}

func (b *bank) resyncTable() errand {
	table := []string{"accounts", "journal"}[b.random.IntN(2)]
	return errand{excuses: excuses{copies: true}, startsTasks: true, run: func() { b.attempt("resync of a table", "resync", b.job.Name, table) }}
}

func (b *bank) resyncJob() errand {
	return errand{excuses: excuses{copies: true}, startsTasks: true, run: func() { b.attempt("resync of a job", "resync", b.job.Name) }}
}

// spoil has the sink lack a row. A SQL sink also gets a changed row, and a surplus one in each table.
func (b *bank) spoil() {
	q, id := b.qualifier(), accounts+1+int(b.seed+uint64(b.entries))%(dormant-1)
	b.job.Sink.Exec(b.t, fmt.Sprintf("DELETE FROM %saccounts WHERE id = %d", q, id))
	if _, isSQL := b.job.Sink.(*site); isSQL {
		b.job.Sink.Exec(b.t, fmt.Sprintf(`UPDATE %saccounts SET seat = %d WHERE id = %[2]d + 1;
			INSERT INTO %[1]saccounts VALUES (%[3]d, 0, 0, %[3]d, 0); INSERT INTO %[1]sjournal VALUES (0, 0)`, q, id, id+dormant))
	}
}

// repair asks again only if the first command did not get to its end, since a second repair would hide what the first did wrong.
func (b *bank) repair() errand {
	b.spoil()
	args := []string{"verify", b.job.Name, "--repair", "--patience", "2s"}
	var result rig.Result
	return errand{
		excuses:     excuses{copies: true},
		startsTasks: true,
		run: func() {
			for range 2 {
				if result = b.try("repair in a storm", args...); result.Stdout != "" {
					return
				}
				time.Sleep(500 * time.Millisecond)
			}
		},
		finish: func() {
			switch {
			case b.excused().rewinds: // the sink may have lost the repair
			case result.Code == 1:
				b.t.Fatalf("the sink of %s is different after a repair: %v", b.job.Name, result)
			case strings.Contains(result.Stdout, "repaired:"):
				return
			}
			b.wait()
			b.counter.Lock()
			defer b.counter.Unlock()
			b.insist("repair after a storm", args...)
		},
	}
}

// addSchemaChanges has an application run generated DDL beside the bank.
func (b *bank) addSchemaChanges() {
	source := b.job.Source.(*site).host
	b.job.Grant()
	app := histories.NewApplication(b.t, string(source.engine), b.job, b.seed)
	b.job.Options += app.Options
	change := func() {
		source.Lock() // the generator cannot tell a refusal from a server that is down
		defer source.Unlock()
		app.Change()
		b.report.count(operations, "round of a DDL history", 1)
	}
	change()
	for n := range 3 {
		// One change can leave any table unproven.
		b.routine = append(b.routine, func() errand { return errand{excuses: excuses{copies: true}, startsTasks: n == 0, run: change} })
	}
	b.oracles = append(b.oracles, oracle{"comparisons of DDL histories", app.Compare, app.Tamper})
}
