package mysqlsink

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
)

// rowIDColumn is the primary key of a table that has none at the source, on a server that insists on one.
const rowIDColumn = reservedPrefix + "row"

// columnPlan is a column's definition.
type columnPlan struct {
	source    change.Column
	sqlType   string
	collation string
	// These are the source's clauses, which this server may not understand. Defaults include ON UPDATE.
	defaults, generated string
	counter             bool
	// attributes are whatever else a column of the sink has, such as a comment.
	attributes string
}

func (c columnPlan) String() string {
	parts := []string{mysqlconn.Ident(c.source.Name), withCollation(c.sqlType, c.collation)}
	switch {
	case c.generated != "": // MariaDB allows no NOT NULL here
		parts = append(parts, c.generated)
	case c.source.NotNull:
		parts = append(parts, "NOT NULL")
	default:
		parts = append(parts, "NULL")
	}
	if c.counter {
		parts = append(parts, "AUTO_INCREMENT")
	}
	return strings.Join(append(parts, c.defaults, c.attributes), " ")
}

// body is the definition without the name.
func (c columnPlan) body() string {
	c.source.Name = ""
	return c.String()
}

// tablePlan is a table to be made. It has its key from the start, since InnoDB stores rows in it.
type tablePlan struct {
	columns    []columnPlan
	key        string // the columns of the primary key, in parentheses
	rowID      string // the definition of rowIDColumn, if the table needs it
	counterKey string // the definition of counterIndex, if the table needs it
	collation  string // the default one, if that is the source's
}

func (p tablePlan) body() string {
	var parts []string
	for _, column := range p.columns {
		if column.collation == p.collation { // the server would otherwise show it, where the source does not
			column.collation = ""
		}
		parts = append(parts, column.String())
	}
	if p.key != "" {
		parts = append(parts, "PRIMARY KEY "+p.key)
	}
	parts = slices.DeleteFunc(append(parts, p.rowID, p.counterKey), func(part string) bool { return part == "" })
	encoding := "CHARACTER SET utf8mb4"
	if p.collation != "" {
		encoding = "COLLATE " + mysqlconn.Ident(p.collation)
	}
	return "(" + strings.Join(parts, ", ") + ") ENGINE = InnoDB ROW_FORMAT = DYNAMIC " + encoding
}

// define plans a table, and tries the plan on a temporary one. A shadow may have an original that
// the user made, whose text columns it copies so that it spells their values alike.
func (s *session) define(ctx context.Context, findings *fault.Findings, table *change.Table, original foundTable) (tablePlan, error) {
	plan, err := s.plan(ctx, findings, table)
	if err != nil {
		return plan, err
	}
	isUsers := original.Exists && !original.Owners.Made()
	if isUsers {
		plan.adoptText(table, original.table)
	}
	if err = s.try(ctx, plan); fault.NeedsPerson(err) {
		err = s.dropRefusedClauses(ctx, findings, table, plan)
	}
	if fault.NeedsPerson(err) && isUsers {
		plan.adoptTypes(table, original.table)
		err = s.try(ctx, plan)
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
		if chosen != nil && table.Engine != change.MySQL && chosen.chosenLimits(planned.source) != nil {
			// The shadow then has the same limits, and lets in no value that the original would alter.
			planned.sqlType, planned.collation = chosen.fullType, chosen.collation
			continue
		}
		// The catalog shows some labels as question marks, so only the user can have spelled them.
		if kind, _, _ := strings.Cut(planned.sqlType, "("); (kind == "enum" || kind == "set") && strings.Contains(planned.sqlType, "?") {
			planned.sqlType, planned.defaults = fmt.Sprintf("varchar(%d)", planned.source.Type.Size), ""
		}
		if chosen == nil || planned.collation != "" || planned.source.Declared != "" || chosen.logical(change.Text).Kind != change.Text || !chosen.holds(planned.source, false) {
			continue
		}
		planned.sqlType, planned.collation, planned.defaults, planned.counter = "longtext", chosen.collation, "", false
		if slices.Contains(table.Key, table.ColumnIndex(planned.source.Name)) {
			planned.sqlType = chosen.fullType
		}
	}
}

