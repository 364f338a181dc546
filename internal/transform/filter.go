package transform

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/condition"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
)

const correctFilter = "correct the job's `where`, and apply it again"

// FilterOf returns the condition that a table's rows must meet, or nil if the job takes them all. Its error is a fault.Stop.
func FilterOf(spec *job.Spec, table *change.Table) (*condition.Filter, error) {
	entries := spec.FiltersOf(table.Name)
	if len(entries) == 0 {
		return nil, nil
	}
	var conditions []*condition.Expr
	for _, entry := range entries {
		conditions = append(conditions, entry.Parsed)
	}
	filter, err := condition.Bind(condition.All(conditions...), table)
	if err != nil {
		return nil, fault.Stopf(correctFilter, "%s: %w", DescribeFilter(spec, table.Name), err)
	}
	return filter, nil
}

// DescribeFilter names the entries of where that select a table, to begin a message about them.
func DescribeFilter(spec *job.Spec, table change.Name) string {
	var entries []string
	for _, entry := range spec.FiltersOf(table) {
		entries = append(entries, entry.Entry())
	}
	return fmt.Sprintf("%s, for table %s", strings.Join(entries, " and "), table)
}

// RefuseFilter notes that the source does not take a table's filter, or may mean something else by it.
func RefuseFilter(findings *fault.Findings, spec *job.Spec, table change.Name, cause error) {
	findings.Problemf(correctFilter, "%s: %v", DescribeFilter(spec, table), cause)
}

// ZoneError is the cause for RefuseFilter where a time without a zone is not one in UTC at the source.
func ZoneError(time, zone string) error {
	return fmt.Errorf("the time '%s' has no zone, so its meaning depends on each session's, and the source's default is %s. "+
		"Add its offset from UTC, as in '%[1]s+02:00'", time, zone)
}

func filterDigest(spec *job.Spec, table change.Name) string {
	var conditions []string
	for _, entry := range spec.FiltersOf(table) {
		conditions = append(conditions, entry.Condition)
	}
	if len(conditions) == 0 {
		return ""
	}
	slices.Sort(conditions)
	sum := sha256.Sum256([]byte(strings.Join(conditions, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// isFilteredBy reports whether a table's filter reads one of its columns.
func isFilteredBy(spec *job.Spec, table *change.Table, column string) bool {
	return slices.ContainsFunc(spec.FiltersOf(table.Name), func(entry job.Filter) bool { return entry.Parsed.Names(table.Engine, column) })
}

// ReadsOnlyKey reports whether a filter can judge an old row of which the log has nothing but the key.
func ReadsOnlyKey(filter *condition.Filter, table *change.Table) bool {
	return !slices.ContainsFunc(filter.Reads, func(column int) bool { return !slices.Contains(table.Key, column) })
}
