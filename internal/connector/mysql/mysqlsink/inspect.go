package mysqlsink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	protocol "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

// Inspect implements sink.Store.
func (s *Sink) Inspect(ctx context.Context, id task.ID, tables []change.Table) (inspection sink.Inspection, err error) {
	session, err := s.connect(ctx, id)
	if err != nil {
		return inspection, err
	}
	defer session.Close()
	inspection.Whole, inspection.Held = make([]bool, len(tables)), make([]bool, len(tables))
	if inspection.Instance, err = session.Instance(ctx); err != nil {
		return inspection, err
	}
	if err := session.checkServer(ctx, &inspection.Findings); err != nil {
		return inspection, err
	}
	var denied fault.Findings
	err = session.checkWrites(ctx, &denied)
	inspection.Findings = append(inspection.Findings, denied...)
	// Without the privileges, what follows would see a part of the tables and fail on the rest.
	if err != nil || len(denied) > 0 {
		// A running job goes on, and should then hear of the privilege, not that its own tables hold rows.
		for i, table := range tables {
			owners, _ := session.owners(ctx, table.Name.Name) // it may not be allowed to look
			inspection.Held[i] = owners.Has(id.Job)
		}
		return inspection, err
	}
	surveys, err := session.survey(ctx, &inspection.Findings, tables, false)
	for i, survey := range surveys {
		inspection.Whole[i], inspection.Held[i] = survey.constrained, survey.held
	}
	return inspection, err
}

func (s *session) checkServer(ctx context.Context, findings *fault.Findings) error {
	if v := s.Version(); v.MariaDB && !v.AtLeast(10, 5, 0) || !v.AtLeast(8, 0, 17) {
		findings.Problemf("upgrade the server", "the sink is %s, and Baton needs at least MySQL 8.0.17 or MariaDB 10.5", v)
	}
	row, err := s.QueryRow(ctx, `SELECT CAST(@@read_only AS CHAR) NOT IN ('0', 'OFF'), @@log_bin AND @@binlog_format = 'STATEMENT', @@innodb_flush_log_at_trx_commit`)
	if err != nil {
		return err
	}
	admin, err := s.Administration(ctx)
	if err != nil {
		return err
	}
	if row[0] == "1" {
		findings.Advisef("connect to the primary or, if this is meant to be one, turn read_only off", "the sink has read_only = ON, so only an administrator can write to it")
	}
	if row[1] == "1" {
		findings.Problem(admin.Set(fault.Sink, "binlog_format", "'ROW'"), "the sink has binlog_format = STATEMENT, which cannot log Baton's writes")
	}
	if row[2] != "1" {
		findings.Advise(admin.Set(fault.Sink, "innodb_flush_log_at_trx_commit", "1"),
			"the sink has innodb_flush_log_at_trx_commit = %s: a crash of its host can undo commits that the source was told of, and the job would need a new copy", row[2])
	}
	return nil
}

// checkWrites has the server say whether it is read-only for this user, by a statement that cannot succeed.
func (s *session) checkWrites(ctx context.Context, findings *fault.Findings) error {
	err := s.Run(ctx, "CREATE TABLE "+reservedPrefix+"absent_"+task.JobTag(s.id.Job)+" (a int, a int)")
	if mysqlconn.Code(err) == protocol.ER_OPTION_PREVENTS_STATEMENT {
		findings.Problemf("connect to the primary or, if this is meant to be one, turn read_only off", "the sink refuses writes: %v", err)
		return nil
	}
	return s.checkPrivileges(ctx, findings, "SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "ALTER", "DROP", "CREATE TEMPORARY TABLES", "TRIGGER")
}

func (s *session) checkPrivileges(ctx context.Context, findings *fault.Findings, wanted ...string) error {
	granted, err := s.Privileges(ctx, s.Config().Database)
	missing := slices.DeleteFunc(wanted, granted.Has)
	if err != nil || len(missing) == 0 {
		return err
	}
	account, err := s.Account(ctx)
	if err != nil {
		return err
	}
	list := strings.Join(missing, ", ")
	findings.Problem(fault.Sink.Run(fmt.Sprintf("GRANT %s ON %s.* TO %s", list, mysqlconn.Ident(s.Config().Database), account)),
		"the sink's user %s lacks %s on database %s", account, list, s.Config().Database)
	return nil
}
