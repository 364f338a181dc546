package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/internal/mysqlconn"
)

// counterIndex stands in, until the indexes are built, for the one that an auto-increment column needs.
const counterIndex = reservedPrefix + "counter"

// columnPlan is a column to be made.
type columnPlan struct {
	source    change.Column
	sqlType   string
	collation string
	// clause is the source's default or generation, which this server may not understand.
	clause  string
	counter bool
}

func (c columnPlan) String() string {
	parts := []string{mysqlconn.Ident(c.source.Name), withCollation(c.sqlType, c.collation)}
	switch {
	case c.clause != "" && c.clause == c.source.Native.Generated: // MariaDB allows no NOT NULL here
	case c.source.NotNull:
		parts = append(parts, "NOT NULL")
	default:
		parts = append(parts, "NULL")
	}
	if c.counter {
		parts = append(parts, "AUTO_INCREMENT")
	}
	return strings.Join(append(parts, c.clause), " ")
}

// tablePlan is a table to be made. It has its key from the start, since InnoDB stores rows in it.
type tablePlan struct {
	columns []columnPlan
	keys    []string
}

func (p tablePlan) body() string {
	var parts []string
	for _, column := range p.columns {
		parts = append(parts, column.String())
	}
	return "(" + strings.Join(append(parts, p.keys...), ", ") + ") ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4"
}

// define plans a table, and tries the plan on a temporary one. A shadow may have an original that
// the user made, whose text columns it copies so that it spells their values alike.
func (s *session) define(ctx context.Context, findings *fault.Findings, table *change.Table, original *sinkTable) (tablePlan, error) {
	plan, err := s.plan(ctx, findings, table)
	if err != nil {
		return plan, err
	}
	if original != nil {
		plan.adoptText(table, original)
	}
	if err = s.try(ctx, plan); fault.NeedsPerson(err) {
		err = s.dropRefusedClauses(ctx, findings, table, plan)
	}
	if fault.NeedsPerson(err) {
		findings.Problemf("make the table in the sink yourself, or exclude it", "the sink cannot make table %s: %v", table.Name, mysqlconn.Cause(err))
		return plan, nil
	}
	return plan, err
}

func (p tablePlan) adoptText(table *change.Table, original *sinkTable) {
	for i := range p.columns {
		planned := &p.columns[i]
		chosen := original.column(planned.source.Name)
		if chosen == nil || planned.collation != "" || chosen.logical(change.Text).Kind != change.Text || !chosen.holds(planned.source, false) {
			continue
		}
		planned.sqlType, planned.collation, planned.clause, planned.counter = "longtext", chosen.collation, "", false
		if slices.Contains(table.Key, table.ColumnIndex(planned.source.Name)) {
			planned.sqlType = chosen.fullType
		}
	}
}

// column returns nil for one that is left out.
func (p tablePlan) column(name string) *columnPlan {
	if at := slices.IndexFunc(p.columns, func(c columnPlan) bool { return c.source.Name == name }); at >= 0 {
		return &p.columns[at]
	}
	return nil
}

func (s *session) try(ctx context.Context, plan tablePlan) error {
	return s.Run(ctx, "CREATE TEMPORARY TABLE _baton_trial "+plan.body(), "DROP TEMPORARY TABLE _baton_trial")
}

