package test

import (
	"fmt"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

// Until it is next analyzed, the catalog of a restored database has the statistics of an empty one.
func TestCatalogWithStaleStatisticsIsReadInProportionToItsTables(t *testing.T) {
	t.Parallel()
	const tables, mostRowsPerTable = 200, 2000
	source := privatePostgres(t, map[string]string{"autovacuum": "off"})
	source.Exec(t, fmt.Sprintf(`DO $$ BEGIN FOR i IN 1..%d LOOP
		EXECUTE format('CREATE TABLE t%%s(id serial PRIMARY KEY, v text DEFAULT ''x'' CHECK (v <> ''''))', i); END LOOP; END $$`, tables))
	job := rig.NewJob(t, source, rig.Sink(t, "postgresql"))
	job.Start(rig.NewCluster(t, rig.Options{}))
	job.Wait()
	job.Do("pause")
	job.AwaitNoSessions() // a session reports its reads at the latest when it ends

	rig.Expect(t, source, fmt.Sprintf(`SELECT relname, rows_read FROM pg_stat_sys_tables t,
		LATERAL (SELECT seq_tup_read + sum(idx_tup_read) FROM pg_stat_sys_indexes i WHERE i.relid = t.relid) r(rows_read)
		WHERE rows_read > %d`, tables*mostRowsPerTable), "")
}
