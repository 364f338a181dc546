package test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-cdc/baton/test/fakedoris"
	"github.com/baton-cdc/baton/test/rig"
)

const dorisCascadingTables = `
	CREATE TABLE p(id int PRIMARY KEY, v int) WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 1000) SELECT n AS id, 0 AS v FROM s;
	CREATE TABLE c(id int PRIMARY KEY, p int, FOREIGN KEY(p) REFERENCES p(id) ON DELETE CASCADE ON UPDATE CASCADE);
	INSERT INTO c SELECT id, id FROM p;
	CREATE TABLE g(id int PRIMARY KEY, c int, FOREIGN KEY(c) REFERENCES c(id) ON DELETE SET NULL);
	INSERT INTO g SELECT id, 1001 - id FROM c`

func TestDorisRepairsChildrenOnlyAfterACascade(t *testing.T) {
	t.Parallel()
	doris := fakedoris.Start(t, fakedoris.Options{})
	job := rig.NewJob(t, silentlyCascading(t, "mysql"), rig.NewDoris(t, doris.URL()))
	job.Source.Exec(t, dorisCascadingTables)
	job.Options = oneSplitAtATime
	cluster := rig.NewCluster(t, rig.Options{SplitBytes: 35_000})

	// duringCopy runs statements when c has been read, and the first rows of g are on their way.
	duringCopy := func(begin func(), statements string) {
		reached, proceed := make(chan struct{}), make(chan struct{})
		var held atomic.Bool
		doris.SetHook(func(e fakedoris.Event) fakedoris.Fault {
			intoG := e.Table == "g" || strings.Contains(e.Table, "_g_")
			if e.Step == fakedoris.BeforeLoad && intoG && held.CompareAndSwap(false, true) {
				close(reached)
				<-proceed
			}
			return fakedoris.Fault{}
		})
		defer close(proceed)
		begin()
		rig.Eventually(t, func() error {
			select {
			case <-reached:
				return nil
			default:
				return errors.New("the copy has not reached g")
			}
		})
		job.Source.Exec(t, statements)
	}
	duringCopy(func() { job.Submit(cluster) }, "DELETE FROM p WHERE id IN (1, 1000); UPDATE p SET id = 1 WHERE id = 2")
	job.RequireEqual()
	if buckets := doris.Buckets("c"); buckets != 1 {
		t.Errorf("a small table has %d buckets", buckets)
	}
	duringCopy(func() { job.Do("resync", "c") }, "DELETE FROM p WHERE id IN (3, 999); UPDATE p SET id = 3 WHERE id = 4")
	job.RequireEqual()

	// scans makes changes, and returns how often Baton then read each of c and g from Doris.
	scans := func(statements string) string {
		var ofC, ofG atomic.Int32
		doris.SetHook(func(e fakedoris.Event) fakedoris.Fault {
			if strings.HasSuffix(e.Statement, " FROM `c`") {
				ofC.Add(1)
			} else if strings.HasSuffix(e.Statement, " FROM `g`") {
				ofG.Add(1)
			}
			return fakedoris.Fault{}
		})
		job.Source.Exec(t, statements)
		job.Wait()
		doris.SetHook(nil)
		rig.Must(t, rig.Compare(t, job.Source, job.Sink))
		return fmt.Sprint(ofC.Load(), " and ", ofG.Load())
	}
	for statements, want := range map[string]string{
		"UPDATE p SET v = 1; INSERT INTO p VALUES (2000, 0); DELETE FROM g WHERE id = 5": "0 and 0",
		"UPDATE p SET id = 3000 WHERE id = 10":                                           "1 and 0",
		"DELETE FROM c WHERE id = 11":                                                    "0 and 1",
		"DELETE FROM p WHERE id BETWEEN 20 AND 90":                                       "1 and 1",
	} {
		if got := scans(statements); got != want {
			t.Errorf("after %q the children were read %s times, want %s", statements, got, want)
		}
	}

	// Cascades that never pause keep neither a wait nor a resync from ending.
	next := 100
	load := rig.StartLoad(t, job.Source, 20*time.Millisecond, func() string {
		next++
		return fmt.Sprintf("DELETE FROM p WHERE id = %d", next)
	})
	load.Advance(5)
	job.Wait()
	job.Do("resync", "g")
	job.Wait()
	load.Stop()
	job.RequireEqual()
	if runs := job.CopyRuns(); runs != 3 {
		t.Errorf("there have been %d copies, want the first and two resyncs", runs)
	}
	job.Drop()
}
