package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/baton-cdc/baton/coordinator"
	"github.com/baton-cdc/baton/internal/access"
)

// addEtcdFlags has no flag for the password itself, which any user could then read in the list of processes.
func addEtcdFlags(command *cobra.Command, config *coordinator.Config) {
	var passwordFile string
	flags, etcd := command.Flags(), &config.Etcd
	flags.StringSliceVar(&etcd.Endpoints, "etcd", nil, "`URL,...` of an etcd cluster that several coordinators share, instead of --data-dir")
	flags.StringVar(&etcd.Prefix, "etcd-prefix", "", "keep all keys under `PREFIX`/baton/, so that several clusters can share one etcd")
	flags.StringVar(&etcd.CAFile, "etcd-ca", "", "`FILE` of the authority that signed etcd's certificates (default: the system's)")
	flags.StringVar(&etcd.CertFile, "etcd-cert", "", "`FILE` of a client certificate for etcd")
	flags.StringVar(&etcd.KeyFile, "etcd-key", "", "`FILE` of that certificate's key")
	flags.StringVar(&etcd.User, "etcd-user", "", "the etcd user's `NAME`")
	flags.StringVar(&passwordFile, "etcd-password-file", "", "`FILE` of that user's password (default: $BATON_ETCD_PASSWORD)")
	flags.DurationVar(&config.ElectionLease, "election-lease", coordinator.DefaultElectionLease, "how long a silent leader stays the leader")
	command.PreRunE = func(*cobra.Command, []string) error {
		if etcd.Password = os.Getenv("BATON_ETCD_PASSWORD"); passwordFile == "" {
			return nil
		}
		text, err := access.ReadFile("--etcd-password-file", passwordFile)
		etcd.Password = strings.TrimRight(string(text), "\r\n")
		return err
	}
}
