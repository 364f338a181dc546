package rig

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// digester is a Database that can sum up a table on the server, which spares reading large equal ones.
type digester interface {
	Digest(t T, table Table) string
}

// Compare says how the sink's tables differ from the source's, or returns nil. Repeated rows count.
func Compare(t T, source, sink Database) error {
	t.Helper()
	tables := source.Tables(t)
	if len(tables) == 0 {
		return errors.New("the source has no table to compare")
	}
	var differences []error
	for _, table := range tables {
		if d, ok := source.(digester); ok && reflect.TypeOf(source) == reflect.TypeOf(sink) &&
			d.Digest(t, table) == sink.(digester).Digest(t, table) {
			continue
		}
		differences = append(differences, compareTable(t, source, sink, table))
	}
	return errors.Join(differences...)
}

func compareTable(t T, source, sink Database, table Table) error {
	t.Helper()
	surplus := map[string]int{}
	for _, row := range source.Dump(t, table) {
		surplus[fmt.Sprintf("%q", row)]--
	}
	for _, row := range sink.Dump(t, table) {
		surplus[fmt.Sprintf("%q", row)]++
	}
	maps.DeleteFunc(surplus, func(_ string, n int) bool { return n == 0 })
	if len(surplus) == 0 {
		return nil
	}
	var report strings.Builder
	for _, row := range slices.Sorted(maps.Keys(surplus))[:min(len(surplus), 10)] {
		fmt.Fprintf(&report, "\n  %+d %.600s", surplus[row], row)
	}
	return fmt.Errorf("%s %q differs in %d rows (+ only in the sink, - only in the source):%s", table, table.Columns, len(surplus), &report)
}
