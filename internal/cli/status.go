package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// jobView is a job's status as `baton status --json` prints it.
type jobView struct {
	Name                string      `json:"name"`
	ID                  string      `json:"id"`
	State               string      `json:"state"`
	Reader              string      `json:"reader"`
	Generation          uint64      `json:"generation"`
	Position            string      `json:"position"`
	Error               string      `json:"error"`
	Detail              string      `json:"detail"`
	From                string      `json:"from"`
	To                  string      `json:"to"`
	Copy                copyView    `json:"copy"`
	Tables              []tableView `json:"tables"`
	TablesOmitted       uint32      `json:"tables_omitted"`
	Changes             uint64      `json:"changes"`
	MappedValues        uint64      `json:"mapped_values"`
	LagBytes            uint64      `json:"lag_bytes"`
	RetainedBytes       uint64      `json:"retained_bytes"`
	SetupTimeouts       uint32      `json:"setup_timeouts"`
	SetupTimeoutSeconds float64     `json:"setup_timeout_seconds"`

	// running is unset if Reader is only the last owner, and nobody measures the lag.
	running bool
}

type copyView struct {
	Rows          uint64 `json:"rows"`
	EstimatedRows uint64 `json:"estimated_rows"`
	SplitsDone    uint32 `json:"splits_done"`
	Splits        uint32 `json:"splits"`
}

func stateWord(state batonv1.JobState) string { return word(state, "JOB_STATE_") }

// needsReader reports whether a job in this state is being worked on, or is waiting to be.
func needsReader(state batonv1.JobState) bool {
	return !slices.Contains([]batonv1.JobState{
		batonv1.JobState_JOB_STATE_PAUSED, batonv1.JobState_JOB_STATE_FAILED,
		batonv1.JobState_JOB_STATE_COMPLETED, batonv1.JobState_JOB_STATE_DROPPING,
	}, state)
}

func (s *session) viewJob(job *batonv1.JobStatus) jobView {
	copied := job.GetCopy()
	view := jobView{
		Name: job.GetName(), ID: job.GetId(), State: stateWord(job.GetState()),
		Reader: job.GetReader(), Generation: job.GetGeneration(), Position: job.GetPosition(),
		Error: job.GetError(), Detail: job.GetDetail(), From: job.GetFrom(), To: job.GetTo(),
		Copy: copyView{
			Rows: copied.GetRows(), EstimatedRows: copied.GetEstimatedRows(), SplitsDone: copied.GetSplitsDone(), Splits: copied.GetSplits(),
		},
		Tables: viewTables(job.GetTables()), TablesOmitted: job.GetTables().GetOmitted(),
		Changes: job.GetChanges(), MappedValues: job.GetMappedValues(), LagBytes: job.GetLagBytes(), RetainedBytes: job.GetRetainedBytes(),
		SetupTimeouts: job.GetSetupTimeouts(), SetupTimeoutSeconds: job.GetSetupTimeout().AsDuration().Seconds(),
	}
	// After a kill, the stored state still names an owner that is gone.
	if s.idle && needsReader(job.GetState()) {
		view.State, view.Reader, view.Detail = stateWord(batonv1.JobState_JOB_STATE_PENDING), "", errIdle.Error()
	}
	view.running = !s.idle && job.GetState() != batonv1.JobState_JOB_STATE_PENDING &&
		job.GetState() != batonv1.JobState_JOB_STATE_RETRYING && needsReader(job.GetState())
	return view
}

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status [JOB]", Short: "Show one job in full, or all jobs in brief", Args: arguments(0, 1)}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.call(cmd.Context(), func(ctx context.Context, s *session) error {
			if len(args) == 0 {
				return a.showJobs(ctx, s, *asJSON)
			}
			reply, err := s.GetJob(ctx, &batonv1.GetJobRequest{Job: args[0]})
			if err != nil {
				return err
			}
			view := s.viewJob(reply.GetJob())
			if *asJSON {
				return a.out.json(view)
			}
			return errors.Join(a.out.table(view.facts()), a.out.section(view.tableRows()))
		})
	}
	return cmd
}

func jsonFlag(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, "print JSON") }

func (a *app) showJobs(ctx context.Context, s *session, asJSON bool) error {
	reply, err := s.ListJobs(ctx, &batonv1.ListJobsRequest{})
	if err != nil {
		return err
	}
	views := []jobView{}
	rows := [][]string{{"JOB", "STATE", "READER", "GENERATION", "POSITION", "LAG", "NOTE"}}
	for _, job := range reply.GetJobs() {
		v := s.viewJob(job)
		views = append(views, v)
		rows = append(rows, []string{
			v.Name, v.State, dash(v.Reader), strconv.FormatUint(v.Generation, 10), dash(v.Position), dash(v.lag()), cmp.Or(v.Error, v.Detail, v.tableSummary()),
		})
	}
	return a.list(asJSON, views, rows, "No jobs.")
}

// list prints views as JSON, or else rows, the first of which is the heading.
func (a *app) list(asJSON bool, views any, rows [][]string, ifNone string) error {
	switch {
	case asJSON:
		return a.out.json(views)
	case len(rows) == 1:
		a.out.printf("%s\n", ifNone)
		return nil
	}
	return a.out.table(rows)
}

func dash(text string) string { return cmp.Or(text, "-") }

func (v *jobView) lag() string {
	if !v.running || v.Position == "" {
		return ""
	}
	return humanize.IBytes(v.LagBytes)
}

func (v *jobView) facts() (rows [][]string) {
	add := func(show bool, label, format string, args ...any) {
		if show {
			rows = append(rows, []string{label + ":", fmt.Sprintf(format, args...)})
		}
	}
	add(true, "Job", "%s (%s)", v.Name, v.ID)
	add(true, "State", "%s", v.State)
	add(v.Detail != "", "Detail", "%s", v.Detail)
	add(v.Error != "", "Error", "%s", v.Error)
	add(true, "From", "%s", v.From)
	add(true, "To", "%s", v.To)
	add(v.running, "Reader", "%s, generation %d", v.Reader, v.Generation)
	add(!v.running && v.Reader != "", "Last reader", "%s, generation %d", v.Reader, v.Generation)
	add(v.Copy.Splits > 0, "Copy", "%s, %d of %d splits", count(v.Copy.Rows, "row"), v.Copy.SplitsDone, v.Copy.Splits)
	add(v.Position != "", "Position", "%s", v.Position)
	add(v.lag() != "", "Changes", "%s in this generation", commas(v.Changes))
	add(v.MappedValues > 0, "Mapped", "%s that the sink cannot hold", count(v.MappedValues, "value"))
	add(v.lag() != "", "Lag", "%s", v.lag())
	add(v.RetainedBytes > 0, "Log kept", "%s", humanize.IBytes(v.RetainedBytes))
	add(v.SetupTimeouts > 0, "Setup timeouts", "%d in a row; the limit is now %gs", v.SetupTimeouts, v.SetupTimeoutSeconds)
	return rows
}
