package check

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
)

// Table describes a sink's table for Match.
type Table struct {
	Name    string // as the sink's users call it
	Columns []Column
	// FoldsCase means that the sink ignores case in the names of columns.
	FoldsCase bool
	// Skips, if set, exempts a source column from all checks. Its counterpart is an index into Columns, or -1.
	Skips func(from change.Column, to int) bool
	// Holds reports whether a column keeps each value of the source's exactly, or else refuses it.
	Holds func(from change.Column, to int) bool
	// Fix returns the remedy for a flaw, in the engine's SQL if it can. The zero value stands for general advice.
	Fix func(flaw Flaw, from change.Column, to int) fault.Remedy
}

// Column is a column of a sink's table.
type Column struct {
	Name, Type string
	Generated  bool
	// Required means that an insert has to give it a value.
	Required bool
}

// Flaw is a way in which a column keeps a table from holding the source's rows.
type Flaw int

// The flaws of a column.
const (
	Lacking     Flaw = iota // only the source has it
	Misspelled              // its names differ in case
	Inexact                 // its type would alter values
	Generated               // only the sink computes it
	Ungenerated             // only the source computes it, and does not log its values
	Required                // only the sink has it, and it needs a value
)

// ChangeColumn is the general remedy for a column's type.
const ChangeColumn = "change the column (the manual's types page lists what Baton would make), or drop the table and let Baton make it"

var generalAdvice = map[Flaw]string{
	Lacking:     "add the column (the manual's types page lists what Baton would make), or drop the table and let Baton make it",
	Misspelled:  "rename the column",
	Inexact:     ChangeColumn,
	Generated:   "replace it with an ordinary column",
	Ungenerated: "define it in the sink as a generated column",
	Required:    "give it a default, or let it be NULL",
}

// Index returns the index of the column that has a name, or -1.
func (t *Table) Index(name string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name || t.FoldsCase && strings.EqualFold(c.Name, name) })
}

// Counterparts returns the index of the column that stands for each of the source's, or -1. Failing one
// of the right name, that is one whose name differs only in case and that stands for no other.
func (t *Table) Counterparts(source *change.Table) []int {
	places := make([]int, len(source.Columns))
	for i, from := range source.Columns {
		places[i] = t.Index(from.Name)
	}
	for i, from := range source.Columns {
		for at := 0; at < len(t.Columns) && places[i] < 0; at++ {
			if strings.EqualFold(t.Columns[at].Name, from.Name) && !slices.Contains(places, at) {
				places[i] = at
			}
		}
	}
	return places
}

// Match reports whatever would keep a value of the source's table from arriving exactly.
func (t *Table) Match(source *change.Table, findings *fault.Findings) {
	places := t.Counterparts(source)
	for at, to := range t.Columns {
		if to.Required && !to.Generated && !slices.Contains(places, at) {
			findings.Problem(t.fix(Required, change.Column{}, at), "sink table %s needs a value for %s, which the source lacks", t.Name, to.Name)
		}
	}
	for i, from := range source.Columns {
		if t.Skips == nil || !t.Skips(from, places[i]) {
			t.matchColumn(from, places[i], findings)
		}
	}
}

func (t *Table) matchColumn(from change.Column, at int, findings *fault.Findings) {
	if at < 0 {
		findings.Problem(t.fix(Lacking, from, at), "sink table %s lacks column %s", t.Name, from.Name).
			Among("sink tables lack these columns", t.Name+"."+from.Name)
		return
	}
	to := t.Columns[at]
	if to.Name != from.Name && !t.FoldsCase {
		findings.Problem(t.fix(Misspelled, from, at), "sink table %s lacks column %s: it has %s, and case counts", t.Name, from.Name, to.Name)
	}
	generatedAtSource := from.Absent || from.Native.Generated != ""
	if from.Absent && !to.Generated {
		findings.Problem(t.fix(Ungenerated, from, at), "column %s of %s is generated at the source, and the log does not carry its values", from.Name, t.Name)
	} else if to.Generated && !generatedAtSource {
		findings.Problem(t.fix(Generated, from, at), "column %s of sink table %s is generated, so it cannot take the source's values", to.Name, t.Name)
	}
	if !t.Holds(from, at) {
		findings.Problem(t.fix(Inexact, from, at), "column %s of sink table %s is %s, which would alter values of the source's %s",
			from.Name, t.Name, to.Type, cmp.Or(from.Native.Type, string(from.Type.Kind)))
	} else if length := textLength(to.Type); length > 0 && length < from.MaskLength {
		findings.Problem(t.fix(Inexact, from, at), "column %s of sink table %s is %s, which cannot hold the %d characters that its mask gives",
			from.Name, t.Name, to.Type, from.MaskLength)
	}
}

var boundedText = regexp.MustCompile(`(?i)char[a-z ]*\((\d+)\)`)

// textLength returns the limit of a type of text, or zero if it has none.
func textLength(sqlType string) (length int) {
	if match := boundedText.FindStringSubmatch(sqlType); match != nil {
		length, _ = strconv.Atoi(match[1]) // the server has printed it
	}
	return length
}

func (t *Table) fix(flaw Flaw, from change.Column, at int) fault.Remedy {
	if t.Fix != nil {
		if fix := t.Fix(flaw, from, at); fix.String() != "" {
			return fix
		}
	}
	return fault.Remedyf("%s", generalAdvice[flaw])
}
