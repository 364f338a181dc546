package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// jobView is a job's status as `baton status --json` prints it.
type jobView struct {
	Name                string      `json:"name"`
	ID                  string      `json:"id"`
	State               string      `json:"state"`
	Health              string      `json:"health"`
	HealthReason        string      `json:"health_reason"`
	Reader              string      `json:"reader"`
	Generation          uint64      `json:"generation"`
	Position            string      `json:"position"`
	Error               string      `json:"error"`
	LastError           string      `json:"last_error"`
	LastErrorAt         *time.Time  `json:"last_error_at"`
	Detail              string      `json:"detail"`
	From                string      `json:"from"`
	To                  string      `json:"to"`
	Copy                copyView    `json:"copy"`
	Tables              []tableView `json:"tables"`
	TablesOmitted       uint32      `json:"tables_omitted"`
	Changes             uint64      `json:"changes"`
	MappedValues        uint64      `json:"mapped_values"`
	LagBytes            uint64      `json:"lag_bytes"`
	LagSeconds          *float64    `json:"lag_seconds"` // nil if unknown
	RowsPerSecond       float64     `json:"rows_per_second"`
	RetainedBytes       uint64      `json:"retained_bytes"`
	SetupTimeouts       uint32      `json:"setup_timeouts"`
	SetupTimeoutSeconds float64     `json:"setup_timeout_seconds"`

	// running is unset if Reader is only the last owner.
	running bool
}

func stateWord(state batonv1.JobState) string { return word(state, "JOB_STATE_") }

func healthWord(health batonv1.Health) string { return word(health, "HEALTH_") }

func lagSeconds(job *batonv1.JobStatus) *float64 {
	if job.GetLag() == nil {
		return nil
	}
	return new(job.GetLag().AsDuration().Seconds())
}

// needsReader reports whether a job in this state is being worked on, or is waiting to be.
func needsReader(state batonv1.JobState) bool {
	return !slices.Contains([]batonv1.JobState{
		batonv1.JobState_JOB_STATE_PAUSED, batonv1.JobState_JOB_STATE_FAILED,
		batonv1.JobState_JOB_STATE_COMPLETED, batonv1.JobState_JOB_STATE_DROPPING,
		batonv1.JobState_JOB_STATE_CUTTING_OVER, batonv1.JobState_JOB_STATE_CUT_OVER,
	}, state)
}

func (s *session) viewJob(job *batonv1.JobStatus) jobView {
	view := jobView{
		Name: job.GetName(), ID: job.GetId(), State: stateWord(job.GetState()),
		Health: healthWord(job.GetHealth()), HealthReason: job.GetHealthReason(),
		Reader: job.GetReader(), Generation: job.GetGeneration(), Position: job.GetPosition(),
		Error: job.GetError(), Detail: job.GetDetail(), From: job.GetFrom(), To: job.GetTo(),
		LastError: job.GetLastError(), LastErrorAt: optionalTime(job.GetLastErrorAt()), Copy: viewCopy(job.GetCopy()),
		LagSeconds: lagSeconds(job), RowsPerSecond: job.GetRowsPerSecond(),
		Tables: viewTables(job.GetTables()), TablesOmitted: job.GetTables().GetOmitted(),
		Changes: job.GetChanges(), MappedValues: job.GetMappedValues(), LagBytes: job.GetLagBytes(), RetainedBytes: job.GetRetainedBytes(),
		SetupTimeouts: job.GetSetupTimeouts(), SetupTimeoutSeconds: job.GetSetupTimeout().AsDuration().Seconds(),
	}
	// After a kill, the stored state still names an owner that is gone.
	if s.idle && needsReader(job.GetState()) {
		view.State, view.Reader, view.Detail = stateWord(batonv1.JobState_JOB_STATE_PENDING), "", errIdle.Error()
		view.Health, view.HealthReason = healthWord(batonv1.Health_HEALTH_WARNING), "it has no reader"
	}
	view.running = !s.idle && job.GetState() != batonv1.JobState_JOB_STATE_PENDING &&
		job.GetState() != batonv1.JobState_JOB_STATE_RETRYING && needsReader(job.GetState())
	return view
}

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status [JOB]", Short: "Show one job in full, or all jobs in brief", Args: arguments(0, 1)}
	asJSON := jsonFlag(cmd)
	watch := cmd.Flags().BoolP("watch", "w", false, "show it again every second, until interrupted")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		show := func(ctx context.Context, s *session, out printer) error {
			if len(args) == 0 {
				return s.showJobs(ctx, out, *asJSON)
			}
			return s.showJob(ctx, out, args[0], *asJSON)
		}
		if *watch {
			return a.watch(cmd.Context(), *asJSON, show)
		}
		return a.call(cmd.Context(), func(ctx context.Context, s *session) error { return show(ctx, s, a.out) })
	}
	return cmd
}

// getJob has the source measured first if the coordinator has only just been started for this command.
func (s *session) getJob(ctx context.Context, name string) (*batonv1.JobStatus, error) {
	reply, err := s.GetJob(ctx, &batonv1.GetJobRequest{Job: name, Measure: s.idle})
	return reply.GetJob(), err
}

