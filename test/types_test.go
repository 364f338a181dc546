package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// TestBoundaryValues sends the edges of every type between every two engines. Each value arrives by
// copy, by insert and by update, and is used to find a row: as a key, and in a table without one.
func TestBoundaryValues(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, rig.Options{})
	engines := []string{"postgresql", "mysql"}
	if *full {
		engines = append(engines, "mariadb")
	}
	for _, source := range engines {
		for _, sink := range engines {
			t.Run(source+"-to-"+sink, func(t *testing.T) {
				t.Parallel()
				job := rig.NewJob(t, rig.Source(t, source), rig.Sink(t, sink))
				tables := boundaryTables(source, sink)
				session := rig.Connect(t, job.Source)
				if source == "postgresql" {
					session.Exec("SET TimeZone = UTC; CREATE TYPE mood AS ENUM ('so so')")
				} else {
					session.Exec("SET time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,NO_BACKSLASH_ESCAPES'")
				}
				for _, table := range tables {
					session.Exec(table.setup(source))
				}
				job.Start(cluster)
				for _, table := range tables {
					table.require(t, job, sink, table.copied())
					session.Exec(table.changes())
				}
				job.Wait()
				for _, table := range tables {
					table.require(t, job, sink, table.streamed())
				}
				if source == sink {
					const definitions = `SELECT table_name, column_name, data_type, character_maximum_length, numeric_precision, numeric_scale,
						datetime_precision, collation_name FROM information_schema.columns WHERE table_name LIKE 'edge%' AND table_schema = `
					schema := map[bool]string{true: "'public'", false: "DATABASE()"}[source == "postgresql"]
					query := definitions + schema + " ORDER BY 1, 2"
					rig.Expect(t, job.Sink, query, rig.Format(job.Source.Exec(t, query)))
				}
				requireVerifyFindsEveryKey(t, job, tables)
				job.Drop()
			})
		}
	}
}

// boundaryTable has a column id, and one for each of its types. Row n holds the nth value of each.
type boundaryTable struct {
	name  string
	types []boundary
	key   string // id, c0 or nothing
}

// Rows are numbered from one of these, by how they reach the sink.
const (
	copiedRows   = 0
	insertedRows = 100
	updatedRows  = 200
	deletedRows  = 300
)

func boundaryTables(source, sink string) []boundaryTable {
	all := mysqlBoundaries()
	if source == "postgresql" {
		all = postgresBoundaries()
	}
	all = slices.DeleteFunc(all, func(b boundary) bool {
		return b.only != "" && b.only != source || b.notWith == source || b.notWith == sink
	})
	tables := []boundaryTable{{name: "edges", types: all, key: "id"}, {name: "edges_keyless", types: all}}
	for i, b := range all {
		if b.asKey {
			tables = append(tables, boundaryTable{name: fmt.Sprint("edge_key", i), types: all[i : i+1], key: "c0"})
		}
	}
	return tables
}

func (b boundaryTable) height() (rows int) {
	for _, column := range b.types {
		rows = max(rows, len(column.values))
	}
	return rows
}

// eachRow joins a statement for each row, made from its number and its literals.
func (b boundaryTable) eachRow(statement func(row int, literals []string) string) string {
	var statements []string
	for row := range b.height() {
		literals := slices.Repeat([]string{"NULL"}, len(b.types))
		for i, column := range b.types {
			if row < len(column.values) {
				literals[i] = column.values[row].literal
			}
		}
		statements = append(statements, statement(row, literals))
	}
	return strings.Join(statements, "; ")
}

func (b boundaryTable) insert(first int) string {
	return b.eachRow(func(row int, literals []string) string {
		return fmt.Sprintf("INSERT INTO %s VALUES (%d, %s)", b.name, first+row, strings.Join(literals, ", "))
	})
}

func (b boundaryTable) setup(engine string) string {
	parts := []string{"id int"}
	for i, column := range b.types {
		parts = append(parts, fmt.Sprintf("c%d %s", i, column.sqlType))
	}
	if b.key != "" {
		parts = append(parts, "PRIMARY KEY ("+b.key+")")
	}
	sql := fmt.Sprintf("CREATE TABLE %s (%s); %s", b.name, strings.Join(parts, ", "), b.insert(copiedRows))
	if b.key != "c0" {
		sql += "; " + b.insert(deletedRows) + "; " + b.eachRow(func(row int, _ []string) string {
			return fmt.Sprintf("INSERT INTO %s (id) VALUES (%d)", b.name, updatedRows+row)
		})
	}
	if b.key == "" && engine == "postgresql" {
		sql += "; ALTER TABLE " + b.name + " REPLICA IDENTITY FULL"
	}
	return sql
}

func (b boundaryTable) changes() string {
	if b.key == "c0" { // neighbouring keys meet different fates
		return fmt.Sprintf("DELETE FROM %s WHERE id %% 2 = 0; UPDATE %[1]s SET id = id + %d", b.name, updatedRows)
	}
	updates := b.eachRow(func(row int, literals []string) string {
		for i, literal := range literals {
			literals[i] = fmt.Sprintf("c%d = %s", i, literal)
		}
		return fmt.Sprintf("UPDATE %s SET %s WHERE id = %d", b.name, strings.Join(literals, ", "), updatedRows+row)
	})
	return fmt.Sprintf("%s; %s; DELETE FROM %s WHERE id >= %d", b.insert(insertedRows), updates, b.name, deletedRows)
}

// copied and streamed say, by id, which row of values the sink should hold; -1 is all NULL.
func (b boundaryTable) copied() map[string]int {
	want := map[string]int{}
	for row := range b.height() {
		want[fmt.Sprint(copiedRows+row)] = row
		if b.key != "c0" {
			want[fmt.Sprint(deletedRows+row)], want[fmt.Sprint(updatedRows+row)] = row, -1
		}
	}
	return want
}

func (b boundaryTable) streamed() map[string]int {
	want := map[string]int{}
	for row := range b.height() {
		if b.key != "c0" {
			want[fmt.Sprint(copiedRows+row)], want[fmt.Sprint(insertedRows+row)] = row, row
		}
		if b.key != "c0" || row%2 == 1 {
			want[fmt.Sprint(updatedRows+row)] = row
		}
	}
	return want
}

// sourceSchema is the schema of the source's tables.
func sourceSchema(job *rig.Job) string {
	if db, ok := job.Source.(rig.MySQL); ok {
		return db.Name
	}
	return "public"
}

func (b boundaryTable) require(t *testing.T, job *rig.Job, sink string, want map[string]int) {
	t.Helper()
	table := rig.Table{Schema: sourceSchema(job), Name: b.name, Columns: []string{"id"}}
	for i := range b.types {
		table.Columns = append(table.Columns, fmt.Sprint("c", i))
	}
	for _, got := range job.Sink.Dump(t, table) {
		row, wanted := want[got[0]]
		if delete(want, got[0]); !wanted {
			t.Errorf("%s has a row %s too many", b.name, got[0])
			continue
		}
		for i, column := range b.types {
			expected := value{postgres: servers.Null, mysql: servers.Null}
			if row >= 0 && row < len(column.values) {
				expected = column.values[row]
			}
			text := expected.mysql
			if sink == "postgresql" {
				text = expected.postgres
			}
			if got[i+1] != text {
				t.Errorf("%s, row %s, %s %.80s: got %.200q, want %.200q", b.name, got[0], column.sqlType, expected.literal, got[i+1], text)
			}
		}
	}
	if len(want) > 0 {
		t.Errorf("%s (%s) lacks the rows %v", b.name, b.types[0].sqlType, want)
	}
}
