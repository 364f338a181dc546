package fakedoris

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// where reads optional conditions of the form column = literal, column <= number or column IN (literals), joined by AND.
func where(t *tokens, from *table) func(row) bool {
	var conditions []func(row) bool
	for more := t.accept("WHERE"); more; more = t.accept("AND") {
		conditions = append(conditions, condition(t, from))
	}
	return func(r row) bool {
		return !slices.ContainsFunc(conditions, func(holds func(row) bool) bool { return !holds(r) })
	}
}

func condition(t *tokens, from *table) func(row) bool {
	i := from.columnIndex(t.name())
	if i < 0 {
		t.fail("a column")
	}
	if t.accept("< =") {
		limit := t.number()
		return func(r row) bool {
			n, err := strconv.Atoi(*cmp.Or(r[i], new(string)))
			return err == nil && n <= limit
		}
	}
	wanted := map[string]bool{}
	add := func() {
		if text := t.literal(); i >= 0 {
			value, ok := from.columns[i].convert(text)
			wanted[value] = wanted[value] || ok
		}
	}
	if t.accept("IN") {
		t.list(add)
	} else {
		t.expect("=")
		add()
	}
	return func(r row) bool { return r[i] != nil && wanted[*r[i]] }
}

func (s *session) selectRows(t *tokens) (result, error) {
	counts := t.accept("COUNT ( * )")
	res := result{names: []string{"1"}}
	if !counts {
		res.names[0] = t.name()
	}
	for t.accept(",") {
		res.names = append(res.names, t.name())
	}
	t.expect("FROM")
	from, err := s.table(t.name())
	if err != nil {
		return res, err
	}
	matches, order, limit := where(t, from), orderBy(t, from), len(from.rows)
	if t.accept("LIMIT") {
		limit = t.number()
	}
	if err := t.end(); err != nil {
		return res, err
	}
	rows := slices.DeleteFunc(slices.Collect(maps.Values(from.rows)), func(r row) bool { return !matches(r) })
	if counts {
		res.rows = append(res.rows, row{new(strconv.Itoa(len(rows)))})
		return res, nil
	}
	slices.SortFunc(rows, order)
	for _, r := range rows[:min(limit, len(rows))] {
		selected := make(row, len(res.names))
		for j, name := range res.names {
			switch i := from.columnIndex(name); {
			case i >= 0:
				selected[j] = r[i]
			case name == "1":
				selected[j] = &name
			default:
				return res, fmt.Errorf("unknown column '%s'", name)
			}
		}
		res.rows = append(res.rows, selected)
	}
	return res, nil
}

// orderBy reads an optional order by one column of integers that are neither NULL nor negative.
func orderBy(t *tokens, from *table) func(a, b row) int {
	if !t.accept("ORDER BY") {
		return func(_, _ row) int { return 0 }
	}
	i := from.columnIndex(t.name())
	if i < 0 || integerBits[from.columns[i].kind] == 0 || !from.columns[i].notNull {
		t.fail("an integer column that is NOT NULL")
	}
	return func(a, b row) int { return cmp.Or(len(*a[i])-len(*b[i]), strings.Compare(*a[i], *b[i])) }
}

func (s *session) insert(t *tokens) error {
	into, err := s.table(t.name())
	if err != nil {
		return err
	}
	t.expect("VALUES")
	for more := true; more; more = t.accept(",") {
		var values row
		t.list(func() { values = append(values, new(t.literal())) })
		if len(values) != len(into.columns) {
			return errors.New("column count doesn't match value count")
		}
		for i, col := range into.columns {
			if values[i], err = col.store(values[i], true); err != nil {
				return err
			}
		}
		into.write(loadedRow{values: values})
	}
	return t.end()
}

func (s *session) deleteRows(t *tokens) error {
	from, err := s.table(t.name())
	if err != nil {
		return err
	}
	if len(t.rest) == 0 || !strings.EqualFold(t.rest[0], "WHERE") {
		t.fail("WHERE")
	}
	matches := where(t, from)
	if err := t.end(); err != nil {
		return err
	}
	maps.DeleteFunc(from.rows, func(_ string, r row) bool { return matches(r) })
	return nil
}
