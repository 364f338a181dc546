package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/wire"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// tableView is a table that is not simply streaming, as `baton status --json` prints it.
type tableView struct {
	Name   string          `json:"name"`
	State  task.TableState `json:"state"`
	Reason string          `json:"reason"`
}

func viewTables(notes *batonv1.TableNotes) []tableView {
	views := []tableView{}
	for _, note := range wire.ParseNotes(notes) {
		views = append(views, tableView{Name: note.Table.String(), State: note.State, Reason: note.Reason})
	}
	return views
}

func (v tableView) String() string {
	return strings.TrimSuffix(fmt.Sprintf("table %s: %s: %s", v.Name, v.State, v.Reason), ": ")
}

func (v *jobView) tableRows() [][]string {
	rows := [][]string{{"TABLE", "STATE", "REASON"}}
	for _, table := range v.Tables {
		rows = append(rows, []string{table.Name, string(table.State), table.Reason})
	}
	if v.TablesOmitted > 0 {
		rows = append(rows, []string{fmt.Sprintf("and %d more", v.TablesOmitted)})
	}
	return rows
}

// tableSummary counts the tables in each state, as in "tables: 1 problem, 2 copying".
func (v *jobView) tableSummary() string {
	counts := map[task.TableState]int{}
	for _, table := range v.Tables {
		counts[table.State]++
	}
	var parts []string
	for _, state := range []task.TableState{task.TableProblem, task.TableBlocked, task.TableCopying, task.TableLeft, task.TableLacksIndex, task.TableLacksObject} {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprint(counts[state], " ", state))
		}
	}
	if v.TablesOmitted > 0 {
		parts = append(parts, fmt.Sprint(v.TablesOmitted, " not listed"))
	}
	if len(parts) == 0 {
		return ""
	}
	return "tables: " + strings.Join(parts, ", ")
}

func (a *app) warnOfProblems(notes *batonv1.TableNotes) {
	for _, table := range viewTables(notes) {
		if table.State == task.TableProblem {
			a.errOut.printf("Warning: table %s is not replicated: %s\n", table.Name, table.Reason)
		}
		if table.State == task.TableLacksObject {
			a.errOut.printf("Warning: the sink's schema differs from the source's: %s\n", oneLine(table.Reason))
		}
	}
}

// tellTables logs each note as it appears. The first copy, which has no reason, is on the live line.
func (n *narrator) tellTables(job *batonv1.JobStatus) {
	told := map[tableView]bool{}
	for _, table := range viewTables(n.last.GetTables()) {
		told[table] = true
	}
	listed := map[string]bool{}
	for _, table := range viewTables(job.GetTables()) {
		if listed[table.Name] = true; !told[table] && table.isNews() {
			n.screen.logf("%s: %s", job.GetName(), table)
		}
	}
	for _, table := range viewTables(n.last.GetTables()) {
		if !listed[table.Name] && table.State == task.TableCopying && table.isNews() && job.GetTables().GetOmitted() == 0 {
			n.screen.logf("%s: table %s: no longer copying", job.GetName(), table.Name)
		}
	}
}

func (v tableView) isNews() bool { return v.State != task.TableCopying || v.Reason != "" }

func (a *app) resyncCommand() *cobra.Command {
	return &cobra.Command{
		Use: "resync JOB [TABLE]", Short: "Copy one table again, or the whole job from a new position", Args: arguments(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			request := &batonv1.ResyncRequest{Job: args[0]}
			if len(args) > 1 {
				request.Table = args[1]
			}
			return a.call(cmd.Context(), func(ctx context.Context, s *session) error { return a.resync(ctx, s, request) })
		},
	}
}

func (a *app) resync(ctx context.Context, s *session, request *batonv1.ResyncRequest) error {
	reply, err := s.Resync(ctx, request)
	if err != nil {
		return err
	}
	name, what := request.GetJob(), "all its tables"
	if reply.GetTable() != nil {
		what = wire.ParseTableName(reply.GetTable()).String()
	}
	switch reply.GetJob().GetState() {
	case batonv1.JobState_JOB_STATE_FAILED:
		return fmt.Errorf("job %s took the request, and then failed: %s", name, reply.GetJob().GetError())
	case batonv1.JobState_JOB_STATE_PAUSED:
		a.out.printf("Job %s is paused. It will copy %s again after `baton resume %[1]s`.\n", name, what)
	case batonv1.JobState_JOB_STATE_PENDING:
		a.out.printf("Job %s will copy %s again once it has a reader.\n", name, what)
	default:
		a.out.printf("Job %s is copying %s again. `baton wait %[1]s` returns when that is done.\n", name, what)
	}
	a.noteIfIdle(s)
	return nil
}
