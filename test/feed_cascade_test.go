package test

import (
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

func TestACascadeNeverLeavesAFeedSilentlyWrong(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, rig.Options{Readers: 1})
	family := func(parameters, action string) *rig.Job {
		job, _ := kafkaJob(t, "mysql", parameters)
		job.Source.Exec(t, `CREATE TABLE parent(id int PRIMARY KEY); INSERT INTO parent VALUES (1), (2);
			CREATE TABLE child(id int PRIMARY KEY, parent int, FOREIGN KEY (parent) REFERENCES parent(id) `+action+`);
			INSERT INTO child VALUES (1, 1), (2, 2)`)
		return job
	}

	deleted := family("partitions=2", "ON DELETE CASCADE")
	if logsCascades(t, deleted.Source) {
		deleted.Start(cluster)
		deleted.Source.Exec(t, "DELETE FROM parent WHERE id = 1")
		deleted.RequireEqual()
		return
	}
	refusal := deleted.Apply(cluster)
	if refusal.Code == 0 {
		t.Fatalf("a delete cascade passed preflight: %v", refusal)
	}
	rig.Must(t, rig.Mentions(refusal.String(), "child", "cascades=ignore"))

	updated := family("partitions=2", "ON UPDATE CASCADE")
	updated.Start(cluster)
	updated.Source.Exec(t, "UPDATE parent SET id = 3 WHERE id = 1")
	updated.RequireEqual()

	ignored := family("cascades=ignore", "ON DELETE CASCADE")
	ignored.Start(cluster)
	ignored.Source.Exec(t, "DELETE FROM parent WHERE id = 1")
	ignored.Wait()
	rig.Must(t, rig.Mentions(ignored.Try("verify", ignored.Name).String(), "child: 1 extra", "parent: equal"))
}
