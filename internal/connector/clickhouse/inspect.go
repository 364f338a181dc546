package clickhouse

import (
	"context"
	"fmt"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/check"
	"github.com/baton-cdc/baton/internal/task"
)

const (
	oldestMajor, oldestMinor = 25, 3
	tablePrivileges          = "SELECT, INSERT, ALTER TABLE, CREATE TABLE, DROP TABLE"
	// reservedPrefix starts the names of Baton's own tables.
	reservedPrefix = "_baton_"
)

// Inspect implements sink.Sink.
func (s *Sink) Inspect(ctx context.Context, id task.ID, tables []change.Table) (in sink.Inspection, err error) {
	err = s.with(id, func(c *client) (err error) {
		in.Instance = fmt.Sprintf("clickhouse %s %q", c.endpoint.Host, c.database)
		if err := c.checkServer(ctx, &in.Findings); err != nil {
			return err
		}
		in.Held, err = c.inspect(ctx, &check.Checker{Job: id.Job, Spec: s.spec, Findings: &in.Findings, GiveUp: giveUp}, tables)
		if code(err) == errAccessDenied && in.Findings.HasProblem() { // they name the privilege
			return nil
		}
		return err
	})
	return in, err
}

func (c *client) checkServer(ctx context.Context, findings *fault.Findings) error {
	rows, err := c.query(ctx, "FROM system.databases WHERE name = currentDatabase()", "version()", "currentUser()", "engine")
	if err != nil {
		return err
	}
	if len(rows) == 0 { // the server hides it from a user who may do nothing there
		return fault.Stopf("grant the user "+tablePrivileges+" on it", "the sink's user has no privilege on database %s", c.database)
	}
	version, user, engine := rows[0][0], rows[0][1], rows[0][2]
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil || major < oldestMajor || major == oldestMajor && minor < oldestMinor {
		findings.Problemf("upgrade the server", "the sink is ClickHouse %s, and Baton needs at least %d.%d", version, oldestMajor, oldestMinor)
		return nil //nolint:nilerr // the finding says it
	}
	if engine != "Atomic" {
		findings.Problemf("use a database with ENGINE = Atomic, on one server", "database %s has the engine %s, in which Baton cannot keep a replaced reader from writing", c.database, engine)
	}
	for _, privileges := range []string{
		tablePrivileges + " ON " + ident(c.database) + ".*",
		"SELECT ON system.processes",
	} {
		granted, err := c.fetch(ctx, "CHECK GRANT "+privileges, nil)
		if err != nil {
			return err
		}
		if string(granted) != "\x01" {
			findings.Problem(fault.Sink.Run("GRANT "+privileges+" TO "+ident(user)), "the sink's user %s lacks one of %s", user, privileges)
		}
	}
	return nil
}

// inspect checks tables that are to be copied, and reports which of them the job holds.
func (c *client) inspect(ctx context.Context, checker *check.Checker, tables []change.Table) (held []bool, err error) {
	held = make([]bool, len(tables))
	found, err := c.describe(ctx, namesOf(tables)...)
	if err != nil {
		return held, err
	}
	owners, err := c.owners(ctx)
	for i := 0; i < len(tables) && err == nil; i++ {
		source, name := &tables[i], tables[i].Name.Name
		done := checker.Findings.About(source.Name)
		standing := checker.Standing(source, lookUp(name, found, owners))
		held[i] = standing == check.Held
		if standing != check.Refused && checkSource(source, checker.Findings) && standing == check.Offered {
			err = c.checkOffered(ctx, checker, source, found[name])
		}
		done()
	}
	return held, err
}

func lookUp(name string, tables map[string]*table, owners check.Register) check.Found {
	return check.Found{Name: name, Exists: tables[name] != nil, Owners: owners[change.Name{Name: name}]}
}

// checkSource reports whether any table in ClickHouse could take this one's rows.
func checkSource(source *change.Table, findings *fault.Findings) bool {
	switch {
	case strings.HasPrefix(source.Name.Name, reservedPrefix):
		findings.Problemf(check.RenameTable, "table %s cannot have its name in the sink, where none may start with %s", source.Name, reservedPrefix)
	case len(source.Key) == 0:
		findings.Problemf("give it a primary key that is not deferrable, or exclude it", "%s has no usable key, which ClickHouse needs to replace and delete rows", source.Name)
	case source.ColumnIndex(versionColumn) >= 0, source.ColumnIndex(removedColumn) >= 0:
		findings.Problemf("rename it with the job's `columns`, or exclude it", "%s has a column %s or %s, and Baton needs those names", source.Name, versionColumn, removedColumn)
	default:
		for _, c := range source.Columns {
			if c.Absent {
				findings.Advisef("add it in ClickHouse as a MATERIALIZED or ALIAS column", "column %s of %s is left out, because the source's log does not carry its values", c.Name, source.Name)
			}
		}
		return true
	}
	return false
}

func (c *client) checkOffered(ctx context.Context, checker *check.Checker, source *change.Table, t *table) error {
	if t.check(source, checker.Findings); t.version == "" {
		return nil
	}
	return checker.Empty(source, t.described(source), func(scope change.Scope) (bool, error) {
		rows, err := c.query(ctx, t.current(scope)+" LIMIT 1", "1")
		return len(rows) > 0, err
	})
}
