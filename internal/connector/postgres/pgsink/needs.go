package pgsink

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink/check"
)

// Rows go only into types that are defined as the source's are. Where the sink's differ, preflight
// and Create come to the same plan: alter them, or set them aside and make them anew.

// copyScope says whose the sink's tables are, and which of them a copy is about to fill.
type copyScope struct {
	job    uuid.UUID
	owners check.Register
	tables []change.Table // or their shadows
}

func (s *copyScope) fills(table change.Name) bool {
	return slices.ContainsFunc(s.tables, func(t change.Table) bool { return t.Name == table || t.Replaces != nil && t.Replaces.Name == table })
}

// redefinition is how one of the sink's definitions becomes the source's.
type redefinition struct {
	alterations []string // none if it is to be set aside
	// obstacle says why Baton leaves it to a person, if it does.
	obstacle string
}

func (s *copyScope) plan(ctx context.Context, conn *pg.Conn, d *definition) (redefinition, error) {
	plan := redefinition{alterations: d.alterations()}
	switch {
	case d.OfTable:
		plan.obstacle = "it is the type of a table"
		return plan, nil
	case !d.Owned:
		plan.obstacle = "role " + conn.Config().User + " does not own it"
		return plan, nil
	case d.onlyLacksLabels():
		return plan, nil
	}
	holders, err := d.holders(ctx, conn)
	if err != nil {
		return plan, err
	}
	isJobs := func(table change.Name) bool { return s.owners[table].Has(s.job) && !s.owners[table].HasOthers(s.job) }
	keepsOldValues := false
	for _, table := range holders {
		_, replicated := s.owners[table]
		if isJobs(table) && (isShadow(table) || s.fills(table)) {
			continue
		}
		keepsOldValues = true
		// A user's table can live on with a type that was set aside, provided that the type is the job's.
		if !isJobs(table) && (replicated || s.fills(table) || d.isComposite() || !slices.ContainsFunc(holders, isJobs)) {
			plan.obstacle = "to alter it would change table " + table.String() + ", which this job is not copying again"
			return plan, nil
		}
	}
	if keepsOldValues && !d.sameBase() {
		plan.alterations = nil
	}
	return plan, nil
}

// report adds the finding for a plan with an obstacle.
func (r redefinition) report(d *definition, findings *fault.Findings) {
	statements := r.alterations
	if len(statements) == 0 {
		statements = []string{d.setAside(), d.wanted.Create}
	}
	const differs = "the sink's %s %s is not defined as the source's is, and %s"
	// Only a person can tell whether the type's other users can take the change.
	fix := fault.Remedyf("if all else that uses it can take the change, have its owner run %s", sinkFix(statements...))
	class := strings.Replace(d.wanted.Class, pg.ClassComposite, pg.ClassType, 1)
	if d.keepsValues() {
		findings.Advise(fix, differs, class, d.wanted.Name, r.obstacle)
	} else {
		findings.Problem(fix, differs, class, d.wanted.Name, r.obstacle)
	}
}

// checkNeeds is preflight for the types, collations and extensions of a table.
func (in *inspector) checkNeeds(ctx context.Context, t *target) error {
	creates := t.OID == 0 || t.isTable() && in.owners[t.source.Name].Has(in.job)
	for _, need := range t.source.Needs {
		d, err := findDefinition(ctx, in.conn, need)
		if err != nil {
			return err
		}
		switch {
		case d.differs():
			plan, err := in.plan(ctx, in.conn, d)
			if err != nil {
				return err
			}
			if plan.obstacle != "" {
				plan.report(d, &in.Findings)
			}
		case d.OID != 0, !creates:
		case need.Create == "":
			in.Findings.Problemf("create type "+need.Name.String()+" in the sink", "table %s needs type %s, which SQL alone cannot create", t.source.Name, need.Name)
		case d.creatable:
		default:
			in.reportUncreatable(d, t)
		}
	}
	return nil
}

