package transform

import (
	"fmt"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
)

// MySQL does not log what a cascade does, so a SQL sink repeats it on its own rows. That needs the
// rows through which it passes, and values that match as they do at the source.

// cascades follows the foreign keys among some tables.
type cascades struct {
	spec     *job.Spec
	children map[change.Name][]link // by parent
}

// link is one foreign key.
type link struct {
	child *Table
	*change.Reference
}

// event is a link whose parent row is deleted, or else updated.
type event struct {
	link
	deleted bool
}

func newCascades(spec *job.Spec, tables []Table) cascades {
	c := cascades{spec: spec, children: map[change.Name][]link{}}
	for i := range tables {
		for r := range tables[i].Source.References {
			reference := &tables[i].Source.References[r]
			c.children[reference.Parent] = append(c.children[reference.Parent], link{&tables[i], reference})
		}
	}
	return c
}

func (e event) action() change.Action {
	if e.deleted {
		return e.OnDelete
	}
	return e.OnUpdate
}

// obstacle says why the sink cannot repeat the cascade, or nothing if it can.
func (c cascades) obstacle(e event) string { return c.follow(e, map[event]bool{}) }

func (c cascades) follow(e event, seen map[event]bool) string {
	if seen[e] || e.action() == "" {
		return ""
	}
	seen[e] = true
	table, removes := &e.child.Source, e.deleted && e.OnDelete == change.Follow
	for i, index := range e.Columns {
		column := &table.Columns[index]
		if i < len(e.Matching) && e.child.shapeOf(column.Name).Mask != "" && (e.Matching[i].ASCIIOnly || e.Matching[i].IgnoresPadding) {
			return fmt.Sprintf("it compares %s.%s under the collation %s, which hashes do not follow", table.Name, column.Name, column.Native.Collation)
		}
		if !removes && isFilteredBy(c.spec, table, column.Name) {
			return fmt.Sprintf("it changes %s.%s, which the job's `where` reads", table.Name, column.Name)
		}
	}
	changes := func(name string) bool { return slices.Contains(e.Columns, findColumn(table, name)) }
	for _, next := range c.children[table.Name] {
		onward := event{next, removes}
		if onward.action() == "" || !removes && !slices.ContainsFunc(next.ParentColumns, changes) {
			continue
		}
		if e.child.Filtered() {
			return fmt.Sprintf("it passes on to %s through rows of %s that the job's `where` may leave out", next.child.Source.Name, table.Name)
		}
		if column := next.mismatch(e.child); column != "" {
			return fmt.Sprintf("it passes on through %s.%s, which has another mask or type than its parent's column", next.child.Source.Name, column)
		}
		if obstacle := c.follow(onward, seen); obstacle != "" {
			return obstacle
		}
	}
	return ""
}

// mismatch names a column of the link whose values have another form in the sink than its parent's.
func (l link) mismatch(parent *Table) string {
	for i, index := range l.Columns {
		column, at := &l.child.Source.Columns[index], findColumn(&parent.Source, l.ParentColumns[i])
		if at < 0 {
			continue
		}
		own, parents := l.child.shapeOf(column.Name), parent.shapeOf(parent.Source.Columns[at].Name)
		differs := own.Mask != parents.Mask || own.Type.Kind != parents.Type.Kind
		if differs && (own.respells(column) || parents.respells(&parent.Source.Columns[at])) {
			return column.Name
		}
	}
	return ""
}

// check refuses a table with a cascade of deletes that the sink cannot repeat. A parent's key changes
// seldom, so after such an update the tables are repaired instead.
func (c cascades) check(t *Table, findings *fault.Findings) {
	for r := range t.Source.References {
		l := link{t, &t.Source.References[r]}
		if obstacle := c.obstacle(event{l, true}); obstacle != "" {
			findings.Problem(fault.Remedyf("change the job's `where` or `columns`, or leave the last of those tables out of the job"),
				"the source does not log what the foreign key %s of %s does after a delete, and the sink cannot repeat it: %s", l.Name, t.Source.Name, obstacle)
		}
	}
}
