package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/baton-cdc/baton/coordinator"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/verify"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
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

// verification is one invocation of `baton verify`.
type verification struct {
	*app
	options verify.Options
	asJSON  bool
	repair  bool
}

func (a *app) verifyCommand() *cobra.Command {
	v := &verification{app: a}
	cmd := a.withSpec(&cobra.Command{
		Short: "Compare the sink with the source; exit 0 if equal, 1 if different, 2 if it could not tell",
	}, func(ctx context.Context, spec *job.Spec) error {
		return v.present(ctx, spec.Name, func() (*verify.Report, error) { return v.compareHere(ctx, spec) })
	})
	cmd.Use = verifyName + " (JOB | JOB.yaml | --from URL --to URL)"
	cmd.Flags().BoolVar(&v.asJSON, "json", false, "print the report as JSON")
	cmd.Flags().BoolVar(&v.repair, "repair", false, "have the job repair the tables that differ, in place, and report on the result")
	cmd.Flags().BoolVar(&v.options.Schema, "schema", false, "compare the schemas instead of the rows, and print the statements that mend the sink's")
	cmd.MarkFlagsMutuallyExclusive("schema", "repair")
	cmd.Flags().IntVar(&v.options.Listed, "list", 20, "list at most `N` differences for each table")
	cmd.Flags().DurationVar(&v.options.Patience, "patience", 20*time.Second, "how long to wait for a job that does not move, or to watch rows that keep changing")
	withFile := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := v.options.Check(); err != nil {
			return usageError(cmd, err)
		}
		if len(args) == 0 || cmd.Flags().Changed("from") || cmd.Flags().Changed("to") || !namesJob(args[0]) {
			return withFile(cmd, args)
		}
		return v.present(cmd.Context(), args[0], func() (*verify.Report, error) { return v.compareByName(cmd.Context(), args[0]) })
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		names, _ := a.complete(jobNames)(cmd, args, typed)
		return names, cobra.ShellCompDirectiveDefault // files, if no job's name fits
	}
	return cmd
}

// namesJob reports whether an argument is a job's name. A file of that name comes first.
func namesJob(argument string) bool {
	if info, err := os.Stat(argument); err == nil && !info.IsDir() {
		return false
	}
	extension := filepath.Ext(argument)
	return job.IsName(argument) && extension != ".yaml" && extension != ".yml"
}

// present shows a comparison's progress, and then its report.
func (v *verification) present(ctx context.Context, name string, compare func() (*verify.Report, error)) (err error) {
	screen := newScreen(v.process.Stderr)
	v.options.Progress = showVerifying(screen)
	var report *verify.Report
	if v.repair {
		report, err = v.compareAndRepair(ctx, name, compare)
	} else {
		report, err = compare()
	}
	screen.close()
	switch {
	case ctx.Err() != nil:
		return errInterrupted
	case err != nil:
		return err
	case v.asJSON:
		err = v.out.json(report)
	case v.options.Schema:
		printObjects(v.out, report.Objects)
	default:
		printReport(v.out, report)
	}
	switch {
	case err != nil || report.Result == verify.Equal:
		return err
	case report.Result == verify.Different:
		return errDifferent
	default:
		return errors.New("could not tell whether the sink equals the source")
	}
}

// compareHere connects to the coordinator for each answer, so that it never keeps `baton run` out of its data directory.
func (v *verification) compareHere(ctx context.Context, spec *job.Spec) (*verify.Report, error) {
	v.options.Coordinator = func(ctx context.Context) (standing verify.Standing, err error) {
		err = v.call(ctx, func(ctx context.Context, s *session) error {
			standing, err = verify.AskCoordinator(ctx, s, spec, !s.idle)
			return err
		})
		return standing, err
	}
	report, err := verify.Run(ctx, spec, v.options)
	if err != nil {
		return nil, spec.ForRemedies().Explain(err)
	}
	return report, nil
}

// compareByName leaves the work to a reader, which has the job's passwords. A data directory that
// nothing is running has no reader, but whoever can open it can read the job there.
func (v *verification) compareByName(ctx context.Context, name string) (report *verify.Report, err error) {
	var stopped bool
	err = v.call(ctx, func(ctx context.Context, s *session) error {
		if stopped = s.idle; stopped {
			_, err := s.GetJob(ctx, &batonv1.GetJobRequest{Job: name})
			return err
		}
		stream, err := s.Verify(ctx, v.options.Request(name))
		if err == nil {
			report, err = verify.Receive(stream, v.options.Progress)
		}
		return err
	})
	if err != nil || !stopped {
		return report, err
	}
	spec, err := coordinator.StoredJob(ctx, cmp.Or(v.dataDir, defaultDataDir), name)
	if err != nil {
		return nil, err
	}
	return v.compareHere(ctx, &spec)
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
	if t.Repair != nil {
		line("  %s", describeRepair(t.Repair))
	}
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
