package rig

import (
	"os"
	"testing"

	"github.com/baton-cdc/baton/test/servers"
)

func TestMain(m *testing.M) { os.Exit(servers.Main(m)) }

// Every end-to-end test rests on Compare, so it must be able to fail.
func TestCompareFindsEachKindOfDifference(t *testing.T) {
	const rows = "TRUNCATE t; INSERT INTO t VALUES (1.0, 'a'), (1.0, 'a'), (2, NULL)"
	source, sink := Source(t, "postgresql"), Source(t, "postgresql")
	source.Exec(t, "CREATE TABLE t(n numeric, s text); "+rows)
	sink.Exec(t, "CREATE TABLE t(s text, n numeric); INSERT INTO t VALUES (NULL, 2), ('a', 1.0), ('a', 1.0)")
	Must(t, Compare(t, source, sink))

	for _, damage := range []string{
		"DELETE FROM t WHERE n = 2",
		"DELETE FROM t WHERE ctid = '(0,1)'",
		"INSERT INTO t VALUES (2, NULL)",
		"UPDATE t SET s = '' WHERE s IS NULL",
		"UPDATE t SET s = 'NULL' WHERE s IS NULL",
		"UPDATE t SET n = 1.00 WHERE n = 1",
	} {
		source.Exec(t, rows+"; "+damage)
		if Compare(t, source, sink) == nil {
			t.Errorf("found no difference after: %s", damage)
		}
	}
}
