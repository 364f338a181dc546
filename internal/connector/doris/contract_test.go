package doris

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/sinktest"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/test/fakedoris"
	"github.com/baton-cdc/baton/test/servers"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestContract(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.Database { return newDatabase(t, fakedoris.NewDatabase(t)) })
}

func TestContractInCloudMode(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.Database {
		d := newDatabase(t, fakedoris.Start(t, fakedoris.Options{CloudMode: true}).URL())
		d.properties = mergeOnRead()
		return d
	})
}

func mergeOnRead() map[string]string { return map[string]string{mergeOnWrite: "false"} }

type database struct {
	text       string
	location   job.URL
	properties map[string]string
}

func newDatabase(t testing.TB, text string) database {
	t.Helper()
	location, err := job.ParseURL(text)
	if err != nil {
		t.Fatal(err)
	}
	return database{text: text, location: location}
}

func (d database) Sink(journal task.Journal) sink.Store {
	return New(&job.Spec{To: d.location, TableProperties: d.properties}, journal)
}

func (d database) Rows(t *testing.T, table change.Table) [][]string {
	t.Helper()
	var names []string
	for _, c := range table.Columns {
		names = append(names, "`"+c.Name+"`")
	}
	rows := fakedoris.Query(t, d.text, fmt.Sprintf("SELECT %s FROM `%s`", strings.Join(names, ", "), table.Name.Name))
	for _, row := range rows {
		for i, value := range row {
			if value == servers.Null {
				row[i] = sinktest.Null
			}
		}
	}
	return rows
}

func (d database) MakeTable(t *testing.T, table change.Table, rows ...[]string) {
	t.Helper()
	properties := map[string]string{"replication_num": "1"}
	maps.Copy(properties, d.properties)
	statement := createStatement(&table, properties)
	fakedoris.Query(t, d.text, strings.Replace(statement, "IF NOT EXISTS ", "", 1))
	for _, row := range rows {
		quoted := make([]string, len(row))
		for i, value := range row {
			quoted[i] = literal(value)
		}
		fakedoris.Query(t, d.text, fmt.Sprintf("INSERT INTO `%s` VALUES (%s)", table.Name.Name, strings.Join(quoted, ", ")))
	}
}

func (d database) AlterTable(t *testing.T, table change.Name, clause string) {
	t.Helper()
	fakedoris.Query(t, d.text, "ALTER TABLE `"+table.Name+"` "+clause)
}

func (d database) Columns(t *testing.T, table change.Name) (names []string) {
	t.Helper()
	if slices.Contains(slices.Concat(fakedoris.Query(t, d.text, "SHOW TABLES")...), table.Name) {
		for _, row := range fakedoris.Query(t, d.text, "DESC `"+table.Name+"`") {
			names = append(names, row[0])
		}
	}
	return names
}
