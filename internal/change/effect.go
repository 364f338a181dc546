package change

import "slices"

// Effect is what cascades may have done to the rows of a table.
type Effect struct {
	Deleted bool  `json:"deleted,omitempty"`
	Updated []int `json:"updated,omitempty"` // columns
}

// None reports whether no cascade can have changed a row.
func (e *Effect) None() bool { return !e.Deleted && len(e.Updated) == 0 }

// Add counts a cascade through one of the table's references, from a parent that was deleted or
// else updated. It reports whether that was news.
func (e *Effect) Add(through *Reference, parentDeleted bool) (grew bool) {
	if parentDeleted && through.OnDelete == Follow {
		grew, e.Deleted = !e.Deleted, true
		return grew
	}
	for _, column := range through.Columns {
		if !slices.Contains(e.Updated, column) {
			grew, e.Updated = true, append(e.Updated, column)
		}
	}
	return grew
}

// Spread adds to the tables' effects all that those may have caused in turn.
func Spread(tables []Table, effects []*Effect) {
	byName := make(map[Name]int, len(tables))
	for i := range tables {
		byName[tables[i].Name] = i
	}
	for grew := true; grew; {
		grew = false
		for child := range tables {
			for n := range tables[child].References {
				r := &tables[child].References[n]
				parent, chained := byName[r.Parent]
				if !chained {
					continue
				}
				if effects[parent].Deleted && r.OnDelete != "" {
					grew = effects[child].Add(r, true) || grew
				}
				referenced := func(column int) bool { return slices.Contains(r.ParentColumns, tables[parent].Columns[column].Name) }
				if r.OnUpdate != "" && slices.ContainsFunc(effects[parent].Updated, referenced) {
					grew = effects[child].Add(r, false) || grew
				}
			}
		}
	}
}
