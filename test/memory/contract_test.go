package memory_test

import (
	"slices"
	"strconv"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/source/sourcetest"
	"github.com/baton-cdc/baton/test/memory"
)

type database struct {
	source *memory.Source
	table  change.Table
}

func (db *database) Source() source.Source { return db.source }

func (db *database) row(id int, value string) change.Row {
	row := change.Row(nil).AppendString(strconv.Itoa(id)).AppendString(value)
	for range db.table.Columns[2:] {
		row = row.AppendNull()
	}
	return row
}

func (db *database) Commit(_ *testing.T, writes ...sourcetest.Write) {
	var changes []change.Change
	for _, w := range writes {
		c := change.Change{Op: w.Op}
		if w.Op != change.Insert {
			c.Old = db.row(w.ID, "")
		}
		if w.Op != change.Delete {
			c.New = db.row(w.ID, w.Value)
		}
		changes = append(changes, c)
	}
	db.source.Write(changes...)
}

func (db *database) AddColumn(_ *testing.T, name string) {
	before := db.table
	db.table.Columns = append(slices.Clone(before.Columns), change.Column{Name: name})
	db.source.Alter(change.ByName(before, db.table))
}

func TestSourceContract(t *testing.T) {
	sourcetest.Run(t, func(*testing.T) sourcetest.Database {
		db := &database{memory.NewSource(nil), change.Table{Name: change.Name{Schema: "shop", Name: "t"}, Columns: []change.Column{{Name: "id"}, {Name: "v"}}, Key: []int{0}}}
		table := memory.Table{Table: db.table}
		for id := 1; id <= sourcetest.Rows; id++ {
			table.Rows = append(table.Rows, db.row(id, "first"))
		}
		db.source.Create(table)
		return db
	})
}
