package verify

import (
	"encoding/hex"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/compare"
)

// Result is the answer for a job or a table.
type Result string

// The results.
const (
	Equal     Result = "equal"
	Different Result = "different"
	Unknown   Result = "unknown"
)

// Report is what a comparison found.
type Report struct {
	Job    string   `json:"job"`
	Result Result   `json:"result"`
	Tables []*Table `json:"tables"`
	// Reasons says why rows are undecided.
	Reasons []string `json:"reasons"`
	// Objects is nil unless the schemas were compared, instead of the rows.
	Objects []Object `json:"objects,omitzero"`

	perTable, room int // how many differences a table may list, and all tables still may
}

// Table is what was found in one table.
type Table struct {
	Name           string   `json:"name"`
	Result         Result   `json:"result"`
	MissingTable   bool     `json:"missing_table"`
	MissingColumns []string `json:"missing_columns"`
	// SkippedColumns are generated ones that the job does not carry.
	SkippedColumns []string `json:"skipped_columns"`

	SourceRows uint64 `json:"source_rows"`
	SinkRows   uint64 `json:"sink_rows"`
	Changed    uint64 `json:"changed"`
	Missing    uint64 `json:"missing"`
	Extra      uint64 `json:"extra"`
	Undecided  uint64 `json:"undecided"`
	// Changing rows never stood still, and the sink was seen to go through the source's versions.
	Changing uint64 `json:"changing"`
	// NotCopied rows are only in the source of a job that makes no copy.
	NotCopied uint64 `json:"not_copied"`

	// Differences holds the first that were found.
	Differences []Difference `json:"differences"`
	// Repair is set if the job was asked to repair the table first.
	Repair *Repair `json:"repair,omitempty"`
}

// Repair is what a job wrote to a table.
type Repair struct {
	Updated  uint64 `json:"updated"`
	Inserted uint64 `json:"inserted"`
	Deleted  uint64 `json:"deleted"`
	// Copied means that it copied the table again instead.
	Copied bool `json:"copied"`
}

// Kind is how a row differs.
type Kind string

// The kinds of difference.
const (
	Changed Kind = "changed"
	Missing Kind = "missing" // from the sink
	Extra   Kind = "extra"
)

// Difference is one key, or in a table without a key some equal rows.
type Difference struct {
	Kind Kind `json:"kind"`
	// Key has the start of every value if the table has no key.
	Key     []Field  `json:"key"`
	Columns []string `json:"columns"`
	Rows    uint64   `json:"rows"`
}

// Field is a column's value, which is nil for NULL.
type Field struct {
	Column string  `json:"column"`
	Value  *string `json:"value"`
}

func newTable(t *compare.Table) *Table {
	return &Table{
		Name: t.Name.String(), MissingTable: t.MissingTable, Differences: []Difference{},
		MissingColumns: append([]string{}, t.MissingColumns...), SkippedColumns: append([]string{}, t.SkippedColumns...),
	}
}

// Differing is the number of rows that differ.
func (t *Table) Differing() uint64 { return t.Changed + t.Missing + t.Extra }

func (t *Table) incomplete() bool { return t.MissingTable || len(t.MissingColumns) > 0 }

func (r *Report) undecided(t *Table, rows int, why string) {
	if t.Undecided += uint64(rows); !slices.Contains(r.Reasons, why) {
		r.Reasons = append(r.Reasons, why)
	}
}

func (r *Report) differs(t *table, s *suspect, columns []int) {
	d, total := Difference{Kind: Changed, Rows: 1, Columns: []string{}}, &t.report.Changed
	if lacking := s.held[compare.Source].count - s.held[compare.Sink].count; lacking > 0 {
		d.Kind, d.Rows, total = Missing, uint64(lacking), &t.report.Missing
	} else if lacking < 0 {
		d.Kind, d.Rows, total = Extra, uint64(-lacking), &t.report.Extra
	}
	if *total += d.Rows; len(t.report.Differences) >= r.perTable || r.room == 0 {
		return
	}
	for _, i := range columns {
		d.Columns = append(d.Columns, t.Compared.Columns[i].Name)
	}
	for i, value := range s.key.Values(nil) {
		if t.Keyed() {
			i = t.Compared.Key[i]
		}
		d.Key = append(d.Key, newField(&t.Compared.Columns[i], value))
	}
	t.report.Differences, r.room = append(t.report.Differences, d), r.room-1
}

func newField(column *change.Column, value change.Value) Field {
	switch {
	case value.State != change.Present:
		return Field{Column: column.Name}
	case column.Type.Kind == change.Bytes:
		return Field{column.Name, new("0x" + hex.EncodeToString(value.Data))}
	default:
		return Field{column.Name, new(string(value.Data))}
	}
}

func (r *Report) conclude() {
	r.Result = Equal
	for _, t := range r.Tables {
		switch t.Result = Equal; {
		case t.incomplete() || t.Differing() > 0:
			t.Result, r.Result = Different, Different
		case t.Undecided > 0:
			if t.Result = Unknown; r.Result == Equal {
				r.Result = Unknown
			}
		}
	}
}
