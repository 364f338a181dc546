package mysqlsink

import (
	"context"
	"fmt"
	"math"
	"strconv"

	protocol "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

const (
	// reservedPrefix starts the names of Baton's own tables, columns and indexes.
	reservedPrefix = mysqlconn.ReservedPrefix
	// droppedGeneration is one that no claim can pass.
	droppedGeneration = uint64(math.MaxUint64)
)

// ledgerTables keeps the state apart from the position, because the server logs a whole row each time
// that a part of it changes. The last two are made last, so that their presence vouches for the others.
var ledgerTables = []string{
	`CREATE TABLE IF NOT EXISTS _baton_tables (
		name varbinary(256) NOT NULL PRIMARY KEY, spelling varbinary(256) NOT NULL, job char(36) NOT NULL, made boolean NOT NULL
	) ENGINE = InnoDB CHARACTER SET ascii`,
	`CREATE TABLE IF NOT EXISTS _baton_state (
		job char(36) NOT NULL, unit int unsigned NOT NULL, state longblob NOT NULL, PRIMARY KEY (job, unit)
	) ENGINE = InnoDB CHARACTER SET ascii`,
	`CREATE TABLE IF NOT EXISTS _baton_ledger (
		job char(36) NOT NULL, unit int unsigned NOT NULL, format int NOT NULL, generation bigint unsigned NOT NULL,
		position longtext CHARACTER SET utf8mb4 NOT NULL, PRIMARY KEY (job, unit)
	) ENGINE = InnoDB CHARACTER SET ascii`,
	`CREATE TABLE IF NOT EXISTS _baton_definitions (
		job char(36) NOT NULL, unit int unsigned NOT NULL, version int unsigned NOT NULL, definition longblob NOT NULL,
		PRIMARY KEY (job, unit, version)
	) ENGINE = InnoDB CHARACTER SET ascii`,
}

func (s *session) jobRows() string { return fmt.Sprintf("job = '%s'", s.id.Job) }

func (s *session) unitRow() string { return fmt.Sprintf("%s AND unit = %d", s.jobRows(), s.id.Unit) }

// openLedger makes the ledger's tables if one is missing, and refuses a job whose records it cannot read.
func (s *session) openLedger(ctx context.Context) error {
	row, err := s.QueryRow(ctx, fmt.Sprintf(`SELECT MAX(format), (SELECT 1 FROM _baton_definitions WHERE FALSE)
		FROM _baton_ledger WHERE %s AND unit IN (0, %d)`, s.jobRows(), s.id.Unit))
	if mysqlconn.Code(err) == protocol.ER_NO_SUCH_TABLE {
		return s.Run(ctx, ledgerTables...)
	} else if err != nil {
		return err
	}
	return ledger.CheckFormat(number(row[0]))
}

// number reads an integer from the catalog or the ledger. NULL is zero.
func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

func (s *session) claim(ctx context.Context) (ledger.Entry, error) {
	if err := s.openLedger(ctx); err != nil {
		return ledger.Entry{}, err
	}
	// A predecessor may lock the row at any time until the generation is raised. So wait only
	// briefly for the lock, and evict both before and after.
	err := s.Run(ctx, "SET innodb_lock_wait_timeout = 1")
	for raised := false; err == nil; {
		if err = s.Config().EvictOver(ctx, s.Conn, s.id.Predecessors()); err != nil || raised {
			break
		}
		err = s.raiseGeneration(ctx)
		raised = err == nil
		if code := mysqlconn.Code(err); code == protocol.ER_LOCK_WAIT_TIMEOUT || code == protocol.ER_LOCK_DEADLOCK {
			err = nil
		}
	}
	if err != nil {
		return ledger.Entry{}, err
	}
	entries, err := s.readEntries(ctx, s.unitRow())
	if err != nil {
		return ledger.Entry{}, err
	}
	if len(entries) == 0 { // dropped just now
		return ledger.Entry{}, task.ErrFenced
	}
	definitions, err := s.Query(ctx, "SELECT version, definition FROM _baton_definitions WHERE "+s.unitRow())
	if err != nil {
		return ledger.Entry{}, err
	}
	entries[0].Definitions = map[ledger.Version][]byte{}
	for _, row := range definitions {
		entries[0].Definitions[ledger.Version(number(row[0]))] = []byte(row[1])
	}
	return entries[0], s.Run(ctx, fmt.Sprint("SET innodb_lock_wait_timeout = ", rowLockWait))
}

func (s *session) raiseGeneration(ctx context.Context) error {
	if s.id.Unit == task.Stream {
		if err := s.Run(ctx, s.addUnit(task.Stream)); err != nil {
			return err
		}
	}
	return s.updateLedger(ctx, fmt.Sprint("generation = ", s.id.Generation), "<")
}

// updateLedger changes the unit's row if its generation compares so with the task's.
func (s *session) updateLedger(ctx context.Context, assignment, comparison string) error {
	result, err := s.Exec(ctx, fmt.Sprintf("UPDATE _baton_ledger SET %s WHERE %s AND generation %s %d", assignment, s.unitRow(), comparison, s.id.Generation))
	if err == nil && result.Affected == 0 {
		return task.ErrFenced
	}
	return err
}

// fence fails unless the task owns its unit. In a transaction, it then does so until the end.
func (s *session) fence(ctx context.Context) error {
	return s.updateLedger(ctx, "generation = generation", "=")
}

func (s *session) addUnit(unit task.Unit) string {
	return fmt.Sprintf("INSERT INTO _baton_ledger (job, unit, format, generation, position) VALUES ('%s', %d, %d, 0, '') ON DUPLICATE KEY UPDATE unit = unit",
		s.id.Job, unit, ledger.Format)
}

func (s *session) storePosition(ctx context.Context, position offsets.Position) error {
	return s.updateLedger(ctx, "position = "+mysqlconn.Literal(offsets.Encode(position)), "=")
}

// storeState stores what an entry has beside its position, in the open transaction.
func (s *session) storeState(ctx context.Context, unit task.Unit, entry ledger.Entry) error {
	var statements []string
	if entry.State != nil {
		statements = append(statements, fmt.Sprintf("REPLACE INTO _baton_state (job, unit, state) VALUES ('%s', %d, %s)", s.id.Job, unit, appendBinary(nil, entry.State)))
	}
	for version, definition := range entry.Definitions {
		if definition == nil {
			statements = append(statements, fmt.Sprintf("DELETE FROM _baton_definitions WHERE %s AND unit = %d AND version = %d", s.jobRows(), unit, version))
		} else {
			statements = append(statements, fmt.Sprintf("REPLACE INTO _baton_definitions VALUES ('%s', %d, %d, %s)", s.id.Job, unit, version, appendBinary(nil, definition)))
		}
	}
	return s.Run(ctx, statements...)
}

func (s *session) readEntries(ctx context.Context, condition string) ([]ledger.Entry, error) {
	texts, err := s.Query(ctx, `SELECT unit, format, position, state, state IS NULL
		FROM _baton_ledger LEFT JOIN _baton_state USING (job, unit) WHERE `+condition+" ORDER BY unit")
	if err != nil {
		return nil, err
	}
	rows := make([]ledger.Row, len(texts))
	for i, text := range texts {
		rows[i] = ledger.Row{Unit: task.Unit(number(text[0])), Format: number(text[1]), Position: text[2]}
		if text[4] == "0" {
			rows[i].State = []byte(text[3])
		}
	}
	return ledger.Entries(rows...)
}

// retire leaves nothing of the job but a stream entry that cannot be claimed.
func (s *session) retire(ctx context.Context) error {
	if err := s.openLedger(ctx); err != nil {
		return err
	}
	err := s.Run(ctx, s.addUnit(task.Stream), fmt.Sprintf("UPDATE _baton_ledger SET generation = %d WHERE %s", droppedGeneration, s.unitRow()))
	if err != nil {
		return err
	}
	if err := s.discardAll(ctx); err != nil {
		return err
	}
	return s.Run(ctx, "BEGIN",
		"DELETE FROM _baton_ledger WHERE unit > 0 AND "+s.jobRows(),
		"DELETE FROM _baton_state WHERE "+s.jobRows(),
		"DELETE FROM _baton_definitions WHERE "+s.jobRows(),
		"DELETE FROM _baton_tables WHERE "+s.jobRows(),
		"COMMIT")
}
