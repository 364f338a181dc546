package job

import (
	"errors"
	"fmt"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
)

// ColumnPattern names one column in each table that a pattern selects.
type ColumnPattern struct {
	Table  Pattern
	Column string
	text   string
}

func parseColumnPattern(text string) (ColumnPattern, error) {
	parts, err := splitName(text, "schema.table.column", 3)
	switch {
	case err != nil:
	case len(parts) == 1:
		err = errors.New("name its table too, as in public.users.ssn, or '*.ssn' for every table")
	case parts[len(parts)-1].wild:
		err = errors.New("a * can stand for tables only: give each column an entry of its own")
	}
	if err != nil {
		return ColumnPattern{}, fmt.Errorf("column %s: %w", quote(text), err)
	}
	column := parts[len(parts)-1]
	table, err := ParsePattern(text[:column.start-1])
	return ColumnPattern{Table: table, Column: column.literal, text: text}, err
}

func (p ColumnPattern) String() string { return p.text }

// Omits reports whether an entry of exclude_columns names that column of a source table.
func (s *Spec) Omits(table change.Name, column string) bool {
	return s.ExclusionOf(table, column) != ""
}

// ExclusionOf returns the first entry of exclude_columns that names the column, or "".
func (s *Spec) ExclusionOf(table change.Name, column string) string {
	for _, p := range s.ExcludeColumns {
		if p.Column == column && p.Table.Matches(table) {
			return p.text
		}
	}
	return ""
}

// HidingOf returns the entry for which a column's values must not reach the sink, or "". That is one
// of exclude_columns, or else one of columns with a mask.
func (s *Spec) HidingOf(table change.Name, column string) string {
	entry := s.ExclusionOf(table, column)
	for _, rule := range s.RulesOf(table, column) {
		if entry == "" && rule.Mask != "" {
			entry = rule.text
		}
	}
	return entry
}

// Hides reports whether the job excludes or masks a column.
func (s *Spec) Hides(table change.Name, column string) bool { return s.HidingOf(table, column) != "" }

// Hidings returns every entry that HidingOf can.
func (s *Spec) Hidings() []ColumnPattern {
	patterns := slices.Clone(s.ExcludeColumns)
	for _, rule := range s.Columns {
		if rule.Mask != "" {
			patterns = append(patterns, rule.ColumnPattern)
		}
	}
	return patterns
}

// HasHiding reports whether Hidings has that entry.
func (s *Spec) HasHiding(entry string) bool {
	return slices.ContainsFunc(s.Hidings(), func(p ColumnPattern) bool { return p.text == entry })
}

// HasExclusion reports whether exclude_columns has that entry.
func (s *Spec) HasExclusion(entry string) bool {
	return slices.ContainsFunc(s.ExcludeColumns, func(p ColumnPattern) bool { return p.text == entry })
}
