package doris

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/dbtls"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/streamload"
)

const (
	defaultSQLPort     = "9030"
	defaultHTTPPort    = "8030"
	defaultHTTPSPort   = "8050"
	defaultBackendPort = "8040"
)

// parameters are those that a Doris URL has beyond a MySQL one's.
var parameters = []string{"http_port", "frontends", "backends", "redirect_policy", "plain_loads", "compression"}

// parseFrontends says how to reach the MySQL port of each front end.
func parseFrontends(location job.URL) ([]*mysqlconn.Config, error) {
	first, err := mysqlconn.Parse(location, defaultSQLPort, parameters...)
	if err != nil {
		return nil, err
	}
	query := location.Reveal().Query()
	if first.Database == "" || query.Has("socket") {
		return nil, fault.Stopf("write it as doris://user:password@host/database", "%s needs a host and a database", location)
	}
	_, port, _ := net.SplitHostPort(first.Address)
	others, err := parseServers(location, first, "frontends", port)
	return append([]*mysqlconn.Config{first}, others...), err
}

// parseServers reads a parameter that lists further hosts.
func parseServers(location job.URL, first *mysqlconn.Config, parameter, defaultPort string) (servers []*mysqlconn.Config, err error) {
	for _, address := range listParameter(location.Reveal().Query(), parameter) {
		parts := url.URL{Host: address}
		host, port := parts.Hostname(), cmp.Or(parts.Port(), defaultPort)
		strayColon := strings.Contains(host, ":") && !strings.HasPrefix(address, "[")
		if host == "" || strayColon || !validPort(port) {
			return nil, fault.Stopf("write them as "+parameter+"=host1,host2:"+defaultPort, "%s has an address under %s that cannot be read", location, parameter)
		}
		servers = append(servers, first.At(host, port))
	}
	return servers, nil
}

// parseLoads says how to reach Stream Load.
func parseLoads(location job.URL, frontends []*mysqlconn.Config) (config streamload.Config, err error) {
	first, query := frontends[0], location.Reveal().Query()
	config = streamload.Config{Database: first.Database, User: first.User, Password: first.Password}
	switch compression := query.Get("compression"); compression {
	case "", "none":
	case "gzip":
		config.Gzip = true
	default:
		return config, fault.Stopf("use gzip or none", "%s has the unknown compression %q", location, compression)
	}
	config.RedirectPolicy = query.Get("redirect_policy")
	if config.RedirectPolicy != "" && !slices.Contains(streamload.RedirectPolicies, config.RedirectPolicy) {
		return config, fault.Stopf("use one of "+strings.Join(streamload.RedirectPolicies, ", "), "%s has the unknown redirect_policy %q", location, config.RedirectPolicy)
	}
	plainChosen, err := strconv.ParseBool(cmp.Or(query.Get("plain_loads"), "false"))
	if err != nil {
		return config, fault.Stopf("use true or false", "%s has plain_loads=%s", location, query.Get("plain_loads"))
	}
	backends, err := parseServers(location, first, "backends", defaultBackendPort)
	if err != nil {
		return config, err
	}
	for _, backend := range backends {
		config.Backends = append(config.Backends, backend.Address)
	}
	if first.TLS != nil {
		config.TLS = first.TLS.Clone()
		config.TLS.ServerName = "" // each host that is dialled answers for its own name
	}
	// Each request carries the password, so loads need TLS wherever SQL would.
	httpPort := defaultHTTPPort
	switch {
	case !plainChosen && slices.ContainsFunc(slices.Concat(frontends, backends), requiresTLS):
		httpPort = defaultHTTPSPort
	case !plainChosen && first.TLSByDefault:
		config.PlainTo = dbtls.Loopback
	default:
		config.PlainTo = func(string) bool { return true }
	}
	config.Frontends, err = httpAddresses(location, frontends, httpPort)
	return config, err
}

func requiresTLS(server *mysqlconn.Config) bool { return server.TLS != nil && !server.TLSOptional }

// httpAddresses gives each front end the HTTP port that the URL has for it, or else this one.
func httpAddresses(location job.URL, frontends []*mysqlconn.Config, httpPort string) (addresses []string, err error) {
	ports := listParameter(location.Reveal().Query(), "http_port")
	if len(ports) > 1 && len(ports) != len(frontends) {
		return nil, fault.Stopf("give one port for all, or one for each", "%s has %d front ends but %d HTTP ports", location, len(frontends), len(ports))
	}
	for i, frontend := range frontends {
		if i < len(ports) {
			httpPort = ports[i]
		}
		host, _, _ := net.SplitHostPort(frontend.Address)
		if !validPort(httpPort) {
			return nil, fault.Stopf("write it as a number, as in ?http_port=8030", "%s has an HTTP port that cannot be read", location)
		}
		addresses = append(addresses, net.JoinHostPort(host, httpPort))
	}
	return addresses, nil
}

func listParameter(query url.Values, name string) []string {
	return strings.FieldsFunc(strings.Join(query[name], ","), func(r rune) bool { return r == ',' || r == ' ' })
}

func validPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}
