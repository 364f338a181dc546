package pgsource

import (
	"context"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
)

// checkServerAgain repeats the part of preflight that concerns no table, and has to stay true.
func (s *Source) checkServerAgain(ctx context.Context, conn *pg.Conn, findings *fault.Findings) error {
	if err := s.checkFunctions(ctx, conn, findings); err != nil {
		return err
	}
	return pg.UnlessDenied(checkDecoding(ctx, conn, findings), *findings)
}

// recheck stops the job if what preflight found has ceased to be true. It leaves out what the audit
// answers with a new copy, since preflight runs before that. It needs the log's lock.
func (l *log) recheck(ctx context.Context) error {
	var findings fault.Findings
	if err := l.checkServerAgain(ctx, l.conn, &findings); err != nil {
		return err
	}
	if err := pg.UnlessDenied(l.checkTablesAgain(ctx, &findings), findings); err != nil {
		return err
	}
	findings = findings.Then(fault.Resume)
	// The log lacks what the publication left out, so to resume is not enough.
	var gaps fault.Findings
	check := publicationCheck{conn: l.conn, name: l.publication(l.id.Job), own: l.ownsPublication(), findings: &gaps}
	if err := pg.UnlessDenied(check.leavesNothingOut(ctx, l.oids()), findings); err != nil {
		return err
	}
	for _, gap := range gaps {
		gap.Fix = gap.Fix.Then(fault.ResyncTable(fault.Source, gap.Table))
		findings = append(findings, gap)
	}
	return findings.Err()
}

func (l *log) checkTablesAgain(ctx context.Context, findings *fault.Findings) error {
	tables, err := pg.Collect[access](ctx, l.conn, accessColumns+`
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = ANY($1) ORDER BY n.nspname, c.relname`, l.oids())
	for _, table := range tables {
		// A table that was renamed out of the job is about to be let go.
		if unfit := !table.Usage || !table.Select || table.RowSecurity; unfit && l.selects(table.name()) {
			table.check(findings)
		}
	}
	return err
}
