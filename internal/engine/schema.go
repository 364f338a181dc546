package engine

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/schema"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
)

// inspectSchema adds to a preflight that has reached both ends what will not be carried.
func (p Pair) inspectSchema(ctx context.Context, id task.ID, tables []transform.Table, result *Preflight) {
	if p.Schema == nil {
		if p.spec.Schema == job.SchemaAll {
			result.Findings.Problemf("remove `schema: all` from the job", "this kind of sink takes tables only, and no other objects of the source's")
		}
		return
	}
	if len(result.Errors) > 0 || len(tables) == 0 {
		return
	}
	findings, err := p.Schema.Inspect(ctx, id, tables)
	result.Findings = append(result.Findings, findings...)
	// A problem that has been found already is the likely cause, and has the better remedy.
	if err != nil && !result.Findings.HasProblem() {
		result.Errors = append(result.Errors, err)
	}
}

// SchemaDifferences lists what the sink lacks of the source's schema, or has differently. Its sessions belong to no job.
func (p Pair) SchemaDifferences(ctx context.Context) ([]schema.Difference, error) {
	id := task.ID{Job: uuid.New(), Generation: 1}
	from, err := p.Source.Inspect(ctx, id)
	if err == nil && len(from.Tables) == 0 {
		err = from.Findings.Err()
	}
	if err != nil {
		return nil, err
	}
	tables := make([]transform.Table, len(from.Tables))
	for i, table := range from.Tables {
		tables[i] = transform.Of(p.spec, table)
	}
	if p.Schema != nil {
		return p.Schema.Differences(ctx, id, tables)
	}
	if p.Store == nil {
		return nil, fault.Stopf("compare a job whose sink holds tables", "the sink %s takes events, and has no schema to compare", p.spec.To)
	}
	names := make([]change.Name, len(tables))
	for i := range tables {
		names[i] = tables[i].Into
	}
	to, err := p.ReadSink(names).Inspect(ctx, id)
	if err != nil {
		return nil, err
	}
	var differences []schema.Difference
	for i := range tables {
		differences = append(differences, tableDifferences(&tables[i], to.Tables)...)
	}
	return append(differences, schema.Difference{
		Kind: "other objects", Name: "of the source", State: schema.Missing, Reason: "this job carries no check, foreign key, view, routine, trigger or grant",
		Fix: fault.Remedyf("make in the sink those that you need"),
	}), nil
}

// tableDifferences is for a sink without a schema.Carrier, which gets only columns.
func tableDifferences(t *transform.Table, inSink []change.Table) (differences []schema.Difference) {
	missing := func(kind, name string, carried bool, fix fault.Remedy) {
		differences = append(differences, schema.Difference{Kind: kind, Name: name, State: schema.Missing, Table: t.Source.Name, Carried: carried, Fix: fix})
	}
	wanted, resync := t.Sink(), fault.ResyncTable(fault.Source, t.Source.Name)
	at := slices.IndexFunc(inSink, func(table change.Table) bool { return table.Name.Name == wanted.Name.Name })
	if at < 0 {
		missing("table", wanted.Name.String(), true, resync)
		return differences
	}
	byHand := fault.Remedyf("make an equivalent in the sink, if you need one")
	for _, column := range wanted.Columns {
		name := wanted.Name.String() + "." + column.Name
		if !column.Absent && inSink[at].ColumnIndex(column.Name) < 0 {
			missing("column", name, true, resync)
		}
		if column.Native.Default != "" {
			missing("default", name, false, byHand)
		}
	}
	for _, index := range wanted.Indexes {
		missing("index", index.Name+" of "+wanted.Name.String(), false, byHand)
	}
	return differences
}
