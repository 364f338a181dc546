package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// eitherEnd is the value of a bare --sql: the source, unless only the sink has statements to run.
const eitherEnd = "auto"

// searchForValues is how long `baton check` reads the source's rows, in one session, for values that will not fit.
const searchForValues = 10 * time.Second

func (a *app) checkCommand() *cobra.Command {
	var scriptFor string
	cmd := &cobra.Command{
		Use:     "check",
		Short:   "Check that source and sink are ready for a job, changing nothing",
		Example: "  baton check shop.yaml\n  baton check shop.yaml --sql=source > fixes.sql",
	}
	cmd.Flags().StringVar(&scriptFor, "sql", "", "print the fixes as one script, to run at that `end`: --sql=source or --sql=sink")
	cmd.Flags().Lookup("sql").NoOptDefVal = eitherEnd
	return a.withSpec(cmd, func(ctx context.Context, spec *job.Spec) error {
		if !slices.Contains([]string{"", eitherEnd, string(fault.Source), string(fault.Sink)}, scriptFor) {
			return usageError(cmd, fmt.Errorf("--sql takes source or sink, not %q", scriptFor))
		}
		pair := engine.Open(spec, nil)
		findings, verdict := pair.Check(ctx), "can start"
		if findings.HasProblem() {
			if id, known := a.knownOwner(ctx, pair, spec.Name); known {
				findings, verdict = pair.CheckAs(ctx, id), "exists, and passes preflight"
			}
		}
		if scriptFor == "" {
			findings = append(findings, pair.CheckValues(ctx, searchForValues)...)
		}
		if ctx.Err() != nil {
			return errInterrupted
		}
		if scriptFor != "" {
			printScript(a.out, spec, findings, scriptFor)
			return refusal(spec.Name, findings)
		}
		if err := reportFindings(a.out, spec, findings); err != nil {
			return err
		}
		a.out.printf("Job %s %s: %s -> %s\n", spec.Name, verdict, spec.From, spec.To)
		return nil
	})
}

// printScript leaves the other end's statements in comments, since they could do harm at the wrong server.
func printScript(out printer, spec *job.Spec, findings fault.Findings, scriptFor string) {
	ends := findings.Ends()
	end := fault.End(scriptFor)
	if scriptFor == eitherEnd {
		end = fault.Source
		if len(ends) > 0 {
			end = ends[0]
		}
	}
	url := spec.From
	if end == fault.Sink {
		url = spec.To
	}
	out.printf("%s\n", fault.Comment(fmt.Sprintf("Fixes for job %s. Run them as an administrator at the %s, %s", spec.Name, end, url)))
	for _, other := range ends {
		if other != end {
			out.printf("-- The %s has fixes too, which --sql=%[1]s prints as a script.\n", other)
		}
	}
	out.printf("%s", findings.Script(end))
}

func (a *app) applyCommand() *cobra.Command {
	return a.withSpec(&cobra.Command{
		Use:   "apply",
		Short: "Create a job on a coordinator, or update it and retry it if it has failed",
	}, func(ctx context.Context, spec *job.Spec) error {
		return a.call(ctx, func(ctx context.Context, s *session) error {
			reply, err := apply(ctx, s, spec, a.out)
			if err != nil {
				return err
			}
			verb := "Updated"
			if reply.GetCreated() {
				verb = "Created"
			}
			a.out.printf("%s job %s: %s -> %s\n", verb, spec.Name, spec.From, spec.To)
			a.noteIfIdle(s)
			return nil
		})
	})
}

// apply sends the job to the coordinator and prints what its preflight found.
func apply(ctx context.Context, client batonv1.CoordinatorServiceClient, spec *job.Spec, out printer) (*batonv1.ApplyResponse, error) {
	reply, err := client.Apply(ctx, &batonv1.ApplyRequest{Spec: spec.Proto()})
	if refused := status.Convert(err); refused.Code() == codes.FailedPrecondition {
		return nil, status.Error(refused.Code(), spec.Locate(refused.Message()))
	}
	if err != nil {
		return nil, err
	}
	return reply, reportFindings(out, spec, parseFindings(reply.GetFindings()))
}

func parseFindings(sent []*batonv1.Finding) (findings fault.Findings) {
	for _, finding := range sent {
		findings = append(findings, fault.Finding{Advice: finding.GetAdvice(), Message: finding.GetMessage(), Fix: fault.Remedyf("%s", finding.GetFix())})
	}
	return findings
}

// reportFindings prints every finding with its fix, and returns an error if any is a problem.
func reportFindings(out printer, spec *job.Spec, findings fault.Findings) error {
	located := slices.Clone(findings)
	for i := range located {
		located[i].Message = spec.Locate(located[i].Message)
	}
	printFindings(out, located)
	return refusal(spec.Name, findings)
}

func printFindings(out printer, findings fault.Findings) {
	indent := strings.NewReplacer("\n", "\n         ").Replace
	for i, finding := range findings {
		out.printf("%-8s %s\n", finding.Label()+":", indent(finding.Message))
		if sharesFix := i+1 < len(findings) && findings[i+1].Fix.String() == finding.Fix.String(); !sharesFix {
			out.printf("    fix: %s\n", indent(finding.Fix.Lines()))
		}
	}
}

// refusal returns an error if any finding is a problem.
func refusal(name string, findings fault.Findings) error {
	if problems := countProblems(findings); problems > 0 {
		return fmt.Errorf("job %s cannot start: %s", name, count(problems, "problem"))
	}
	return nil
}

func countProblems(findings fault.Findings) (problems uint64) {
	for _, finding := range findings {
		if !finding.Advice {
			problems++
		}
	}
	return problems
}
