package job

import (
	"errors"
	"net/url"
	"strings"

	"github.com/baton-cdc/baton/change"
)

// URL locates a database. It prints without its password.
type URL struct {
	parsed *url.URL
}

var engines = map[string]change.Engine{
	"postgres": change.Postgres, "postgresql": change.Postgres, "mysql": change.MySQL, "doris": change.Doris,
}

// ParseURL reads a database URL. Its errors never quote the text, which may hold a password.
func ParseURL(text string) (URL, error) {
	parsed, err := url.Parse(text)
	if err != nil {
		return URL{}, errors.New("not a valid URL: percent-encode any @, /, #, ? or % in the password, or give it as ${VAR}")
	}
	if _, known := engines[parsed.Scheme]; !known {
		return URL{}, errors.New("the URL must start with postgres://, mysql:// or doris://")
	}
	return URL{parsed: parsed}, nil
}

// Engine returns the kind of server.
func (u URL) Engine() change.Engine { return engines[u.parsed.Scheme] }

// Database returns the name in the URL's path.
func (u URL) Database() string { return strings.TrimPrefix(u.parsed.Path, "/") }

// Reveal returns a copy of the URL with its credentials, for connecting and storing.
func (u URL) Reveal() *url.URL {
	revealed := *u.parsed
	return &revealed
}

// String leaves out the password, and the parameters, which can hold another.
func (u URL) String() string {
	shown := url.URL{Scheme: u.parsed.Scheme, Host: u.parsed.Host, Path: u.parsed.Path}
	if u.parsed.User != nil {
		shown.User = url.User(u.parsed.User.Username())
	}
	return shown.String()
}
