// Package managed knows how the settings of a database are changed on the services that allow
// neither ALTER SYSTEM nor SET GLOBAL.
package managed

import (
	"fmt"

	"github.com/baton-cdc/baton/internal/fault"
)

// Service is a provider of managed databases.
type Service string

// The services that Baton recognises.
const (
	None     Service = ""
	RDS      Service = "Amazon RDS"
	Aurora   Service = "Amazon Aurora"
	CloudSQL Service = "Cloud SQL"
	Azure    Service = "Azure"
	Supabase Service = "Supabase"
	Neon     Service = "Neon"
)

// Amazon reports whether the service has the roles and procedures of RDS.
func (s Service) Amazon() bool { return s == RDS || s == Aurora }

// Set says how to change a setting on a service other than None.
func (s Service) Set(name, value string) fault.Remedy {
	if value == "" {
		value = "an empty value"
	}
	var how string
	switch s {
	case RDS:
		how = fmt.Sprintf("set %s to %s in the instance's parameter group (for a cluster, in the cluster's)", name, value)
	case Aurora:
		how = fmt.Sprintf("set %s to %s in the DB cluster parameter group", name, value)
	case CloudSQL:
		how = fmt.Sprintf("set the instance's database flag %s to %s", name, value)
	case Azure:
		how = fmt.Sprintf("set the server parameter %s to %s", name, value)
	case Supabase:
		how = fmt.Sprintf("run `supabase --experimental postgres-config update --config %s=%s` in the linked project", name, value)
	default:
		how = fmt.Sprintf("ask its support to set %s to %s", name, value)
	}
	return fault.Remedyf("on %s, %s", s, how)
}
