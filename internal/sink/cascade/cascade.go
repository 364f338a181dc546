// Package cascade carries out, in a SQL sink, the foreign-key actions that a source does not log.
package cascade

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
)

// page is the most keys in one statement, and the most rows held for each level of a cascade.
const page = 500

const null = "NULL"

// Session is a sink's open transaction and its SQL. Tables and columns are given by the source's indexes.
type Session interface {
	Exec(ctx context.Context, sql string) (rows int64, err error)
	Query(ctx context.Context, sql string) ([][]string, error)

	Table(table int) string
	Column(table, column int) string
	// Literal spells a value from the source. Spelling is an expression that gives the literal for
	// the value in the sink, or the word NULL.
	Literal(table, column int, value []byte) string
	Spelling(table, column int) string
	// Unchanged lists the assignments that keep an UPDATE from changing other columns by itself.
	Unchanged(table int) []string

	// Collates reports whether the sink compares the column's text as the source does.
	Collates(table, column int) bool
	// Bytewise makes a text compare by its bytes, after dropping its trailing spaces and the case of its letters if asked.
	Bytewise(text string, trim, lower bool) string
	// BeyondASCII is the condition that a text has a character other than printable ASCII.
	BeyondASCII(text string) string
}

// step changes the rows of a table that refer to any of some keys.
type step struct {
	link
	keys [][]string     // literals
	set  map[int]string // literals by column; nil to delete the rows
}

// link is one of a table's references.
type link struct {
	table int
	*change.Reference
}

type runner struct {
	Session
	tables []*change.Table
}

// Run carries out the causes, and all that they cause in turn.
func Run(ctx context.Context, session Session, tables []*change.Table, causes []change.Cause) error {
	r := runner{session, tables}
	var steps []step
	deletions := map[link]int{} // where in steps they gather, as their order among themselves does not matter
	for _, cause := range causes {
		l := link{cause.Table, &tables[cause.Table].References[cause.Reference]}
		old := r.literals(l, cause.Old)
		if cause.New != nil {
			changed := map[int]string{}
			for i, literal := range r.literals(l, cause.New) {
				if literal != old[i] {
					changed[i] = literal
				}
			}
			steps = append(steps, l.updated([][]string{old}, changed))
			clear(deletions)
		} else if at, open := deletions[l]; open && len(steps[at].keys) < page {
			steps[at].keys = append(steps[at].keys, old)
		} else {
			deletions[l], steps = len(steps), append(steps, l.deleted([][]string{old}))
		}
	}
	for _, s := range steps {
		if err := r.run(ctx, s); err != nil {
			return fmt.Errorf("carry out the foreign key %s of %s: %w", s.Name, tables[s.table].Name, err)
		}
	}
	return nil
}

func (r runner) literals(l link, key change.Row) []string {
	literals := make([]string, len(l.Columns))
	for i, value := range key.Values(nil) {
		if literals[i] = null; value.State == change.Present {
			literals[i] = r.Literal(l.table, l.Columns[i], value.Data)
		}
	}
	return literals
}

// deleted is the step for parents that were deleted.
func (l link) deleted(keys [][]string) step {
	if l.OnDelete == change.SetNull {
		return l.orphaned(keys)
	}
	return step{link: l, keys: keys}
}

// updated is the step for parents that got new values, given by their place in the reference.
func (l link) updated(keys [][]string, changed map[int]string) step {
	if l.OnUpdate == change.SetNull {
		return l.orphaned(keys)
	}
	s := step{link: l, keys: keys, set: map[int]string{}}
	for place, literal := range changed {
		s.set[l.Columns[place]] = literal
	}
	return s
}

func (l link) orphaned(keys [][]string) step {
	s := step{link: l, keys: keys, set: map[int]string{}}
	for _, column := range l.Columns {
		s.set[column] = null
	}
	return s
}

func (r runner) run(ctx context.Context, s step) error {
	if len(s.keys) == 0 {
		return nil
	}
	where, err := r.referring(ctx, s)
	if err != nil {
		return err
	}
	children := r.children(s)
	if s.set != nil {
		return r.update(ctx, s, where, children)
	}
	if len(children) == 0 {
		_, err := r.Exec(ctx, "DELETE FROM "+r.Table(s.table)+" WHERE "+where)
		return err
	}
	// Rows go before their children do, so that a cycle of references comes to an end.
	for key := r.tables[s.table].Key; ; {
		rows, err := r.read(ctx, s.table, children, where+fmt.Sprint(" LIMIT ", page))
		if err != nil || len(rows) == 0 {
			return err
		}
		deleted, err := r.Exec(ctx, "DELETE FROM "+r.Table(s.table)+" WHERE "+anyOf(r.columns(s.table, key), pick(rows, key)))
		if err == nil && deleted != int64(len(rows)) {
			err = fmt.Errorf("deleting %d rows by their keys found %d", len(rows), deleted)
		}
		for _, c := range children {
			if err == nil {
				err = r.run(ctx, c.deleted(pick(rows, c.referenced)))
			}
		}
		if err != nil || len(rows) < page {
			return err
		}
	}
}

