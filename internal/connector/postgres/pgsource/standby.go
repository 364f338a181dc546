package pgsource

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/source"
)

// decodingStandbys is the first version whose standbys can decode their log.
const decodingStandbys = 160000

// checkStandby is the part of preflight that concerns a source in recovery.
func (s *Source) checkStandby(ctx context.Context, conn *pg.Conn, admin pg.Administration, findings *fault.Findings) error {
	if conn.Version < decodingStandbys {
		findings.Problemf("point `from` at the primary", "the source is a standby, and only those of PostgreSQL 16 and later can be streamed from")
		return nil
	}
	if s.ownsPublication() {
		findings.Problemf("create a publication of the tables on the primary, and name it as the job's `publication`; or point `from` at the primary",
			"the source is a standby, on which Baton cannot make a publication")
	}
	var feedback, hasSlot bool
	err := conn.QueryRow(ctx, `SELECT current_setting('hot_standby_feedback')::bool, current_setting('primary_slot_name') <> ''`).Scan(&feedback, &hasSlot)
	if err != nil {
		return err
	}
	if !feedback {
		findings.Problem(admin.Set(fault.Source, "hot_standby_feedback", "on"),
			"the source is a standby with hot_standby_feedback off, so a vacuum on the primary would invalidate the job's slot")
	}
	findings.Advisef("if the job does not start within 20 s, run SELECT pg_log_standby_snapshot() on the primary",
		"a standby can make the job's slot only once its primary logs its running transactions, which an idle one does not do")
	if !hasSlot {
		findings.Advisef("create a physical slot on the primary, and name it as the standby's primary_slot_name",
			"the source is a standby without a slot on its primary, so the job's slot can be invalidated while the two are disconnected")
	}
	return nil
}

// openTransactions finds the transactions that a standby's snapshot does not see, which
// pg_current_snapshot leaves out there. They are known exactly if the same were open just before the
// snapshot was taken and just after.
type openTransactions struct {
	xmin, xmax int64
	running    []int64
}

var errInexact = errors.New("a transaction ended while the standby's snapshot was taken")

// readBoundary takes the transaction's snapshot. After errInexact, another transaction has to try again.
func (o *openTransactions) readBoundary(ctx context.Context, conn *pg.Conn, exact bool) (source.Boundary, error) {
	var text string
	var standby bool
	err := conn.QueryRow(ctx, `SELECT pg_current_snapshot()::text, pg_is_in_recovery()`).Scan(&text, &standby)
	if err != nil || !standby || !exact {
		return source.Boundary(text), err
	}
	known, err := o.refresh(ctx, conn)
	if err == nil && !known {
		err = errInexact
	}
	return o.boundary(), err
}

// refresh reads them again, in a transaction with one snapshot, and reports whether they are that snapshot's.
func (o *openTransactions) refresh(ctx context.Context, conn *pg.Conn) (exact bool, err error) {
	before := *o
	o.running = nil
	err = conn.QueryRow(ctx, `
		SELECT first, next, ARRAY(
		           SELECT x FROM (SELECT unnest($1::int8[]) UNION ALL SELECT generate_series(greatest($2, first), next - 1)) c(x)
		           WHERE pg_xact_status(x::text::xid8) = 'in progress' ORDER BY x)
		FROM pg_current_snapshot() s, LATERAL (SELECT pg_snapshot_xmin(s)::text::int8 AS first, pg_snapshot_xmax(s)::text::int8 AS next) b`,
		before.running, before.xmax).Scan(&o.xmin, &o.xmax, &o.running)
	return o.xmin == o.xmax || o.xmax == before.xmax && slices.Equal(o.running, before.running), err
}

// cut spells them as a primary's pg_current_snapshot would.
func (o *openTransactions) boundary() source.Boundary {
	running := make([]string, len(o.running))
	for i, xid := range o.running {
		running[i] = strconv.FormatInt(xid, 10)
	}
	return fmt.Appendf(nil, "%d:%d:%s", o.xmin, o.xmax, strings.Join(running, ","))
}
