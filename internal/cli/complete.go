package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/baton-cdc/baton/internal/fault"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

const completionTimeout = 2 * time.Second

type lister func(context.Context, *session) ([]string, error)

// addCompletions lets the shell complete the argument that a command's usage calls JOB or READER.
func (a *app) addCompletions(root *cobra.Command) {
	listers := map[string]lister{"JOB": jobNames, "[JOB]": jobNames, "READER": readerNames}
	for _, cmd := range root.Commands() {
		words := append(strings.Fields(cmd.Use), "")
		if list := listers[words[1]]; list != nil {
			cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
				if len(args) > 0 {
					return nil, cobra.ShellCompDirectiveNoFileComp
				}
				return a.complete(list)(cmd, args, typed)
			}
		}
	}
}

// complete offers nothing if there is no coordinator to ask.
func (a *app) complete(list lister) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		_ = a.call(ctx, func(ctx context.Context, s *session) (err error) {
			names, err = list(ctx, s)
			return err
		})
		// A reader's name can be any text, and shells expand what they are offered.
		names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) || fault.ShellWord(name) != name })
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func jobNames(ctx context.Context, s *session) ([]string, error) {
	reply, err := s.ListJobs(ctx, &batonv1.ListJobsRequest{})
	return namesOf(reply.GetJobs()), err
}

func readerNames(ctx context.Context, s *session) ([]string, error) {
	reply, err := s.ListReaders(ctx, &batonv1.ListReadersRequest{})
	return namesOf(reply.GetReaders()), err
}

func namesOf[Named interface{ GetName() string }](all []Named) (names []string) {
	for _, one := range all {
		names = append(names, one.GetName())
	}
	return names
}