func (s *session) showJob(ctx context.Context, out printer, name string, asJSON bool) error {
	job, err := s.getJob(ctx, name)
	if err != nil {
		return err
	}
	view := s.viewJob(job)
	if asJSON {
		return out.json(view)
	}
	return errors.Join(out.table(view.facts()), out.section(view.Copy.unfinishedRows()), out.section(view.tableRows()))
}

func jsonFlag(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, "print JSON") }

func (s *session) showJobs(ctx context.Context, out printer, asJSON bool) error {
	reply, err := s.ListJobs(ctx, &batonv1.ListJobsRequest{})
	if err != nil {
		return err
	}
	views := []jobView{}
	rows := [][]string{{"JOB", "STATE", "HEALTH", "READER", "GENERATION", "POSITION", "LAG", "ROWS/S", "LOG KEPT", "NOTE"}}
	for _, job := range reply.GetJobs() {
		if s.idle {
			if job, err = s.getJob(ctx, job.GetName()); err != nil {
				return err
			}
		}
		v := s.viewJob(job)
		views = append(views, v)
		rows = append(rows, []string{
			v.Name, v.State, v.Health, dash(v.Reader), strconv.FormatUint(v.Generation, 10), dash(v.Position),
			dash(v.lag()), dash(v.rate()), dash(v.retained()), cmp.Or(v.Error, v.Detail, v.tableSummary(), v.HealthReason, v.Copy.underWay()),
		})
	}
	return out.list(asJSON, views, rows, "No jobs.", "POSITION", "GENERATION", "LOG KEPT", "ROWS/S", "READER")
}

// list prints views as JSON, or else rows, the first of which is the heading.
func (p printer) list(asJSON bool, views any, rows [][]string, ifNone string, optional ...string) error {
	switch {
	case asJSON:
		return p.json(views)
	case len(rows) == 1:
		p.printf("%s\n", ifNone)
		return nil
	}
	return p.table(rows, optional...)
}

func dash(text string) string { return cmp.Or(text, "-") }

func (v *jobView) lag() string {
	if v.State == stateWord(batonv1.JobState_JOB_STATE_COMPLETED) || v.State == stateWord(batonv1.JobState_JOB_STATE_CUT_OVER) {
		return ""
	}
	return lagText(v.LagSeconds, v.LagBytes)
}

// lagText leaves out a size of zero unless the lag is zero too, since nothing may have measured it.
func lagText(seconds *float64, bytes uint64) string {
	age := "unknown"
	if seconds != nil {
		age = roughly(time.Duration(*seconds * float64(time.Second)))
	}
	if level := seconds != nil && *seconds == 0; bytes == 0 && !level {
		return age
	}
	return age + " (" + humanize.IBytes(bytes) + ")"
}

func (v *jobView) rate() string {
	if !v.running {
		return ""
	}
	return commas(uint64(math.Ceil(v.RowsPerSecond)))
}

func (v *jobView) retained() string {
	if v.RetainedBytes == 0 {
		return ""
	}
	return humanize.IBytes(v.RetainedBytes)
}

func (v *jobView) facts() (rows [][]string) {
	add := func(show bool, label, format string, args ...any) {
		if show {
			rows = append(rows, []string{label + ":", fmt.Sprintf(format, args...)})
		}
	}
	pastCause, _, _ := strings.Cut(v.LastError, ". To fix: ") // nothing needs fixing now
	add(true, "Job", "%s (%s)", v.Name, v.ID)
	add(true, "State", "%s", v.State)
	add(v.HealthReason == "", "Health", "%s", v.Health)
	add(v.HealthReason != "", "Health", "%s: %s", v.Health, v.HealthReason)
	add(v.Detail != "", "Detail", "%s", v.Detail)
	add(v.Error != "", "Error", "%s", v.Error)
	add(v.Error == "" && v.LastError != "", "Past error", "%s: %s", localTime(v.LastErrorAt), pastCause)
	add(true, "From", "%s", v.From)
	add(true, "To", "%s", v.To)
	add(v.running, "Reader", "%s, generation %d", v.Reader, v.Generation)
	add(!v.running && v.Reader != "", "Last reader", "%s, generation %d", v.Reader, v.Generation)
	add(v.Copy.Splits > 0, "Copy", "%s, %d of %d splits", count(v.Copy.Rows, "row"), v.Copy.SplitsDone, v.Copy.Splits)
	add(v.Position != "", "Position", "%s", v.Position)
	add(v.running && v.Position != "", "Changes", "%s in this generation", commas(v.Changes))
	add(v.MappedValues > 0, "Mapped", "%s that the sink cannot hold", count(v.MappedValues, "value"))
	add(v.running, "Rate", "%s rows/s", v.rate())
	add(v.lag() != "", "Lag", "%s", v.lag())
	add(v.RetainedBytes > 0, "Log kept", "%s", v.retained())
	add(v.SetupTimeouts > 0, "Setup timeouts", "%d in a row; the limit is now %gs", v.SetupTimeouts, v.SetupTimeoutSeconds)
	return rows
}
