package test

import (
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

func TestTooManyTablesAreRefused(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow+"; CREATE SCHEMA later")
	job.Options = "tables: ['p*.*']"
	job.Start(rig.NewCluster(t, rig.Options{}))
	job.Source.Exec(t, `DO $$ BEGIN FOR i IN 1..10000 LOOP
		EXECUTE format('CREATE TABLE later.t%s()', i);
		IF i % 500 = 0 THEN COMMIT; END IF;
	END LOOP; END $$`)
	job.Wait() // tables that the job does not select do not count

	job.Source.Exec(t, "ALTER SCHEMA later RENAME TO plenty")
	const refusal = "selects 10001 tables, and the limit is 10000"
	job.RequireStop(refusal, "exclude")
	rig.Must(t, rig.Mentions(job.Try("check", job.File()).String(), refusal))
}
