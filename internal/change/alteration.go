package change

import (
	"reflect"
	"slices"
)

// Alteration is a change to a table's name, columns or indexes.
type Alteration struct {
	Before  Table    `json:"before"`
	After   Table    `json:"after"`
	Origins []Origin `json:"origins"` // one for each column of After
	// Grows is set only for a table of a sink that holds rows of other times or other jobs. Its types may
	// gain values, and lose none. It is never stored.
	Grows bool `json:"-"`
}

// Origin says where a column's values in the existing rows come from.
type Origin struct {
	// Column is an index into the columns before, or -1 for a new column.
	Column int `json:"column"`
	// Fill holds the one value, possibly NULL, that a new column has in every existing row.
	Fill Row `json:"fill,omitempty"`
}

// ByName describes a table whose columns keep their names, and whose new columns are NULL.
func ByName(before, after Table) Alteration {
	a := Alteration{Before: before, After: after, Origins: make([]Origin, len(after.Columns))}
	for i, column := range after.Columns {
		if a.Origins[i].Column = before.ColumnIndex(column.Name); a.Origins[i].Column < 0 {
			a.Origins[i].Fill = Row(nil).AppendNull()
		}
	}
	return a
}

// Dropped lists the columns that are gone.
func (a *Alteration) Dropped() (dropped []Column) {
	for i, column := range a.Before.Columns {
		if !slices.ContainsFunc(a.Origins, func(o Origin) bool { return o.Column == i }) {
			dropped = append(dropped, column)
		}
	}
	return dropped
}

// DroppedIndexes lists the indexes that are gone, or whose names now stand for others.
func (a *Alteration) DroppedIndexes() []Index {
	return slices.DeleteFunc(slices.Clone(a.Before.Indexes), func(old Index) bool {
		return slices.ContainsFunc(a.After.Indexes, func(now Index) bool {
			return now.Name == old.Name && now.Unique == old.Unique && a.sameColumns(old.Columns, now.Columns)
		})
	})
}

func (a *Alteration) sameColumns(before, after []int) bool {
	return slices.EqualFunc(before, after, func(was, now int) bool { return a.Origins[now].Column == was })
}

// Obstacle says why the change cannot be made in place, or nothing if it can. A sink that finds it
// half made has only the names to go by, so none may pass from one column to another.
func (a *Alteration) Obstacle() string {
	for i, column := range a.After.Columns {
		if was := a.Before.ColumnIndex(column.Name); was >= 0 && was != a.Origins[i].Column {
			return "the name " + column.Name + " passed to another column"
		}
	}
	if !a.sameColumns(a.Before.Key, a.After.Key) {
		return "its key changed"
	}
	return ""
}

// Renames reports whether the table or one of its columns has another name afterwards.
func (a *Alteration) Renames() bool {
	for i, origin := range a.Origins {
		if origin.Column >= 0 && a.Before.Columns[origin.Column].Name != a.After.Columns[i].Name {
			return true
		}
	}
	return a.Before.Name != a.After.Name
}

// Fits reports whether a table of the sink can take a new definition and keep its rows. A column that
// changes its type, or is new and must have a value, changes every row, so a copy is no more work.
func Fits(before, after Table) bool {
	alteration := ByName(before, after)
	if before.Name != after.Name || alteration.Obstacle() != "" {
		return false
	}
	for i, column := range after.Columns {
		from := alteration.Origins[i].Column
		if from < 0 && (column.NotNull || column.Computed()) || from >= 0 && !sameValues(before.Columns[from], column) {
			return false
		}
	}
	return !slices.ContainsFunc(before.Needs, func(old Definition) bool {
		return slices.ContainsFunc(after.Needs, func(now Definition) bool { return now.Name == old.Name && now.Create != old.Create })
	})
}

// sameValues reports whether a column still stores the same values in the same way.
func sameValues(before, after Column) bool {
	before.Native.Default, after.Native.Default = "", ""
	return reflect.DeepEqual(before.Type, after.Type) && before.Native == after.Native && before.Declared == after.Declared &&
		before.Absent == after.Absent && (before.NotNull || !after.NotNull)
}
