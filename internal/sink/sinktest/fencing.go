package sinktest

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

func claimNeedsHigherGeneration(_ *testing.T, j *testJob) {
	lower, id := j.next(task.Stream), j.next(task.Stream)
	_, entry, err := j.tryClaim(id)
	j.must(err)
	j.wantEntry(entry, task.Stream, nil, "")
	for _, stale := range []task.ID{id, lower} {
		_, _, err = j.tryClaim(stale)
		j.wantFenced(err)
	}
	_, entry = j.claim(task.Stream)
	j.wantEntry(entry, task.Stream, nil, "")
}

func claimNeedsRecordedSplit(_ *testing.T, j *testJob) {
	_, _, err := j.tryClaim(j.next(1))
	j.wantFenced(err)
	j.create(1, items())
	_, _, err = j.tryClaim(j.next(2))
	j.wantFenced(err)
	_, entry := j.claim(1)
	j.wantEntry(entry, 1, nil, "range 1")
}

func racingClaims(_ *testing.T, j *testJob) {
	j.start(items())
	writers, errs := make([]sink.TableWriter, 5), make([]error, 5)
	var claims sync.WaitGroup
	for i := range writers {
		id := j.next(task.Stream)
		claims.Go(func() { writers[i], _, errs[i] = j.tryClaim(id) })
	}
	claims.Wait()
	highest := len(writers) - 1
	for i, writer := range writers[:highest] {
		if errs[i] == nil {
			errs[i] = writer.Use(j.ctx, j.tables)
		}
		if errs[i] == nil {
			errs[i] = j.tryCommit(writer, 9, upserts("9|9|stale"))
		}
		j.wantCutOff(errs[i])
	}
	j.must(errs[highest])
	j.must(writers[highest].Use(j.ctx, j.tables))
	j.commit(writers[highest], 2, upserts("1|1|owner"))
	j.wantRows(items(), "1|1|owner")
}

func frozenOwner(_ *testing.T, j *testJob) {
	frozen := j.start(items())
	j.commit(frozen, 2, upserts("1|0|first"))
	j.must(frozen.Apply(j.ctx, upserts("1|1|frozen", "2|1|frozen")))

	successor, entry := j.claim(task.Stream)
	j.wantEntry(entry, task.Stream, offsets.LSN(2), "planned")
	j.commit(successor, 3, upserts("1|2|successor"))

	j.wantCutOff(j.tryCommit(frozen, 4))
	frozen.Close()
	j.wantRows(items(), "1|2|successor")
	_, entry = j.claim(task.Stream)
	j.wantEntry(entry, task.Stream, offsets.LSN(3), "planned")
}

func staleCallsSpareTheOwner(_ *testing.T, j *testJob) {
	old := j.start(items())
	overtaken := j.next(task.Stream)
	owner, _ := j.claim(task.Stream)
	j.must(owner.Apply(j.ctx, upserts("1|1|owner")))

	j.wantCutOff(CreateAndPlan(j.ctx, old, j.tables, plan(1)))
	old.Close()
	_, _, err := j.tryClaim(overtaken)
	j.wantFenced(err)
	j.must(j.sink.Evict(j.ctx, overtaken))

	j.commit(owner, 2)
	j.wantRows(items(), "1|1|owner")
}

func evict(t *testing.T, j *testJob) {
	j.must(j.sink.Evict(j.ctx, j.next(task.Stream))) // harmless when nothing runs
	j.create(10, items())
	// One unit's number starts with the other's, and the spared one has the lower generation.
	spared, _ := j.claim(10)
	evicted, _ := j.claim(1)
	j.must(spared.Apply(j.ctx, inserts("1|1|spared")))
	j.must(evicted.Apply(j.ctx, inserts("2|2|evicted")))

	stranger := newJob(t, j.database)
	j.must(stranger.sink.Evict(j.ctx, task.ID{Job: stranger.uuid, Unit: 10, Generation: j.last}))
	j.journal.Assign(task.ID{Unit: 1, Generation: j.last + 1}) // a task is evicted when it has lost its unit
	j.must(j.sink.Evict(j.ctx, task.ID{Job: j.uuid, Unit: 1, Generation: j.last}))

	j.wantCutOff(evicted.Commit(j.ctx, ledger.Entry{Unit: 1, State: []byte("done")}))
	j.must(spared.Commit(j.ctx, ledger.Entry{Unit: 10, State: []byte("done")}))
	j.wantRows(items(), "1|1|spared")
}

func drop(t *testing.T, j *testJob) {
	j.must(j.sink.Drop(j.ctx, j.uuid)) // a job that never wrote
	j = newJob(t, j.database)
	tables := []change.Table{items(), stock()}
	writer := j.create(1, tables...)
	j.must(writer.BuildKeys(j.ctx, tables))
	j.must(writer.Use(j.ctx, tables))
	j.commit(writer, 2, upserts("1|1|kept"))
	j.must(writer.Apply(j.ctx, upserts("2|2|late")))

	j.journal.drop()
	j.must(j.sink.Drop(j.ctx, j.uuid))
	j.must(j.sink.Drop(j.ctx, j.uuid))
	j.wantCutOff(j.tryCommit(writer, 3))
	for _, unit := range []task.Unit{task.Stream, 1} {
		_, _, err := j.tryClaim(j.next(unit))
		j.wantFenced(err)
	}
	j.wantRows(items(), "1|1|kept")

	heir := newJob(t, j.database)
	heir.commit(heir.start(stock()), 2, upserts("heir|1|here"))
	heir.wantRows(stock(), "heir|1|here")
}

func rowsAndEntryCommitTogether(_ *testing.T, j *testJob) {
	writer := j.start(items())
	j.must(writer.Apply(j.ctx, upserts("1|1|a")))
	j.must(writer.Apply(j.ctx, upserts("2|2|b")))
	j.wantRows(items())
	state := `{"it's": "\\ ü 🎉"}` + strings.Repeat(" long", 20_000)
	j.must(writer.Commit(j.ctx, ledger.Entry{Position: offsets.LSN(1 << 63), State: []byte(state)}))
	j.wantRows(items(), "1|1|a", "2|2|b")

	writer, entry := j.claim(task.Stream)
	j.wantEntry(entry, task.Stream, offsets.LSN(1<<63), state)
	// An idle stream commits no rows, keeps its state, and may repeat its position.
	j.commit(writer, 1<<63+1)
	j.commit(writer, 1<<63+1)
	_, entry = j.claim(task.Stream)
	j.wantEntry(entry, task.Stream, offsets.LSN(1<<63+1), state)
}

func abandonedTransaction(_ *testing.T, j *testJob) {
	writer := j.start(items())
	j.must(writer.Apply(j.ctx, upserts("1|1|abandoned")))
	writer.Close()
	writer, entry := j.claim(task.Stream)
	j.wantEntry(entry, task.Stream, offsets.LSN(1), "planned")
	j.commit(writer, 2, upserts("2|2|kept"))
	j.wantRows(items(), "2|2|kept")
}

func endedContext(_ *testing.T, j *testJob) {
	writer := j.start(items())
	j.must(writer.Apply(j.ctx, upserts("1|1|cancelled")))
	ended, cancel := context.WithCancel(j.ctx)
	cancel()
	j.wantCutOff(writer.Commit(ended, ledger.Entry{Position: offsets.LSN(2)}))
	writer.Close()
	_, entry := j.claim(task.Stream)
	j.wantEntry(entry, task.Stream, offsets.LSN(1), "planned")
	j.wantRows(items())
}
