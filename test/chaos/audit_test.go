package chaos

import (
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// books is one query, and so one snapshot, of the bank's tables under a qualifier. It leaves out the rows that spoil touches.
func books(qualifier string) string {
	return fmt.Sprintf(`SELECT count(*), sum(balance), sum(seat), sum(payments), (SELECT sum(n) FROM %[1]stellers), min(entries), min(wrong)
		FROM %[1]saccounts, (
			SELECT coalesce(sum(entries), 0) AS entries, coalesce(sum(wrong), 0) AS wrong FROM (
				SELECT count(*) AS entries, CASE WHEN count(*) = max(n) AND 2 * sum(n) = max(n) * (max(n) + 1) THEN 0 ELSE 1 END AS wrong
				FROM %[1]sjournal WHERE teller > 0 GROUP BY teller) each_teller) all_tellers
		WHERE id <= %d`, qualifier, accounts)
}

// audit returns the journal's length, and an error unless the books are as a whole number of transfers leaves them.
func audit(rows servers.Rows, allowed excuses) (entries int, err error) {
	var row [7]int
	for i := range row {
		if row[i], err = strconv.Atoi(rows[0][i]); err != nil {
			return 0, fmt.Errorf("a table is empty: %v", rows)
		}
	}
	count, money, seats, payments, numbers, entries, wrong := row[0], row[1], row[2], row[3], row[4], row[5], row[6]
	if count != accounts || money != accounts*deposit {
		err = fmt.Errorf("%d accounts hold %d, but %d should hold %d", count, money, accounts, accounts*deposit)
	}
	if want := accounts * (accounts + 1) / 2; seats != want {
		err = errors.Join(err, fmt.Errorf("the seats add up to %d, not %d", seats, want))
	}
	if wrong != 0 {
		err = errors.Join(err, fmt.Errorf("the journals of %d tellers have a gap or a repeat", wrong))
	}
	if !allowed.copies && (payments != entries || numbers != entries) {
		err = errors.Join(err, fmt.Errorf("the tables disagree: the accounts show %d transfers, the tellers %d and the journal %d", payments, numbers, entries))
	}
	return entries, err
}

func requireAtLeast(entries, before int) error {
	if entries < before {
		return fmt.Errorf("the journal has %d transfers, after it had %d", entries, before)
	}
	return nil
}

// qualifier is what a SQL sink puts before the names of the bank's tables.
func (b *bank) qualifier() string {
	source := b.job.Source.(*site)
	if sink, ok := b.job.Sink.(*site); ok && sink.host.engine == servers.PostgreSQL {
		return source.schema() + "."
	}
	return ""
}

// watch audits a SQL database again and again, as the application's queries would see it.
func (b *bank) watch(db *site) {
	query, seen := books(b.qualifier()), 0
	var last excuses
	b.repeat([]rig.Database{db}, func(conn servers.Conn) error {
		allowed := b.excuses.Load()
		if allowed == nil {
			return nil
		}
		if allowed.rewinds || last.rewinds {
			seen = 0
		}
		last = *allowed
		rows, err := conn.Query(b.open, query)
		if err != nil || b.excuses.Load() != allowed {
			return err
		}
		entries, err := audit(rows, *allowed)
		if err = errors.Join(err, requireAtLeast(entries, seen)); err != nil {
			b.t.Fatalf("a query at the %s of %s: %v", db.host.name, db.name, err)
		}
		if seen > 0 && entries > seen {
			b.report.count(checks, "audits of a SQL sink under load that saw new transfers", 1)
		}
		seen = entries
		return nil
	})
}

// requireEquality compares all rows with none of Baton's code.
func (b *bank) requireEquality(tamper func()) {
	b.oracles = append(b.oracles, oracle{"comparisons of all rows", func() error { return rig.Compare(b.t, b.job.Source, b.job.Sink) }, tamper})
}

// sqlBank opens a bank whose sink has transactions.
func (w *world) sqlBank(source, sink *site) *bank {
	b := w.openBank(source, sink, false)
	b.errands = append(b.errands, b.repair, b.repair)
	b.watch(sink)
	b.requireEquality(b.spoil)
	b.oracles = append(b.oracles, oracle{"audits of a SQL sink at rest", func() error {
		_, err := audit(b.job.Sink.Exec(w.t, books(b.qualifier())), excuses{})
		return err
	}, func() {
		b.job.Sink.Exec(w.t, "INSERT INTO "+b.qualifier()+"journal VALUES (1, 1)")
	}})
	return b
}

func TestAuditObjectsToEachKindOfDamage(t *testing.T) {
	sound := []int{accounts, accounts * deposit, accounts * (accounts + 1) / 2, 7, 7, 7, 0}
	for damaged := -1; damaged < len(sound); damaged++ {
		var row []string
		for i, n := range sound {
			if i == damaged {
				n++
			}
			row = append(row, strconv.Itoa(n))
		}
		if _, err := audit(servers.Rows{row}, excuses{}); (err == nil) != (damaged < 0) {
			t.Errorf("the audit of %v says: %v", row, err)
		}
	}
}
