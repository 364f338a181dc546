package test

import (
	"strings"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

func TestIndexesThatWereLeftOutStayInTheStatus(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow+`;
		CREATE FUNCTION twice(int) RETURNS int IMMUTABLE SECURITY DEFINER LANGUAGE sql AS 'SELECT 2 * $1';
		CREATE INDEX by_twice ON t (twice(v))`)
	job.Start(rig.NewCluster(t, rig.Options{}))
	job.AwaitNote("public.t", "lacks_index", "by_twice of public.t", "CREATE INDEX")

	job.Source.Exec(t, "ALTER TABLE t ADD more int")
	job.Do("reschedule")
	job.Wait()
	rig.Must(t, rig.Mentions(job.Do("status"), "lacks_index", "by_twice"))

	job.Do("resync", "t")
	job.Wait()
	job.AwaitNote("public.t", "lacks_index", "by_twice of public.t ")

	job.Sink.Exec(t, "CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 2 * $1'")
	job.Do("resync", "t")
	job.Wait()
	job.AwaitStatus("no note", func(s rig.Status) bool { return len(s.Tables) == 0 })
}

func TestAWaitBehindAPreparedTransactionNamesIt(t *testing.T) {
	t.Parallel()
	source := privatePostgres(t, map[string]string{"max_prepared_transactions": "1"})
	job := rig.NewJob(t, source, rig.Sink(t, "postgresql"))
	source.Exec(t, oneRow)
	job.Grant()
	begin(t, source, "UPDATE t SET v = 1").Exec("PREPARE TRANSACTION 'order 17'")
	job.Submit(rig.NewCluster(t, rig.Options{}))
	job.AwaitStatus("the transaction's name", func(s rig.Status) bool { return strings.Contains(s.Detail, "prepared transaction 'order 17'") })
	source.Exec(t, "COMMIT PREPARED 'order 17'")
	job.RequireEqual()
}
