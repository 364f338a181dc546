package unfit

import (
	"fmt"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
)

// Limited is a sink.Writer that cannot hold every value of another engine.
type Limited interface {
	// Limits says what a column of the tables in use cannot hold, as the sink has it defined.
	Limits(table, column int) Column
}

// Column is what one column of a sink cannot hold.
type Column struct {
	Limits  []Limit
	NotNull bool
	// AllowNull is the statement that makes the sink's column take NULL, if there is a simple one.
	AllowNull string
}

// Mapper checks the batches of one writer.
type Mapper struct {
	policy  Policy
	tables  []change.Table
	columns [][]Column // nil for a table without limits
	values  []change.Value
	mapped  uint64
}

// NewMapper asks a writer for the limits of the tables that it has in use.
func NewMapper(policy Policy, tables []change.Table, writer Limited) *Mapper {
	m := &Mapper{policy: policy, tables: tables, columns: make([][]Column, len(tables))}
	for t, table := range tables {
		columns := make([]Column, len(table.Columns))
		for c := range columns {
			if columns[c] = writer.Limits(t, c); len(columns[c].Limits) > 0 {
				m.columns[t] = columns
			}
		}
	}
	return m
}

// Map replaces the batch's rows that hold unfit values, and counts the values that it will write
// in their place. It returns a fault.Stop for one that the policy does not map.
func (m *Mapper) Map(batch *change.Batch) (mapped uint64, err error) {
	m.mapped = 0
	for _, delta := range batch.Deltas {
		if m.columns[delta.Table] == nil {
			continue
		}
		for _, rows := range [][]change.Row{delta.Inserts, delta.Updates, delta.Upserts} {
			for i := range rows {
				if rows[i], err = m.mapRow(delta.Table, rows[i]); err != nil {
					return 0, err
				}
			}
		}
		for i := range delta.Moves {
			if delta.Moves[i].Row, err = m.mapRow(delta.Table, delta.Moves[i].Row); err != nil {
				return 0, err
			}
		}
		if err := m.mapDeletes(delta); err != nil {
			return 0, err
		}
	}
	return m.mapped, nil
}

func (m *Mapper) mapDeletes(delta *change.Delta) (err error) {
	table := &m.tables[delta.Table]
	if len(table.Key) > 0 {
		// No row of the sink has an unfit key. A replay may ask for one that the source has since given up.
		delta.Deletes = slices.DeleteFunc(delta.Deletes, func(key change.Row) bool {
			m.values = key.Values(m.values)
			for i, column := range table.Key {
				if m.columns[delta.Table][column].Check(m.values[i]) != nil {
					return true
				}
			}
			return false
		})
		return nil
	}
	// A whole row is found by what it was mapped to.
	written := m.mapped
	for i := range delta.Deletes {
		if delta.Deletes[i], err = m.mapRow(delta.Table, delta.Deletes[i]); err != nil {
			return err
		}
	}
	m.mapped = written
	return nil
}

// Check returns the first objection to a value, or nil if it fits.
func (c *Column) Check(value change.Value) *Misfit {
	if value.State == change.Present {
		for _, limit := range c.Limits {
			if misfit := limit(value.Data); misfit != nil {
				return misfit
			}
		}
	}
	return nil
}

func (m *Mapper) mapRow(table int, row change.Row) (change.Row, error) {
	before := m.mapped
	m.values = row.Values(m.values)
	for i := range m.values {
		column := &m.columns[table][i]
		misfit := column.Check(m.values[i])
		if misfit != nil {
			m.mapped++
		}
		// The nearest value by one limit may break another.
		for ; misfit != nil; misfit = column.Check(m.values[i]) {
			isKey := slices.Contains(m.tables[table].Key, i)
			switch action := m.policy[misfit.Class]; {
			case action == ToNull && !isKey && !column.NotNull:
				m.values[i] = change.Value{State: change.Null}
			case action == Nearest && !isKey && misfit.Nearest != nil:
				m.values[i].Data = misfit.Nearest
			default:
				source, obstacle := &m.tables[table], ""
				if action == ToNull && !isKey {
					obstacle = ", and it cannot become NULL because the sink's column is NOT NULL"
				}
				return nil, fault.Stopf(remedy(misfit, action, isKey, column), "table %s, column %s, row %s: the sink cannot hold %s (the value is %.60q)%s",
					source.Name, source.Columns[i].Name, source.DescribeKey(row), misfit.Why, row.At(i).Data, obstacle)
			}
		}
	}
	if m.mapped == before {
		return row, nil
	}
	var mapped change.Row
	for _, value := range m.values {
		mapped = mapped.AppendValue(value)
	}
	return mapped, nil
}

func remedy(misfit *Misfit, action Action, isKey bool, column *Column) fault.Remedy {
	if isKey {
		return fault.Remedyf("a key is never mapped, so correct it in the source or exclude the table; then %s", fault.Resync)
	}
	setting := func(action Action) string { return fmt.Sprintf("`unfit_values: {%s: %s}`", misfit.Class, action) }
	allowNull := "let the sink's column take NULL"
	if column.AllowNull != "" {
		allowNull += " (" + column.AllowNull + ")"
	}
	if action == ToNull {
		return fault.Remedyf("%s, then %s", allowNull, fault.Resume)
	}
	choice := "add " + setting(ToNull)
	if column.NotNull {
		choice = allowNull + " and " + choice
	}
	if misfit.Nearest != nil && column.NotNull {
		choice = "add " + setting(Nearest) + ", or " + choice + ","
	} else if misfit.Nearest != nil {
		choice += " or " + setting(Nearest)
	}
	return fault.Remedyf("%s to the job file, and apply it again", choice)
}
