package mysqlsource

import (
	"context"
	"fmt"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
)

// findCascades gives the tables their References, and refuses those that no sink could keep right.
func (p *preflight) findCascades(ctx context.Context) error {
	if p.variables.logsCascades() {
		return nil
	}
	for i := range p.Tables {
		table := &p.Tables[i]
		done := p.Findings.About(table.Name)
		for _, key := range p.definitions[p.variables.fold(table.Name)].ForeignKeys {
			if !key.Cascades() {
				continue
			}
			reference := change.Reference{
				Name: key.Name, Columns: columnIndexes(table, key.Columns), Parent: key.Parent, ParentColumns: key.ParentColumns,
				OnDelete: key.OnDelete, OnUpdate: key.OnUpdate,
			}
			for _, column := range reference.Columns {
				reference.Matching = append(reference.Matching, matching(table.Columns[column]))
			}
			// Only a sink of another engine that carries out cascades itself can judge a key differently.
			if p.needs.Cascades && p.spec.To.Engine() != change.MySQL {
				p.checkComputed(table, key)
				p.checkCollations(table, &reference)
			}
			if p.needs.Events {
				p.checkFeed(table, &reference)
			}
			if err := p.checkParent(ctx, table, &reference); err != nil {
				return err
			}
			table.References = append(table.References, reference)
		}
		done()
	}
	return nil
}

func matching(column change.Column) change.Matching {
	if typeOf(column.Native.Type).family != texts {
		return change.Matching{}
	}
	return change.MatchingOf(column.Native.Collation)
}

// checkComputed refuses a generated column that a cascade would change. Only a virtual one can be such.
func (p *preflight) checkComputed(table *change.Table, key statement.ForeignKey) {
	if key.OnUpdate == "" && key.OnDelete == change.Follow {
		return
	}
	for _, column := range table.Columns {
		if overlap(p.definitions[p.variables.fold(table.Name)].Columns[column.Name].Reads, key.Columns) {
			p.Findings.Problem(fault.Exclude(table.Name), "%s.%s is computed from a column that the foreign key %s changes without logging it", table.Name, column.Name, key.Name)
		}
	}
}

// checkCollations is for a sink that can only imitate the collation by which a child finds its parent.
func (p *preflight) checkCollations(table *change.Table, reference *change.Reference) {
	fix := fault.Remedyf("%s; or give the foreign key's columns a _bin collation, which rewrites their tables", fault.Exclude(table.Name))
	for i, matching := range reference.Matching {
		column := table.Columns[reference.Columns[i]]
		cascades := fmt.Sprintf("changes cascade to %s by comparing %s under %s", table.Name, column.Name, column.Native.Collation)
		if matching.Unknown {
			p.Findings.Problem(fix, "%s, which the sink cannot imitate", cascades)
		} else if matching.ASCIIOnly {
			p.Findings.Advise(fix, "%s; a cascade will stop the job if the column holds more than printable ASCII", cascades)
		}
	}
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(x string) bool {
		return slices.ContainsFunc(b, func(y string) bool { return strings.EqualFold(x, y) })
	})
}

// checkParent refuses a parent that can lose its keys by a cascade of its own, unless the sink has its rows.
func (p *preflight) checkParent(ctx context.Context, child *change.Table, reference *change.Reference) error {
	folded := p.variables.fold(reference.Parent)
	definition, inJob := p.definitions[folded]
	var parent *change.Table
	names := reference.ParentColumns
	if inJob {
		parent = &p.Tables[slices.IndexFunc(p.Tables, func(t change.Table) bool { return p.variables.fold(t.Name) == folded })]
		reference.Parent, reference.ParentColumns = parent.Name, nil
		for _, column := range columnIndexes(parent, names) {
			if column < 0 {
				p.Findings.Problemf("drop the foreign key "+reference.Name, "%s refers to a column that %s does not have", child.Name, parent.Name)
				return nil
			}
			reference.ParentColumns = append(reference.ParentColumns, parent.Columns[column].Name)
		}
	} else {
		var err error
		switch definition, err = readDefinition(ctx, p.conn, reference.Parent); {
		case denied(err):
			p.Findings.Problem(p.grant("SELECT", quoted(reference.Parent)), "changes to %s cascade to %s, but the user may not see its definition", reference.Parent, child.Name)
		case err != nil && mysqlconn.Code(err) != gomysql.ER_NO_SUCH_TABLE:
			return err
		}
	}
	for _, key := range definition.ForeignKeys {
		deletes := key.OnDelete == change.Follow && reference.OnDelete != ""
		updates := (key.OnUpdate != "" || key.OnDelete == change.SetNull) && reference.OnUpdate != "" && overlap(key.Columns, reference.ParentColumns)
		chain := fmt.Sprintf("changes to %s cascade through %s to %s, and the log shows none of that", key.Parent, reference.Parent, child.Name)
		switch {
		case !deletes && !updates:
		case !inJob:
			p.Findings.Problem(fault.Remedyf("add %s to the job, or %s", reference.Parent, fault.Exclude(child.Name)), "%s; the table in between is not in the job", chain)
		case p.spec.Mode == job.Latest && p.needs.Cascades:
			p.Findings.Problem(fault.Remedyf("use mode `initial`, or %s", fault.Exclude(child.Name)), "%s; in mode `latest` the sink lacks the rows in between", chain)
		case len(parent.Key) == 0:
			p.Findings.Problem(fault.Remedyf("give %s a primary key, or %s", reference.Parent, fault.Exclude(child.Name)), "%s; the table in between has no key", chain)
		}
	}
	return nil
}
