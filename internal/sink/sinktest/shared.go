package sinktest

import (
	"strings"
	"sync"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

// orders is a table that jobs share, as the job with a source_id sees it.
func orders(source string) change.Table {
	table := newTable("orders", []int{0, 1}, column(change.SourceColumn, word), column("id", integer), column("note", longText))
	table.Scope.Source = source
	return table
}

// startShared is like start, and tries again as long as the errors are transient.
func (j *testJob) startShared(table change.Table) (writer sink.TableWriter, err error) {
	tables := []change.Table{table}
	for range 5 {
		if writer, _, err = j.tryClaim(j.next(task.Stream)); err == nil {
			err = CreateAndPlan(j.ctx, writer, tables, plan(0))
		}
		if err == nil {
			err = writer.BuildKeys(j.ctx, tables)
		}
		if err == nil {
			_, err = writer.BuildIndexes(j.ctx, tables)
		}
		if err == nil {
			return writer, writer.Use(j.ctx, tables)
		}
		if fault.NeedsPerson(err) {
			break
		}
	}
	return nil, err
}

func sharedOwnership(t *testing.T, j *testJob) {
	sources := []string{"eu", "us", "asia"}
	jobs := []*testJob{j, newJob(t, j.database), newJob(t, j.database)}
	writers, errs := make([]sink.TableWriter, len(jobs)), make([]error, len(jobs))
	var starts sync.WaitGroup
	for i, job := range jobs {
		starts.Go(func() { writers[i], errs[i] = job.startShared(orders(sources[i])) })
	}
	starts.Wait()
	for i, job := range jobs {
		job.must(errs[i])
		job.commit(writers[i], 2, upserts(sources[i]+"|1|first"))
		if !job.inspect(orders(sources[i])).Held[0] {
			t.Fatalf("%s does not hold the table", sources[i])
		}
	}
	for _, source := range []string{"eu", ""} {
		stranger := newJob(t, j.database)
		stranger.wantRefused(orders(source))
		if err := stranger.inspect(orders(source)).Findings.Err(); !strings.Contains(err.Error(), "source_id") {
			t.Fatalf("%v does not mention source_id", err)
		}
	}
	newJob(t, j.database).start(items())
	owned := renamed(orders("eu"), items().Name)
	newJob(t, j.database).wantRefused(owned)

	// A dropped job leaves its rows, which keep its source_id from being used again, but no other.
	j.journal.drop()
	j.must(j.sink.Drop(j.ctx, j.uuid))
	newJob(t, j.database).wantRefused(orders("eu"))
	late := newJob(t, j.database)
	j.must(late.inspect(orders("late")).Findings.Err())
	late.commit(late.start(orders("late")), 2, upserts("late|1|first"))
	jobs[1].commit(writers[1], 3, upserts("us|1|second"))
	j.wantRows(orders(""), "eu|1|first", "us|1|second", "asia|1|first", "late|1|first")
}
