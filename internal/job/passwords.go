package job

import (
	"os"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
)

// WithoutBorrowedPassword returns a URL that connects with no password but its own. A PostgreSQL URL
// can otherwise take one from the process that connects: from $PGPASSWORD, a service file or a password file.
func (u URL) WithoutBorrowedPassword() URL {
	password, _ := u.parsed.User.Password()
	if u.Engine() != change.Postgres || password != "" && u.parsed.RawQuery == "" {
		return u
	}
	// Parameters outrank the environment and the service file, even when empty, and the last of a name counts.
	confined := u.Reveal()
	if password == "" && !confined.Query().Has("password") {
		confined.RawQuery += "&password="
	}
	// All of a service's settings go to the server, so any file of that form could be read this way.
	for name := range confined.Query() {
		if strings.TrimSpace(name) == "servicefile" {
			confined.RawQuery += "&servicefile=" + escape(os.DevNull)
		}
	}
	confined.RawQuery = strings.TrimPrefix(confined.RawQuery+"&passfile="+escape(os.DevNull), "&")
	return URL{parsed: confined}
}

// Equal compares passwords and parameters too.
func (u URL) Equal(other URL) bool { return u.parsed.String() == other.parsed.String() }
