// Package mysqlcutover keeps an application from writing to a MySQL or MariaDB database.
//
// MySQL can make one database read-only, but then Baton cannot write to it either. The variable read_only
// would stop the server's other databases, and no administrator. So wherever the former will not do, a
// write block is a table that holds its mode, and row triggers that read it. They keep a shared lock on the
// mode, so that changing it waits for exactly the transactions that have written.
package mysqlcutover

import (
	"context"
	"fmt"
	"strings"
	"time"

	protocol "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/cutover"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
)

// readOnlyDatabase is the name of the block that is the database's READ ONLY option.
const readOnlyDatabase = "read-only database"

var events = []string{"INSERT", "UPDATE", "DELETE"}

type blocker struct {
	conn *mysqlconn.Conn
	end  fault.End
	// database is quoted.
	database string
	// ignoresCase is set if the server does so in the names of tables.
	ignoresCase bool
}

// Connect opens a cutover.Blocker.
func Connect(ctx context.Context, end fault.End, url job.URL, id task.ID) (cutover.Blocker, error) {
	database := mysqlconn.Database{URL: url, Setup: func(mysqlconn.Version) ([]string, error) {
		// The application queues behind a statement that waits for a lock, and a second is the shortest wait.
		return []string{"SET SESSION sql_mode = 'STRICT_ALL_TABLES', lock_wait_timeout = 1, innodb_lock_wait_timeout = 1, wait_timeout = 31536000"}, nil
	}}
	conn, err := database.Connect(ctx, id)
	if err != nil {
		return nil, err
	}
	row, err := conn.QueryRow(ctx, "SELECT @@lower_case_table_names")
	if err == nil {
		err = conn.Config().EvictOver(ctx, conn, id.Predecessors())
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &blocker{conn: conn, end: end, database: mysqlconn.Ident(url.Database()), ignoresCase: row[0] != "0"}, nil
}

// spell gives names that the server takes to be the same table the same spelling.
func (b *blocker) spell(table string) string {
	if b.ignoresCase {
		return strings.ToLower(table)
	}
	return table
}

func (b *blocker) Close() { b.conn.Close() }

func (b *blocker) explain(err error, step string) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s, %s: %w", b.end, step, err)
}

// writes names the table that has a row for each noted write. If triggers wrote to the block's own table,
// the server would make their lock on the mode exclusive.
func writes(block string) string { return block + "_writes" }

// mode is empty if there is no such block.
func (b *blocker) mode(ctx context.Context, block string) (cutover.Mode, error) {
	rows, err := b.conn.Query(ctx, "SELECT mode FROM "+block+" WHERE id = 1")
	if mysqlconn.Code(err) == protocol.ER_NO_SUCH_TABLE {
		return "", nil
	}
	if len(rows) == 0 {
		return "", err
	}
	return cutover.Mode(rows[0][0]), nil
}

func (b *blocker) setMode(block string, mode cutover.Mode) string {
	switch {
	case block != readOnlyDatabase:
		return fmt.Sprintf("UPDATE %s.%s SET mode = '%s' WHERE id = 1", b.database, block, mode)
	case mode == cutover.Refuse:
		return "ALTER SCHEMA " + b.database + " READ ONLY = 1"
	default:
		return "ALTER SCHEMA " + b.database + " READ ONLY = 0"
	}
}

// trigger is one of a block's.
type trigger struct{ block, table, event string }

func (b *blocker) triggers(ctx context.Context) (map[trigger]string, error) {
	rows, err := b.conn.Query(ctx, `SELECT TRIGGER_NAME, EVENT_OBJECT_TABLE, EVENT_MANIPULATION FROM information_schema.TRIGGERS
		WHERE EVENT_OBJECT_SCHEMA = DATABASE() AND INSTR(TRIGGER_NAME, '`+cutover.BlockPrefix+`') = 1`)
	names := map[trigger]string{}
	for _, row := range rows {
		block := row[0][:strings.LastIndexByte(row[0], '_')]
		names[trigger{block: block, table: b.spell(row[1]), event: row[2]}] = row[0]
	}
	return names, err
}

// lacking lists the triggers that a block needs for the scope, and does not have.
func (b *blocker) lacking(ctx context.Context, block string, scope cutover.Scope) (lacking []trigger, err error) {
	if block == readOnlyDatabase {
		return nil, nil
	}
	existing, err := b.triggers(ctx)
	for _, table := range scope.Tables {
		for _, event := range events {
			if t := (trigger{block: block, table: b.spell(table.Name), event: event}); existing[t] == "" {
				lacking = append(lacking, t)
			}
		}
	}
	return lacking, err
}

// definition gives the trigger a random name, since one made from its table's could outlast a rename.
func (t trigger) definition() string {
	name := uuid.New()
	return fmt.Sprintf(`CREATE TRIGGER %[1]s_%[2]x BEFORE %[3]s ON %[4]s FOR EACH ROW
		BEGIN
			DECLARE current_mode varbinary(8);
			IF %[5]s IS NULL THEN
				SELECT mode INTO current_mode FROM %[1]s WHERE id = 1 LOCK IN SHARE MODE;
				IF current_mode = '%[6]s' THEN SIGNAL SQLSTATE '25006' SET MYSQL_ERRNO = %[7]d, MESSAGE_TEXT = %[8]s; END IF;
				IF current_mode = '%[9]s' THEN INSERT INTO %[10]s VALUES (NULL); END IF;
			END IF;
		END`, t.block, name[:8], t.event, mysqlconn.Ident(t.table), mysqlconn.OwnSession,
		cutover.Refuse, protocol.ER_OPTION_PREVENTS_STATEMENT, mysqlconn.Literal(cutover.Refusal), cutover.Note, writes(t.block))
}

