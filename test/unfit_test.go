package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

// unfitValue is a value that the sink cannot hold, with the line of unfit_values that lets it pass.
type unfitValue struct {
	sqlType, literal string
	// mapping is empty if that of an earlier value serves, and - for a value that only looks unfit.
	mapping, becomes string
}

var (
	unfitForMySQL = []unfitValue{
		{"float8", "'NaN'", "nan: to_null", "NULL"},
		{"numeric", "'NaN'", "", "NULL"},
		{"timestamptz", "'infinity'", "infinity: nearest", "9999-12-31 23:59:59.999999"},
		{"float8", "'-Infinity'", "", "-1.7976931348623157e308"},
		{"numeric(4,2)[]", "'{NaN}'", "-", "{NaN}"},
		{"date", "'0050-06-01 BC'", "out_of_range: nearest", "0001-01-01"},
		{"timestamp(0)", "'10000-01-01'", "", "9999-12-31 23:59:59"},
		{"numeric", "1e35", "", strings.Repeat("9", 35) + "." + strings.Repeat("9", 30)},
		{"numeric", "6e-31", "", "0." + strings.Repeat("0", 29) + "1"},
	}
	unfitForPostgres = []unfitValue{
		{"date", "'0000-00-00'", "zero_date: to_null", "NULL"},
		{"datetime", "'2021-00-00 01:02:03'", "", "NULL"},
		{"date", "'2023-02-30'", "", "NULL"},
		{"timestamp", "'0000-00-00 00:00:00'", "", "NULL"},
		{"text", `'a\0b'`, "nul: nearest", "a\uFFFDb"},
		{"blob", `'a\0b'`, "-", `\x610062`},
		{"json", `'["\\u0000"]'`, "", "[\"\uFFFD\"]"},
	}
)

// TestUnfitValues has a job stop at each class of value in turn, and go on when its file maps that class.
func TestUnfitValues(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, rig.Options{Readers: 2})
	for _, c := range []struct {
		source, sink string
		values       []unfitValue
	}{{"postgresql", "mysql", unfitForMySQL}, {"mysql", "postgresql", unfitForPostgres}} {
		for _, way := range []string{byCopy, byStream} {
			t.Run(c.source+"-to-"+c.sink+"/"+way, func(t *testing.T) {
				t.Parallel()
				testUnfitValues(t, cluster, rig.NewJob(t, rig.Source(t, c.source), rig.Sink(t, c.sink)), c.values, way)
			})
		}
	}
}

func testUnfitValues(t *testing.T, cluster *rig.Cluster, job *rig.Job, values []unfitValue, way string) {
	var names, columns, literals, want []string
	var unfit uint64
	for i, v := range values {
		names, columns = append(names, fmt.Sprint("c", i)), append(columns, fmt.Sprintf("c%d %s", i, v.sqlType))
		literals, want = append(literals, v.literal), append(want, v.becomes)
		if v.mapping != "-" {
			unfit++
		}
	}
	source := rig.Connect(t, job.Source)
	if _, isMySQL := job.Source.(rig.MySQL); isMySQL {
		source.Exec("SET sql_mode = 'ALLOW_INVALID_DATES'")
	}
	source.Exec("CREATE TABLE odd (id int PRIMARY KEY, " + strings.Join(columns, ", ") + ")")
	insert := func(id int) {
		source.Exec(fmt.Sprintf("INSERT INTO odd VALUES (%d, %s)", id, strings.Join(literals, ", ")))
	}
	if way == byCopy {
		insert(7)
		job.Submit(cluster)
	} else {
		job.Start(cluster)
		insert(7)
	}
	job.Options = "unfit_values:"
	for i, v := range values {
		if class, _, stops := strings.Cut(v.mapping, ":"); stops {
			job.RequireStop(".odd", "column "+names[i], `id="7"`, "unfit_values: {"+class)
			job.Options += "\n  " + v.mapping
			job.Submit(cluster)
		}
	}
	job.Wait()
	job.Do("reschedule")
	insert(8)
	job.Wait()
	row := strings.Join(want, " | ")
	if got := rig.Format(job.Sink.Dump(t, rig.Table{Schema: sourceSchema(job), Name: "odd", Columns: names})); got != row+"\n"+row {
		t.Errorf("the sink holds\n%s\nwant twice\n%s", got, row)
	}
	if count := job.AwaitStatus("the count", func(s rig.Status) bool { return s.MappedValues >= 2*unfit }).MappedValues; count != 2*unfit {
		t.Errorf("%d values are counted as mapped, want %d", count, 2*unfit)
	}
	rig.Must(t, rig.Mentions(job.Do("status"), fmt.Sprint(2*unfit, " values")))
	job.Drop()
}
