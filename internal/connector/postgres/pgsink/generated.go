package pgsink

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
)

// whyNotComputable says why the sink may give a generated column other values than the source does, or returns "".
func whyNotComputable(ctx context.Context, conn *pg.Conn, table *change.Table, column string) (string, error) {
	computation := table.ComputationOf(column)
	if computation == nil {
		return "its expression may depend on a function of yours, a session's settings, a time zone's rules or the partition", nil
	}
	differences, err := conn.Differences(ctx, computation.Assumes)
	if err != nil || len(differences) == 0 {
		return "", err
	}
	trait := slices.Min(slices.Collect(maps.Keys(differences)))
	return fmt.Sprintf("the %s is %s at the source and %s in the sink", trait, computation.Assumes[trait], cmp.Or(differences[trait], "missing")), nil
}

// storeUncomputable returns the tables with a plain column, which takes the source's values, in place of
// each generated one that the sink may compute in another way. Preflight refuses one that the log lacks.
func storeUncomputable(ctx context.Context, conn *pg.Conn, tables ...change.Table) ([]change.Table, error) {
	tables = slices.Clone(tables)
	for t := range tables {
		table := &tables[t]
		for i, column := range table.Columns {
			if table.Engine != change.Postgres || column.Native.Generated == "" || column.Absent {
				continue
			}
			why, err := whyNotComputable(ctx, conn, table, column.Name)
			if err != nil {
				return nil, err
			}
			if why != "" {
				table.Columns = slices.Clone(table.Columns)
				table.Columns[i].Native.Generated = ""
			}
		}
	}
	return tables, nil
}

// checkGenerated makes sure that each generated column will hold the source's values. Theirs means that
// the sink's table is the user's, so that Baton will leave its expressions as they are.
func (t *target) checkGenerated(ctx context.Context, conn *pg.Conn, theirs bool, findings *fault.Findings) (err error) {
	if t.source.Engine != change.Postgres {
		return nil
	}
	var inSink []pg.GeneratedColumn
	if theirs && slices.ContainsFunc(t.columns, func(c pg.Column) bool { return c.Generated != "" }) {
		if inSink, err = conn.GeneratedColumns(ctx, []uint32{t.OID}); err != nil {
			return err
		}
	}
	for _, column := range t.source.Columns {
		at := slices.IndexFunc(inSink, func(g pg.GeneratedColumn) bool { return g.Name == column.Name })
		if !column.Absent && (at < 0 || column.Native.Generated == "") {
			continue
		}
		why, err := whyNotComputable(ctx, conn, t.source, column.Name)
		if err != nil {
			return err
		}
		if why == "" && at >= 0 && !sameComputation(&inSink[at], t.source.ComputationOf(column.Name)) {
			why = "the sink's column has another expression, or its inputs have other types or collations"
		}
		switch {
		case why == "":
		case column.Absent:
			findings.Problemf(pg.CarryGenerated, "column %s of %s is generated at the source, the log does not carry its values, and the sink may compute others: %s",
				column.Name, t.source.Name, why)
		default:
			findings.Problem(t.makeOrdinary(column.Name),
				"column %s of sink table %s is generated, and may get other values than the source's: %s", column.Name, t.source.Name, why)
		}
	}
	return nil
}

func sameComputation(inSink *pg.GeneratedColumn, source *change.Computation) bool {
	return inSink.Uniform && inSink.Clause() == source.Expression && maps.Equal(inSink.Inputs, source.Inputs)
}
