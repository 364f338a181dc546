package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

const (
	accounts = 2000
	tellers  = 3
	deposit  = 1000
)

// bank is a job whose source moves money between accounts. Each teller numbers its transfers in a
// journal without a key, where a lost one leaves a gap and a repeated one stays.
type bank struct {
	engine servers.Engine
	job    *rig.Job

	stop    context.CancelFunc
	working sync.WaitGroup
	copied  atomic.Bool  // the first copy is done, so every read must be right
	reads   atomic.Int64 // of the sink, that were checked
	entries int          // in the source's journal after the last round
}

func openBank(t *testing.T, engine servers.Engine, job *rig.Job) *bank {
	job.Source.Exec(t, `CREATE TABLE accounts(id int PRIMARY KEY, balance bigint NOT NULL, visits int NOT NULL);
		CREATE INDEX by_balance ON accounts(balance);
		CREATE TABLE tellers(id int PRIMARY KEY, n bigint NOT NULL);
		CREATE TABLE journal(teller int NOT NULL, n bigint NOT NULL);
		INSERT INTO accounts VALUES `+numbered(accounts, fmt.Sprint(deposit, ", 0"))+`;
		INSERT INTO tellers VALUES `+numbered(tellers, "0"))
	if engine == servers.PostgreSQL {
		job.Source.Exec(t, "ALTER TABLE journal REPLICA IDENTITY FULL")
	}
	job.Grant()

	b := &bank{engine: engine, job: job}
	var open context.Context
	open, b.stop = context.WithCancel(t.Context())
	t.Cleanup(b.working.Wait)
	for teller := 1; teller <= tellers; teller++ {
		random := rand.New(rand.NewPCG(*seed, uint64(teller)))
		b.repeat(open, job.Source, 60*time.Millisecond, func(conn servers.Conn) error {
			_, err := conn.Query(t.Context(), transfer(random, teller)) // not open, so that no commit is in doubt at the end
			return err
		})
	}
	b.watch(open, t)
	return b
}

func numbered(count int, rest string) string {
	rows := make([]string, count)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%d, %s)", i+1, rest)
	}
	return strings.Join(rows, ", ")
}

// transfer sometimes also flips the sign of an account's key, or touches many rows.
func transfer(random *rand.Rand, teller int) string {
	from, to, amount, extra := 1+random.IntN(accounts), 1+random.IntN(accounts), 1+random.IntN(100), ""
	switch n := random.IntN(50); {
	case n < 5:
		extra = fmt.Sprintf("UPDATE accounts SET id = -id WHERE id IN (%d, -%[1]d);", from)
	case n == 5:
		extra = fmt.Sprintf("UPDATE accounts SET visits = visits + 1 WHERE id BETWEEN %d AND %d;", to, to+200)
	}
	return fmt.Sprintf(`BEGIN;
		UPDATE accounts SET balance = balance - %[3]d WHERE id IN (%[1]d, -%[1]d);
		UPDATE tellers SET n = n + 1 WHERE id = %[4]d;
		INSERT INTO journal SELECT id, n FROM tellers WHERE id = %[4]d; %[5]s
		UPDATE accounts SET balance = balance + %[3]d WHERE id IN (%[2]d, -%[2]d);
		COMMIT`, from, to, amount, teller, extra)
}

// repeat rides out restarts and deadlocks by connecting again. requireProgress notices if nothing succeeds.
func (b *bank) repeat(ctx context.Context, db rig.Database, pause time.Duration, do func(servers.Conn) error) {
	b.working.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(pause) {
			conn, err := db.Dial(ctx)
			if err != nil {
				continue
			}
			for ctx.Err() == nil && do(conn) == nil {
				time.Sleep(pause)
			}
			conn.Close()
		}
	})
}

// books gives the journal's length, and then what must never change.
const books = `SELECT (SELECT count(*) FROM journal), count(*), sum(balance),
	(SELECT count(*) FROM (SELECT teller FROM journal GROUP BY teller HAVING count(*) <> max(n) OR 2 * sum(n) <> max(n) * (max(n) + 1)) wrong)
	FROM accounts`

// audit returns the journal's length, and an error unless the books balance.
func audit(rows servers.Rows) (entries int, err error) {
	row := rows[0]
	if row[1] != strconv.Itoa(accounts) || row[2] != strconv.Itoa(accounts*deposit) {
		err = fmt.Errorf("%s accounts hold %s, but %d should hold %d", row[1], row[2], accounts, accounts*deposit)
	}
	if row[3] != "0" {
		err = errors.Join(err, fmt.Errorf("the journals of %s tellers have a gap or a repeat", row[3]))
	}
	entries, parseErr := strconv.Atoi(row[0])
	return entries, errors.Join(err, parseErr)
}

