package pgsource

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

const (
	maxSplitsPerTable = 4096
	// samplePagesPerSplit keeps splits within a factor of about two of each other.
	samplePagesPerSplit = 16
	// leastSamplePages makes a few splits even, so that they end together.
	leastSamplePages = 256
)

type tableSize struct {
	OID                uint32
	Bytes, Pages, Rows int64
}

// Divide implements source.Source.
func (s *Source) Divide(ctx context.Context, id task.ID, tables []change.Table, whole []bool, splitBytes int64) ([][]change.Range, error) {
	ranges := make([][]change.Range, len(tables))
	return ranges, s.server.Do(ctx, id.Session(), "planning the copy", func(conn *pg.Conn) error {
		relations, err := unchangedRelations(ctx, conn, tables)
		if err != nil {
			return err
		}
		sizes, err := measure(ctx, conn, relations)
		if err != nil {
			return err
		}
		for i, r := range relations {
			size, found := sizes[r.OID]
			if !found {
				return fmt.Errorf("measuring %s: %w", r.name(), source.ErrChanged)
			}
			var bounds []change.Row
			if splits := min(size.Bytes/splitBytes+1, maxSplitsPerTable); splits > 1 && !whole[i] && r.divisible() {
				if bounds, err = sampleBounds(ctx, conn, r, &tables[i], splits, size.Pages); err != nil {
					return changedIfMissing(err)
				}
			}
			table := tables[i]
			table.EstimatedBytes = max(size.Bytes, 1)
			ranges[i] = change.Ranges(table, bounds, uint64(size.Rows))
		}
		return nil
	})
}

// measure returns the tables' sizes by their OIDs.
func measure(ctx context.Context, conn *pg.Conn, relations []*relation) (map[uint32]tableSize, error) {
	oids := make([]uint32, len(relations))
	for i, r := range relations {
		oids[i] = r.OID
	}
	sizes, err := pg.Collect[tableSize](ctx, conn, partitionTree+`
		SELECT root, coalesce(sum(pg_table_size(oid)), 0)::int8, (coalesce(sum(pg_relation_size(oid)), 0) / current_setting('block_size')::int)::int8,
		       sum(greatest(reltuples::int8, pg_stat_get_live_tuples(oid)) * (tree.relkind <> 'p')::int)::int8
		FROM tree JOIN pg_class USING (oid) GROUP BY root`, oids)
	byOID := map[uint32]tableSize{}
	for _, size := range sizes {
		byOID[size.OID] = size
	}
	return byOID, err
}

// divisible reports whether one row comparison can order the whole key.
func (r *relation) divisible() bool {
	return len(r.Key) > 0 && !slices.ContainsFunc(r.Key, func(name string) bool { return r.column(name).Operators != r.column(r.Key[0]).Operators })
}

// sampleBounds has the server sort the keys of some random pages, and returns the keys that cut them
// into equal shares. It reads a small part of the table, whatever the key's type or skew.
func sampleBounds(ctx context.Context, conn *pg.Conn, r *relation, table *change.Table, splits, pages int64) ([]change.Row, error) {
	keyOnly := change.Table{}
	for _, column := range table.Key {
		keyOnly.Columns = append(keyOnly.Columns, table.Columns[column])
	}
	aliases := make([]string, len(table.Key))
	for i := range aliases {
		aliases[i] = fmt.Sprintf("k%d", i)
	}
	percent := min(100, 100*float64(max(splits*samplePagesPerSplit, leastSamplePages))/float64(max(pages, 1)))
	sql := fmt.Sprintf(`SELECT DISTINCT ON (share) %[1]s FROM (
		SELECT ntile(%[3]d) OVER (ORDER BY %[2]s), %[2]s FROM %[4]s TABLESAMPLE SYSTEM (%[5]g)) s(share, %[1]s) ORDER BY share, %[1]s`,
		strings.Join(aliases, ", "), r.comparableKey(), splits, r.from(), percent)
	var bounds []change.Row
	err := readRows(ctx, conn, &keyOnly, sql, nil, func(key change.Row, _ [][]byte) error {
		bounds = append(bounds, slices.Clone(key))
		return nil
	})
	return bounds[min(1, len(bounds)):], err
}
