package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

// A reader that ends between a commit and its next status update leaves the slot behind the checkpoint, with
// a new restart_lsn that waits to be confirmed. The next walsender adopts that while it still reads before it.
func TestJobGoesOnWhenTheServerRemovesLogThatItsWalsenderSkips(t *testing.T) {
	t.Parallel()
	source := privatePostgres(t, map[string]string{"autovacuum": "off", "bgwriter_delay": "10s"})
	job := rig.NewJob(t, source, rig.Sink(t, "postgresql"))
	source.Exec(t, oneRow)
	job.Start(rig.NewCluster(t, rig.Options{}))
	slot := job.Status().Tag()
	pause := func() {
		job.Do("pause")
		rig.Await(t, source, "SELECT count(*) FROM pg_replication_slots WHERE active", "0")
	}
	pause()
	source.Exec(t, fmt.Sprintf("SELECT pg_copy_logical_replication_slot('%s', 'behind')", slot))
	source.Exec(t, "SELECT count(pg_logical_emit_message(false, 'filler', '')) FROM generate_series(1, 1000000); SELECT pg_switch_wal()")
	source.Exec(t, "CHECKPOINT; UPDATE t SET v = v + 1")
	job.Do("resume")
	job.Wait()
	pause()
	source.Exec(t, fmt.Sprintf(`SELECT pg_drop_replication_slot('%[1]s'), pg_copy_logical_replication_slot('behind', '%[1]s'), pg_drop_replication_slot('behind');
		SELECT count(*) FROM pg_logical_slot_peek_binary_changes('%[1]s', NULL, NULL, 'proto_version', '1', 'publication_names', '%[1]s')`, slot))
	behind := rig.Format(source.Exec(t, "SELECT restart_lsn FROM pg_replication_slots"))

	job.Do("resume")
	rig.Await(t, source, "SELECT restart_lsn > '"+behind+"' FROM pg_replication_slots WHERE NOT temporary", "t")
	source.Exec(t, "CHECKPOINT; UPDATE t SET v = v + 1")
	job.RequireEqual()
	if !strings.Contains(source.Server.Log(), "has already been removed") {
		t.Skip("the walsender was past the old log before the server removed it")
	}
}
