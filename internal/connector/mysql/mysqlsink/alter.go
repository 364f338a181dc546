package mysqlsink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/check"
)

// mostRowsFilled bounds the UPDATE of a fill that cannot be a default, during which no table streams.
const mostRowsFilled = 100_000

// unfinishedMark is on a new column until it has its lasting default. DDL is not transactional, so
// after a crash nothing else would tell the fill from a default of the user's.
const unfinishedMark = "COMMENT 'being added by Baton'"

// copyIfRefused is for statements that a new copy of the table makes needless.
func copyIfRefused(err error) error {
	if fault.NeedsPerson(err) {
		return sink.NeedsCopy("%v", mysqlconn.Cause(err))
	}
	return err
}

// Alter changes all columns in one statement, so that a refusal leaves the table as it was.
func (w *writer) Alter(ctx context.Context, a change.Alteration) error {
	err := w.yielding(ctx, func() error { return copyIfRefused(w.alter(ctx, &a)) })
	if err != nil && !errors.Is(err, sink.ErrNeedsCopy) {
		return fmt.Errorf("alter table %s as the source did: %w", a.After.Name, err)
	}
	return err
}

// alter finds the table under its old name or, if an earlier attempt renamed it, under its new one.
func (w *writer) alter(ctx context.Context, a *change.Alteration) error {
	if !validName(a.After.Name.Name) {
		return sink.NeedsCopy("it cannot have a table %s", a.After.Name.Name)
	}
	from, err := w.lookUp(ctx, a.Before.Name.Name)
	if err != nil {
		return err
	}
	to, err := w.lookUp(ctx, a.After.Name.Name)
	if err != nil {
		return err
	}
	renamed, err := check.Locate(w.id.Job, from.Found, to.Found)
	if err != nil {
		return err
	}
	current := from
	if renamed {
		current = to
	}
	if err := w.alterColumns(ctx, a, current.table, current.Owners.Made()); err != nil || from.Name == to.Name {
		return err
	}
	// The table is the job's at every step.
	if err := w.take(ctx, &a.After, current.Owners.Made()); err != nil || from.Folded == to.Folded {
		return err
	}
	if !renamed {
		if err := w.renameTables(ctx, [2]string{from.Name, to.Name}); err != nil {
			return err
		}
	}
	return w.disown(ctx, from.Name)
}

func (w *writer) alterColumns(ctx context.Context, a *change.Alteration, found *sinkTable, made bool) error {
	places, err := found.described(&a.After).LocateColumns(a)
	if err != nil {
		return err
	}
	c, err := w.newConformer(ctx, a, found, made)
	if err != nil {
		return err
	}
	rebuilt := c.followIndexes()
	c.dropGoneColumns()
	c.followCollation()
	fills := filling{where: a.After.Scope.Owned().Where(mysqlconn.Literal)}
	for i, column := range a.After.Columns {
		var has *sinkColumn
		if places[i] >= 0 {
			has = found.columns[places[i]]
		}
		switch now, origin := c.now.column(column.Name), a.Origins[i]; {
		case now == nil:
		case origin.Column < 0:
			err = w.planNew(ctx, c, has, now, origin.Fill.At(0), &fills)
		default:
			err = c.planKept(has, a.Before.Columns[origin.Column].Name, now)
		}
		if err != nil {
			return err
		}
	}
	if len(fills.assignments) > 0 {
		if surplus, err := w.Query(ctx, fmt.Sprintf("SELECT 1 FROM %s%s LIMIT %d, 1", mysqlconn.Ident(found.name), fills.where, mostRowsFilled)); err != nil {
			return err
		} else if len(surplus) > 0 {
			return sink.NeedsCopy("it would have to write the new column into more than %d rows", mostRowsFilled)
		}
	}
	if err := w.alterTable(ctx, found.name, c.clauses); err != nil {
		return err
	}
	if err := w.fill(ctx, found.name, fills); err != nil || len(rebuilt) == 0 {
		return err
	}
	altered := a.After
	altered.Name.Name = found.name
	return w.buildIndexes(ctx, new(fault.Findings), &altered, rebuilt)
}

func (s *session) renameTables(ctx context.Context, steps ...[2]string) error {
	parts := make([]string, len(steps))
	for i, step := range steps {
		parts[i] = mysqlconn.Ident(step[0]) + " TO " + mysqlconn.Ident(step[1])
	}
	return s.Run(ctx, "RENAME TABLE "+strings.Join(parts, ", "))
}