// watch audits the sink again and again.
func (b *bank) watch(ctx context.Context, t *testing.T) {
	seen := 0
	b.repeat(ctx, b.job.Sink, 150*time.Millisecond, func(conn servers.Conn) error {
		if !b.copied.Load() || t.Failed() {
			return nil
		}
		rows, err := conn.Query(ctx, books)
		if err != nil {
			return err
		}
		entries, err := audit(rows)
		if entries < seen {
			err = errors.Join(err, fmt.Errorf("the journal shrank from %d to %d", seen, entries))
		}
		if err != nil {
			t.Errorf("%s %s sink: %v", time.Now().Format("15:04:05.000"), b.engine, err)
		}
		seen = entries
		b.reads.Add(1)
		return nil
	})
}

func (b *bank) requireBalanced(t *testing.T, db rig.Database) int {
	t.Helper()
	entries, err := audit(db.Exec(t, books))
	if err != nil {
		t.Fatalf("%s at %s: %v", b.engine, db.Addr(), err)
	}
	return entries
}

// requireProgress requires new transfers, that `baton wait` brings them to the sink, and that the watcher still reads.
func (b *bank) requireProgress(t *testing.T) {
	t.Helper()
	before, reads := b.entries, b.reads.Load()
	rig.Eventually(t, func() error {
		if b.entries = b.requireBalanced(t, b.job.Source); b.entries == before {
			return fmt.Errorf("the %s source takes no transfers", b.engine)
		}
		return nil
	})
	b.wait(t)
	if got := b.requireBalanced(t, b.job.Sink); got < b.entries {
		t.Fatalf("baton wait returned when the %s sink had %d of %d transfers", b.engine, got, b.entries)
	}
	b.copied.Store(true)
	rig.Eventually(t, func() error {
		if b.reads.Load() == reads && !t.Failed() {
			return fmt.Errorf("the %s sink cannot be read", b.engine)
		}
		return nil
	})
}

// wait rides out an election, but not a failed job.
func (b *bank) wait(t *testing.T) {
	t.Helper()
	rig.Eventually(t, func() error {
		result := b.job.Try("wait", b.job.Name)
		if result.Code == 0 {
			return nil
		}
		if status := b.job.Status(); status.State == "failed" {
			t.Fatalf("the %s job failed: %s", b.engine, status.Error)
		}
		return fmt.Errorf("baton wait: %v", result)
	})
}

// close ends the load, and lets the sink catch up.
func (b *bank) close(t *testing.T) {
	b.stop()
	b.working.Wait()
	b.wait(t)
}

// report says how the job's tasks ended, and requires that the faults ended some.
func (b *bank) report(t *testing.T) {
	owners, copiers := tally{}, tally{}
	for _, task := range b.job.Tasks() {
		if task.Outcome == "failed" {
			t.Errorf("a task of the %s job failed: %+v", b.engine, task)
		}
		if task.Path[len(task.Path)-1] == "stream" {
			owners[task.Outcome]++
		} else {
			copiers[task.Outcome]++
		}
	}
	t.Logf("%s: %d transfers, %d sink reads checked, %d copy runs\n%d owners of the stream:%v\n%d tasks of copies:%v", b.engine,
		b.requireBalanced(t, b.job.Sink), b.reads.Load(), b.job.CopyRuns(), owners.total(), owners, copiers.total(), copiers)
	if owners.total() == owners["running"]+owners["released"] {
		t.Errorf("no fault ended an owner of the %s stream", b.engine)
	}
}

func (b *bank) verify() rig.Result { return b.job.Try("verify", b.job.File()) }

func (b *bank) requireVerified(t *testing.T) {
	if result := b.verify(); result.Code != 0 {
		t.Fatalf("baton verify of the %s job: %v", b.engine, result)
	}
	rig.Must(t, rig.Compare(t, b.job.Source, b.job.Sink))
}

// requireTamperingShows proves that each check can fail.
func (b *bank) requireTamperingShows(t *testing.T) {
	b.job.Sink.Exec(t, "UPDATE accounts SET balance = balance + 1 WHERE id IN (1, -1); INSERT INTO journal VALUES (1, 1)")
	_, err := audit(b.job.Sink.Exec(t, books))
	rig.Must(t, rig.Mentions(fmt.Sprint(err), "should hold", "repeat"))
	rig.Must(t, rig.Mentions(fmt.Sprint(rig.Compare(t, b.job.Source, b.job.Sink)), "accounts", "journal"))
	if result := b.verify(); result.Code != 1 {
		t.Fatalf("baton verify missed the tampering with the %s sink: %v", b.engine, result)
	}
}
