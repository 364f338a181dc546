package mysqlsource

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/offsets"
)

// MySQL does not say which transactions a snapshot holds. It is certain only if none on the tables
// commits while the snapshot begins. Baton looks for such a moment, and locks only if it finds none.

const (
	// quietSearch is how long Baton looks for a moment without a commit.
	quietSearch = 3 * time.Second
	// mostEvents is how much of the log is listed at a time.
	mostEvents = 2000
)

// quietSnapshot begins a snapshot in a moment when its position is certain, and returns that. It
// takes no lock. It returns nil, with no snapshot open, if it finds no such moment.
func quietSnapshot(ctx context.Context, conn *mysqlconn.Conn, tables []change.Table) (offsets.Position, error) {
	settings, err := readVariables(ctx, conn)
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(quietSearch); time.Now().Before(deadline); {
		var boundary offsets.Position
		if conn.Version().MariaDB {
			boundary, err = tryMariaDBSnapshot(ctx, conn)
		} else {
			boundary, err = trySnapshot(ctx, conn, settings, tables)
		}
		if boundary != nil || err != nil {
			return boundary, err
		}
		if err := conn.Run(ctx, "ROLLBACK"); err != nil {
			return nil, err
		}
		if err := await.Sleep(ctx, 2*time.Millisecond); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// tryMariaDBSnapshot returns nil if an XA COMMIT may have been under way, since the position can be
// past one that the snapshot does not see. One that began earlier is listed, and a later one is counted.
func tryMariaDBSnapshot(ctx context.Context, conn *mysqlconn.Conn) (offsets.Position, error) {
	const countCommits = "SHOW GLOBAL STATUS LIKE 'Com_xa_commit'"
	before, err := conn.QueryRow(ctx, countCommits)
	if err != nil {
		return nil, err
	}
	if none, err := nothingPrepared(ctx, conn); !none {
		return nil, err
	}
	boundary, err := mariaDBSnapshot(ctx, conn)
	if err != nil {
		return nil, err
	}
	after, err := conn.QueryRow(ctx, countCommits)
	if err != nil || after[1] != before[1] {
		return nil, err
	}
	return boundary, nil
}

// nothingPrepared is true only if surely no XA transaction is prepared, or in the middle of its commit.
func nothingPrepared(ctx context.Context, conn *mysqlconn.Conn) (bool, error) {
	prepared, visible, err := preparedXA(ctx, conn)
	if err != nil || visible {
		return err == nil && len(prepared) == 0, err
	}
	used, err := usesXA(ctx, conn)
	return err == nil && !used, err
}

// trySnapshot notes the end of the log, sees that all of it is visible, and begins a snapshot. That
// holds no more than the log does just afterwards, so only what came in between is in doubt.
func trySnapshot(ctx context.Context, conn *mysqlconn.Conn, settings variables, tables []change.Table) (offsets.Position, error) {
	floor, err := fileHead(ctx, conn)
	if err != nil {
		return nil, err
	}
	boundary, err := visibleUpTo(ctx, conn, settings, floor)
	if boundary == nil {
		return nil, err
	}
	// An XA COMMIT can count as executed before its rows are visible.
	if none, err := nothingPrepared(ctx, conn); !none {
		return nil, err
	}
	if err := beginSnapshot(ctx, conn); err != nil {
		return nil, err
	}
	ceiling, err := fileHead(ctx, conn)
	if err != nil {
		return nil, err
	}
	if spared, err := logSpares(ctx, conn, floor, ceiling, tables); !spared {
		return nil, err
	}
	return boundary, nil
}

// visibleUpTo returns the server's position once all of the log up to floor is visible, or nil if that is not certain.
func visibleUpTo(ctx context.Context, conn *mysqlconn.Conn, settings variables, floor offsets.FilePosition) (offsets.Position, error) {
	switch settings["gtid_mode"] {
	case "OFF":
		if visible, err := awaitAnonymous(ctx, conn, settings, floor, time.Second); !visible {
			return nil, err
		}
		return floor, nil
	case "ON":
		owned, err := conn.QueryRow(ctx, "SELECT @@GLOBAL.gtid_owned")
		if err != nil {
			return nil, err
		}
		if owned[0] != "" {
			timedOut, err := conn.QueryRow(ctx, fmt.Sprintf("SELECT WAIT_FOR_EXECUTED_GTID_SET(%s, 1)", mysqlconn.Literal(gtidOwner.ReplaceAllString(owned[0], ""))))
			if err != nil || timedOut[0] != "0" {
				return nil, err
			}
		}
		return committed(ctx, conn)
	default:
		return nil, nil
	}
}

// awaitAnonymous waits for the log up to floor to be visible on a server without GTIDs, and reports
// whether it surely is. The server counts each transaction from when it is logged until it is visible.
// If they become visible in order, one that is not keeps all later ones in that count too. So it is
// proof if the count is no greater than the number of later ones, however busy the server is.
func awaitAnonymous(ctx context.Context, conn *mysqlconn.Conn, settings variables, floor offsets.FilePosition, patience time.Duration) (bool, error) {
	later, listed := 0, floor
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		row, err := conn.QueryRow(ctx, "SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'")
		if err != nil {
			return false, err
		}
		if ongoing, err := strconv.Atoi(row[1]); err != nil || ongoing <= later {
			return err == nil, err
		}
		if err := await.Sleep(ctx, time.Millisecond); err != nil {
			return false, err
		}
		if settings["binlog_order_commits"] != "ON" {
			continue
		}
		events, err := listEvents(ctx, conn, listed)
		if err != nil {
			return false, err
		}
		for _, event := range events {
			if event.kind == "Xid" {
				later++
			}
			listed.Offset = event.end
		}
	}
	return false, nil
}

// listedEvent is a row of SHOW BINLOG EVENTS.
type listedEvent struct {
	kind, info string
	end        uint64
}

// listEvents may give fewer events than the log has, or none.
func listEvents(ctx context.Context, conn *mysqlconn.Conn, from offsets.FilePosition) ([]listedEvent, error) {
	rows, err := conn.Query(ctx, fmt.Sprintf("SHOW BINLOG EVENTS IN %s FROM %d LIMIT %d", mysqlconn.Literal(from.File), from.Offset, mostEvents))
	if mysqlconn.Code(err) == gomysql.ER_ERROR_WHEN_EXECUTING_COMMAND { // it has run into an event that is still being written
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	events := make([]listedEvent, len(rows))
	for i, row := range rows {
		events[i] = listedEvent{kind: row[2], info: row[5]}
		if events[i].end, err = strconv.ParseUint(row[4], 10, 64); err != nil {
			return nil, err
		}
	}
	return events, nil
}

// logSpares is true only if a stretch of the log surely changes neither the tables nor a parent that cascades to them.
func logSpares(ctx context.Context, conn *mysqlconn.Conn, from, to offsets.FilePosition, tables []change.Table) (bool, error) {
	if from == to || from.File != to.File {
		return from == to, nil
	}
	events, err := listEvents(ctx, conn, from)
	if err != nil {
		return false, err
	}
	var names []string
	for _, table := range tables {
		names = append(names, table.Name.Name)
		for _, reference := range table.References {
			names = append(names, reference.Parent.Name)
		}
	}
	for _, event := range events {
		kind, info := event.kind, strings.ToLower(event.info)
		// A table map is shown as "table_id: 7 (schema.table)".
		mapped := func(name string) bool { return strings.Contains(info, "."+strings.ToLower(name)+")") }
		isStatement := kind == "Query" && info != "begin" || kind == "Execute_load_query"
		if isStatement || kind == "Table_map" && slices.ContainsFunc(names, mapped) {
			return false, nil
		}
		if kind == "Xid" && event.end >= to.Offset {
			return true, nil
		}
	}
	return false, nil
}
