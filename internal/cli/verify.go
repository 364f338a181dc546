package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/job"
	"github.com/baton-cdc/baton/offsets"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/verify"
)

const verifyName = "verify"

var errDifferent = errors.New("the sink differs from the source")

// failureStatus keeps 1 for a difference wherever the command line asks to verify, even if it is mistyped.
func failureStatus(ran *cobra.Command, args []string, err error) int {
	if !errors.Is(err, errDifferent) && (ran.Name() == verifyName || !ran.HasParent() && slices.Contains(args, verifyName)) {
		return 2
	}
	return 1
}

func (a *app) verifyCommand() *cobra.Command {
	var options verify.Options
	var asJSON bool
	cmd := &cobra.Command{
		Use:   verifyName,
		Short: "Compare the sink with the source; exit 0 if equal, 1 if different, 2 if it could not tell",
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	cmd.Flags().IntVar(&options.Listed, "list", 20, "list at most `N` differences for each table")
	cmd.Flags().DurationVar(&options.Patience, "patience", 20*time.Second, "how long to wait for a job that does not move, or to watch rows that keep changing")
	return a.withSpec(cmd, func(ctx context.Context, spec *job.Spec) error {
		if options.Patience <= 0 || options.Listed < 0 || options.Listed > verify.MaxListed {
			return usageError(cmd, fmt.Errorf("--patience must be above zero, and --list from 0 to %d", verify.MaxListed))
		}
		screen := newScreen(a.process.Stderr)
		options.Coordinator, options.Progress = a.coordinatorLedger(spec), showVerifying(screen)
		report, err := verify.Run(ctx, spec, options)
		screen.close()
		switch {
		case ctx.Err() != nil:
			return errInterrupted
		case err != nil:
			return err
		case asJSON:
			err = a.out.json(report)
		default:
			printReport(a.out, report)
		}
		switch {
		case err != nil || report.Result == verify.Equal:
			return err
		case report.Result == verify.Different:
			return errDifferent
		default:
			return errors.New("could not tell whether the sink equals the source")
		}
	})
}

func showVerifying(s *screen) func(verify.Progress) {
	const logInterval = 5 * time.Second
	var logged time.Time
	return func(p verify.Progress) {
		total := max(p.EstimatedRows, p.Rows)
		rows := fmt.Sprintf("%s of about %s", commas(p.Rows), count(total, "row"))
		if s.isTerminal() {
			s.live.Store(&liveLine{left: p.Doing + " ", right: " " + rows, done: p.Rows, total: total})
		} else if time.Since(logged) >= logInterval {
			if logged = time.Now(); total == 0 {
				s.logf("%s", p.Doing)
			} else {
				s.logf("%s; %s read", p.Doing, rows)
			}
		}
	}
}

// coordinatorLedger connects for each answer, so that it never keeps `baton run` out of its data directory.
func (a *app) coordinatorLedger(spec *job.Spec) verify.Ledger {
	const hurry = time.Second
	return func(ctx context.Context) (standing verify.Standing, err error) {
		err = a.call(ctx, func(ctx context.Context, s *session) error {
			if !s.idle {
				// Waiting makes the job commit at once. The status tells how that went.
				waiting, cancel := context.WithTimeout(ctx, hurry)
				_, _ = s.Wait(waiting, &batonv1.WaitRequest{Job: spec.Name})
				cancel()
			}
			ctx, cancel := context.WithTimeout(ctx, connectTimeout)
			defer cancel()
			reply, err := s.GetJob(ctx, &batonv1.GetJobRequest{Job: spec.Name})
			if err == nil {
				standing, err = standingOf(spec, reply.GetJob())
			}
			return err
		})
		return standing, err
	}
}

func standingOf(spec *job.Spec, status *batonv1.JobStatus) (standing verify.Standing, err error) {
	if standing.Job, err = uuid.Parse(status.GetId()); err != nil {
		return standing, err
	}
	if spec.Mode == job.Snapshot {
		standing.Copying = status.GetState() != batonv1.JobState_JOB_STATE_COMPLETED
		return standing, nil
	}
	copied, text := status.GetCopy(), status.GetPosition()
	if standing.Copying = text == "" || copied.GetSplitsDone() < copied.GetSplits() || spec.Mode == job.Initial && copied.GetSplits() == 0; standing.Copying {
		return standing, nil
	}
	// The notations cannot be taken for each other, except a GTID set for a place in a file.
	if spec.From.Engine() == change.Postgres {
		standing.Checkpoint, err = offsets.ParseLSN(text)
	} else if standing.Checkpoint, err = offsets.ParseGTIDSet(text); err != nil {
		if standing.Checkpoint, err = offsets.ParseMariaDBPosition(text); err != nil {
			standing.Checkpoint, err = offsets.ParseFilePosition(text)
		}
	}
	return standing, err
}

func printReport(out printer, report *verify.Report) {
	var rows, differing, undecided uint64
	tables := map[verify.Result]uint64{}
	for _, t := range report.Tables {
		rows, differing, undecided = rows+t.SourceRows, differing+t.Differing(), undecided+t.Undecided
		tables[t.Result]++
		printTable(out, t)
	}
	for _, reason := range report.Reasons {
		out.printf("Rows are undecided because %s\n", oneLine(reason))
	}
	all := count(uint64(len(report.Tables)), "table")
	switch report.Result {
	case verify.Equal:
		out.printf("Equal: %s in %s\n", count(rows, "row"), all)
	case verify.Different:
		out.printf("Different: %s of %s, %s\n", commas(tables[verify.Different]), all, count(differing, "row"))
	case verify.Unknown:
		out.printf("Could not tell: %s undecided in %s of %s\n", count(undecided, "row"), commas(tables[verify.Unknown]), all)
	}
}

func printTable(out printer, t *verify.Table) {
	line := func(format string, args ...any) { out.printf("%s\n", oneLine(fmt.Sprintf(format, args...))) }
	if t.MissingTable {
		line("%s: the sink has no such table", t.Name)
		return
	}
	var totals []string
	for i, n := range []uint64{t.Changed, t.Missing, t.Extra, t.Undecided} {
		if n > 0 {
			totals = append(totals, commas(n)+" "+[]string{"changed", "missing", "extra", "undecided"}[i])
		}
	}
	if totals == nil {
		totals = []string{string(t.Result)}
	}
	line("%s: %s (%s at the source)", t.Name, strings.Join(totals, ", "), count(t.SourceRows, "row"))
	for _, column := range t.MissingColumns {
		line("  the sink has no column %s", column)
	}
	unlisted := t.Differing()
	for _, d := range t.Differences {
		line("  %-7s %s", d.Kind, describeDifference(d))
		unlisted -= d.Rows
	}
	if unlisted > 0 {
		line("  and %s not listed", count(unlisted, "row"))
	}
	if t.NotCopied > 0 {
		line("  not compared: %s that the sink lacks, since mode latest does not copy rows from before the job", count(t.NotCopied, "row"))
	}
	if len(t.SkippedColumns) > 0 {
		line("  not compared: generated columns that the job does not carry (%s)", strings.Join(t.SkippedColumns, ", "))
	}
	if t.Changing > 0 {
		line("  %s never stood still; the sink was seen to go through the same versions", count(t.Changing, "row"))
	}
}

func describeDifference(d verify.Difference) string {
	fields := make([]string, len(d.Key))
	for i, field := range d.Key {
		value := "NULL"
		if field.Value != nil {
			if value = *field.Value; value == "" || strings.Trim(value, "-.0123456789") != "" {
				value = strconv.Quote(value)
			}
		}
		fields[i] = field.Column + "=" + value
	}
	text := "(" + strings.Join(fields, ", ") + ")"
	if d.Rows > 1 {
		text += ", " + commas(d.Rows) + " times"
	}
	if len(d.Columns) > 0 {
		text += ": " + strings.Join(d.Columns, ", ")
	}
	return text
}