// dropRefusedClauses takes away the plan's clauses, and puts back those that the server accepts.
func (s *session) dropRefusedClauses(ctx context.Context, findings *fault.Findings, table *change.Table, plan tablePlan) error {
	clauses := make([]string, len(plan.columns))
	for i := range plan.columns {
		if column := &plan.columns[i]; !column.source.Absent {
			clauses[i], column.clause = column.clause, ""
		}
	}
	if err := s.try(ctx, plan); err != nil {
		return err
	}
	for i, clause := range clauses {
		if clause == "" {
			continue
		}
		column := &plan.columns[i]
		column.clause = clause
		if err := s.try(ctx, plan); fault.NeedsPerson(err) {
			column.clause = ""
			findings.Advisef("add it by hand before applications write to the sink", "table %s, column %s gets its values but not %s: %v",
				table.Name, column.source.Name, clause, mysqlconn.Cause(err))
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *session) plan(ctx context.Context, findings *fault.Findings, table *change.Table) (plan tablePlan, err error) {
	lengths := stringLengths(table)
	counter := slices.IndexFunc(table.Columns, func(c change.Column) bool { return c.Native.Counter && c.NotNull && c.Type.Kind == change.Int })
	keyParts := make([]string, len(table.Key))
	for i, source := range table.Columns {
		column := columnPlan{source: source, counter: i == counter}
		switch {
		case table.Engine == change.MySQL:
			if err := s.planNative(ctx, findings, table, i, &column); err != nil {
				return plan, err
			}
		case source.Absent:
			findings.Advisef("add it to the sink's table as a generated column", "table %s, column %s is left out: the source's log does not carry its values", table.Name, source.Name)
			continue
		default:
			s.planLogical(&column, lengths[i])
		}
		if part := slices.Index(table.Key, i); part >= 0 {
			column.source.NotNull = true
			keyParts[part] = mysqlconn.Ident(source.Name)
			if table.Engine == change.MySQL && needsPrefix(column, lengths[i]) {
				keyParts[part] += fmt.Sprintf("(%d)", lengths[i])
			}
		}
		plan.columns = append(plan.columns, column)
	}
	if len(table.Key) > 0 {
		plan.keys = append(plan.keys, "PRIMARY KEY ("+strings.Join(keyParts, ", ")+")")
	}
	if counter >= 0 && (len(table.Key) == 0 || table.Key[0] != counter) {
		plan.keys = append(plan.keys, fmt.Sprintf("KEY %s (%s)", counterIndex, columnList(table, []int{counter})))
	}
	return plan, nil
}

// needsPrefix is for a key column that the source must have indexed by a prefix too.
func needsPrefix(column columnPlan, room int) bool {
	wide := strings.HasPrefix(column.collation, "utf8mb4") || column.source.Type.Kind == change.Bytes
	return isLong(column.sqlType) || strings.HasPrefix(column.sqlType, "var") && wide && column.source.Type.Size > room
}

func (s *session) planLogical(column *columnPlan, length int) {
	var collated bool
	if column.sqlType, collated = typeFor(column.source.Type, length); collated {
		column.collation = exactCollation(s.Version())
	}
}

// planNative keeps the source's definition, as far as this flavor of server has its parts.
func (s *session) planNative(ctx context.Context, findings *fault.Findings, table *change.Table, index int, column *columnPlan) error {
	native := column.source.Native
	if !s.Version().MariaDB && slices.Contains([]string{"uuid", "inet4", "inet6"}, native.Type) {
		const longestAddress = 45
		s.planLogical(column, longestAddress)
		return nil
	}
	column.sqlType, column.collation, column.clause = native.Type, native.Collation, native.Default
	if native.Generated != "" {
		column.clause = native.Generated
	}
	if native.Collation == "" {
		return nil
	}
	charset, _, _ := strings.Cut(native.Collation, "_")
	err := s.Run(ctx, fmt.Sprintf("DO CONVERT('' USING %s) COLLATE %s", mysqlconn.Ident(charset), mysqlconn.Ident(native.Collation)))
	if !fault.NeedsPerson(err) {
		return err
	}
	// No other collation is sure to keep apart what this one does, except one that keeps all apart.
	column.collation = exactCollation(s.Version())
	if strings.HasSuffix(native.Collation, "_ci") && !mustStayDistinct(table, index) {
		column.collation = "utf8mb4_unicode_520_ci"
	}
	findings.Advisef("make the table in the sink yourself if you want another", "table %s, column %s gets the collation %s, since %s lacks %s",
		table.Name, column.source.Name, column.collation, s.Version(), native.Collation)
	return nil
}

func mustStayDistinct(table *change.Table, column int) bool {
	return slices.Contains(table.Key, column) || slices.ContainsFunc(table.Indexes, func(index change.Index) bool {
		return index.Unique && (index.Columns == nil || slices.Contains(index.Columns, column))
	})
}
