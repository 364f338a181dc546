package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

const (
	accounts    = 1000
	hotAccounts = 8
	// dormant accounts come after the others. No teller or audit looks at them, so they can be spoiled in the sink.
	dormant = 50
	tellers = 2
	deposit = 1000

	// A session works so many times in a burst, and otherwise once in a while.
	burst      = 2
	burstPause = 10 * time.Millisecond
	idlePause  = 500 * time.Millisecond
)

// bank is a job whose source moves money between accounts. Each teller numbers its transfers in a
// journal, where a lost one leaves a gap and a repeated one stays. Each update of an account raises its version.
type bank struct {
	*world
	job *rig.Job

	// errands holds the kinds of which one is drawn for each round, and routine those that every round has.
	errands, routine []func() errand
	// oracles are asked after each round, when the source is quiet and the job has caught up.
	oracles []oracle
	excuses atomic.Pointer[excuses] // nil until the first copy is done
	// stopsExcused counts the times that the job stopped as the docs say it must.
	stopsExcused int
	// sinkRefusesWrites is set if the sink is an old primary.
	sinkRefusesWrites bool

	stop    context.CancelFunc
	open    context.Context
	working sync.WaitGroup
	// counter is shared by the tellers, and taken alone to keep the source quiet.
	counter sync.RWMutex
	// acknowledged is how many transfers the application knows to have committed.
	acknowledged atomic.Int64
	entries      int // in the source's journal after the last round
}

// An oracle checks a sink. At the end it has to object to what tamper does, which shows that it can fail.
type oracle struct {
	name   string
	check  func() error
	tamper func()
}

// openBank makes the tables and starts the tellers. The journal gets a key only if the sink needs one.
func (w *world) openBank(source *site, sink rig.Database, journalKey bool) *bank {
	key := ""
	if journalKey {
		key = ", PRIMARY KEY (teller, n)"
	}
	source.Exec(w.t, `CREATE TABLE accounts(id int PRIMARY KEY, balance bigint NOT NULL, payments int NOT NULL, seat int NOT NULL, version int NOT NULL);
		CREATE INDEX by_balance ON accounts(balance);
		CREATE UNIQUE INDEX by_seat ON accounts(seat);
		CREATE TABLE tellers(id int PRIMARY KEY, n bigint NOT NULL);
		CREATE TABLE journal(teller int NOT NULL, n bigint NOT NULL`+key+`);
		INSERT INTO accounts VALUES `+numbered(accounts+dormant, fmt.Sprintf("(%%d, %d, 0, %%[1]d, 0)", deposit))+`;
		INSERT INTO tellers VALUES `+numbered(tellers, "(%d, 0)"))
	if source.host.engine == servers.PostgreSQL {
		source.Exec(w.t, "ALTER TABLE journal REPLICA IDENTITY FULL; ANALYZE accounts")
	}

	b := &bank{world: w, job: rig.NewJob(w.t, source, sink)}
	b.job.Options = "task_timeout: 3s\nsetup_timeout: 3s\n"
	b.errands = []func() errand{b.reschedule, b.reschedule, b.pauseAndResume, b.resyncTable, b.resyncTable}
	b.oracles = []oracle{{"audits of a source", b.auditSource, func() { b.acknowledged.Add(1) }}}
	b.open, b.stop = context.WithCancel(w.t.Context())
	w.t.Cleanup(b.working.Wait)
	w.banks = append(w.banks, b)
	return b
}

func numbered(count int, format string) string {
	rows := make([]string, count)
	for i := range rows {
		rows[i] = fmt.Sprintf(format, i+1)
	}
	return strings.Join(rows, ", ")
}

// startTellers has each teller write to the first database that lets it.
func (b *bank) startTellers(databases ...rig.Database) {
	for teller := 1; teller <= tellers; teller++ {
		random := rand.New(rand.NewPCG(b.seed, uint64(teller)))
		b.repeat(databases, func(conn servers.Conn) error {
			b.counter.RLock()
			defer b.counter.RUnlock()
			_, err := conn.Query(b.t.Context(), transfer(random, teller))
			if err == nil {
				b.acknowledged.Add(1)
			}
			return err
		})
	}
}

// transfer sometimes also flips the sign of an account's key, has two accounts trade their unique seats, or touches many rows.
func transfer(random *rand.Rand, teller int) string {
	choose := func() int { return 1 + random.IntN([]int{hotAccounts, accounts, accounts}[random.IntN(3)]) }
	const update = "UPDATE accounts SET version = version + 1, "
	from, to, amount, extra := choose(), choose(), 1+random.IntN(100), ""
	switch n := random.IntN(100); {
	case n < 10:
		extra = fmt.Sprintf(update+"id = -id WHERE id IN (%d, -%[1]d);", from)
	case n < 30 && from != to:
		extra = fmt.Sprintf(update+"seat = -%d WHERE seat = %[1]d;"+update+"seat = %[1]d WHERE seat = %d;"+update+"seat = %[2]d WHERE seat = -%[1]d;", from, to)
	case n == 99:
		extra = fmt.Sprintf(update+"seat = seat WHERE id BETWEEN %d AND %d;", to, min(to+100, accounts))
	}
	return fmt.Sprintf(`BEGIN;
		`+update+`balance = balance - %[3]d, payments = payments + 1 WHERE id IN (%[1]d, -%[1]d);
		UPDATE tellers SET n = n + 1 WHERE id = %[4]d;
		INSERT INTO journal SELECT id, n FROM tellers WHERE id = %[4]d; %[5]s
		`+update+`balance = balance + %[3]d WHERE id IN (%[2]d, -%[2]d);
		COMMIT`, from, to, amount, teller, extra)
}

