package mysqlconn

import (
	"testing"

	"github.com/baton-cdc/baton/internal/managed"
)

// No server that can be run here has these variables.
func TestServicesAreRecognisedByVariablesOfTheirOwn(t *testing.T) {
	for want, variables := range map[managed.Service]map[string]string{
		managed.Aurora: {"aurora_version": "3.08.0", "basedir": "/rdsdbbin/oscar/", "version": "8.0.39"},
		managed.Azure:  {"aad_auth_only": "OFF", "version": "8.0.21"},
		managed.None:   {"basedir": "/usr/", "version": "8.4.3"},
	} {
		if got := recognise(variables); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
