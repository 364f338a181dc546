package mysqlsource

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// logStatus returns the log's file, its size, and the databases that it is limited to and leaves
// out. It returns nil if there is no log.
func logStatus(ctx context.Context, conn *mysqlconn.Conn) ([]string, error) {
	query := "SHOW MASTER STATUS"
	if version := conn.Version(); !version.MariaDB && version.AtLeast(8, 2, 0) {
		query = "SHOW BINARY LOG STATUS"
	}
	rows, err := conn.Query(ctx, query)
	if len(rows) == 0 {
		return nil, err
	}
	return rows[0], nil
}

func fileHead(ctx context.Context, conn *mysqlconn.Conn) (offsets.FilePosition, error) {
	status, err := logStatus(ctx, conn)
	if err != nil {
		return offsets.FilePosition{}, err
	}
	if status == nil {
		return offsets.FilePosition{}, fault.Stopf(fault.Remedyf("turn log_bin on again, and %s", fault.Resync), "the source keeps no binary log")
	}
	return offsets.ParseFilePosition(status[0] + ":" + status[1])
}

var gtidOwner = regexp.MustCompile(`#\d+`)

// head returns a position of the same kind as like that covers all that any session may have seen.
func head(ctx context.Context, conn *mysqlconn.Conn, like offsets.Position) (offsets.Position, error) {
	switch like.(type) {
	case offsets.MariaDBPosition:
		row, err := conn.QueryRow(ctx, "SELECT @@GLOBAL.gtid_binlog_pos")
		if err != nil {
			return nil, err
		}
		return offsets.ParseMariaDBPosition(row[0])
	case offsets.GTIDSet:
		// A transaction is logged, and then visible, before it moves from owned to executed.
		row, err := conn.QueryRow(ctx, "SELECT @@GLOBAL.gtid_owned, @@GLOBAL.gtid_executed, @@server_uuid")
		if err != nil {
			return nil, err
		}
		sets := strings.Split(gtidOwner.ReplaceAllString(row[0], ""), ",")
		// Those of other servers are owned from their start, and may yet roll back.
		sets = slices.DeleteFunc(sets, func(set string) bool { return !strings.Contains(set, row[2]) })
		return offsets.ParseGTIDSet(strings.Trim(strings.Join(append(sets, row[1]), ","), ","))
	default:
		return fileHead(ctx, conn)
	}
}

// committed returns the server's position. With MySQL's GTIDs all of it is visible; otherwise its
// last transactions may not be yet.
func committed(ctx context.Context, conn *mysqlconn.Conn) (offsets.Position, error) {
	if conn.Version().MariaDB {
		return head(ctx, conn, offsets.MariaDBPosition{})
	}
	row, err := conn.QueryRow(ctx, "SELECT @@GLOBAL.gtid_mode, @@GLOBAL.gtid_executed")
	switch {
	case err != nil:
		return nil, err
	case row[0] == "ON":
		return offsets.ParseGTIDSet(row[1])
	default:
		return fileHead(ctx, conn)
	}
}

