package pgschema

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/schema"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
)

// Differences implements schema.Carrier.
func (c *Carrier) Differences(ctx context.Context, id task.ID, tables []transform.Table) (found []schema.Difference, err error) {
	err = c.withEnds(ctx, id, func(e *ends) (err error) {
		if c.all() {
			found, err = e.allDifferences(ctx, tables)
			return err
		}
		if found, err = e.partDifferences(ctx, tables); err != nil {
			return err
		}
		others, err := e.otherDifferences(ctx, tables)
		found = append(found, others...)
		return err
	})
	return found, err
}

// recordsOfOwner reads the records as the job that has the tables, since a caller may not know which that is.
func (e *ends) recordsOfOwner(ctx context.Context, tables []transform.Table) (*records, error) {
	names := make([]string, len(tables))
	for i := range tables {
		names[i] = tables[i].Into.String()
	}
	err := e.to.QueryRow(ctx, `SELECT coalesce((SELECT job FROM _baton.tables WHERE schema_name || '.' || table_name = ANY($1) LIMIT 1), $2)`,
		names, e.id.Job).Scan(&e.id.Job)
	if code := pg.Code(err); err != nil && code != pg.UndefinedTable && code != pg.InsufficientPrivilege {
		return nil, err
	}
	return e.records(ctx)
}

// difference describes a gap. Without a reason of its own, it has the one that the comparison knows.
func (c *comparison) difference(g gap, why string) schema.Difference {
	o := g.subject()
	d := schema.Difference{Kind: o.kind, Name: o.name, State: g.state(), Carried: o.omitted == "" && !c.isUsers(g), Reason: why}
	if o.isPart() && len(o.tables) > 0 {
		d.Table = o.tables[0]
	}
	switch {
	case why != "":
	case o.omitted != onlyWithAll && o.omitted != "":
		d.Reason = o.omitted
	case o.omitted == "" && c.isUsers(g) && !o.streamed:
		d.Reason = "the sink's was made or changed there"
	}
	d.Fix = c.fix(g)
	if o.kind == kindColumnOrder {
		d.Carried = false
	}
	return d
}

func (c *comparison) fix(g gap) fault.Remedy {
	o := g.subject()
	var drop string
	if g.have != nil {
		drop = g.have.drop
	}
	switch ways := c.ways(g, drop); {
	case o.kind == kindUserMapping:
		return fault.Remedyf("make it as the source has it; its statement is not shown, since it may hold a password")
	case o.kind == kindPartitioning && !c.all:
		return fault.Remedyf("the sink has one table for all partitions; use `schema: all` to get the partitions")
	case o.kind == kindPartitioning || o.kind == kindColumnOrder:
		return fault.Remedyf("drop the table in the sink, then %s", fault.ResyncTable(fault.Source, o.tables[0]))
	case o.kind == kindColumn && o.omitted == "":
		return fault.Remedyf("the source's is %s: alter the sink's table, or %s", o.definition, fault.ResyncTable(fault.Source, o.tables[0]))
	case len(ways) == 0:
		return fault.Remedyf("make an equivalent in the sink, if you need one")
	case o.kind == kindTable && o.plain != "" && g.have == nil:
		return fault.Sink.Run(o.plain)
	case g.have != nil && (o.kind == kindPartition || o.kind == kindTable) && (g.wanted == nil || g.wanted.key == g.have.key):
		return fault.Remedyf("if you do not need its rows: %s", strings.Join(ways[0].statements(), "; "))
	case o.kind == kindPartition && g.have == nil:
		return fault.Sink.Run("BEGIN; " + strings.Join(o.otherwise.first, "; ") + "; COMMIT")
	default:
		return fault.Sink.Run(slices.Concat(o.needs, ways[0].statements())...)
	}
}

// concernsJob is false for a table that the job leaves out and for what belongs to one. They are lacking by request.
func (c *Carrier) concernsJob(o *object) bool {
	switch {
	case len(o.tables) == 0, o.kind == "view", o.kind == "materialized view", o.kind == kindFunction:
		return true
	case o.isPart(), o.kind == kindTable:
		return c.selects(o.tables[0])
	default:
		return slices.ContainsFunc(o.tables, c.selects)
	}
}

// withoutPartsOfMissing leaves out the parts that come with a missing table's own statement.
func withoutPartsOfMissing(c *comparison, gaps []gap) []gap {
	return slices.DeleteFunc(gaps, func(g gap) bool {
		o := g.subject()
		exists := c.have.byKey[key{kindTable, o.relation.String()}] != nil || c.have.byKey[key{kindPartition, o.relation.String()}] != nil
		inline := o.streamed || o.kind == kindNotNull || o.kind == kindCheck && c.all || !c.all
		return o.isPart() && o.kind != kindPartition && !exists && inline
	})
}

func (e *ends) allDifferences(ctx context.Context, tables []transform.Table) (found []schema.Difference, err error) {
	c, err := e.convergeAll(ctx, tables)
	if err != nil {
		return nil, err
	}
	if c.have, err = c.readSink(ctx); err != nil {
		return nil, err
	}
	if c.comparison.records, err = e.recordsOfOwner(ctx, tables); err != nil {
		return nil, err
	}
	for _, g := range withoutPartsOfMissing(&c.comparison, c.gaps()) {
		if e.concernsJob(g.subject()) {
			found = append(found, c.difference(g, ""))
		}
	}
	// Under writes there are always some, so they must not keep a cutover from starting. It brings them over itself.
	large, err := e.compareLargeObjects(ctx)
	if count := len(large.stale) + len(large.extra); count > 0 {
		found = append(found, schema.Difference{
			Kind: "large objects", Name: fmt.Sprintf("(%d)", count), State: schema.Different, Reason: "they are in no log, and have changed since they were last compared",
			Fix: fault.Remedyf("`baton wait` and `baton cutover` bring them over"),
		})
	}
	return found, err
}

