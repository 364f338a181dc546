package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/clickhouse"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/sinktest"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func TestClickHouseContract(t *testing.T) {
	server := servers.ClickHouse(t)
	sinktest.Run(t, func(t *testing.T) sinktest.Database {
		db := rig.NewClickHouse(t, server)
		url, err := job.ParseURL(db.JobURL(db.Addr()))
		rig.Must(t, err)
		return warehouse{ClickHouse: db, url: url}
	})
}

// warehouse implements sinktest.Database.
type warehouse struct {
	rig.ClickHouse
	url job.URL
}

func (db warehouse) Sink(journal task.Journal) sink.Store {
	return clickhouse.New(&job.Spec{To: db.url}, journal)
}

func (db warehouse) Rows(t *testing.T, table change.Table) [][]string {
	return sinktest.FromServer(db.Exec(t, sinktest.SelectSQL(table.Name.Name+" FINAL", table)))
}

// MakeTable gives the version and the delete mark names of the user's own.
func (db warehouse) MakeTable(t *testing.T, table change.Table, rows ...[]string) {
	var columns, key []string
	for _, column := range table.Columns {
		spelled := map[change.Kind]string{change.Int: "Int64", change.Text: "String"}[column.Type.Kind]
		if !column.NotNull {
			spelled = "Nullable(" + spelled + ")"
		}
		columns = append(columns, column.Name+" "+spelled)
	}
	for _, column := range table.Key {
		key = append(key, table.Columns[column].Name)
	}
	db.Exec(t, fmt.Sprintf("CREATE TABLE %s (%s, _v UInt64, _gone UInt8) ENGINE = ReplacingMergeTree(_v, _gone) ORDER BY (%s)",
		table.Name.Name, strings.Join(columns, ", "), strings.Join(key, ", ")))
	for _, row := range rows {
		db.Exec(t, fmt.Sprintf("INSERT INTO %s SELECT $$%s$$, 1, 0", table.Name.Name, strings.Join(row, "$$, $$")))
	}
}

func (db warehouse) AlterTable(t *testing.T, table change.Name, clause string) {
	db.Exec(t, "ALTER TABLE "+table.Name+" "+strings.Replace(clause, "bigint", "Nullable(Int64)", 1))
}

// Columns leaves out the two that the table's engine names.
func (db warehouse) Columns(t *testing.T, table change.Name) []string {
	return slices.Concat(db.Exec(t, fmt.Sprintf(`SELECT name FROM system.columns WHERE database = currentDatabase() AND table = '%s' AND name NOT IN (
		SELECT arrayJoin(extractGroups(engine_full, '\\((\\w+), (\\w+)\\)')) FROM system.tables WHERE database = currentDatabase() AND name = '%[1]s')`, table.Name))...)
}
