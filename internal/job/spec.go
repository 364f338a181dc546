// Package job reads and validates job files.
package job

import (
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/unfit"
)

// Mode says whether a job copies, streams or does both.
type Mode string

// The modes of a job.
const (
	Initial  Mode = "initial"  // copy, then stream
	Snapshot Mode = "snapshot" // copy only
	Latest   Mode = "latest"   // stream only
	Existing Mode = "existing" // repair the rows that the sink has, then stream
)

// SchemaScope says how much of the source's schema the sink gets.
type SchemaScope string

// The scopes of a job's schema.
const (
	SchemaTables SchemaScope = "tables" // tables, with their own defaults, checks and indexes
	SchemaAll    SchemaScope = "all"    // every object
)

// Spec is a valid job, with its defaults filled in.
type Spec struct {
	Name         string
	From, To     URL
	Tables       []Pattern // empty means every user table
	Exclude      []Pattern
	Publication  string
	Mode         Mode
	TaskTimeout  time.Duration
	SetupTimeout time.Duration
	UnfitValues  unfit.Policy
	Write        WriteMode
	SourceID     string // empty unless other jobs may fill the same tables
	Schema       SchemaScope

	ExcludeColumns    []ColumnPattern
	CopyParallelism   int // splits at a time
	CopyRowsPerSecond int // for the whole job; zero means no limit

	Names   NameCase
	Columns []ColumnRule
	MaskKey Secret
	Where   []Filter

	TableProperties map[string]string // of the tables that Baton makes in Doris

	// ExcludeMayMiss is no key of the job file. It lets an entry of Exclude match no table, for work
	// on a job that has started: the table may have been dropped since.
	ExcludeMayMiss bool

	renames map[change.Name]rename // by source schema or table
	lines   map[string]int         // of the entries that Locate knows, by label
}

// IsName reports whether the text can name a job.
func IsName(text string) bool { return checkName(text) == nil }

// Select returns the tables that the job takes, and the patterns that match none of those given.
func (s *Spec) Select(all []change.Name) (selected []change.Name, unmatched []Pattern) {
	used := map[Pattern]bool{}
	matches := func(patterns []Pattern, name change.Name) (found bool) {
		for _, pattern := range patterns {
			if pattern.Matches(name) {
				used[pattern], found = true, true
			}
		}
		return found
	}
	for _, name := range all {
		included, excluded := matches(s.Tables, name), matches(s.Exclude, name)
		if (included || len(s.Tables) == 0) && !excluded {
			selected = append(selected, name)
		}
	}
	mustMatch := s.Tables
	if !s.ExcludeMayMiss {
		mustMatch = slices.Concat(s.Tables, s.Exclude)
	}
	for _, pattern := range mustMatch {
		if !used[pattern] {
			unmatched = append(unmatched, pattern)
		}
	}
	return selected, unmatched
}
