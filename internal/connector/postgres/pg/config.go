package pg

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/baton-cdc/baton/internal/fault"
)

// unsupported are the parameters of libpq that ask for what Baton cannot do, unless they have one of the harmless values.
var unsupported = map[string]struct {
	harmless []string
	reason   string
}{
	"gssencmode":          {[]string{"disable", "prefer"}, "Baton has no GSSAPI encryption, only TLS"},
	"gssdelegation":       {[]string{"0"}, noGSSAPI},
	"load_balance_hosts":  {[]string{"disable"}, "all sessions of a job must reach the same server"},
	"oauth_ca_file":       {nil, noOAuth},
	"oauth_client_id":     {nil, noOAuth},
	"oauth_client_secret": {nil, noOAuth},
	"oauth_issuer":        {nil, noOAuth},
	"oauth_scope":         {nil, noOAuth},
	"replication":         {[]string{"0", "false", "no", "off"}, "Baton chooses which of its connections replicate"},
	"requirepeer":         {nil, "Baton cannot check which user runs the server"},
	"scram_client_key":    {nil, noSCRAMKeys},
	"scram_server_key":    {nil, noSCRAMKeys},
	"sslkeylogfile":       {nil, "Baton does not write out the keys of its connections"},
}

const (
	noGSSAPI    = "Baton has no GSSAPI authentication"
	noOAuth     = "Baton has no OAuth authentication"
	noSCRAMKeys = "Baton authenticates with a password, not with its SCRAM keys"
)

// moot are the parameters of libpq that would change nothing: Baton names its sessions, has no
// GSSAPI library to choose, and no supported server compresses TLS.
var moot = []string{"fallback_application_name", "gsslib", "sslcompression"}

// parameters are those that pgx does not know. It sends any that are left to the server, as settings.
type parameters map[string]string

func (p parameters) take(name string) string {
	value := p[name]
	delete(p, name)
	return value
}

// number returns zero for a parameter that is absent.
func (p parameters) number(name string) (int, error) {
	number, err := strconv.ParseInt(cmp.Or(p.take(name), "0"), 10, 32)
	if err != nil {
		return 0, fault.Stopf("give it a whole number", "%s is not a number", name)
	}
	return max(int(number), 0), nil
}

// connectConfig is how to connect to a Server.
type connectConfig struct {
	*pgx.ConnConfig
	// tlsByDefault is set if some host needs TLS only because the URL names no mode.
	tlsByDefault bool
}

// config reads the URL. Each of libpq's parameters is either honoured or refused by name.
func (s Server) config() (connectConfig, error) {
	location := s.URL.Reveal()
	query := queryOf(location)
	// These two change how pgx must read the rest.
	if query["hostaddr"] != "" && location.Hostname() == "" && query["host"] == "" {
		location.RawQuery += "&host=" + url.QueryEscape(query["hostaddr"])
	}
	if query["requiressl"] == "1" {
		location.RawQuery = "sslmode=require&" + location.RawQuery
	}
	parsed, err := pgx.ParseConfig(location.String())
	if err != nil {
		// The library's message starts with the whole URL.
		message := err.Error()
		return connectConfig{}, fault.Stopf("correct the URL", "the %s URL %s is not valid%s", s.Side, s.URL, message[strings.LastIndex(message, "`")+1:])
	}
	config := connectConfig{ConnConfig: parsed}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	rest := parameters(config.RuntimeParams)
	if err := rest.dropUnsupported(); err != nil {
		return config, s.invalidURL(err)
	}
	dialer, err := rest.dialer()
	if err != nil {
		return config, s.invalidURL(err)
	}
	config.DialFunc = dialer.DialContext
	if err := config.setHosts(queryOf(location), rest); err != nil {
		return config, s.invalidURL(err)
	}
	return config, nil
}

// queryOf returns a URL's parameters as pgx takes them: of several with one name, the last counts.
func queryOf(location *url.URL) map[string]string {
	query := map[string]string{}
	for name, values := range location.Query() {
		query[name] = values[len(values)-1]
	}
	return query
}

func (s Server) invalidURL(err error) error {
	return fmt.Errorf("the %s URL %s cannot be used: %w", s.Side, s.URL, err)
}

