package adapter

import (
	"unicode/utf8"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
)

// checkUTF8 stops at text that is not UTF-8, which a PostgreSQL database in SQL_ASCII can hold. Only
// another such database can take it, and a sink of another engine might replace the bytes without a word.
func checkUTF8(tables []change.Table, batch *change.Batch) error {
	for _, delta := range batch.Deltas {
		table := &tables[delta.Table]
		for _, rows := range [][]change.Row{delta.Inserts, delta.Updates, delta.Upserts} {
			for _, row := range rows {
				if err := checkRowUTF8(table, row); err != nil {
					return err
				}
			}
		}
		for _, move := range delta.Moves {
			if err := checkRowUTF8(table, move.Row); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkRowUTF8(table *change.Table, row change.Row) error {
	for i, rest := 0, row; len(rest) > 0; i++ {
		var value change.Value
		value, rest = rest.Next()
		if column := &table.Columns[i]; column.Type.Kind != change.Bytes && !utf8.Valid(value.Data) {
			return fault.Stopf(fault.CorrectValue(table.Name), "the value in column %s of %s, row %s, is not UTF-8", column.Name, table.Name, table.DescribeKey(row))
		}
	}
	return nil
}
