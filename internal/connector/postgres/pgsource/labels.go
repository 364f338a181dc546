package pgsource

import (
	"bytes"
	"context"

	"github.com/jackc/pgx/v5/pgtype"
)

// The log spells an enum's value as it was called at the time, and says nothing when a label is added or
// renamed. An audit notices a renamed label that it has seen before. For one that it has not, the values
// in the log are checked here.

// enumLabels is what a column of an enum, or of an array of one, may hold.
type enumLabels struct {
	// named is typeVersion.Labels.
	named map[string]uint32
	array bool
	// horizon is later than all of those transactions.
	horizon uint32
}

// labelsOf returns nil unless a type is an enum or an array of one, beneath any domains.
func (c *catalog) labelsOf(oid uint32) *enumLabels {
	labels := enumLabels{horizon: c.snapshot.xmax}
	for t, found := c.versions[oid]; found; t, found = c.versions[t.Inner] {
		if t.Array && labels.array {
			return nil
		}
		labels.array = labels.array || t.Array
		if t.Labels != nil {
			labels.named = t.Labels
			return &labels
		}
	}
	return nil
}

// hold reports whether a value that transaction xid wrote has only labels that had their names by then.
func (e *enumLabels) hold(types *pgtype.Map, value []byte, xid uint32) bool {
	if !e.array {
		return e.had(value, xid)
	}
	var elements []*string
	if types.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, bytes.Clone(value), &elements) != nil {
		return false
	}
	for _, element := range elements {
		if element != nil && !e.had([]byte(*element), xid) {
			return false
		}
	}
	return true
}

func (e *enumLabels) had(label []byte, xid uint32) bool {
	named, exists := e.named[string(label)]
	// The writer itself may have named it after the write. Comparing with both ends keeps a label
	// from before a wraparound from passing for a later one.
	later := named != 0 && int32(named-xid) >= 0 && int32(e.horizon-named) > 0
	return exists && !later
}

// checkLabels has the table copied again if the new row has a label that the source no longer calls so.
func (d *decoder) checkLabels(ctx context.Context, layout *layout) error {
	if d.strangeLabel(layout) < 0 {
		return nil
	}
	l := d.log
	return l.use("checking the catalog", func() error {
		if err := l.auditFor(ctx, layout.table, d.xid); err != nil {
			return err
		}
		layout.takeLabels(l.labels[layout.table], l.shapes[layout.table].Columns)
		if column := d.strangeLabel(layout); column >= 0 {
			name := l.tables[layout.table].Columns[column].Name
			return l.reshape(doubt(layout.table, "the log has a label in column "+name+" that has been renamed since"))
		}
		return nil
	})
}

// strangeLabel returns a column of the new row whose labels are not all known, or -1.
func (d *decoder) strangeLabel(layout *layout) int {
	for _, enum := range layout.enums {
		value := d.new.fields[layout.columns[enum.column].field]
		if value.Data != nil && !enum.labels.hold(d.types, value.Data, d.xid) {
			return enum.column
		}
	}
	return -1
}