// reportUncreatable is for a need that the role may not create. Only an extension takes more than a grant.
func (in *inspector) reportUncreatable(d *definition, t *target) {
	need, schema := d.wanted, d.wanted.Name.Schema
	fix := sinkFix("CREATE SCHEMA IF NOT EXISTS "+pg.Ident(schema), need.Create).Notef("as a superuser, once its package is installed")
	if need.Class != pg.ClassExtension {
		// A table that is to be made in the same schema needs the grant in any case.
		if !need.Optional || t.OID == 0 && schema == t.source.Name.Schema {
			in.needsSchema(schema, d.hasSchema)
			return
		}
		fix = in.schemaGrant(schema, d.hasSchema)
	}
	if !need.Optional {
		in.Findings.Problem(fix, "sink role %s cannot create %s %s, which table %s needs", in.role, need.Class, need.Name.Name, t.source.Name).
			Among("sink role "+in.role+" cannot create these extensions, which tables need", need.Name.Name)
		return
	}
	in.Findings.Advise(fix, "sink role %s cannot create %s %s, so the defaults and indexes that need it will be left out", in.role, need.Class, need.Name.Name).
		Among("sink role "+in.role+" cannot create these, so the defaults and indexes that need them will be left out", need.Class+" "+need.Name.Name)
}

// distinctNeeds lists what the tables need, each once and in order of dependency.
func distinctNeeds(tables []change.Table) (needs []change.Definition) {
	type key struct {
		class string
		name  change.Name
	}
	seen := map[key]bool{}
	for _, table := range tables {
		for _, need := range table.Needs {
			if k := (key{need.Class, need.Name}); !seen[k] {
				seen[k] = true
				needs = append(needs, need)
			}
		}
	}
	return needs
}

