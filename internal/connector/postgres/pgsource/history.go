package pgsource

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// server says whose log a connection leads to.
type server struct {
	Origin   string
	Timeline int32 // it changes at each promotion; 0 on a standby
}

func (s *Source) readServer(ctx context.Context, conn *pg.Conn, id task.ID) (found server, err error) {
	var standby bool
	err = conn.QueryRow(ctx, `
		SELECT system_identifier || '/' || d.oid, pg_is_in_recovery()
		FROM pg_control_system(), pg_database d WHERE datname = current_database()`).Scan(&found.Origin, &standby)
	if err != nil || standby {
		return found, err
	}
	err = conn.QueryRow(ctx, `SELECT ('x' || substr(pg_walfile_name(pg_current_wal_lsn()), 1, 8))::bit(32)::int`).Scan(&found.Timeline)
	if pg.Code(err) == "" {
		return found, err
	}
	// Some services withhold that function. Asking this way takes a WAL sender, which may be scarce.
	err = s.server.Do(ctx, id.Session(), "asking for the timeline", func(replication *pg.Conn) error {
		system, err := pglogrepl.IdentifySystem(ctx, replication.PgConn())
		found.Timeline = system.Timeline
		return err
	}, forReplication)
	return found, err
}

func forReplication(config *pgconn.Config) { config.RuntimeParams["replication"] = "database" }

// checkHistory makes sure that the server's log is the one that the checkpoint is in, or continues
// it from no earlier than the sink has seen.
func (l *log) checkHistory(ctx context.Context, seen offsets.LSN) error {
	now, err := l.readServer(ctx, l.conn, l.id)
	switch {
	case err != nil:
		return err
	case now.Origin != l.shape.Origin:
		return fault.Stopf(fault.Remedyf("point `from` at the database that the job was reading, or %s", fault.Resync),
			"the source %s is a different database (%s) from the one that the job began with (%s)", l.spec.From, now.Origin, l.shape.Origin)
	case now.Timeline == 0:
		if err := l.requireReadableStandby(ctx); err != nil {
			return err
		}
	case l.shape.Timeline != 0 && now.Timeline != l.shape.Timeline:
		if err := l.checkFork(ctx, now.Timeline, seen); err != nil {
			return err
		}
	}
	// A standby's own slot exists on no other server, and its walsender follows each change of timeline,
	// so the slot itself vouches for the history.
	l.shape.Timeline = now.Timeline
	l.remember()
	return nil
}

// requireReadableStandby has the task tried again if this standby is only waiting to take over the job's slot.
func (l *log) requireReadableStandby(ctx context.Context) error {
	var synced bool
	err := l.conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_replication_slots s WHERE slot_name = $1 AND to_jsonb(s) ->> 'synced' = 'true')`, l.slot()).Scan(&synced)
	if err == nil && (synced || l.ownsPublication() || l.conn.Version < decodingStandbys) {
		return errors.New("the server is a standby; waiting for it to be promoted")
	}
	return err
}

func (l *log) checkFork(ctx context.Context, timeline int32, seen offsets.LSN) error {
	fork, err := l.forkFrom(ctx, l.shape.Timeline, timeline)
	if err != nil {
		return err
	}
	if fork < seen {
		return fault.Stopf(fault.Resync, "%w: its timeline %d does not continue timeline %d up to the sink's checkpoint %s, "+
			"so the sink may hold changes that the source has lost", source.ErrForked, timeline, l.shape.Timeline, seen)
	}
	return nil
}

// forkFrom returns where the server's timeline left an earlier one, or zero if it does not descend from it.
func (l *log) forkFrom(ctx context.Context, earlier, current int32) (offsets.LSN, error) {
	if current < earlier {
		return 0, nil
	}
	conn, err := l.server.Connect(ctx, l.id.Session(), forReplication)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	history, err := pglogrepl.TimelineHistory(ctx, conn.PgConn(), current)
	for line := range strings.Lines(string(history.Content)) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] == strconv.Itoa(int(earlier)) {
			return offsets.ParseLSN(fields[1])
		}
	}
	return 0, err
}
