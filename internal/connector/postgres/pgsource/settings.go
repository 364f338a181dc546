package pgsource

import (
	"context"
	"strconv"
	"time"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/managed"
	"github.com/baton-cdc/baton/internal/source"
)

// streamFunctions are the system functions that reading the log calls, itself or through a view.
var streamFunctions = []string{
	"pg_copy_logical_replication_slot", "pg_create_logical_replication_slot", "pg_current_wal_lsn", "pg_drop_replication_slot",
	"pg_get_publication_tables", "pg_get_replication_slots", "pg_last_wal_receive_lsn", "pg_last_wal_replay_lsn",
	"pg_logical_emit_message", "pg_logical_slot_get_binary_changes", "pg_logical_slot_peek_binary_changes",
	"pg_replication_slot_advance", "pg_stat_get_wal_senders", "pg_visible_in_snapshot", "pg_xact_status",
}

func (s *Source) checkFunctions(ctx context.Context, conn *pg.Conn, findings *fault.Findings) error {
	var names []string
	if s.streams() {
		names = streamFunctions
	}
	end := fault.End(s.server.Side)
	if err := conn.CheckFunctions(ctx, end, names, findings); err != nil || end == fault.Source {
		return err
	}
	return findings.Err() // whoever reads a sink heeds no finding, and would take its tables for missing
}

// checkDecoding finds what keeps the role from reading the log. It has to hold for as long as a job runs.
func checkDecoding(ctx context.Context, conn *pg.Conn, findings *fault.Findings) error {
	if err := checkSynchronous(ctx, conn, findings); err != nil {
		return err
	}
	var role, walLevel string
	var mayReplicate bool
	err := conn.QueryRow(ctx, `
		SELECT quote_ident(current_user), current_setting('wal_level'),
		       rolreplication OR rolsuper OR EXISTS (SELECT FROM pg_roles m WHERE m.rolname = 'rds_replication' AND pg_has_role(m.oid, 'USAGE'))
		FROM pg_roles WHERE rolname = current_user`).Scan(&role, &walLevel, &mayReplicate)
	if err != nil || walLevel == "logical" && mayReplicate {
		return err
	}
	admin, err := conn.Administration(ctx)
	if err != nil {
		return err
	}
	if walLevel != "logical" {
		findings.Problem(logicalFix(admin), "the source's wal_level is %s, and must be logical", walLevel)
	}
	fix := sourceFix("ALTER ROLE " + role + " REPLICATION")
	switch {
	case mayReplicate:
	case admin.Service.Amazon():
		findings.Problem(sourceFix("GRANT rds_replication TO "+role), "source role %s lacks rds_replication, which stands for the REPLICATION attribute on %s", role, admin.Service)
	case admin.Service == managed.Neon:
		findings.Problem(fix.Notef("or use a role that was made in the Neon Console, which has it"), "source role %s lacks the REPLICATION attribute", role)
	default:
		findings.Problem(fix, "source role %s lacks the REPLICATION attribute", role)
	}
	return nil
}

// logicalFix turns logical decoding on, for which some services have a switch of their own.
func logicalFix(admin pg.Administration) fault.Remedy {
	restart := fault.Remedyf("restart the server")
	switch admin.Service {
	case managed.RDS, managed.Aurora:
		return admin.Service.Set("rds.logical_replication", "1").Then(restart)
	case managed.CloudSQL:
		return admin.Service.Set("cloudsql.logical_decoding", "on").Then(restart)
	case managed.Neon:
		return fault.Remedyf("on Neon, enable logical replication in the project's settings, which restarts its computes")
	default:
		return admin.Set(fault.Source, "wal_level", "logical")
	}
}

// checkCapacity finds what keeps a new job from getting a slot, and advises on how long the slot's log is kept.
func (s *Source) checkCapacity(ctx context.Context, conn *pg.Conn, slot string, findings *fault.Findings) error {
	var (
		standby, keepsAll                    bool
		maxSlots, slots, maxSenders, senders int
		retainedGB, idleSeconds              int
	)
	err := conn.QueryRow(ctx, `
		SELECT pg_is_in_recovery(), current_setting('max_slot_wal_keep_size') = '-1',
		       current_setting('max_replication_slots')::int, (SELECT count(*) FROM pg_replication_slots WHERE slot_name <> $1),
		       current_setting('max_wal_senders')::int, (SELECT count(*) FROM pg_stat_replication),
		       (SELECT coalesce(ceil(max(pg_current_wal_lsn() - restart_lsn) / 2^30), 0)::int FROM pg_replication_slots WHERE NOT pg_is_in_recovery()),
		       coalesce(extract(epoch FROM current_setting('idle_replication_slot_timeout', true)::interval), 0)::int`, slot).
		Scan(&standby, &keepsAll, &maxSlots, &slots, &maxSenders, &senders, &retainedGB, &idleSeconds)
	if err != nil {
		return err
	}
	admin, err := conn.Administration(ctx)
	if err != nil {
		return err
	}
	const spare = 5
	if standby {
		if err := s.checkStandby(ctx, conn, admin, findings); err != nil {
			return err
		}
	}
	if slots >= maxSlots {
		findings.Problem(admin.Set(fault.Source, "max_replication_slots", strconv.Itoa(slots+spare)),
			"the source has no free replication slot: max_replication_slots is %d, and %d are in use", maxSlots, slots)
	}
	if senders >= maxSenders {
		fix := admin.Set(fault.Source, "max_wal_senders", strconv.Itoa(senders+spare))
		findings.Problem(fix.Notef("%s (any standby needs as many first, or it stops replaying)", fix.Prose()),
			"the source has no free WAL sender: max_wal_senders is %d, and %d are in use", maxSenders, senders)
	}
	if admin.Service == managed.Neon {
		findings.Advisef("resume a paused or failed job within that time", "Neon removes a replication slot that is unused for about 40 hours, and the job then has to copy again")
	} else if keepsAll {
		// A limit below what another slot holds now would end that slot. The services take megabytes, without a unit.
		gigabytes := max(50, 2*retainedGB)
		limit := strconv.Itoa(gigabytes) + "GB"
		if admin.Service != managed.None && admin.Service != managed.Supabase {
			limit = strconv.Itoa(gigabytes << 10)
		}
		fix := admin.Set(fault.Source, "max_slot_wal_keep_size", limit)
		findings.Advise(fix, "the source's max_slot_wal_keep_size is -1 (unlimited), so a job that is stopped for long can fill its disk; the limit must be less than the disk can spare")
	}
	if idle := time.Duration(idleSeconds) * time.Second; 0 < idle && idle < source.ShortRetention {
		findings.Advise(admin.Set(fault.Source, "idle_replication_slot_timeout", strconv.Itoa(int(source.AdvisedRetention.Seconds()))),
			"the source's idle_replication_slot_timeout is %v: a job whose copy or pause takes longer has to copy again", idle)
	}
	return nil
}