// adoptTypes is for a table that the user made because the sink could not.
func (p tablePlan) adoptTypes(table *change.Table, original *sinkTable) {
	for i := range p.columns {
		planned := &p.columns[i]
		if chosen := original.column(planned.source.Name); chosen != nil && chosen.holds(planned.source, table.Engine == change.MySQL) {
			*planned = columnPlan{source: planned.source, sqlType: chosen.fullType, collation: chosen.collation}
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
	return s.Run(ctx, "CREATE TEMPORARY TABLE "+trialTable+" "+plan.body(), "DROP TEMPORARY TABLE "+trialTable)
}

// dropRefusedClauses takes away the plan's clauses, and puts back those that the server accepts.
func (s *session) dropRefusedClauses(ctx context.Context, findings *fault.Findings, table *change.Table, plan tablePlan) error {
	whole := slices.Clone(plan.columns)
	for i := range plan.columns {
		if column := &plan.columns[i]; !column.source.Absent {
			column.defaults, column.generated = "", ""
		}
	}
	if err := s.try(ctx, plan); err != nil {
		return err
	}
	for i, column := range whole {
		clause, bare := column.defaults+column.generated, plan.columns[i]
		if clause == "" {
			continue
		}
		plan.columns[i] = column
		if err := s.try(ctx, plan); fault.NeedsPerson(err) {
			plan.columns[i] = bare
			findings.Advisef(addByHand, "table %s, column %s gets its values but not %s: %v", table.Name, column.source.Name, clause, mysqlconn.Cause(err))
		} else if err != nil {
			return err
		}
	}
	return nil
}

const addByHand = "add it by hand before applications write to the sink"

func (s *session) plan(ctx context.Context, findings *fault.Findings, table *change.Table) (plan tablePlan, err error) {
	lengths := stringLengths(table)
	counter := slices.IndexFunc(table.Columns, func(c change.Column) bool { return c.Native.Counter && c.NotNull && c.Type.Kind == change.Int })
	if plan.rowID, err = s.planRowID(ctx, table); err != nil {
		return plan, err
	}
	if plan.rowID != "" && counter >= 0 {
		findings.Advisef(addByHand, "table %s, column %s gets its values but not AUTO_INCREMENT, which the primary key that the sink requires has", table.Name, table.Columns[counter].Name)
		counter = -1
	}
	if plan.collation, err = s.planCollation(ctx, findings, table); err != nil {
		return plan, err
	}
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
		if source.Declared != "" {
			s.planDeclared(&column)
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
		plan.key = "(" + strings.Join(keyParts, ", ") + ")"
	}
	if counter >= 0 && (len(table.Key) == 0 || table.Key[0] != counter) {
		plan.counterKey = fmt.Sprintf("KEY %s (%s)", counterIndex, mysqlconn.ColumnList(table, []int{counter}))
	}
	return plan, nil
}

// planRowID also forestalls the key that a server would add by itself, and that would pass for the user's.
func (s *session) planRowID(ctx context.Context, table *change.Table) (string, error) {
	if len(table.Key) > 0 {
		return "", nil
	}
	insists, err := s.Query(ctx, `SHOW VARIABLES WHERE Value = 'ON' AND
		Variable_name IN ('sql_require_primary_key', 'sql_generate_invisible_primary_key', 'innodb_force_primary_key')`)
	if len(insists) == 0 {
		return "", err
	}
	name := rowIDColumn
	for hasColumn(table, name) {
		name += "_"
	}
	if version := s.Version(); version.MariaDB || version.AtLeast(8, 0, 23) {
		return name + " bigint unsigned NOT NULL AUTO_INCREMENT INVISIBLE PRIMARY KEY", nil
	}
	return name + " bigint unsigned NOT NULL AUTO_INCREMENT PRIMARY KEY", nil
}

func (s *session) planCollation(ctx context.Context, findings *fault.Findings, table *change.Table) (string, error) {
	if table.Engine != change.MySQL || table.Collation == "" {
		return "", nil
	}
	if known, err := s.knowsCollation(ctx, table.Collation); known || err != nil {
		return table.Collation, err
	}
	lack := fmt.Sprintf("%s lacks %s", s.Version(), table.Collation)
	findings.Advisef("set another with ALTER TABLE if you want one", "table %s gets the default collation of utf8mb4, since %s", table.Name, lack).
		Among("these tables get the default collation of utf8mb4, since "+lack, table.Name.String())
	return "", nil
}

func (s *session) knowsCollation(ctx context.Context, collation string) (bool, error) {
	charset, _, _ := strings.Cut(collation, "_")
	err := s.Run(ctx, fmt.Sprintf("DO CONVERT('' USING %s) COLLATE %s", mysqlconn.Ident(charset), mysqlconn.Ident(collation)))
	if fault.NeedsPerson(err) {
		return false, nil
	}
	return err == nil, err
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

// planDeclared gives a column the type that the job asks for. Text keeps the collation that it would have had.
func (s *session) planDeclared(column *columnPlan) {
	column.sqlType = column.source.Declared
	if column.source.Type.Kind == change.Text {
		column.collation = cmp.Or(column.collation, exactCollation(s.Version()))
	} else {
		column.collation = ""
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
	column.sqlType, column.collation = native.Type, native.Collation
	// A nullable column has DEFAULT NULL anyway, and the clause would keep it from becoming NOT NULL.
	column.defaults = strings.TrimSpace(strings.TrimPrefix(native.Default, "DEFAULT NULL"))
	if isVirtual(native.Generated) || s.sink.spec.Schema == job.SchemaAll {
		column.generated = native.Generated
	} else if native.Generated != "" {
		// What the source stored can depend on its version, and on the time zone, locale and sql_mode of the session that wrote it.
		findings.Advisef("add the expression by hand before applications write to the sink",
			"table %s, column %s is a plain column with the source's values, and not %s", table.Name, column.source.Name, native.Generated).
			Among("these stored generated columns are plain columns with the source's values", table.Name.String()+"."+column.source.Name)
	}
	if native.Collation == "" {
		return nil
	}
	if known, err := s.knowsCollation(ctx, native.Collation); known || err != nil {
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
