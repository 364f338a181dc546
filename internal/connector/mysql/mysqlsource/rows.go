package mysqlsource

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/binlog"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
)

// decoder knows the tables that matter to the job, and how the log stores their rows.
type decoder struct {
	watched  map[change.Name]*watched // by folded name
	byName   map[string]*watched      // by the bytes of a table map; nil for a table that does not matter
	mapped   map[uint64]*watched      // by the ids that the transaction has given out
	fold     func(change.Name) change.Name
	charsets charsets

	before, after, oldKey, newKey, packed change.Row
	scratch                               []byte
}

// watched is a table of the job, or another one whose changes cascade to such a table.
type watched struct {
	name     change.Name
	index    int           // in the job's tables
	table    *change.Table // nil outside the job
	codecs   []codec
	children []child

	description []byte // of the table map that fields are for
	fields      []field
	misfit      bool // they are not the columns that were described
}

// recopy is the remedy for changes to the table that the log lacks.
func (w *watched) recopy() fault.Remedy {
	if len(w.children) > 0 {
		return fault.Resync
	}
	return fault.ResyncTable(fault.Source, w.name)
}

// child is a foreign key to a watched table.
type child struct {
	table, number int
	reference     *change.Reference
	codecs        []codec // of the child table
	columns       []int   // where the parent's rows have the referenced values
}

// field is a column as the log has it.
type field struct {
	binlog.Cell
	codec  *codec // nil if its values are not needed
	labels [][]byte
}

func (d *decoder) watch(ctx context.Context, conn *mysqlconn.Conn, tables []change.Table, settings variables) error {
	*d = decoder{watched: map[change.Name]*watched{}, byName: map[string]*watched{}, mapped: map[uint64]*watched{}, fold: settings.fold, charsets: charsets{}}
	find := func(name change.Name) *watched {
		if d.watched[d.fold(name)] == nil {
			d.watched[d.fold(name)] = &watched{name: name}
		}
		return d.watched[d.fold(name)]
	}
	for i := range tables {
		codecs, err := d.charsets.codecs(ctx, conn, &tables[i])
		if err != nil {
			return err
		}
		w := find(tables[i].Name)
		w.index, w.table, w.codecs = i, &tables[i], codecs
		for number := range tables[i].References {
			reference := &tables[i].References[number]
			parent := find(reference.Parent)
			parent.children = append(parent.children, child{table: i, number: number, reference: reference, codecs: codecs})
		}
	}
	for _, w := range d.watched {
		if err := w.checkReferenced(); err != nil {
			return err
		}
	}
	return nil
}

// checkReferenced makes sure that no cascade starts from an excluded column, whose values are never decoded.
func (w *watched) checkReferenced() error {
	if w.table == nil {
		return nil
	}
	for _, c := range w.children {
		for _, i := range columnIndexes(w.table, c.reference.ParentColumns) {
			if i >= 0 && w.table.Columns[i].Excluded() {
				return fault.Stopf("add the table that has that key to the job's `exclude`, or correct its `exclude_columns`, and apply the job again",
					"the cascading foreign key %s holds the values of the excluded column %s.%s", c.reference.Name, w.name, w.table.Columns[i].Name)
			}
		}
	}
	return nil
}

// release lets go of buffers that an outsized row has blown up.
func (d *decoder) release() {
	d.before, d.after, d.scratch = reusable(d.before), reusable(d.after), reusable(d.scratch)
}

func (d *decoder) mapTable(reader *binlog.Reader, event binlog.Event, mariaDB bool) error {
	const rememberedNames = 100_000
	schema, name, description := event.Table()
	d.scratch = append(append(append(d.scratch[:0], schema...), 0), name...)
	w, known := d.byName[string(d.scratch)]
	if !known {
		if len(d.byName) >= rememberedNames {
			clear(d.byName)
		}
		w = d.watched[d.fold(change.Name{Schema: string(schema), Name: string(name)})]
		d.byName[string(d.scratch)] = w
	}
	d.mapped[event.TableID()] = w
	if w == nil || bytes.Equal(w.description, description) {
		return nil
	}
	cells, err := reader.Cells(event, mariaDB)
	if err != nil {
		return err
	}
	w.description, w.fields = bytes.Clone(description), make([]field, len(cells))
	for i, cell := range cells {
		w.fields[i].Cell = cell
	}
	if w.table != nil {
		w.misfit = !w.bindColumns(mariaDB)
		return nil
	}
	w.misfit = false
	return w.bindReferenced()
}

func (f *field) bind(to *codec) bool {
	if !to.accepts(&f.Cell) {
		return false
	}
	if f.codec = to; !to.column.Excluded() {
		f.labels = to.labels(&f.Cell)
	}
	return true
}

// bindColumns reports whether the log's columns are the job's.
func (w *watched) bindColumns(mariaDB bool) bool {
	fits := len(w.fields) >= len(w.codecs)
	for i := range w.fields {
		if f := &w.fields[i]; i < len(w.codecs) {
			fits = fits && f.bind(&w.codecs[i]) && (f.Name == "" || strings.EqualFold(f.Name, w.codecs[i].column.Name))
		} else { // MariaDB logs the hidden hash behind a long unique key
			fits = fits && mariaDB && strings.HasPrefix(f.Name, "DB_ROW_HASH_")
		}
	}
	for i := range w.children {
		w.children[i].columns = columnIndexes(w.table, w.children[i].reference.ParentColumns)
	}
	return fits
}

