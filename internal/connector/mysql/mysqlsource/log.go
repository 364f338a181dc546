package mysqlsource

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// session implements source.Log.
type session struct {
	source   *Source
	id       task.ID
	tables   []change.Table
	from     offsets.Position
	settings variables
	stream   *stream

	// control is the connection for everything but the dump, while nobody uses it. It is nil if broken.
	control   chan *mysqlconn.Conn
	confirmed atomic.Pointer[offsets.Position]
	end       atomic.Pointer[offsets.Position] // of the log, at the last audit

	// These belong to whoever has the control connection.
	checked        variables // as recheck last passed them
	replicated     *string   // as in the source state
	nextComparison time.Time
	changed        []int            // the tables that differ from the catalog
	changedBy      offsets.Position // if that was logged, then up to here
}

// Follow implements source.Source. The dump starts at once, since the server purges no file that one has open.
func (s *Source) Follow(ctx context.Context, id task.ID, tables []change.Table, from offsets.Checkpoint) (source.Log, error) {
	l := &session{source: s, id: id, tables: tables, from: from.Position, control: make(chan *mysqlconn.Conn, 1)}
	l.control <- nil
	l.Confirm(from.Position)
	l.end.Store(&from.Position)
	err := l.ask(ctx, func(ctx context.Context, conn *mysqlconn.Conn) error { return l.prepare(ctx, conn, from) })
	if err == nil {
		err = l.stream.open(ctx)
	}
	if err != nil {
		l.Close()
		return nil, fmt.Errorf("follow the log of %s: %w", s.spec.From, err)
	}
	return l, nil
}

