package cli

import (
	"math"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/baton-cdc/baton/internal/access"
)

func (a *app) certsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "certs DIR HOST...",
		Short:   "Make an authority, certificates and a token for a cluster, in a new folder",
		Example: "  baton certs certs coordinator.internal reader-a.internal 10.0.0.7",
		Args:    arguments(2, math.MaxInt),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := access.Issue(args[0], args[1:]); err != nil {
				return err
			}
			in := func(name string) string { return filepath.Join(args[0], name) }
			a.out.printf("Made certificates that last until %s.\n", time.Now().Add(access.Validity).Format(time.DateOnly))
			a.out.printf("For coordinators and readers:\n  --tls-cert %s --tls-key %s --tls-ca %s --token-file %s\n",
				in("node.crt"), in("node.key"), in("ca.crt"), in("token"))
			a.out.printf("For the baton command:\n  --tls-ca %s --token-file %s\n", in("ca.crt"), in("token"))
			return nil
		},
	}
}