func (p parameters) dropUnsupported() error {
	for _, name := range slices.Sorted(maps.Keys(unsupported)) {
		value := p.take(name)
		if value != "" && !slices.Contains(unsupported[name].harmless, value) {
			return fault.Stopf("remove "+name+" from the URL", "%s is not supported, since %s", name, unsupported[name].reason)
		}
	}
	for _, name := range moot {
		delete(p, name)
	}
	return nil
}

// dialer applies the parameters that concern TCP.
func (p parameters) dialer() (*net.Dialer, error) {
	p["keepalives"] = cmp.Or(p["keepalives"], "1")
	enabled, enabledErr := p.number("keepalives")
	idle, idleErr := p.number("keepalives_idle")
	interval, intervalErr := p.number("keepalives_interval")
	count, countErr := p.number("keepalives_count")
	timeout, timeoutErr := p.number("tcp_user_timeout")
	if err := cmp.Or(enabledErr, idleErr, intervalErr, countErr, timeoutErr); err != nil {
		return nil, err
	}
	dialer := &net.Dialer{
		KeepAlive: -1, // otherwise they could not be turned off
		KeepAliveConfig: net.KeepAliveConfig{
			Enable: enabled != 0, Idle: time.Duration(idle) * time.Second, Interval: time.Duration(interval) * time.Second, Count: count,
		},
	}
	if timeout > 0 {
		dialer.Control = func(network, _ string, socket syscall.RawConn) error {
			if network == "unix" {
				return nil
			}
			return setUserTimeout(socket, timeout)
		}
	}
	return dialer, nil
}

// setHosts gives each host its address from hostaddr, and the attempts that the rules for TLS allow.
func (c *connectConfig) setHosts(query map[string]string, rest parameters) error {
	hosts := attemptsByHost(&c.Config)
	if err := setAddresses(hosts, rest.take("hostaddr")); err != nil {
		return err
	}
	rules, err := readTLSRules(query, rest)
	if err != nil {
		return err
	}
	var allowed []*pgconn.FallbackConfig
	for _, attempts := range hosts {
		kept, err := rules.apply(attempts)
		if err != nil {
			return err
		}
		c.tlsByDefault = c.tlsByDefault || len(kept) < len(attempts) && !rules.authorityNamed
		allowed = append(allowed, kept...)
	}
	c.Host, c.Port, c.TLSConfig, c.Fallbacks = allowed[0].Host, allowed[0].Port, allowed[0].TLSConfig, allowed[1:]
	return nil
}

// attemptsByHost groups what pgx would try. A host has two attempts, with and without TLS, if the mode leaves that open.
func attemptsByHost(config *pgconn.Config) (hosts [][]*pgconn.FallbackConfig) {
	first := &pgconn.FallbackConfig{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}
	for rest := append([]*pgconn.FallbackConfig{first}, config.Fallbacks...); len(rest) > 0; {
		count := 1
		if len(rest) > 1 && rest[0].Host == rest[1].Host && (rest[0].TLSConfig == nil) != (rest[1].TLSConfig == nil) {
			count = 2
		}
		hosts, rest = append(hosts, rest[:count]), rest[count:]
	}
	return hosts
}

// setAddresses replaces each host with the address to dial. Its certificate is still checked against its name.
func setAddresses(hosts [][]*pgconn.FallbackConfig, hostaddr string) error {
	if hostaddr == "" {
		return nil
	}
	addresses := strings.Split(hostaddr, ",")
	if len(addresses) != len(hosts) {
		return fault.Stopf("give one address for each host", "hostaddr has %d addresses for %d hosts", len(addresses), len(hosts))
	}
	for i, address := range addresses {
		if address == "" {
			continue
		}
		if _, err := netip.ParseAddr(address); err != nil || isSocket(hosts[i][0]) {
			return fault.Stopf("correct or remove hostaddr", "hostaddr must be an IP address, for a host that is not a socket's folder")
		}
		for _, attempt := range hosts[i] {
			attempt.Host = address
		}
	}
	return nil
}

func isSocket(attempt *pgconn.FallbackConfig) bool {
	network, _ := pgconn.NetworkAddress(attempt.Host, attempt.Port)
	return network == "unix"
}
