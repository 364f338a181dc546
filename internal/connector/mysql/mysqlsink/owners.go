package mysqlsink

import (
	"context"
	"errors"
	"fmt"

	protocol "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink/check"
)

// ownedName spells a table's name, or its check.Key, as the server compares it.
func ownedName(table string) string {
	return fmt.Sprintf("CAST(IF(@@lower_case_table_names = 0, %[1]s, LOWER(%[1]s)) AS BINARY)", mysqlconn.Literal(table))
}

// recordsOf selects a table's rows in _baton_tables. A tilde sorts after every source_id.
func recordsOf(table string) string {
	return fmt.Sprintf("(name = %s OR name BETWEEN %s AND %s)", ownedName(table), ownedName(table+check.Separator), ownedName(table+check.Separator+"~"))
}

func (s *session) owners(ctx context.Context, table string) (check.Owners, error) {
	return s.readOwners(ctx, recordsOf(table))
}

func (s *session) readOwners(ctx context.Context, condition string) (owners check.Owners, err error) {
	rows, err := s.Query(ctx, "SELECT name, job, made, spelling FROM _baton_tables WHERE "+condition)
	if mysqlconn.Code(err) == protocol.ER_NO_SUCH_TABLE {
		return nil, nil
	}
	for _, row := range rows {
		_, source := check.SplitKey(row[0])
		job, jobErr := uuid.Parse(row[1])
		err = errors.Join(err, jobErr)
		owners = append(owners, check.Owner{Job: job, Table: row[3], Source: source, Made: row[2] == "1"})
	}
	return owners, err
}

func (s *session) checker(findings *fault.Findings) *check.Checker {
	giveUp := func(job uuid.UUID) string { return fmt.Sprintf("DELETE FROM _baton_tables WHERE job = '%s'", job) }
	return &check.Checker{Job: s.id.Job, Spec: s.sink.spec, Findings: findings, GiveUp: giveUp}
}

// take records the table as the job's, unless another job was quicker.
func (s *session) take(ctx context.Context, table *change.Table, made bool) error {
	name := table.Name.Name
	err := s.Run(ctx, fmt.Sprintf(`INSERT INTO _baton_tables (name, job, made, spelling) VALUES (%s, '%s', %t, %s)
		ON DUPLICATE KEY UPDATE made = IF(job = '%[2]s', %[3]t, made), spelling = IF(job = '%[2]s', %[4]s, spelling)`,
		ownedName(check.Key(table)), s.id.Job, made, appendBinary(nil, []byte(name))))
	if err != nil {
		return err
	}
	// The lock waits for a record that another job has yet to commit.
	owners, err := s.readOwners(ctx, recordsOf(name)+" LOCK IN SHARE MODE")
	if err != nil {
		return err
	}
	var findings fault.Findings
	s.checker(&findings).Owners(table, name, owners)
	return findings.Err()
}

func (s *session) disown(ctx context.Context, table string) error {
	return s.Run(ctx, "DELETE FROM _baton_tables WHERE "+s.jobRows()+" AND "+recordsOf(table))
}