// ask lends the control connection. The time limit is for one that has died while the dump lives.
func (l *session) ask(ctx context.Context, use func(context.Context, *mysqlconn.Conn) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var conn *mysqlconn.Conn
	select {
	case conn = <-l.control:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer func() { l.control <- conn }()
	if conn == nil {
		if conn, err = l.source.connect(ctx, l.id); err != nil {
			return err
		}
	}
	if err = use(ctx, conn); err != nil {
		conn.Close()
		conn = nil
	}
	return err
}

func (l *session) prepare(ctx context.Context, conn *mysqlconn.Conn, from offsets.Checkpoint) error {
	if l.id.Generation > 0 {
		if err := conn.Config().EvictOver(ctx, conn, l.id.Predecessors()); err != nil {
			return err
		}
	}
	notes, err := decodeSourceState(from.SourceState)
	if err != nil {
		return err
	}
	if l.settings, err = readVariables(ctx, conn); err != nil {
		return err
	}
	if err := l.checkServer(conn, notes); err != nil {
		return err
	}
	if notes.Origin.ServerID == l.settings["server_id"] {
		l.replicated = notes.Replicated
	}
	if err := l.recheck(ctx, conn, l.settings); err != nil {
		return err
	}
	if from.ReplayUntil != nil && notes.Origin.ServerID != l.settings["server_id"] {
		return fault.Stopf(fault.Resync, "%w: a copy began on the server with the id %s, and may hold what this one lacks", source.ErrForked, notes.Origin.ServerID)
	}
	end, err := l.checkReaches(ctx, conn, l.from)
	if err != nil {
		return err
	}
	if now := l.source.origin(l.settings); now != notes.Origin {
		notes.Origin, notes.Landmark = now, landmark{}
	}
	if l.replicated == nil || l.settings.logsReplicaUpdates() {
		if l.replicated, err = unloggedPosition(ctx, conn, l.settings); err != nil {
			return err
		}
	}
	notes.Replicated = l.replicated
	if from.SourceState, err = notes.encode(); err != nil {
		return err
	}
	if l.stream, err = newStream(ctx, l, conn, from, notes); err != nil {
		return err
	}
	l.stream.arrived = l.from.Covers(end) && notes.Reread.Position == nil
	return checkRetained(ctx, conn, l.stream.start())
}

// checkReaches returns the end of the log, if that covers a position which the job has seen.
func (l *session) checkReaches(ctx context.Context, conn *mysqlconn.Conn, seen offsets.Position) (offsets.Position, error) {
	end, err := head(ctx, conn, seen)
	if err != nil || end.Covers(seen) {
		return end, err
	}
	return nil, fault.Stopf(fault.Remedyf("point `from` at a server that has all of them, or %s", fault.Resync),
		"%w: the job has read up to %s, but the log ends at %q, so this is another server or has lost transactions", source.ErrForked, seen, end)
}

func (l *session) checkServer(conn *mysqlconn.Conn, notes sourceState) error {
	_, ofMariaDB := l.from.(offsets.MariaDBPosition)
	// MariaDB's GTIDs name a server only by its server_id, which strangers may share and replicas never do.
	was, now := notes.Origin, l.source.origin(l.settings)
	namesake := ofMariaDB && now.ServerID == was.ServerID && now.Address != was.Address && now.Machine != was.Machine
	if namesake || ofMariaDB != conn.Version().MariaDB || notes.Server != "" && notes.Server != l.settings["server_uuid"] {
		return fault.Stopf(fault.Remedyf("point `from` at the server that the job was reading, or %s", fault.Resync), "the position %s is of another server's log", l.from)
	}
	if notes.LogsCascades != l.settings.logsCascades() {
		needed := notes.LogsCascades || slices.ContainsFunc(l.tables, func(t change.Table) bool { return len(t.References) > 0 })
		if needed {
			return fault.Stopf(fault.Resync, "the source has changed whether it logs the cascades of foreign keys (innodb_native_foreign_keys)")
		}
	}
	return nil
}

// checkRetained names the gap if the log no longer reaches back to start. MariaDB does that itself.
func checkRetained(ctx context.Context, conn *mysqlconn.Conn, start offsets.Position) error {
	switch start := start.(type) {
	case offsets.GTIDSet:
		row, err := conn.QueryRow(ctx, "SELECT GTID_SUBTRACT(@@GLOBAL.gtid_purged, "+mysqlconn.Literal(start.String())+")")
		if err != nil || row[0] == "" {
			return err
		}
		return fault.Stopf(keepLonger, "the source has purged the transactions %s, which the job has yet to read", row[0])
	case offsets.FilePosition:
		files, err := conn.Query(ctx, "SHOW BINARY LOGS")
		if err != nil || slices.ContainsFunc(files, func(file []string) bool { return file[0] == start.File }) {
			return err
		}
		return fault.Stopf(keepLonger, "the source has purged its log from %s up to %s, which the job has yet to read", start, files[0][0])
	default:
		return nil
	}
}

func (l *session) Read(ctx context.Context, options source.ReadOptions, to source.Receiver) error {
	var err error
	if options.Until != nil { // it may be from before a failover
		err = l.ask(ctx, func(ctx context.Context, conn *mysqlconn.Conn) error {
			_, err := l.checkReaches(ctx, conn, options.Until)
			return err
		})
	}
	if err == nil {
		err = l.stream.run(ctx, options, to)
	}
	return fmt.Errorf("read the log of %s: %w", l.source.spec.From, err)
}

// Confirm has nobody to tell: the server keeps its log by age.
func (l *session) Confirm(position offsets.Position) { l.confirmed.Store(&position) }

// Keep has nobody to tell either.
func (*session) Keep(offsets.Position) {}

func (*session) Trim(context.Context, func(context.Context) error) error { return nil }

func (l *session) Head(ctx context.Context) (position offsets.Position, err error) {
	err = l.ask(ctx, func(ctx context.Context, conn *mysqlconn.Conn) (err error) {
		position, err = head(ctx, conn, l.from)
		return err
	})
	return position, err
}

func (l *session) Audit(ctx context.Context) (backlog source.Backlog, err error) {
	err = l.ask(ctx, func(ctx context.Context, conn *mysqlconn.Conn) error {
		settings, err := readVariables(ctx, conn)
		if err != nil {
			return err
		}
		if err := l.recheck(ctx, conn, settings); err != nil {
			return err
		}
		if err := l.compareTables(ctx, conn); err != nil {
			return err
		}
		backlog.Reshaping = l.changedBy != nil
		end, err := head(ctx, conn, l.from)
		if err != nil {
			return err
		}
		l.end.Store(&end)
		read := l.stream.progress()
		files, err := conn.Query(ctx, "SHOW BINARY LOGS")
		reached := false
		for _, file := range files {
			size, _ := strconv.ParseUint(file[1], 10, 64) // the server's own number
			if reached {
				backlog.LagBytes += size
			} else if reached = file[0] == read.File; reached {
				backlog.LagBytes = size - min(size, read.Offset)
			}
		}
		return err
	})
	return backlog, err
}

func (l *session) End() offsets.Position { return *l.end.Load() }

// compareTables finds DDL that was kept out of the log, or that did not do what Baton took it to. A
// difference counts once the stream has passed the point where a logged statement would have been.
func (l *session) compareTables(ctx context.Context, conn *mysqlconn.Conn) (err error) {
	if began := time.Now(); l.changedBy == nil && began.After(l.nextComparison) {
		if l.changed, err = l.source.compare(ctx, conn, l.tables); len(l.changed) == 0 {
			if took := time.Since(began); took > 20*time.Millisecond { // with many tables, keep to 1% of the server's time
				l.nextComparison = began.Add(100 * took)
			}
			return err
		}
		if l.changedBy, err = head(ctx, conn, l.from); err != nil {
			l.changedBy = nil
			return err
		}
	}
	if l.changedBy == nil || !(*l.confirmed.Load()).Covers(l.changedBy) {
		return nil
	}
	reshaped := new(source.Reshaped)
	for _, table := range l.changed {
		reshaped.Revisions = append(reshaped.Revisions, source.Revision{Table: table, Doubt: "its definition at the source is not what the log led to"})
	}
	return reshaped
}

func (l *session) Tables(ctx context.Context) (selected []change.Name, err error) {
	err = l.ask(ctx, func(ctx context.Context, conn *mysqlconn.Conn) error {
		all, err := l.source.listTables(ctx, conn)
		selected, _ = l.source.spec.Select(all)
		return err
	})
	return selected, cmp.Or(err, job.CheckTableCount(len(selected)))
}

func (l *session) Close() {
	if l.stream != nil {
		l.stream.close()
	}
	if conn := <-l.control; conn != nil {
		conn.Close()
	}
	l.control <- nil
}

// RecentlyAltered implements source.Log. The log holds each statement that alters a table, so no state goes unseen.
func (*session) RecentlyAltered() []int { return nil }
