package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/baton-cdc/baton/test/rig"
)

func init() {
	workloads["lag"] = workload{about: "time from commit to visible in the sink, at 5,000 changes a second for 10 s", round: lag}
}

func lag(r *round) {
	job, cluster := postgresJob(r, nil), rig.NewCluster(r, rig.Options{})
	backlog{schema: tables}.prepare(r, job, cluster)
	native := newSubscription(r, job, tables)
	native.start()
	native.pause()
	var baton, theirs []float64
	turns := []func(){
		func() {
			job.Do("resume")
			job.Wait()
			baton = sampleLag(r, job.Source, job.Sink)
			job.Do("pause")
		},
		func() {
			native.Exec(r, "ALTER SUBSCRIPTION native ENABLE")
			theirs = sampleLag(r, job.Source, native)
			native.pause()
		},
	}
	turns[r.number%2]()
	turns[1-r.number%2]()
	r.record("Baton p50, ms", percentile(baton, 50))
	r.record("native p50, ms", percentile(theirs, 50))
	r.record("Baton p99, ms", percentile(baton, 99))
	r.record("native p99, ms", percentile(theirs, 99))
	r.record("Baton p99 - native p99, ms", percentile(baton, 99)-percentile(theirs, 99))
	r.recordMemory(cluster.Readers[0])

	job.Do("resume")
	native.Exec(r, "ALTER SUBSCRIPTION native ENABLE")
	rig.Await(r, native, "SELECT count(*) FROM t", rig.Format(job.Source.Exec(r, "SELECT count(*) FROM t")))
	job.Wait()
	native.requireBothEqual()
}

func percentile(samples []float64, p int) float64 {
	return slices.Sorted(slices.Values(samples))[(len(samples)-1)*p/100]
}

// sampleLag is sampleInserts with a query of the sink that is repeated every millisecond.
func sampleLag(r *round, source, sink rig.Database) []float64 {
	writer, watcher := rig.Connect(r, source), rig.Connect(r, sink)
	highest := func(session *rig.Session) int {
		return int(r.parse(session.Exec("SELECT coalesce(max(id), 0) FROM t")[0][0]))
	}
	base := highest(writer)
	r.poll(watcher, fmt.Sprint("SELECT 1 FROM t HAVING coalesce(max(id), 0) = ", base))
	return sampleInserts(r, writer, base, func() int {
		rig.Sleep(r, time.Millisecond)
		return highest(watcher)
	})
}

// sampleInserts commits 500 transactions of 10 inserts each second, with keys above base, and returns
// for each how many milliseconds passed until the sink's highest key showed it.
func sampleInserts(r *round, writer *rig.Session, base int, highest func() int) (lags []float64) {
	const rowsEach, spacing = 10, 2 * time.Millisecond
	count := r.scaled(5000)
	committed := make(chan time.Time, count)
	go func() {
		defer close(committed)
		start := time.Now()
		for i := range count {
			time.Sleep(time.Until(start.Add(time.Duration(i) * spacing)))
			writer.Exec(fmt.Sprintf("INSERT INTO t SELECT %s FROM generate_series(%d, %d) g", rowForG, base+i*rowsEach+1, base+(i+1)*rowsEach))
			committed <- time.Now()
		}
		r.record("changes a second", float64(count*rowsEach)/time.Since(start).Seconds())
	}()
	for len(lags) < count {
		visible, now := (highest()-base)/rowsEach, time.Now()
		for len(lags) < visible {
			lags = append(lags, max(0, float64(now.Sub(<-committed).Microseconds())/1000))
		}
	}
	<-committed
	return lags
}