func beginSnapshot(ctx context.Context, conn *mysqlconn.Conn) error {
	return conn.Run(ctx, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
}

// mariaDBSnapshot begins a snapshot and returns its exact position, which MariaDB gives without a lock.
func mariaDBSnapshot(ctx context.Context, conn *mysqlconn.Conn) (offsets.Position, error) {
	if err := beginSnapshot(ctx, conn); err != nil {
		return nil, err
	}
	status, err := conn.Query(ctx, "SHOW STATUS WHERE Variable_name IN ('Binlog_snapshot_file', 'Binlog_snapshot_position')")
	if err != nil {
		return nil, err
	}
	if len(status) != 2 {
		return nil, fault.Stopf("turn log_bin on", "the source does not give its snapshot's position")
	}
	row, err := conn.QueryRow(ctx, fmt.Sprintf("SELECT IFNULL(BINLOG_GTID_POS(%s, %s), 'unknown')", mysqlconn.Literal(status[0][1]), status[1][1]))
	if err != nil {
		return nil, err
	}
	return offsets.ParseMariaDBPosition(row[0])
}

// Pin implements source.Source. MySQL keeps its log by age alone, so there is only a position to fix.
func (s *Source) Pin(ctx context.Context, id task.ID, tables []change.Table, admit func(context.Context) error) (offsets.Checkpoint, error) {
	conn, err := s.connect(ctx, id)
	if err != nil {
		return offsets.Checkpoint{}, err
	}
	defer conn.Close()
	if err := admit(ctx); err != nil {
		return offsets.Checkpoint{}, err
	}
	start, err := s.pin(ctx, id, conn, tables)
	if err != nil {
		return start, fmt.Errorf("fix the start position on %s: %w", s.spec.From, orChanged(err))
	}
	return start, nil
}

func (s *Source) pin(ctx context.Context, id task.ID, conn *mysqlconn.Conn, tables []change.Table) (start offsets.Checkpoint, err error) {
	settings, err := readVariables(ctx, conn)
	if err != nil {
		return start, err
	}
	notes := sourceState{Format: sourceStateFormat, LogsCascades: settings.logsCascades(), Origin: s.origin(settings)}
	if notes.Replicated, err = unloggedPosition(ctx, conn, settings); err != nil {
		return start, err
	}
	if conn.Version().MariaDB {
		if start.Position, err = mariaDBSnapshot(ctx, conn); err == nil {
			err = conn.Run(ctx, "COMMIT")
		}
	} else {
		start.Position, err = committed(ctx, conn)
	}
	if _, byFile := start.Position.(offsets.FilePosition); byFile && err == nil {
		notes.Server = settings["server_uuid"]
		err = s.awaitVisible(ctx, id, conn, settings, tables)
	}
	if err == nil {
		err = awaitXA(ctx, conn)
	}
	if err == nil {
		notes.EarlyXAEnd.Position, err = head(ctx, conn, start.Position)
	}
	if err != nil {
		return start, err
	}
	// The log shows any later change to the tables, but not one since preflight.
	if err := s.checkUnchanged(ctx, conn, tables); err != nil {
		return start, err
	}
	start.SourceState, err = notes.encode()
	return start, err
}

// awaitVisible returns when the tables show every transaction that was in the log at the call. If
// the server's counts do not prove that, each table is locked in turn.
func (s *Source) awaitVisible(ctx context.Context, id task.ID, conn *mysqlconn.Conn, settings variables, tables []change.Table) error {
	if settings["gtid_mode"] == "OFF" {
		floor, err := fileHead(ctx, conn)
		if err != nil {
			return err
		}
		if visible, err := awaitAnonymous(ctx, conn, settings, floor, 2*time.Second); visible || err != nil {
			return err
		}
	}
	for i := range tables {
		if err := s.whileLocked(ctx, id, tables[i:i+1], func() error { return nil }); err != nil {
			return err
		}
	}
	return nil
}

// preparedXA lists the prepared XA transactions, if the user may see them.
func preparedXA(ctx context.Context, conn *mysqlconn.Conn) (xids []string, visible bool, err error) {
	rows, err := conn.Query(ctx, "XA RECOVER")
	if code := mysqlconn.Code(err); denied(err) || code == gomysql.ER_XAER_RMERR {
		return nil, false, nil
	}
	for _, row := range rows {
		xids = append(xids, row[3])
	}
	return xids, true, err
}

// usesXA reports whether the server has had a prepared XA transaction since it started.
func usesXA(ctx context.Context, conn *mysqlconn.Conn) (bool, error) {
	prepared, _, err := preparedXA(ctx, conn)
	if err != nil || len(prepared) > 0 {
		return true, err
	}
	counts, err := conn.Query(ctx, "SHOW GLOBAL STATUS WHERE Variable_name IN ('Com_xa_prepare', 'Com_xa_commit')")
	return slices.ContainsFunc(counts, func(row []string) bool { return row[1] != "0" }), err
}

// awaitXA waits for the transactions that are prepared now to end. Their rows lie before the start
// position in the log, and no copy would see them yet.
func awaitXA(ctx context.Context, conn *mysqlconn.Conn) error {
	if used, err := usesXA(ctx, conn); err != nil || !used {
		return err
	}
	// A transaction is logged a moment before it is listed. One that is missed all the same stops the job.
	if err := await.Sleep(ctx, 250*time.Millisecond); err != nil {
		return err
	}
	waiting, _, err := preparedXA(ctx, conn)
	for err == nil && len(waiting) > 0 {
		var still []string
		if err = await.Sleep(ctx, 50*time.Millisecond); err == nil {
			still, _, err = preparedXA(ctx, conn)
		}
		if err != nil {
			return fmt.Errorf("wait for the prepared XA transactions %q to end: %w", waiting, err)
		}
		waiting = slices.DeleteFunc(waiting, func(xid string) bool { return !slices.Contains(still, xid) })
	}
	return err
}
