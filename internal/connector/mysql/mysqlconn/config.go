// Package mysqlconn connects to servers that speak MySQL's protocol, and names and ends a task's
// sessions there.
package mysqlconn

import (
	"cmp"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/dbtls"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
)

// Config is what a URL says about how to connect.
type Config struct {
	Network, Address string
	User, Password   string
	Database         string
	dbtls.Mode

	shown string // the URL, fit for messages
}

// PlainTextRemedy is for a server without TLS, and a URL that requires it by default.
const PlainTextRemedy = "turn TLS on in the server, or add ssl-mode=DISABLED to the URL to allow plain text"

// Parameters are the URL parameters that Parse knows. They are named as the mysql client names them.
var Parameters = slices.Concat(dbtls.Parameters, []string{"socket"})

// Parse reads a URL and the certificate files that it names. It refuses parameters other than
// Parameters and the caller's own.
func Parse(location job.URL, defaultPort string, ownParameters ...string) (*Config, error) {
	parsed := location.Reveal()
	query, err := url.ParseQuery(parsed.RawQuery)
	if err != nil {
		return nil, fault.Stopf("write them as ?name=value&name=value", "the parameters of %s cannot be read", location)
	}
	known := slices.Concat(Parameters, ownParameters)
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if !slices.Contains(known, name) {
			return nil, fault.Stopf("use only "+strings.Join(known, ", "), "%s has the unknown parameter %q", location, name)
		}
	}
	config := &Config{Network: "tcp", User: parsed.User.Username(), Database: location.Database(), shown: location.String()}
	config.Password, _ = parsed.User.Password()
	host := cmp.Or(parsed.Hostname(), "localhost")
	config.Address = net.JoinHostPort(host, cmp.Or(parsed.Port(), defaultPort))
	if socket := query.Get("socket"); socket != "" {
		config.Network, config.Address = "unix", socket
	}
	if config.Mode, err = dbtls.ReadMode(host, query, config.shown); err != nil {
		return nil, err
	}
	if config.TLSByDefault && config.Network == "unix" {
		config.TLSOptional = true
	}
	return config, nil
}

// String names the server without the password.
func (c *Config) String() string { return c.shown }

// At returns the same settings for another host, to which the default for TLS applies afresh.
func (c *Config) At(host, port string) *Config {
	other := *c
	other.Network, other.Address = "tcp", net.JoinHostPort(host, port)
	if c.TLS != nil {
		other.TLS = c.TLS.Clone()
		other.TLS.ServerName = host
	}
	if c.TLSByDefault {
		other.TLSOptional = dbtls.Loopback(host)
	}
	return &other
}
