package coordinator

import (
	"math"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// jobDesc calls its label job_name, since Prometheus keeps "job" for the target that it scrapes.
func jobDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"job_name"}, labels...), nil)
}

var (
	jobState   = jobDesc("baton_job_state", "1 for the state that the job is in, and 0 for the others.", "state")
	jobHealth  = jobDesc("baton_job_health", "1 for the job's health, and 0 for the others.", "health")
	jobLag     = jobDesc("baton_job_lag_seconds", "The age of the oldest change that the sink lacks, or NaN if that is unknown.")
	jobTables  = jobDesc("baton_job_tables", "Tables that are not simply streaming.", "state")
	readerDesc = prometheus.NewDesc("baton_readers", "Readers that hold a lease.", []string{"state"}, nil)
)

var jobFigures = []struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(*scheduler.Status) float64
}{
	{jobDesc("baton_job_generation", "The generation of the stream's latest owner."), prometheus.GaugeValue,
		func(s *scheduler.Status) float64 { return float64(s.Owner.Generation) }},
	{jobDesc("baton_job_lag_bytes", "Log that the source has written past the checkpoint."), prometheus.GaugeValue,
		func(s *scheduler.Status) float64 { return float64(s.Log.LagBytes) }},
	{jobDesc("baton_job_retained_bytes", "Log that the source keeps for the job."), prometheus.GaugeValue,
		func(s *scheduler.Status) float64 { return float64(s.Log.RetainedBytes) }},
	{jobDesc("baton_job_copy_splits", "Splits in the job's latest copy."), prometheus.GaugeValue,
		func(s *scheduler.Status) float64 { return float64(s.Copy.Splits) }},
	{jobDesc("baton_job_copy_splits_done", "Splits of that copy that have completed."), prometheus.GaugeValue,
		func(s *scheduler.Status) float64 { return float64(s.Copy.SplitsDone) }},
	{jobDesc("baton_job_copied_rows_total", "Rows read by splits, including splits that had to run again."), prometheus.CounterValue,
		func(s *scheduler.Status) float64 { return float64(s.Copied) }},
	{jobDesc("baton_job_applied_changes_total", "Changes that the stream has applied."), prometheus.CounterValue,
		func(s *scheduler.Status) float64 { return float64(s.Applied) }},
	{jobDesc("baton_job_mapped_values_total", "Values written in another form because of unfit_values."), prometheus.CounterValue,
		func(s *scheduler.Status) float64 { return float64(s.MappedValues) }},
}

// collect reads the scheduler at each scrape, so a dropped job leaves no series behind.
func (c *coordinator) collect(metrics chan<- prometheus.Metric) {
	var jobs []scheduler.Status
	var readers []scheduler.ReaderStatus
	if c.step(func(s *scheduler.Scheduler) error { jobs, readers = s.Statuses(), s.Readers(); return nil }) != nil {
		return
	}
	for i := range jobs {
		collectJob(metrics, &jobs[i])
	}
	draining := 0
	for _, reader := range readers {
		if reader.Draining {
			draining++
		}
	}
	metrics <- prometheus.MustNewConstMetric(readerDesc, prometheus.GaugeValue, float64(len(readers)-draining), "active")
	metrics <- prometheus.MustNewConstMetric(readerDesc, prometheus.GaugeValue, float64(draining), "draining")
}

func collectJob(metrics chan<- prometheus.Metric, current *scheduler.Status) {
	name := current.Spec.Name
	for _, figure := range jobFigures {
		metrics <- prometheus.MustNewConstMetric(figure.desc, figure.kind, figure.value(current), name)
	}
	if current.Spec.Mode != job.Snapshot && current.Standing != scheduler.CutOver {
		lag := math.NaN()
		if current.LagKnown {
			lag = current.Lag.Seconds()
		}
		metrics <- prometheus.MustNewConstMetric(jobLag, prometheus.GaugeValue, lag, name)
	}
	has := map[scheduler.Health]float64{current.Health: 1}
	for health := range healths {
		metrics <- prometheus.MustNewConstMetric(jobHealth, prometheus.GaugeValue, has[health], name, string(health))
	}
	held := map[int32]float64{int32(stateOf(*current)): 1}
	for number, state := range batonv1.JobState_name {
		if number != 0 {
			word := strings.ToLower(strings.TrimPrefix(state, "JOB_STATE_"))
			metrics <- prometheus.MustNewConstMetric(jobState, prometheus.GaugeValue, held[number], name, word)
		}
	}
	tables := map[task.TableState]float64{task.TableCopying: 0, task.TableProblem: 0, task.TableLeft: 0, task.TableLacksIndex: 0, task.TableLacksObject: 0, task.TableBlocked: 0}
	for _, note := range current.Tables.Notes {
		tables[note.State]++
	}
	for state, count := range tables {
		metrics <- prometheus.MustNewConstMetric(jobTables, prometheus.GaugeValue, count, name, string(state))
	}
}