// partDifferences compares the tables of a job that carries nothing else.
func (e *ends) partDifferences(ctx context.Context, tables []transform.Table) (found []schema.Difference, err error) {
	var c comparison
	inSink := transform.Sinks(tables)
	c.describe(inSink)
	if c.wanted, err = e.readSourceParts(ctx, tables); err != nil {
		return nil, err
	}
	if c.have, err = e.to.readSinkParts(ctx, inSink, false, &c.wanted); err != nil {
		return nil, err
	}
	if c.records, err = e.recordsOfOwner(ctx, tables); err != nil {
		return nil, err
	}
	made, err := e.madeTables(ctx)
	if code := pg.Code(err); err != nil && code != pg.UndefinedTable && code != pg.InsufficientPrivilege {
		return nil, err
	}
	for _, g := range withoutPartsOfMissing(&c, c.gaps()) {
		d := c.difference(g, "")
		switch o := g.subject(); {
		case o.kind == kindFunction:
			continue // it is listed with the other objects
		case o.kind == kindTable:
			d.Table, d.Fix = o.tables[0], fault.Remedyf("start the job, or %s", fault.ResyncTable(fault.Source, o.tables[0]))
		case d.Carried && !made[o.relation] && o.kind != kindColumn:
			d.Carried, d.Reason = false, "Baton did not make the sink's table"
		}
		found = append(found, d)
	}
	return found, nil
}

// otherDifferences lists what a job that carries tables only leaves out besides their parts.
func (e *ends) otherDifferences(ctx context.Context, tables []transform.Table) (found []schema.Difference, err error) {
	c, err := e.compareDumps(ctx)
	if ctx.Err() == nil && err != nil {
		return e.inventoryDifferences(ctx, tables, err)
	}
	if err != nil {
		return nil, err
	}
	byName := map[change.Name]*transform.Table{}
	for i := range tables {
		byName[tables[i].Source.Name] = &tables[i]
	}
	hides := func(name change.Name) bool { return byName[name] != nil && len(byName[name].Hidden()) > 0 }
	mapped := func(name change.Name) bool {
		t := byName[name]
		return t != nil && (t.Into != name || slices.ContainsFunc(t.Source.Columns, func(c change.Column) bool { return t.Column(c.Name) != transform.Fate{Name: c.Name} }))
	}
	for _, g := range c.gaps() {
		o := g.wanted
		if o == nil || o.kind == kindTable || !e.concernsJob(o) || c.isSerial(o) {
			continue
		}
		o.omitted = onlyWithAll
		d := c.difference(g, "")
		switch {
		case slices.ContainsFunc(o.tables, hides):
			d.Fix = fault.Remedyf("make an equivalent in the sink, if you need one; the source's is about a table with excluded or masked columns")
		case slices.ContainsFunc(o.tables, mapped):
			d.Fix = fault.Remedyf("give this the names that the sink has: %s", d.Fix.String())
		}
		found = append(found, d)
	}
	return found, nil
}

// isSerial reports whether an object is about a serial's sequence, for which the sink has an identity.
func (c *comparison) isSerial(o *object) bool {
	sequence := c.have.byKey[key{kindSequence, strings.TrimPrefix(o.name, "of sequence ")}]
	return sequence != nil && sequence.identity
}

func (e *ends) compareDumps(ctx context.Context) (*comparison, error) {
	program, err := e.findDump(ctx)
	if err != nil {
		return nil, err
	}
	c := &comparison{all: true, records: new(records)}
	for side, into := range map[*end]*objects{e.from: &c.wanted, e.to: &c.have} {
		d, err := side.readDump(ctx, program)
		if err != nil {
			return nil, err
		}
		into.add(d.objects(false, true)...)
		into.add(d.objects(true, true)...)
	}
	return c, nil
}

// inventoryDifferences goes by names alone, for when pg_dump cannot be used.
func (e *ends) inventoryDifferences(ctx context.Context, tables []transform.Table, obstacle error) (found []schema.Difference, err error) {
	wanted, err := e.from.inventory(ctx)
	if err != nil {
		return nil, err
	}
	inSink, err := e.to.inventory(ctx)
	if err != nil {
		return nil, err
	}
	have, selected := map[item]bool{}, sourceNames(tables)
	for _, item := range inSink {
		have[item] = true
	}
	for _, item := range wanted {
		if !have[item] && item.Kind != kindForeignKey && item.Kind != kindPartition && (item.Table == "" || selected[item.table()]) {
			found = append(found, schema.Difference{Kind: item.Kind, Name: item.Name, State: schema.Missing, Table: item.table()})
		}
	}
	return append(found, schema.Difference{
		Kind: "owners, grants, comments and definitions", Name: "of these and other objects", State: schema.Different,
		Reason: "they could not be compared: " + obstacle.Error(), Fix: fault.Remedyf("with pg_dump, this command also gives the statements"),
	}), nil
}