// repeat rides out restarts, deadlocks and refusals by connecting again, to each database in turn.
// requireRecovery notices if nothing succeeds.
func (b *bank) repeat(databases []rig.Database, do func(servers.Conn) error) {
	rush, left := make(chan struct{}, 1), 0
	b.sessions = append(b.sessions, rush)
	pause := func() {
		if left > 0 {
			left--
			time.Sleep(burstPause)
			return
		}
		select {
		case <-rush:
			left = burst - 1
		case <-time.After(idlePause):
		}
	}
	b.working.Go(func() {
		for turn := 0; b.open.Err() == nil; turn++ {
			if conn, err := databases[turn%len(databases)].Dial(b.open); err == nil {
				for b.open.Err() == nil && do(conn) == nil {
					pause()
				}
				conn.Close()
			}
			pause()
		}
	})
}

// planRound draws the round's errands, and tells the audits what to allow for.
func (b *bank) planRound(storm []fault) []errand {
	errands := []errand{b.errands[b.random.IntN(len(b.errands))]()}
	for _, plan := range b.routine {
		errands = append(errands, plan())
	}
	var all excuses
	for _, e := range errands {
		all = all.and(e.excuses)
	}
	for _, f := range storm {
		all = all.and(f.excuses)
	}
	b.excuses.Store(&all)
	return errands
}

func (b *bank) excused() excuses {
	if e := b.excuses.Load(); e != nil {
		return *e
	}
	return excuses{}
}

// requireRecovery requires new transfers, that the job catches up while they go on, and that the sink is then exact.
// That is checked in every round, since a later copy would hide a difference.
func (b *bank) requireRecovery() {
	b.awaitTransfers(1)
	b.wait()

	b.counter.Lock()
	defer b.counter.Unlock()
	b.requireExact()
	b.excuses.Store(&excuses{})
}

func (b *bank) awaitTransfers(count int64) {
	goal := b.acknowledged.Load() + count
	rig.Eventually(b.t, func() error {
		if b.acknowledged.Load() < goal {
			b.rush()
			return fmt.Errorf("the source of %s takes no transfers", b.job.Name)
		}
		return nil
	})
}

// requireExact needs a quiet source.
func (b *bank) requireExact() {
	b.wait()
	for _, o := range b.oracles {
		if err := o.check(); err != nil {
			b.t.Fatalf("%s, %s: %v", b.job.Name, o.name, err)
		}
		b.report.count(checks, o.name, 1)
	}
}

// auditSource requires every transfer that was acknowledged, unless a server has lost commits.
func (b *bank) auditSource() error {
	entries, err := audit(b.job.Source.Exec(b.t, books("")), excuses{})
	acknowledged := int(b.acknowledged.Swap(int64(entries)))
	b.report.count(checks, "transfers", entries-b.entries)
	b.entries = entries
	if err != nil || b.excused().rewinds {
		return err
	}
	return requireAtLeast(entries, acknowledged)
}

// wait rides out an election. It lets a job stop only where the docs say so, and then does what they say.
func (b *bank) wait() {
	rig.Eventually(b.t, func() error {
		result := b.job.Try("wait", b.job.Name, "--timeout", "20s")
		if result.Code == 0 {
			return nil
		}
		b.t.Logf("baton wait: %v", result)
		if status := b.job.Status(); status.State == "failed" {
			if e := b.excused(); !e.stops || rig.Mentions(status.Error, "baton resync") != nil {
				b.t.Fatalf("%s failed: %s", b.job.Name, status.Error)
			}
			b.t.Logf("%s stopped: %s", b.job.Name, status.Error)
			b.job.Try("resync", b.job.Name)
			b.stopsExcused++
			b.report.count(operations, "resync of a job that stopped after a server lost commits", 1)
		}
		return fmt.Errorf("baton wait: %v", result)
	})
}

// close ends the load and the job, and shows that each check can fail.
func (b *bank) close() {
	b.stop()
	b.working.Wait()
	b.requireExact()
	b.countTasks()
	if result := b.job.Try("verify", b.job.File()); result.Code != 0 {
		b.t.Fatalf("baton verify %s: %v", b.job.Name, result)
	}
	b.requireTamperingShows()
	b.job.Do("pause") // before a drop, which could hide what old tasks left
	b.job.AwaitNoSessions()
	b.job.Drop()
}

func (b *bank) requireTamperingShows() {
	oracles := b.oracles
	if b.sinkRefusesWrites {
		oracles = oracles[:1] // the source's
	}
	for _, o := range oracles {
		if o.tamper(); o.check() == nil {
			b.t.Fatalf("%s, %s: it missed the tampering", b.job.Name, o.name)
		}
	}
	if b.sinkRefusesWrites {
		return
	}
	if result := b.job.Try("verify", b.job.File()); result.Code != 1 {
		b.t.Fatalf("baton verify %s missed the tampering: %v", b.job.Name, result)
	}
}

// countTasks also finds a stop that an errand has undone.
func (b *bank) countTasks() {
	var failed []rig.Task
	for _, task := range b.job.Tasks() {
		if task.Outcome == "failed" {
			failed = append(failed, task)
		}
		if task.Path[len(task.Path)-1] == "stream" {
			b.report.count(owners, task.Outcome, 1)
		} else {
			b.report.count(copiers, task.Outcome, 1)
		}
	}
	for _, task := range failed {
		if b.stopsExcused == 0 || rig.Mentions(task.Reason, "baton resync") != nil {
			b.t.Fatalf("a task of %s failed: %+v", b.job.Name, task)
		}
	}
}
