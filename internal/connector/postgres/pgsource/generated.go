package pgsource

import (
	"context"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
)

// addComputations says of the tables' generated columns when another server computes the same values.
func addComputations(ctx context.Context, conn *pg.Conn, oids []uint32, tables map[uint32]*change.Table) error {
	columns, err := conn.GeneratedColumns(ctx, oids)
	if err != nil || len(columns) == 0 {
		return err
	}
	var collations []string
	for _, column := range columns {
		collations = append(collations, column.Collations...)
	}
	slices.Sort(collations)
	needs, err := conn.Needs(ctx, slices.Compact(collations))
	if err != nil {
		return err
	}
	for _, column := range columns {
		if assumed, known := column.Assumes(needs); known {
			table := tables[column.Table]
			table.Computations = append(table.Computations, change.Computation{Column: column.Name, Expression: column.Clause(), Inputs: column.Inputs, Assumes: assumed})
		}
	}
	return nil
}

// checkGeneratedAreCarried refuses a stored column that the log lacks if the sink is of another engine.
// A PostgreSQL sink judges for itself whether it can compute the column.
func (s *Source) checkGeneratedAreCarried(r *relation, table *change.Table, findings *fault.Findings) {
	if s.spec.To.Engine() == change.Postgres {
		return
	}
	for i, column := range table.Columns {
		if column.Absent && !column.Excluded() && r.columns[i].Generated == "s" {
			findings.Problemf(pg.CarryGenerated, "column %s of %s is generated at the source, the log does not carry its values, and this kind of sink cannot compute them", column.Name, table.Name)
		}
	}
}
