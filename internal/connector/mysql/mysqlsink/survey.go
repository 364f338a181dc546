package mysqlsink

import (
	"context"
	"strings"
	"unicode/utf8"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink/check"
)

// survey is what a job finds of a table that it is about to copy.
type survey struct {
	definition        string // of a table that has to be made
	made              bool   // by the job, now or earlier
	held, constrained bool
}

// survey reports whatever keeps a job from taking tables.
func (s *session) survey(ctx context.Context, findings *fault.Findings, tables []change.Table, direct bool) (_ []survey, err error) {
	checker := s.checker(findings)
	checker.Direct = direct
	surveys := make([]survey, len(tables))
	for i := 0; i < len(tables) && err == nil; i++ {
		done := findings.About(tables[i].Name)
		surveys[i], err = s.surveyTable(ctx, checker, &tables[i])
		done()
	}
	return surveys, err
}

func validName(name string) bool {
	return !strings.HasPrefix(name, reservedPrefix) && !strings.HasSuffix(name, " ") && utf8.RuneCountInString(name) <= 64 &&
		!strings.ContainsFunc(name, func(r rune) bool { return r > 0xFFFF })
}

func (s *session) surveyTable(ctx context.Context, checker *check.Checker, table *change.Table) (survey, error) {
	findings := checker.Findings
	if !validName(table.Name.Name) && table.Replaces == nil {
		findings.Problemf(check.RenameTable,
			"table %s cannot have its name in the sink, where none may start with %s, end in a space, pass 64 characters or hold one above U+FFFF", table.Name, reservedPrefix)
		return survey{}, nil
	}
	if table.RowSecurity {
		findings.Advisef("grant the table only to those who may see all its rows, and give others a view",
			"table %s has row-level security, which MySQL lacks: a grant in the sink shows every row", table.Name).
			Among("these tables have row-level security, which MySQL lacks: a grant in the sink shows every row", table.Name.String())
	}
	found, err := s.lookUp(ctx, table.Name.Name)
	if err != nil {
		return survey{}, err
	}
	switch checker.Standing(table, found.Found) {
	case check.Refused:
		return survey{}, nil
	case check.Missing:
		var original foundTable
		if table.Replaces != nil {
			if original, err = s.lookUp(ctx, table.Replaces.Name.Name); err != nil {
				return survey{}, err
			}
		}
		plan, err := s.define(ctx, findings, table, original)
		return survey{definition: plan.body(), made: true}, err
	case check.Held:
		found.table.checkWritable(findings)
		_, err := s.define(ctx, findings, table, found)
		return survey{held: true}, err
	}
	var occupied fault.Findings
	err = s.checkEmpty(ctx, &occupied, table, found.table)
	found.table.empty = len(occupied) == 0 && !table.Scope.Shared()
	found.table.check(findings, table)
	*findings = append(*findings, occupied...)
	return survey{made: found.Owners.Made(), constrained: found.table.constrained(table)}, err
}

func (s *session) checkEmpty(ctx context.Context, findings *fault.Findings, table *change.Table, found *sinkTable) error {
	return s.checker(findings).Empty(table, found.described(table), func(scope change.Scope) (bool, error) {
		rows, err := s.Query(ctx, "SELECT 1 FROM "+mysqlconn.Ident(found.name)+scope.Where(mysqlconn.Literal)+" LIMIT 1")
		return len(rows) > 0, err
	})
}
