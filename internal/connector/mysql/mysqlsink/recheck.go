package mysqlsink

import (
	"context"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
)

// What preflight found can stop being true. So each transaction checks its tables again, before it
// writes to them and under a lock that keeps DDL off them until it ends.

// openTarget checks a table of the sink. It returns nil if the table is gone.
func (w *writer) openTarget(ctx context.Context, findings *fault.Findings, table change.Table) (*target, error) {
	found, err := w.describe(ctx, table.Name.Name)
	if err != nil {
		return nil, err
	}
	if found == nil {
		findings.Problem(fault.ResyncTable(fault.Sink, table.Name), "sink table %s is gone", table.Name.Name)
		return nil, nil
	}
	found.check(findings, &table)
	return newTarget(table, found, w.Version()), nil
}

// lockTables checks the tables that a batch writes, unless the transaction has already done so.
func (w *writer) lockTables(ctx context.Context, batch *change.Batch) error {
	var tables []int
	add := func(table int) {
		if !w.locked[table] {
			w.locked[table], tables = true, append(tables, table)
		}
	}
	for _, delta := range batch.Deltas {
		add(delta.Table)
	}
	if len(batch.Cascades) > 0 {
		for i, t := range w.targets {
			if len(t.source.References) > 0 {
				add(i)
			}
		}
	}
	return w.recheck(ctx, tables, true)
}

// recheckAll is for the server, and for tables that no transaction writes.
func (w *writer) recheckAll(ctx context.Context) error {
	var findings fault.Findings
	if err := w.checkSession(ctx, &findings); err != nil {
		return err
	}
	if err := findings.Err(); err != nil {
		return err
	}
	tables := make([]int, len(w.targets))
	for i := range tables {
		tables[i] = i
	}
	return w.recheck(ctx, tables, false)
}

// recheck opens a target again if it has been altered, or has got a trigger.
func (w *writer) recheck(ctx context.Context, tables []int, lock bool) error {
	outdated, err := w.findOutdated(ctx, tables, lock)
	if err != nil {
		return err
	}
	for _, table := range outdated {
		var findings fault.Findings
		t, err := w.openTarget(ctx, &findings, w.targets[table].source)
		if err != nil {
			return err
		}
		if err := findings.Err(); err != nil {
			return err
		}
		w.targets[table] = t
	}
	return nil
}

// findOutdated sends all its statements together, since each transaction has to wait for them.
func (w *writer) findOutdated(ctx context.Context, tables []int, lock bool) (outdated []int, err error) {
	if len(tables) == 0 {
		return nil, nil
	}
	var locks, shows, names []string
	for _, table := range tables {
		t := w.targets[table]
		locks = append(locks, "(SELECT 1 FROM "+t.name+" LIMIT 0 FOR UPDATE)")
		shows = append(shows, "SHOW CREATE TABLE "+t.name)
		names = append(names, mysqlconn.Literal(t.found.name))
	}
	var locking []string
	if lock {
		locking = []string{strings.Join(locks, " UNION ALL ")}
	}
	answers, err := w.QueryAll(ctx, slices.Concat(locking, shows, w.triggerQueries(names)))
	if err != nil {
		return nil, err
	}
	firstShow, firstTrigger := len(locking), len(locking)+len(shows)
	var triggered []string
	for i, answer := range answers {
		// If the server refuses a table, the full check or the write will say why.
		if answer.Err != nil && (i >= firstTrigger || !fault.NeedsPerson(answer.Err)) {
			return nil, answer.Err
		}
		if i >= firstTrigger {
			triggered = append(triggered, slices.Concat(answer.Rows...)...)
		}
	}
	for i, table := range tables {
		t, shown := w.targets[table], answers[firstShow+i].Rows
		altered := len(shown) == 0 || withoutNextNumber(shown[0][1]) != t.found.createText
		if altered || slices.ContainsFunc(triggered, func(name string) bool { return strings.EqualFold(name, t.found.name) }) {
			outdated = append(outdated, table)
		}
	}
	return outdated, nil
}

// triggerQueries list those of the tables, given as literals, that have a trigger.
func (s *session) triggerQueries(names []string) []string {
	const query = "SELECT EVENT_OBJECT_TABLE" + usersTriggers
	if !s.Version().MariaDB {
		return []string{query + " IN (" + strings.Join(names, ", ") + ")"}
	}
	// MariaDB goes through all of the database's tables unless it is given a single name.
	queries := make([]string, len(names))
	for i, name := range names {
		queries[i] = query + " = " + name
	}
	return queries
}

// checkSession repeats the checks of the server whose failure no write would show.
func (s *session) checkSession(ctx context.Context, findings *fault.Findings) error {
	if err := s.checkServer(ctx, findings); err != nil {
		return err
	}
	return s.checkPrivileges(ctx, findings, "TRIGGER")
}
