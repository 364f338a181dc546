package pgsink

import (
	"context"
	"encoding/binary"
	"fmt"
)

// What Use found can stop being true: a column that someone gives a coarser type rounds values
// without an error. Only Use judges a table, so a change to one has the task start again.

// alteredTable returns a row if table $1 is unlogged, or its columns up to $2 are not as $3 says.
const alteredTable = `SELECT WHERE EXISTS (SELECT FROM pg_class WHERE oid = $1::oid AND relkind = 'r' AND relpersistence <> 'p')
	OR $3::text <> (SELECT coalesce(string_agg(concat(attnum, ' ', atttypid, ' ', atttypmod, ' ', attgenerated::text, ';'), '' ORDER BY attnum), '')
	                FROM pg_attribute WHERE attrelid = $1::oid AND attnum BETWEEN 1 AND $2::int4 AND NOT attisdropped)`

// recheck is a step that fails if the table has been altered since Use. After a write in the same
// transaction, whose lock keeps DDL away, it proves that the write went into the table as Use saw it.
func (t *target) recheck() step {
	if t.asUsed == nil {
		var columns []byte
		last := 0
		for _, column := range t.columns {
			columns = fmt.Appendf(columns, "%d %d %d %s;", column.Number, column.TypeOID, column.Typmod, column.Generated)
			last = int(column.Number)
		}
		t.asUsed = [][]byte{binary.BigEndian.AppendUint32(nil, t.OID), binary.BigEndian.AppendUint32(nil, uint32(last)), columns}
	}
	return step{sql: alteredTable, params: t.asUsed, table: t, check: func(found int64) error {
		if found > 0 {
			return fmt.Errorf("sink table %s has been altered, and has to be checked again", t.source.Name)
		}
		return nil
	}}
}

// recheckAll is for tables that no transaction writes.
func (w *writer) recheckAll(ctx context.Context) error {
	trip := w.newTrip(ctx)
	for _, t := range w.targets {
		trip.add(t.recheck())
	}
	return trip.send()
}