// update changes the children first. InnoDB lets no update cascade back to its own table, so the pages hold still.
func (r runner) update(ctx context.Context, s step, where string, children []child) error {
	order := strings.Join(r.columns(s.table, r.tables[s.table].Key), ", ")
	for offset, more := 0, len(children) > 0; more; offset += page {
		rows, err := r.read(ctx, s.table, children, fmt.Sprintf("%s ORDER BY %s LIMIT %d OFFSET %d", where, order, page, offset))
		for _, c := range children {
			if err == nil {
				err = r.run(ctx, c.updated(pick(rows, c.referenced), c.changedBy(s)))
			}
		}
		if err != nil {
			return err
		}
		more = len(rows) == page
	}
	assignments := r.Unchanged(s.table)
	for column, literal := range s.set {
		assignments = append(assignments, r.Column(s.table, column)+" = "+literal)
	}
	_, err := r.Exec(ctx, fmt.Sprintf("UPDATE %s SET %s WHERE %s", r.Table(s.table), strings.Join(assignments, ", "), where))
	return err
}

// child is a reference to a step's table.
type child struct {
	link
	referenced []int // columns of the step's table
}

func (c child) changedBy(s step) map[int]string {
	changed := map[int]string{}
	for place, column := range c.referenced {
		if literal, set := s.set[column]; set {
			changed[place] = literal
		}
	}
	return changed
}

// children returns the references through which the step goes on.
func (r runner) children(s step) (children []child) {
	parent := r.tables[s.table]
	for i, table := range r.tables {
		for n := range table.References {
			c := child{link: link{i, &table.References[n]}}
			if c.Parent != parent.Name {
				continue
			}
			for _, name := range c.ParentColumns {
				c.referenced = append(c.referenced, parent.ColumnIndex(name))
			}
			if s.set == nil && c.OnDelete != "" || c.OnUpdate != "" && len(c.changedBy(s)) > 0 {
				children = append(children, c)
			}
		}
	}
	return children
}

// read returns the literals of the key and of the referenced columns, each at its column's index.
func (r runner) read(ctx context.Context, table int, children []child, condition string) ([][]string, error) {
	needed := slices.Clone(r.tables[table].Key)
	for _, c := range children {
		needed = append(needed, c.referenced...)
	}
	list := slices.Repeat([]string{"''"}, slices.Max(needed)+1)
	for _, column := range needed {
		list[column] = fmt.Sprint(r.Spelling(table, column), " AS baton_", column)
	}
	return r.Query(ctx, fmt.Sprintf("SELECT %s FROM %s WHERE %s", strings.Join(list, ", "), r.Table(table), condition))
}

// pick returns some columns of the rows, but no key with a NULL: nothing refers to that.
func pick(rows [][]string, columns []int) (keys [][]string) {
	for _, row := range rows {
		key := make([]string, len(columns))
		for i, column := range columns {
			key[i] = row[column]
		}
		if !slices.Contains(key, null) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (r runner) columns(table int, columns []int) []string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = r.Column(table, column)
	}
	return names
}

// referring is the condition that a row refers to one of the step's keys, as the source judges it.
func (r runner) referring(ctx context.Context, s step) (string, error) {
	columns, keys := r.columns(s.table, s.Columns), make([][]string, len(s.keys))
	for i := range keys {
		keys[i] = slices.Clone(s.keys[i])
	}
	for i, matching := range s.Matching {
		if !matching.Text || r.Collates(s.table, s.Columns[i]) {
			continue
		}
		if err := r.checkComparable(ctx, s, i); err != nil {
			return "", err
		}
		columns[i] = r.Bytewise(columns[i], matching.IgnoresPadding, matching.IgnoresCase)
		for _, key := range keys {
			key[i] = r.Bytewise(key[i], matching.IgnoresPadding, matching.IgnoresCase)
		}
	}
	condition := anyOf(columns, keys)
	if table := r.tables[s.table]; table.Scope.Shared() {
		source := table.ColumnIndex(change.SourceColumn)
		condition += " AND " + r.Column(s.table, source) + " = " + r.Literal(s.table, source, []byte(table.Scope.Source))
	}
	return condition, nil
}

// checkComparable stops where only the source's collation could tell which rows match.
func (r runner) checkComparable(ctx context.Context, s step, place int) error {
	matching, column := s.Matching[place], s.Columns[place]
	if !matching.ASCIIOnly {
		return nil
	}
	doubts := []string{r.BeyondASCII(r.Column(s.table, column))}
	for _, key := range s.keys {
		doubts = append(doubts, r.BeyondASCII(key[place]))
	}
	if matching.Unknown {
		doubts = []string{"TRUE"}
	}
	rows, err := r.Query(ctx, fmt.Sprintf("SELECT 1 FROM %s WHERE %s LIMIT 1", r.Table(s.table), strings.Join(doubts, " OR ")))
	if len(rows) == 0 {
		return err
	}
	source := r.tables[s.table].Columns[column]
	return fault.Stopf(fault.Remedyf("give the foreign key's columns a _bin collation at the source, or use a sink that has their collation; then %s", fault.Resync),
		"the sink cannot tell which values of the column %s equal %s under the collation %s, which it imitates at best for printable ASCII",
		source.Name, s.keys[0][place], source.Native.Collation)
}

func anyOf(columns []string, keys [][]string) string {
	list := make([]string, len(keys))
	for i, key := range keys {
		if list[i] = key[0]; len(columns) > 1 {
			equal := make([]string, len(key))
			for n := range key {
				equal[n] = columns[n] + " = " + key[n]
			}
			list[i] = strings.Join(equal, " AND ")
		}
	}
	if len(columns) == 1 {
		return columns[0] + " IN (" + strings.Join(list, ", ") + ")"
	}
	return "(" + strings.Join(list, " OR ") + ")"
}
