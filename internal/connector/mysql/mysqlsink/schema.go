package mysqlsink

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	protocol "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

// DDL commits by itself, outside the ledger's fence. It is still a single writer's: a successor's
// Claim ends this session, and waits for its statement, before it returns.

func (w *writer) Create(ctx context.Context, tables []change.Table) error {
	var findings fault.Findings
	surveys, err := w.survey(ctx, &findings, tables, true)
	if err != nil {
		return err
	}
	if err := findings.Err(); err != nil {
		return err
	}
	// Ownership comes first, so that after a crash a table made here is not taken for the user's.
	err = w.fenced(ctx, func() error {
		for i := range tables {
			if err := w.take(ctx, &tables[i], surveys[i].made); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i, table := range tables {
		if definition := surveys[i].definition; definition != "" {
			err := w.Run(ctx, "CREATE TABLE "+mysqlconn.Ident(table.Name.Name)+" "+definition)
			if mysqlconn.Code(err) == protocol.ER_TABLE_EXISTS_ERROR { // a job that shares it was quicker, so the next attempt finds it
				err = mysqlconn.Cause(err)
			}
			if err != nil {
				return fmt.Errorf("make table %s: %w", table.Name, err)
			}
		}
	}
	return nil
}

func (w *writer) Plan(ctx context.Context, entries []ledger.Entry) error {
	return w.fenced(ctx, func() error { return w.storeEntries(ctx, entries) })
}

// fenced runs a transaction that only the unit's owner can commit.
func (w *writer) fenced(ctx context.Context, body func() error) error {
	if err := w.begin(ctx); err != nil {
		return err
	}
	if err := w.fence(ctx); err != nil {
		return err
	}
	if err := body(); err != nil {
		return err
	}
	return w.commit(ctx)
}

func (w *writer) storeEntries(ctx context.Context, entries []ledger.Entry) (err error) {
	units := []string{"0"}
	for _, entry := range entries {
		units = append(units, fmt.Sprint(entry.Unit))
		if entry.Unit == task.Stream {
			err = w.storePosition(ctx, entry.Position)
		} else {
			err = w.Run(ctx, w.addUnit(entry.Unit))
		}
		if err != nil {
			return err
		}
		if err := w.storeState(ctx, entry.Unit, entry); err != nil {
			return err
		}
	}
	others := " WHERE " + w.jobRows() + " AND unit NOT IN (" + strings.Join(units, ", ") + ")"
	return w.Run(ctx, "DELETE FROM _baton_ledger"+others, "DELETE FROM _baton_state"+others, "DELETE FROM _baton_definitions"+others)
}

// AdvanceCounters has only the source's counters to apply: the server keeps its own past the values
// that it is given.
func (w *writer) AdvanceCounters(ctx context.Context, counters []change.Counter) error {
	// The call comes regularly, and before each answer to `baton wait`.
	if err := w.recheckAll(ctx); err != nil {
		return err
	}
	if len(counters) == 0 {
		return nil
	}
	rows, err := w.Query(ctx, "SELECT TABLE_NAME, AUTO_INCREMENT FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE()")
	if err != nil {
		return fmt.Errorf("read the counters: %w", err)
	}
	next := map[string]uint64{}
	for _, row := range rows {
		next[row[0]], _ = strconv.ParseUint(row[1], 10, 64)
	}
	var blocked error
	for _, counter := range counters {
		err := w.advanceCounter(ctx, counter, next)
		if errors.As(err, new(*sink.Blocked)) {
			blocked = err
		} else if err != nil {
			return fmt.Errorf("advance the counter of %s: %w", w.targets[counter.Table].source.Name, err)
		}
	}
	return blocked
}

func (w *writer) advanceCounter(ctx context.Context, counter change.Counter, next map[string]uint64) error {
	target := w.targets[counter.Table]
	if column := target.columns[counter.Column]; column.sinkColumn == nil || !column.counter || counter.Last < 1 {
		return nil
	}
	current, exact := next[target.found.name]
	if !exact {
		current = next[strings.ToLower(target.found.name)] // as lower_case_table_names keeps it
	}
	wanted := uint64(counter.Last) + 1
	if current >= wanted {
		return nil
	}
	return w.yielding(ctx, func() error {
		return w.Run(ctx, fmt.Sprintf("ALTER TABLE %s AUTO_INCREMENT = %d", target.name, wanted))
	})
}
