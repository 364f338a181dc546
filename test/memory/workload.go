package memory

import (
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/baton-cdc/baton/internal/change"
)

// This file is a small application at the source. Only one goroutine at a time may call its methods.

// Public names a table in the schema that the application uses.
func Public(name string) change.Name { return change.Name{Schema: "public", Name: name} }

// Numbers makes a row of integers.
func Numbers(values ...int) (row change.Row) {
	for _, value := range values {
		row = row.AppendString(strconv.Itoa(value))
	}
	return row
}

func integer(name string) change.Column {
	return change.Column{Name: name, Type: change.Type{Kind: change.Int}}
}

// CreateFilled makes a table of six rows. If it is keyed, it also has an index.
func (s *Source) CreateFilled(name string, keyed bool) {
	table := Table{Table: change.Table{Name: Public(name), Engine: change.Postgres, Columns: []change.Column{integer("id"), integer("v")}}}
	if keyed {
		table.Key, table.Indexes = []int{0}, []change.Index{{Name: name + "_v", Columns: []int{1}}}
	}
	oid := len(s.Tables())
	for id := range 6 {
		table.Rows = append(table.Rows, Numbers(2*id, oid))
	}
	s.Create(table)
}

// WriteRandom commits a transaction with an insert, an update, a change of key or a delete in each table.
func (s *Source) WriteRandom(random *rand.Rand) {
	var changes []change.Change
	for oid, table := range s.Tables() {
		c := change.Change{Table: oid, Op: change.Insert, New: Numbers(random.IntN(12))}
		for range table.Columns[1:] {
			c.New = append(c.New, Numbers(random.IntN(3))...)
		}
		sameKey := slices.IndexFunc(table.Rows, func(row change.Row) bool { return slices.Equal(row.At(0).Data, c.New.At(0).Data) })
		switch heads := random.IntN(2) == 0; {
		case sameKey >= 0 && heads:
			c.Op, c.Old, c.New = change.Delete, table.Rows[sameKey], nil
		case sameKey >= 0 && len(table.Key) > 0:
			c.Op, c.Old = change.Update, table.Rows[sameKey]
		case heads && len(table.Rows) > 0:
			c.Op, c.Old = change.Update, table.Rows[random.IntN(len(table.Rows))]
		}
		changes = append(changes, c)
	}
	s.Write(changes...)
}

// AddColumn gives a table another column, which is 7 in its rows.
func (s *Source) AddColumn(oid int) {
	before := s.Tables()[oid].Table
	after, count := before, len(before.Columns)
	after.Columns = append(slices.Clone(before.Columns), integer("added"+strconv.Itoa(count)))
	alteration := change.ByName(before, after)
	alteration.Origins[count].Fill = Numbers(7)
	s.Alter(alteration)
}

// Rename gives tables new names, by OID, in one transaction.
func (s *Source) Rename(names map[int]string) {
	var alterations []change.Alteration
	for oid, name := range names {
		before := s.Tables()[oid].Table
		after := before
		after.Name = Public(name)
		alterations = append(alterations, change.ByName(before, after))
	}
	s.Alter(alterations...)
}

// Overwrite is a Rewrite that sets every column but the first to 99.
func (s *Source) Overwrite(oid int) {
	others := Numbers(slices.Repeat([]int{99}, len(s.Tables()[oid].Columns)-1)...)
	s.Rewrite(oid, func(row change.Row) change.Row { return append(change.Row(nil).AppendValue(row.At(0)), others...) })
}
