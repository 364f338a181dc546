package mysqlsink

import (
	"context"
	"slices"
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

// surveyor reports whatever keeps a job from taking tables.
type surveyor struct {
	*session
	checker   *check.Checker
	findings  *fault.Findings
	foldsCase bool
	original  func(shadow string) string
}

func (s *session) survey(ctx context.Context, findings *fault.Findings, tables []change.Table, direct bool) ([]survey, error) {
	if len(tables) == 0 {
		return nil, nil
	}
	folding, err := s.QueryRow(ctx, "SELECT @@lower_case_table_names")
	if err != nil {
		return nil, err
	}
	existing, err := s.Query(ctx, "SHOW TABLES")
	if err != nil {
		return nil, err
	}
	v := surveyor{
		session: s, findings: findings, checker: s.checker(findings), foldsCase: folding[0] != "0",
		original: shadowsOf(s.id.Job).Originals(slices.Concat(existing...)),
	}
	v.checker.Direct = direct
	surveys := make([]survey, len(tables))
	for i := 0; i < len(tables) && err == nil; i++ {
		done := findings.About(tables[i].Name)
		surveys[i], err = v.table(ctx, &tables[i])
		done()
	}
	return surveys, err
}

func validName(name string) bool {
	return !strings.HasPrefix(name, reservedPrefix) && !strings.HasSuffix(name, " ") && utf8.RuneCountInString(name) <= 64 &&
		!strings.ContainsFunc(name, func(r rune) bool { return r > 0xFFFF })
}

func (v *surveyor) table(ctx context.Context, table *change.Table) (survey, error) {
	name := table.Name.Name
	if !validName(name) && !shadowsOf(v.id.Job).Has(name) {
		v.findings.Problemf(check.RenameTable,
			"table %s cannot have its name in the sink, where none may start with %s, end in a space, pass 64 characters or hold one above U+FFFF", table.Name, reservedPrefix)
		return survey{}, nil
	}
	if table.RowSecurity {
		v.findings.Advisef("grant the table only to those who may see all its rows, and give others a view",
			"table %s has row-level security, which MySQL lacks: a grant in the sink shows every row", table.Name).
			Among("these tables have row-level security, which MySQL lacks: a grant in the sink shows every row", table.Name.String())
	}
	owners, err := v.owners(ctx, name)
	if err != nil {
		return survey{}, err
	}
	found, err := v.describe(ctx, name)
	if err != nil {
		return survey{}, err
	}
	described := check.Found{Name: name, Exists: found != nil, Owners: owners}
	if v.foldsCase {
		described.Folded = strings.ToLower(name)
	}
	switch v.checker.Standing(table, described) {
	case check.Refused:
		return survey{}, nil
	case check.Missing:
		definition, err := v.definition(ctx, table, v.original(name))
		return survey{definition: definition, made: true}, err
	case check.Held:
		found.checkWritable(v.findings)
		_, err := v.definition(ctx, table, name)
		return survey{held: true}, err
	}
	var occupied fault.Findings
	err = v.checkEmpty(ctx, &occupied, table, found)
	found.empty = len(occupied) == 0 && !table.Scope.Shared()
	found.check(v.findings, table)
	*v.findings = append(*v.findings, occupied...)
	return survey{made: owners.Made(), constrained: found.constrained(table)}, err
}

// definition returns what follows the name in CREATE TABLE. A shadow has an original.
func (v *surveyor) definition(ctx context.Context, table *change.Table, original string) (string, error) {
	var chosen *sinkTable
	if original != "" {
		owners, err := v.owners(ctx, original)
		if err == nil && !owners.Made() {
			chosen, err = v.describe(ctx, original)
		}
		if err != nil {
			return "", err
		}
	}
	plan, err := v.define(ctx, v.findings, table, chosen)
	return plan.body(), err
}

func (s *session) checkEmpty(ctx context.Context, findings *fault.Findings, table *change.Table, found *sinkTable) error {
	return s.checker(findings).Empty(table, found.described(table), func(scope change.Scope) (bool, error) {
		rows, err := s.Query(ctx, "SELECT 1 FROM "+mysqlconn.Ident(found.name)+scope.Where(mysqlconn.Literal)+" LIMIT 1")
		return len(rows) > 0, err
	})
}