// planKept is for a column whose values stay. Before is the name that it had.
func (c *conformer) planKept(found *sinkColumn, before string, now *columnPlan) error {
	name, was := now.source.Name, c.was.column(before)
	switch {
	case found == nil || was == nil:
		return sink.NeedsCopy("it has no column %s", before)
	case was.source.Type.Kind != now.source.Type.Kind && (isString(was.source.Type.Kind) != isString(now.source.Type.Kind) || was.collation == "" && was.sqlType != now.sqlType):
		return sink.NeedsCopy("it might not convert the values of %s as the source did", name)
	}
	if !c.change(found, was, now) {
		return sink.NeedsCopy("column %s became virtual, or ceased to be", name)
	}
	return nil
}

// filling is what remains to be done once the new columns exist.
type filling struct {
	assignments []string
	where       string   // leaves out other jobs' rows
	clauses     []string // that give the columns their lasting defaults
}

// planNew makes the fill the column's default for a moment, which takes no time. It has to be
// written into each row if the type has no such default, or the column is there already.
func (w *writer) planNew(ctx context.Context, c *conformer, found *sinkColumn, now *columnPlan, fill change.Value, fills *filling) error {
	if now.generated != "" {
		if found == nil {
			c.add("ADD %s", now)
		}
		return nil
	}
	if found != nil && c.Grows && !found.holds(now.source, c.After.Engine == change.MySQL) {
		return sink.NeedsCopy("it already has a column %s, of another type", now.source.Name)
	}
	stored := found
	if found == nil {
		stored = now.described(w.Version())
	}
	value, err := w.spellFill(ctx, c.After.Engine, now.source, stored, fill)
	if err != nil {
		return err
	}
	long := fill.State == change.Present && (isLong(stored.fullType) || stored.dataType == "json")
	if found != nil || long {
		fills.assignments = append(fills.assignments, mysqlconn.Ident(now.source.Name)+" = "+value)
	}
	if found != nil && (!c.made || c.Grows) {
		c.change(found, now, now)
		return nil
	}
	fills.clauses = append(fills.clauses, "MODIFY "+now.String())
	if found == nil {
		first := *now
		first.attributes = unfinishedMark
		if first.defaults = "DEFAULT " + value; long && !w.Version().MariaDB {
			first.defaults = ""
		}
		c.add("ADD %s", first)
	}
	return nil
}

// described is the column as the catalog will have it, as far as encoding and limits need.
func (c columnPlan) described(version mysqlconn.Version) *sinkColumn {
	column := &sinkColumn{name: c.source.Name, fullType: c.sqlType, collation: c.collation, notNull: c.source.NotNull}
	if c.sqlType == "json" && version.MariaDB {
		column.fullType, column.collation = "longtext", "utf8mb4_bin"
	}
	words := append(strings.FieldsFunc(column.fullType, func(r rune) bool { return strings.ContainsRune("(), ", r) }), "", "")
	column.dataType, column.size, column.scale = words[0], number(words[1]), number(words[2])
	return column
}

// spellFill returns the SQL for a fill, after seeing that such a column holds it exactly.
func (w *writer) spellFill(ctx context.Context, engine change.Engine, source change.Column, stored *sinkColumn, fill change.Value) (string, error) {
	if fill.State != change.Present {
		if stored.notNull {
			return "", sink.NeedsCopy("column %s takes no NULL", source.Name)
		}
		return "NULL", nil
	}
	for _, limit := range stored.limits(source, w.Version()) {
		if misfit := limit(fill.Data); misfit != nil && engine != change.MySQL {
			return "", sink.NeedsCopy("column %s cannot hold %s", source.Name, misfit.Why)
		}
	}
	value := string(encoderFor(source.Type, stored, w.Version())(nil, fill.Data))
	if source.Type.Kind == change.Bytes && stored.collation == "" {
		value = fmt.Sprintf("X'%x'", fill.Data) // MariaDB keeps some defaults as text
	}
	if err := w.Run(ctx, "CREATE TEMPORARY TABLE "+trialTable+" (n int PRIMARY KEY, v "+stored.definition()+")"); err != nil {
		return "", err
	}
	result, err := w.Exec(ctx, "INSERT INTO "+trialTable+" VALUES (1, "+value+")")
	if err := w.refuseWarnings(ctx, result, err); err != nil {
		return "", err
	}
	return value, w.dropTemporary(ctx, trialTable)
}

func (w *writer) fill(ctx context.Context, table string, fills filling) error {
	if assignments := fills.assignments; len(assignments) > 0 {
		altered, err := w.describe(ctx, table)
		if altered == nil {
			return err
		}
		for _, column := range altered.columns {
			if column.setWhenUpdated {
				assignments = slices.Insert(assignments, 0, fmt.Sprintf("%s = %[1]s", mysqlconn.Ident(column.name)))
			}
		}
		if err := w.Run(ctx, "UPDATE "+mysqlconn.Ident(table)+" SET "+strings.Join(assignments, ", ")+fills.where); err != nil {
			return err
		}
	}
	return w.alterTable(ctx, table, fills.clauses)
}
