// Package mysqlconn connects to servers that speak MySQL's protocol, and names and ends a task's
// sessions there.
package mysqlconn

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"maps"
	"net"
	"net/url"
	"os"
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
	// TLS is nil if the URL turns it off. If TLSOptional is set, a server without it is accepted.
	TLS         *tls.Config
	TLSOptional bool
	// TLSByDefault is set if the URL names no mode and no authority. TLS is then optional on loopback alone.
	TLSByDefault bool

	shown string // the URL, fit for messages
}

// PlainTextRemedy is for a server without TLS, and a URL that requires it by default.
const PlainTextRemedy = "turn TLS on in the server, or add ssl-mode=DISABLED to the URL to allow plain text"

// Parameters are the URL parameters that Parse knows. They are named as the mysql client names them.
var Parameters = []string{"ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "socket"}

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
	if err := config.readTLS(host, query); err != nil {
		return nil, err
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

func (c *Config) readTLS(host string, query url.Values) error {
	mode := strings.ReplaceAll(strings.ToUpper(query.Get("ssl-mode")), "-", "_")
	if query.Has("ssl-ca") {
		// Whoever names an authority expects it to be checked.
		switch mode {
		case "DISABLED":
			return fault.Stopf("remove one of the two", "%s names an authority with ssl-ca, which ssl-mode=DISABLED would leave unchecked", c)
		case "", "PREFERRED", "REQUIRED":
			mode = "VERIFY_CA"
		}
	}
	config := &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12}
	if err := c.readCertificates(config, query); err != nil {
		return err
	}
	switch mode {
	case "DISABLED":
		return nil
	case "":
		config.InsecureSkipVerify, c.TLSByDefault = true, true
		c.TLSOptional = c.Network == "unix" || dbtls.Loopback(host)
	case "PREFERRED":
		config.InsecureSkipVerify, c.TLSOptional = true, true
	case "REQUIRED":
		config.InsecureSkipVerify = true
	case "VERIFY_CA":
		if config.RootCAs == nil {
			return fault.Stopf("add ssl-ca=FILE, or use ssl-mode=VERIFY_IDENTITY", "%s has ssl-mode=VERIFY_CA but names no authority", c)
		}
		config.InsecureSkipVerify, config.VerifyConnection = true, dbtls.VerifyChain(config.RootCAs)
	case "VERIFY_IDENTITY":
	default:
		return fault.Stopf("use DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY", "%s has the unknown ssl-mode %q", c, query.Get("ssl-mode"))
	}
	c.TLS = config
	return nil
}

func (c *Config) readCertificates(config *tls.Config, query url.Values) error {
	const remedy = "give the path of a PEM file that every reader and coordinator can read"
	if query.Has("ssl-ca") {
		pem, err := os.ReadFile(query.Get("ssl-ca"))
		if err != nil {
			return fault.Stopf(remedy, "ssl-ca of %s: %w", c, err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return fault.Stopf(remedy, "ssl-ca of %s: %s holds no certificate", c, query.Get("ssl-ca"))
		}
	}
	if query.Has("ssl-cert") || query.Has("ssl-key") {
		pair, err := tls.LoadX509KeyPair(query.Get("ssl-cert"), query.Get("ssl-key"))
		if err != nil {
			return fault.Stopf(remedy, "ssl-cert and ssl-key of %s: %w", c, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return nil
}
