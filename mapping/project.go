package mapping

import "github.com/baton-cdc/baton/change"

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
	kept := p.kept[c.Table]
	if kept == nil || c.Op == change.Cascade {
		return c
	}
	if c.Old != nil {
		p.old = p.pick(p.old[:0], c.Old, kept)
		c.Old = p.old
	}
	if c.New != nil {
		p.new = p.pick(p.new[:0], c.New, kept)
		c.New = p.new
	}
	return c
}

func (p *Projector) pick(dst, row change.Row, columns []int) change.Row {
	p.values = row.Values(p.values)
	for _, column := range columns {
		dst = dst.AppendValue(p.values[column])
	}
	return dst
}
