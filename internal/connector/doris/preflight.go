package doris

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/check"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/streamload"
)

// Every release takes these names. Which others it takes depends on the release and its settings.
var (
	plainTableName  = regexp.MustCompile(`^[a-zA-Z]\w{0,63}$`)
	plainColumnName = regexp.MustCompile(`^\w+$`)
)

// reservedColumnName starts the columns that Doris makes for materialized views and for itself.
var reservedColumnName = regexp.MustCompile(`^(mva?_|(?i:__doris_))`)

// Inspect implements sink.Store.
func (s *Sink) Inspect(ctx context.Context, id task.ID, tables []change.Table) (in sink.Inspection, err error) {
	err = s.with(func(c *cluster) error {
		in.Instance = fmt.Sprintf("doris %s %q", c.frontends[0].Address, c.frontends[0].Database)
		err := c.withSurvey(ctx, func(db *catalog) (err error) {
			in.Held, err = db.inspect(ctx, newChecker(s.spec, id, &in.Findings), tables)
			return err
		})
		if err != nil {
			return err
		}
		err = needsPerson(c.probe(ctx))
		if stop, ok := errors.AsType[*fault.Stop](err); ok {
			in.Findings.Problem(stop.Remedy, "Doris refuses a two-phase Stream Load: %v", stop.Cause)
		} else if err != nil {
			return fmt.Errorf("reach Stream Load, at the URL's http_port and then at a back end: %w", err)
		}
		return nil
	})
	return in, err
}

// probe sends a two-phase load to a table that does not exist, which changes nothing. Doris finds
// that out last: after the password, the privilege, the choice of a back end and its settings.
func (c *cluster) probe(ctx context.Context) error {
	name := "baton_check_" + strings.ReplaceAll(uuid.NewString(), "-", "")
	_, err := c.loads.Prepare(ctx, streamload.Load{Table: name, Label: name, Body: []byte("{}\n"), Rows: 1, Impatient: true})
	if err != nil && !missing(err) {
		return err
	}
	// Every handoff asks about labels that were never used.
	_, err = c.loads.Abort(ctx, name)
	return err
}

// inspect checks tables that are to be copied, and reports which of them the job holds.
func (db *catalog) inspect(ctx context.Context, checker *check.Checker, tables []change.Table) (held []bool, err error) {
	findings := checker.Findings
	held = make([]bool, len(tables))
	owners, err := db.owners(ctx)
	makes := false
	for i := 0; i < len(tables) && err == nil; i++ {
		table, name := &tables[i], tables[i].Name.Name
		done := findings.About(table.Name)
		standing := checker.Standing(table, db.found(name, owners))
		switch {
		case db.canonical(name) == ownersTable:
			findings.Problemf(check.RenameTable, "%s and Baton's own table would share one table in Doris", table.Name)
		case standing == check.Refused, !checkSource(table, findings):
		case standing == check.Missing:
			makes = true
			checkNames(table, findings)
			err = db.checkReserved(ctx, table, findings)
		case standing == check.Held:
			held[i] = true
			err = db.checkReserved(ctx, table, findings)
		default:
			err = db.checkExisting(ctx, checker, table)
		}
		done()
	}
	if properties := checker.Spec.TableProperties; makes && err == nil {
		db.checkProperties(properties, findings)
		db.checkVault(ctx, properties["storage_vault_name"], findings)
	}
	return held, err
}

// checkSource reports whether any table in Doris could take this one's rows.
func checkSource(table *change.Table, findings *fault.Findings) bool {
	if len(table.Key) == 0 {
		findings.Problemf("give it a primary key that is not deferrable, or exclude it",
			"%s has no usable key, which Doris needs to replace and delete rows", table.Name)
		return false
	}
	seen := map[string]string{}
	for _, c := range table.Columns {
		if other, clash := seen[strings.ToLower(c.Name)]; clash {
			findings.Problemf("rename one, or exclude the table", "Doris cannot tell the columns %s and %s of %s apart", other, c.Name, table.Name)
			return false
		}
		seen[strings.ToLower(c.Name)] = c.Name
		if c.Absent {
			findings.Advisef("compute it in a view in Doris", "column %s of %s is left out, because the source's log does not carry its values", c.Name, table.Name)
		}
	}
	return true
}

func checkNames(table *change.Table, findings *fault.Findings) {
	const fix = "if it does, look at its settings enable_unicode_name_support and table_name_length_limit"
	if !plainTableName.MatchString(table.Name.Name) {
		findings.Advisef(fix, "Doris may refuse the name of table %s", table.Name)
	}
	for _, c := range table.Columns {
		if !plainColumnName.MatchString(c.Name) {
			findings.Advisef(fix, "Doris may refuse the name of column %q of %s", c.Name, table.Name)
		}
	}
}

// checkReserved is for a table that Baton will make. One that has such a column already shows that the release takes it.
func (db *catalog) checkReserved(ctx context.Context, table *change.Table, findings *fault.Findings) (err error) {
	for _, c := range table.Columns {
		if c.Absent || !reservedColumnName.MatchString(c.Name) {
			continue
		}
		var existing []column
		if db.has(table.Name.Name) {
			if existing, err = db.columns(ctx, table.Name.Name); err != nil {
				return err
			}
		}
		if findColumn(existing, c.Name) == nil {
			findings.Problemf("leave it out with the job's `exclude_columns`, or rename it at the source",
				"column %s of %s has a name that Doris reserves, like all that start with mv_, mva_ or __doris_", c.Name, table.Name)
		}
	}
	return nil
}

// checkVault makes sure that in cloud mode the user may use the named storage vault, or else any.
func (db *catalog) checkVault(ctx context.Context, name string, findings *fault.Findings) {
	if !db.cloud {
		return
	}
	usable, err := db.query(ctx, "SHOW STORAGE VAULTS")
	switch {
	case err != nil: // a cluster from before vaults needs no privilege on one
	case name != "" && !slices.ContainsFunc(usable, func(vault []string) bool { return vault[0] == name }):
		findings.Problemf(vaultRemedy, "the storage vault %s does not exist, or the user may not use it", name)
	case len(usable) == 0:
		findings.Problemf(vaultRemedy, "the user may use no storage vault, so Doris in cloud mode will make no table")
	}
}

func (db *catalog) checkExisting(ctx context.Context, checker *check.Checker, table *change.Table) error {
	t, err := db.match(ctx, table, checker.Findings)
	if err != nil {
		return err
	}
	return checker.Empty(table, t.described(), func(scope change.Scope) (bool, error) {
		rows, err := db.query(ctx, "SELECT 1 FROM "+mysqlconn.Ident(t.name)+scope.Where(literal)+" LIMIT 1")
		return len(rows) > 0, err
	})
}

func (db *catalog) checkProperties(properties map[string]string, findings *fault.Findings) {
	if db.cloud && !strings.EqualFold(properties[mergeOnWrite], "false") {
		findings.Problemf(mergeOnReadRemedy, "Doris in cloud mode refuses two-phase commit on merge-on-write tables, and Baton needs it to fence a reader")
	}
	for name := range properties {
		if strings.HasPrefix(name, sequencePrefix) {
			findings.Problemf("remove it from table_properties", "with the property %s, Doris would silently discard changes", name)
		}
	}
}
