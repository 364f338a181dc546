package mysqlsink

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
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
	findings *fault.Findings
	// direct means that rows will go straight into the tables, even into those that the job holds.
	direct    bool
	foldsCase bool
	spellings map[string]string // of the tables so far, by the name that the server compares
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
		session: s, findings: findings, direct: direct, foldsCase: folding[0] != "0",
		spellings: map[string]string{}, original: shadowsOf(s.id.Job).Originals(slices.Concat(existing...)),
	}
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

const renameRemedy = "give it another name with the job's `rename`, or exclude it"

func (v *surveyor) table(ctx context.Context, table *change.Table) (survey, error) {
	name := table.Name.Name
	if !validName(name) && !shadowsOf(v.id.Job).Has(name) {
		v.findings.Problemf(renameRemedy,
			"table %s cannot have its name in the sink, where none may start with %s, end in a space, pass 64 characters or hold one above U+FFFF", table.Name, reservedPrefix)
		return survey{}, nil
	}
	if table.RowSecurity {
		v.findings.Advisef("grant the table only to those who may see all its rows, and give others a view",
			"table %s has row-level security, which MySQL lacks: a grant in the sink shows every row", table.Name).
			Among("these tables have row-level security, which MySQL lacks: a grant in the sink shows every row", table.Name.String())
	}
	owner, err := v.owner(ctx, name)
	if err != nil {
		return survey{}, err
	}
	v.checkOwner(v.findings, name, owner)
	found, err := v.describe(ctx, name)
	if err != nil {
		return survey{}, err
	}
	held := found != nil && v.owns(owner)
	if !held {
		owner = ownership{}
	}
	if v.foldsCase {
		folded := strings.ToLower(name)
		if v.spellings[folded] = cmp.Or(v.spellings[folded], owner.spelling, name); v.spellings[folded] != name {
			v.findings.Problemf(renameRemedy, "tables %s and %s would be one in the sink, which ignores the case of names", table.Name, v.spellings[folded])
			return survey{}, nil
		}
	}
	switch {
	case found == nil:
		definition, err := v.definition(ctx, table, v.original(name))
		return survey{definition: definition, made: true}, err
	case held && !v.direct:
		found.checkWritable(v.findings)
		_, err := v.definition(ctx, table, name)
		return survey{held: true}, err
	}
	var occupied fault.Findings
	err = v.checkEmpty(ctx, &occupied, name)
	found.empty = len(occupied) == 0
	found.check(v.findings, table)
	*v.findings = append(*v.findings, occupied...)
	return survey{made: owner.made, constrained: found.constrained(table)}, err
}

// definition returns what follows the name in CREATE TABLE. A shadow has an original.
func (v *surveyor) definition(ctx context.Context, table *change.Table, original string) (string, error) {
	var chosen *sinkTable
	if original != "" {
		owner, err := v.owner(ctx, original)
		if err == nil && !owner.made {
			chosen, err = v.describe(ctx, original)
		}
		if err != nil {
			return "", err
		}
	}
	plan, err := v.define(ctx, v.findings, table, chosen)
	return plan.body(), err
}

func (s *session) checkEmpty(ctx context.Context, findings *fault.Findings, table string) error {
	rows, err := s.Query(ctx, "SELECT 1 FROM "+mysqlconn.Ident(table)+" LIMIT 1")
	if len(rows) > 0 {
		findings.Problemf("use another sink, or exclude it; or, if those rows can go, empty it with TRUNCATE TABLE", "sink table %s already holds rows", table).
			Among("these sink tables already hold rows", table)
	}
	return err
}
