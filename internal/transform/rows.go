package transform

import (
	"fmt"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
)

// projector turns one table's rows into the sink's. It is not for concurrent use.
type projector struct {
	table Table
	steps []step // by the sink's column
	// same means that the sink's rows are the source's.
	same bool

	values  []change.Value
	scratch []byte
	row     change.Row
}

// step makes one value of the sink's row.
type step struct {
	from    int
	isKey   bool
	toNull  bool
	convert Convert // nil if the value stays as it is
}

// newProjector fails for a table that preflight would refuse, so that no mask is ever passed over.
func newProjector(spec *job.Spec, source change.Table) (*projector, error) {
	p := &projector{table: Of(spec, source)}
	if p.same = len(p.table.Omit) == 0 && p.table.Verbatim(); p.same {
		return p, nil
	}
	for _, from := range p.table.Kept() {
		column := &source.Columns[from]
		next := step{from: from, isKey: slices.Contains(source.Key, from)}
		switch shape := p.table.shapeOf(column.Name); {
		case shape.Mask == job.Hash:
			next.convert = hasher(spec.MaskKey, column)
		case shape.Mask == job.Redact:
			next.convert = redact
		case shape.Mask == job.ToNull:
			next.toNull = true
		case shape.Declared != "":
			if next.convert = converterFor(column, shape); next.convert == nil {
				return nil, fault.Stopf(correctColumns, "column %s of %s cannot become %s", column.Name, source.Name, shape.Declared)
			}
		}
		p.steps = append(p.steps, next)
	}
	return p, nil
}

// project returns the sink's row, which is valid until the next call.
func (p *projector) project(row change.Row) (change.Row, error) {
	return p.projectInto(&p.row, row, false)
}

// projectInto uses the memory of *buffer. With keyOnly, the row has NULL outside the key.
func (p *projector) projectInto(buffer *change.Row, row change.Row, keyOnly bool) (change.Row, error) {
	if p.same || row == nil {
		return row, nil
	}
	projected := (*buffer)[:0]
	if len(row) >= change.LargeBytes {
		projected, buffer = make(change.Row, 0, len(row)), new(change.Row)
		defer func() { p.values, p.scratch = nil, nil }()
	}
	p.values = row.Values(p.values)
	for i := range p.steps {
		s := &p.steps[i]
		if keyOnly && !s.isKey {
			projected = projected.AppendNull()
			continue
		}
		value, err := p.take(s, p.values[s.from])
		if err != nil {
			return nil, p.unfit(s, p.values[s.from], " in row "+p.table.Source.DescribeKey(row), err)
		}
		projected = projected.AppendValue(value)
	}
	*buffer = projected
	return projected, nil
}

// take returns a value that is valid until the next call.
func (p *projector) take(s *step, value change.Value) (_ change.Value, err error) {
	switch {
	case s.toNull:
		return change.Value{State: change.Null}, nil
	case s.convert == nil || value.State != change.Present:
		return value, nil
	}
	p.scratch, err = s.convert(p.scratch[:0], value.Data)
	return change.Value{Data: p.scratch}, err
}

// projectValues returns what the sink gets for values of some of the source's columns, in memory of its own.
func (p *projector) projectValues(columns []int, values change.Row) (projected change.Row, err error) {
	if p.same || values == nil {
		return values, nil
	}
	for i, original := range values.Values(nil) {
		s := &p.steps[slices.IndexFunc(p.steps, func(s step) bool { return s.from == columns[i] })]
		value, err := p.take(s, original)
		if err != nil {
			return nil, p.unfit(s, original, "", err)
		}
		projected = projected.AppendValue(value)
	}
	return projected, nil
}

// unfit may quote the value, since only a conversion fails, and a masked value is never converted.
func (p *projector) unfit(s *step, value change.Value, where string, cause error) error {
	table := &p.table.Source
	name := table.Columns[s.from].Name
	remedy := fault.Remedyf("give %s another `type` under the job's `columns`, and apply it again; or correct the value at the source, and %s",
		fmt.Sprintf("%s.%s", fault.Pattern(table.Name), name), fault.ResyncTable(fault.Source, table.Name))
	return fault.Stopf(remedy, "the value %.80q of %s.%s%s cannot become %s: it %w", value.Data, table.Name, name, where, p.table.shapeOf(name).Declared, cause)
}
