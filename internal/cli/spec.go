package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/baton-cdc/baton/internal/job"
)

// withSpec makes cmd take a job, as a file or as --from and --to, and pass it to use.
func (a *app) withSpec(cmd *cobra.Command, use func(context.Context, *job.Spec) error) *cobra.Command {
	var from, to string
	cmd.Use += " (JOB.yaml | --from URL --to URL)"
	cmd.Flags().StringVar(&from, "from", "", "the source's `URL`, postgres:// or mysql://; ${VAR} is expanded")
	cmd.Flags().StringVar(&to, "to", "", "the sink's `URL`, postgres://, mysql://, doris://, clickhouse:// or kafka://; ${VAR} is expanded")
	cmd.Args = arguments(0, 1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var spec job.Spec
		var err error
		switch urls := cmd.Flags().Changed("from") || cmd.Flags().Changed("to"); {
		case urls == (len(args) == 1), !urls && strings.Contains(args[0], "://"):
			return usageError(cmd, errors.New("give either a job file, or two URLs with --from and --to"))
		case urls:
			spec, err = job.FromURLs(from, to, a.process.Env)
			err = listProblems("--", err)
		default:
			spec, err = a.readJobFile(args[0])
		}
		if err != nil {
			return err
		}
		return use(cmd.Context(), &spec)
	}
	return cmd
}

func (a *app) readJobFile(path string) (job.Spec, error) {
	text := a.process.Stdin
	if path == "-" {
		path = "standard input"
	} else {
		file, err := os.Open(path)
		if err != nil {
			return job.Spec{}, fmt.Errorf("cannot read the job file: %w", err)
		}
		defer func() { _ = file.Close() }()
		text = file
	}
	spec, err := job.Read(text, a.process.Env)
	return spec, listProblems(path+": ", err)
}

// listProblems puts each fault of an invalid job on a line of its own.
func listProblems(prefix string, err error) error {
	var problems job.Problems
	if !errors.As(err, &problems) {
		return err
	}
	var list strings.Builder
	for _, problem := range problems {
		list.WriteString("\n  " + prefix + problem.String())
	}
	return errors.New("the job is not valid:" + list.String())
}