// bindReferenced finds the referenced columns of a table outside the job, whatever DDL has done to
// the others. They have the types of the columns that refer to them.
func (w *watched) bindReferenced() error {
	for i := range w.children {
		c := &w.children[i]
		c.columns = nil
		for n, name := range c.reference.ParentColumns {
			column := slices.IndexFunc(w.fields, func(f field) bool { return strings.EqualFold(f.Name, name) })
			if w.misfit = column < 0 && w.fields[0].Name != ""; w.misfit {
				return nil
			}
			if column < 0 {
				return fault.Stopf(fault.Remedyf("keep binlog_row_metadata=FULL, and %s", fault.Resync),
					"the log has no column %s in %s, whose changes cascade through the foreign key %s", name, w.name, c.reference.Name)
			}
			f := &w.fields[column]
			f.codec = &c.codecs[c.reference.Columns[n]]
			f.labels, c.columns = f.codec.labels(&f.Cell), append(c.columns, column)
		}
	}
	return nil
}

func (s *stream) rows(event binlog.Event) error {
	if s.txn.skipsRows() {
		return nil
	}
	w, mapped := s.mapped[event.TableID()]
	if !mapped || !s.txn.open {
		return fmt.Errorf("%w: the rows before %s are of no table or transaction", binlog.ErrMalformed, s.at)
	}
	if w == nil || w.table == nil && event.Op() == change.Insert {
		return nil
	}
	if w.misfit {
		if s.txn.old { // an XA transaction that is read again, and that ended before the table changed
			return nil
		}
		return s.misfit(w)
	}
	rows, err := event.Rows()
	if err != nil {
		return fmt.Errorf("%w: %w", binlog.ErrMalformed, err)
	}
	if !rows.Whole {
		return fault.Stopf(fault.Remedyf("have every session keep binlog_row_image=FULL and binlog_row_value_options='', and %s", w.recopy()),
			"a session logged only part of a row of %s, at %s", w.name, s.txn.start)
	}
	defer s.release()
	wholeOld := s.events || w.table != nil && s.wholeOld[w.index]
	for number, images := uint32(0), rows.Images; len(images) > 0; number++ {
		c := change.Change{Table: w.index, Op: rows.Op}
		if s.events {
			c.Place = change.Place{Offset: s.at.Offset - uint64(event.EventSize), Row: number}
		}
		if c.Op != change.Insert {
			s.before, images, err = s.image(w, s.before, images, !wholeOld)
			c.Old = s.before
		}
		if c.Op != change.Delete && err == nil {
			s.after, images, err = s.image(w, s.after, images, false)
			c.New = s.after
		}
		switch {
		case err != nil || w.table == nil:
		case wholeOld:
			err = s.add(c)
		default:
			err = s.add(w.trimmed(c))
		}
		if err == nil && rows.ForeignKeyChecks && c.Op != change.Insert {
			err = s.cascade(w, c)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// trimmed leaves out the old row of an update that keeps its key.
func (w *watched) trimmed(c change.Change) change.Change {
	if c.Op == change.Update && len(w.table.Key) > 0 &&
		!slices.ContainsFunc(w.table.Key, func(column int) bool { return !bytes.Equal(c.Old.At(column).Data, c.New.At(column).Data) }) {
		c.Old = nil
	}
	return c
}

// ignoresOld reports whether nothing needs the value that a column had before an update or delete.
func (w *watched) ignoresOld(column int) bool {
	return w.table != nil && len(w.table.Key) > 0 && !slices.Contains(w.table.Key, column) && len(w.children) == 0
}

// image decodes one row image into row. Excluded values are NULL, as are those outside the job that are not needed.
// An image that only has to identify a row has NULL for large values too.
func (d *decoder) image(w *watched, row change.Row, data []byte, identifies bool) (_ change.Row, rest []byte, err error) {
	var bad unreadable
	row, rest = row[:0], data[(len(w.fields)+7)/8:]
	for i := range w.fields {
		f, null := &w.fields[i], binlog.Bit(data, i)
		var value []byte
		if !null {
			if value, rest, err = f.Split(rest); err != nil {
				return row, nil, fault.Stopf("upgrade Baton", "column %d of %s cannot be read: %w", i+1, w.name, err)
			}
		}
		switch {
		case identifies && len(value) >= change.LargeBytes && f.codec != nil && w.ignoresOld(i):
			row = row.AppendNull()
		case f.codec != nil && !null && !f.codec.column.Excluded():
			value, err = f.codec.fromLog(&f.Cell, f.labels, value, &d.scratch)
			bad.note(f.codec, err)
			row = row.Reserve(len(value)).Append(value)
		case f.codec != nil || w.table == nil:
			row = row.AppendNull()
		}
	}
	if bad.cause == nil {
		return row, rest, nil
	}
	if w.table == nil {
		return row, nil, bad.stop(&change.Table{Name: w.name}, row)
	}
	return row, nil, bad.stop(w.table, row)
}

// cascade adds what InnoDB did, without logging it, to the children of a deleted or updated row.
func (s *stream) cascade(w *watched, c change.Change) error {
	for i := range w.children {
		child := &w.children[i]
		var hadNull bool
		s.oldKey, hadNull = child.appendKey(s.oldKey[:0], c.Old)
		cause, action := change.Cause{Table: child.table, Reference: child.number, Old: s.oldKey}, child.reference.OnDelete
		if c.Op == change.Update {
			s.newKey, _ = child.appendKey(s.newKey[:0], c.New)
			cause.New, action = s.newKey, child.reference.OnUpdate
		}
		if action == "" || hadNull || bytes.Equal(cause.Old, cause.New) {
			continue
		}
		packed := cause.Change(s.packed)
		s.packed = packed.Old
		if err := s.add(packed); err != nil {
			return err
		}
	}
	return nil
}

func (c *child) appendKey(dst, parent change.Row) (key change.Row, hasNull bool) {
	for _, column := range c.columns {
		value := parent.At(column)
		dst, hasNull = dst.AppendValue(value), hasNull || value.State == change.Null
	}
	return dst, hasNull
}