func (b *blocker) Install(ctx context.Context, block string, scope cutover.Scope, patience time.Duration) error {
	lacking, err := b.lacking(ctx, block, scope)
	if err == nil && len(lacking) > 0 {
		err = b.conn.Run(ctx,
			"CREATE TABLE IF NOT EXISTS "+writes(block)+" (id bigint AUTO_INCREMENT PRIMARY KEY) ENGINE = InnoDB",
			"CREATE TABLE IF NOT EXISTS "+block+" (id int PRIMARY KEY, mode varbinary(8) NOT NULL) ENGINE = InnoDB",
			fmt.Sprintf("INSERT INTO %s SELECT 1, '%s' FROM DUAL WHERE NOT EXISTS (SELECT 1 FROM %[1]s)", block, cutover.Allow))
	}
	for i := 0; i < len(lacking) && err == nil; i++ {
		err = b.alterTable(ctx, lacking[i].table, patience, lacking[i].definition())
	}
	return b.explain(err, "preparing to stop writes")
}

func timedOut(err error) bool {
	code := mysqlconn.Code(err)
	return code == protocol.ER_LOCK_WAIT_TIMEOUT || code == protocol.ER_LOCK_DEADLOCK
}

// alterTable leaves the table to the application between its waits for the lock.
func (b *blocker) alterTable(ctx context.Context, table string, patience time.Duration, statement string) error {
	const pause = 500 * time.Millisecond
	for deadline := time.Now().Add(patience); ; time.Sleep(pause) {
		if err := b.conn.Run(ctx, statement); !timedOut(err) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("table %s: %w for %v", table, cutover.ErrLocked, patience)
		}
	}
}

func (b *blocker) Refuse(ctx context.Context, block string, scope cutover.Scope) error {
	lacking, err := b.lacking(ctx, block, scope)
	if err == nil && len(lacking) > 0 {
		err = fmt.Errorf("table %s was made or altered during the cutover", lacking[0].table)
	}
	if err == nil {
		err = b.insist(ctx, b.setMode(block, cutover.Refuse))
	}
	if err == nil && b.conn.Version().MariaDB {
		err = b.awaitPrepared(ctx)
	}
	return b.explain(err, "stopping writes")
}

func (b *blocker) Admit(ctx context.Context, block string, mode cutover.Mode) error {
	return b.explain(b.admit(ctx, block, mode), "allowing writes")
}

func (b *blocker) admit(ctx context.Context, block string, mode cutover.Mode) error {
	if block == readOnlyDatabase {
		// Even a change to the same value would wait for the open transactions.
		if readOnly, err := b.isReadOnly(ctx); err != nil || !readOnly {
			return err
		}
		return b.insist(ctx, b.setMode(block, mode))
	}
	current, err := b.mode(ctx, block)
	switch {
	case err != nil, current == "", current == mode:
		return err
	case mode == cutover.Note:
		if err := b.conn.Run(ctx, "DELETE FROM "+writes(block)); err != nil {
			return err
		}
	case current == cutover.Note:
		// The change waits for the application's transactions, none of which is worth ending for it.
		if err := b.conn.Run(ctx, b.setMode(block, mode)); !timedOut(err) {
			return err
		}
		return nil
	}
	return b.insist(ctx, b.setMode(block, mode))
}

func (b *blocker) isReadOnly(ctx context.Context) (bool, error) {
	rows, err := b.conn.Query(ctx, "SELECT 1 FROM information_schema.SCHEMATA_EXTENSIONS WHERE SCHEMA_NAME = DATABASE() AND OPTIONS LIKE '%READ ONLY=1%'")
	return len(rows) > 0, err
}

func (b *blocker) Written(ctx context.Context, block string) (bool, error) {
	rows, err := b.conn.Query(ctx, "SELECT 1 FROM "+writes(block)+" LIMIT 1")
	if mysqlconn.Code(err) == protocol.ER_NO_SUCH_TABLE {
		return true, nil // someone has removed the block, and nothing proves the opposite
	}
	return len(rows) > 0, b.explain(err, "looking for writes")
}

func (b *blocker) Remove(ctx context.Context, block string, patience time.Duration) error {
	return b.explain(b.remove(ctx, block, patience), "removing the triggers that stop writes")
}

func (b *blocker) remove(ctx context.Context, block string, patience time.Duration) error {
	if block == readOnlyDatabase {
		return nil
	}
	if mode, err := b.mode(ctx, block); err != nil || mode == cutover.Refuse {
		return err
	}
	triggers, err := b.triggers(ctx)
	if err != nil {
		return err
	}
	for t, name := range triggers {
		if t.block != block {
			continue
		}
		if err := b.alterTable(ctx, t.table, patience, "DROP TRIGGER IF EXISTS "+mysqlconn.Ident(name)); err != nil {
			return err
		}
	}
	return b.alterTable(ctx, block, patience, "DROP TABLE IF EXISTS "+block+", "+writes(block))
}
