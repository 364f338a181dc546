package transform

import "github.com/baton-cdc/baton/internal/change"

// Projector removes omitted columns from rows, in memory that it reuses.
type Projector struct {
	kept     [][]int // by table; nil if it omits nothing
	values   []change.Value
	old, new change.Row
}

// NewProjector returns a Projector for changes to these tables.
func NewProjector(tables []Table) *Projector {
	p := &Projector{kept: make([][]int, len(tables))}
	for i := range tables {
		if len(tables[i].Omit) > 0 {
			p.kept[i] = tables[i].Kept()
		}
	}
	return p
}

// Project returns the change as the sink sees it. Its rows are valid until the next call.
func (p *Projector) Project(c change.Change) change.Change {
	if p.kept[c.Table] == nil || c.Op == change.Cascade {
		return c
	}
	c.Old = p.project(&p.old, c.Table, c.Old)
	c.New = p.project(&p.new, c.Table, c.New)
	return c
}

func (p *Projector) project(scratch *change.Row, table int, row change.Row) change.Row {
	switch {
	case row == nil:
		return nil
	case len(row) < change.LargeBytes:
		*scratch = p.pick((*scratch)[:0], row, p.kept[table])
		return *scratch
	default:
		defer func() { p.values = nil }()
		return p.pick(make(change.Row, 0, len(row)), row, p.kept[table])
	}
}

func (p *Projector) pick(dst, row change.Row, columns []int) change.Row {
	p.values = row.Values(p.values)
	for _, column := range columns {
		dst = dst.AppendValue(p.values[column])
	}
	return dst
}