// extendEnums has a transaction of its own for each type, since a new label cannot be used in the
// one that adds it, as a column's default would. A type that grows may have labels that the source's lacks.
func (w *writer) extendEnums(ctx context.Context, needs []change.Definition, grows bool) error {
	for _, need := range needs {
		if len(need.Labels) == 0 {
			continue
		}
		d, err := findDefinition(ctx, w.conn, need)
		if err == nil && d.differs() && (d.onlyLacksLabels() || grows && d.isEnum()) && d.Owned {
			err = w.execFenced(ctx, d.labelAdditions()...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// redefine makes one of the sink's definitions the source's, in the open transaction.
func (w *writer) redefine(ctx context.Context, copied []change.Table, d *definition) error {
	owners, err := readOwners(ctx, w.conn)
	if err != nil {
		return err
	}
	scope := copyScope{job: w.id.Job, owners: owners, tables: copied}
	plan, err := scope.plan(ctx, w.conn, d)
	if err != nil {
		return err
	}
	if plan.obstacle != "" {
		var findings fault.Findings
		plan.report(d, &findings)
		return findings.Err()
	}
	if len(plan.alterations) > 0 {
		refusal, err := w.attempt(ctx, plan.alterations...)
		if refusal == nil || err != nil {
			return err
		}
	}
	if err := w.exec(ctx, "SAVEPOINT redefine", d.setAside()); err != nil {
		return err
	}
	if err := w.createDefinition(ctx, d.wanted); err != nil {
		return err
	}
	// Servers of two versions can spell one definition differently, and this one now shows both.
	fresh, err := findDefinition(ctx, w.conn, d.wanted)
	if err == nil && fresh.Create == d.Create && len(d.Unproven) == 0 {
		err = w.exec(ctx, "ROLLBACK TO redefine")
	}
	if err != nil {
		return err
	}
	return w.exec(ctx, "RELEASE redefine")
}

// provide gives the sink a need that it lacks, or the source's definition of one that it has, in the open
// transaction. Copied is the tables that a copy is about to fill.
func (w *writer) provide(ctx context.Context, copied []change.Table, need change.Definition) error {
	if need.Class == pg.ClassSequence {
		// An identity's sequence goes with its table, so no other default may come to depend on it.
		if err := w.makeWay(ctx, need.Name); err != nil {
			return err
		}
	}
	switch d, err := findDefinition(ctx, w.conn, need); {
	case err != nil:
		return err
	case d.differs():
		return w.redefine(ctx, copied, d)
	case d.OID != 0, need.Optional && !d.creatable:
		return nil
	default:
		return w.createDefinition(ctx, need)
	}
}

func (w *writer) createDefinition(ctx context.Context, need change.Definition) error {
	if err := w.createSchema(ctx, need.Name.Schema); err != nil {
		return err
	}
	if need.Multirange != (change.Name{}) {
		return w.createRange(ctx, need)
	}
	if need.Optional {
		_, err := w.attempt(ctx, need.Create)
		return err
	}
	return w.exec(ctx, need.Create)
}

// rangeOptions finds in a range's statement the options before and after the name of its multirange.
var rangeOptions = regexp.MustCompile(`(?s) AS RANGE \((subtype = .*), multirange_type_name = .*?(, collation = .*)?\)$`)

// createRange allows for what a range that was renamed leaves under its old names.
func (w *writer) createRange(ctx context.Context, need change.Definition) error {
	multirange, err := findDefinition(ctx, w.conn, change.Definition{Class: pg.ClassType, Name: need.Multirange})
	if err == nil && multirange.OID != 0 && multirange.Class == "" {
		err = w.exec(ctx, multirange.setAside())
	}
	if err != nil {
		return err
	}
	const duplicateFunction = "42723"
	refusal, err := w.attempt(ctx, need.Create)
	options := rangeOptions.FindStringSubmatch(need.Create)
	if pg.Code(refusal) != duplicateFunction || options == nil {
		return cmp.Or(err, refusal)
	}
	// Only a superuser can rename the old constructor functions, so the new ones get names of their own.
	name := fmt.Sprintf("%s_%s", clip(need.Name.Name, longestName/2), uuid.NewString()[:8])
	single, multi := pg.Qualified(change.Name{Schema: need.Name.Schema, Name: name}), pg.Qualified(change.Name{Schema: need.Multirange.Schema, Name: name + "_multirange"})
	return w.exec(ctx,
		fmt.Sprintf("CREATE TYPE %s AS RANGE (%s, multirange_type_name = %s%s)", single, options[1], multi, options[2]),
		"ALTER TYPE "+single+" RENAME TO "+pg.Ident(need.Name.Name),
		"ALTER TYPE "+multi+" RENAME TO "+pg.Ident(need.Multirange.Name))
}

// tidyDefinitions follows a swap. It validates the constraints that a table's domains were given
// meanwhile, and drops what was set aside. Either waits for a later swap while old rows stand in the way.
func (w *writer) tidyDefinitions(ctx context.Context, table *change.Table) error {
	var statements []string
	for _, need := range table.Needs {
		if len(need.Checks) == 0 {
			continue
		}
		d, err := findDefinition(ctx, w.conn, need)
		if err != nil {
			return err
		}
		for _, check := range d.Unproven {
			statements = append(statements, "ALTER DOMAIN "+pg.Qualified(need.Name)+" VALIDATE CONSTRAINT "+pg.Ident(check.Name))
		}
	}
	// A type is newer than its parts, and has to go before them.
	drops, err := pg.Collect[struct{ SQL string }](ctx, w.conn, fmt.Sprintf(`SELECT statement FROM (
		SELECT oid, 'DROP TYPE ' || oid::regtype FROM pg_type WHERE right(typname, length('%[1]s' || oid)) = '%[1]s' || oid AND typtype <> 'm' AND pg_has_role(typowner, 'USAGE')
		UNION ALL
		SELECT oid, 'DROP COLLATION ' || oid::regcollation FROM pg_collation WHERE right(collname, length('%[1]s' || oid)) = '%[1]s' || oid AND pg_has_role(collowner, 'USAGE')
		) aside(oid, statement) ORDER BY oid DESC`, asideMark))
	if err != nil {
		return err
	}
	for _, drop := range drops {
		statements = append(statements, drop.SQL)
	}
	for _, statement := range statements {
		if _, err := w.attempt(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
