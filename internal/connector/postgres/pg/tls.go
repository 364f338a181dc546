package pg

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jackc/pgservicefile"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/baton-cdc/baton/internal/dbtls"
	"github.com/baton-cdc/baton/internal/fault"
)

// tlsRules are what Baton asks of TLS beyond pgx, which takes plain text from any server that offers nothing else.
type tlsRules struct {
	modeNamed bool
	// authorityNamed leaves out ~/.postgresql/root.crt, which is not meant for every server.
	authorityNamed         bool
	authorityInURL         bool
	minVersion, maxVersion uint16
	revocations            []*x509.RevocationList
}

func readTLSRules(query map[string]string, rest parameters) (tlsRules, error) {
	delete(rest, "requiressl")
	service := readService(query)
	setting := func(name, variable string) string {
		if value, given := query[name]; given {
			return value
		}
		return cmp.Or(service[name], os.Getenv(variable))
	}
	rules := tlsRules{
		modeNamed:      setting("sslmode", "PGSSLMODE") != "",
		authorityNamed: setting("sslrootcert", "PGSSLROOTCERT") != "",
		authorityInURL: query["sslrootcert"] != "",
	}
	var minErr, maxErr, listErr error
	rules.minVersion, minErr = rest.tlsVersion("ssl_min_protocol_version")
	rules.maxVersion, maxErr = rest.tlsVersion("ssl_max_protocol_version")
	rules.revocations, listErr = readRevocations(rest.take("sslcrl"), rest.take("sslcrldir"))
	return rules, cmp.Or(minErr, maxErr, listErr)
}

// readService returns the settings of the URL's entry in the service file, which pgx has read without error if there is one.
func readService(query map[string]string) map[string]string {
	name := cmp.Or(query["service"], os.Getenv("PGSERVICE"))
	if name == "" {
		return nil
	}
	home, _ := os.UserHomeDir() // without one there is no file to find
	file, err := pgservicefile.ReadServicefile(cmp.Or(query["servicefile"], os.Getenv("PGSERVICEFILE"), filepath.Join(home, ".pg_service.conf")))
	if err != nil {
		return nil
	}
	service, err := file.GetService(name)
	if err != nil {
		return nil
	}
	return service.Settings
}

var tlsVersions = map[string]uint16{
	"": 0, "tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13,
}

func (p parameters) tlsVersion(name string) (uint16, error) {
	version, known := tlsVersions[strings.ToLower(p.take(name))]
	if !known {
		return 0, fault.Stopf("use TLSv1.2 or TLSv1.3", "%s is not a version of TLS", name)
	}
	return version, nil
}

func readRevocations(file, dir string) (all []*x509.RevocationList, err error) {
	const remedy = "give PEM files that every reader and coordinator can read"
	var paths []string
	if dir != "" {
		// These are the names that `openssl rehash` gives to lists.
		names, _ := fs.Glob(os.DirFS(dir), "*.r[0-9]*") // it fails only for a malformed pattern
		if names == nil {
			return nil, fault.Stopf(remedy+", and run `openssl rehash` on their folder", "sslcrldir has no revocation list")
		}
		for _, name := range names {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	if file != "" {
		paths = append(paths, file)
	}
	for _, path := range paths {
		lists, err := dbtls.ReadRevocationLists(path)
		if err != nil {
			return nil, fault.Stopf(remedy, "sslcrl or sslcrldir: %w", err)
		}
		all = append(all, lists...)
	}
	return all, nil
}

// apply tightens the attempts at one host, and returns those that remain.
func (r tlsRules) apply(attempts []*pgconn.FallbackConfig) ([]*pgconn.FallbackConfig, error) {
	encrypted := slices.IndexFunc(attempts, func(attempt *pgconn.FallbackConfig) bool { return attempt.TLSConfig != nil })
	if encrypted < 0 {
		if r.authorityInURL && !isSocket(attempts[0]) {
			return nil, fault.Stopf("remove one of the two", "sslrootcert names an authority, which sslmode=disable would leave unchecked")
		}
		return attempts, nil
	}
	config := attempts[encrypted].TLSConfig
	config.MinVersion, config.MaxVersion = r.minVersion, r.maxVersion
	if r.revocations != nil && config.RootCAs == nil && config.InsecureSkipVerify {
		return nil, fault.Stopf("add sslrootcert=FILE", "a revocation list cannot be checked without its authority")
	}
	plainAllowed := len(attempts) > 1 && (r.modeNamed || dbtls.Loopback(attempts[encrypted].Host))
	if plainAllowed && !r.authorityNamed && r.revocations == nil {
		return attempts, nil
	}
	if config.RootCAs != nil || r.revocations != nil {
		// This replaces the check of pgx, which only some modes have. A check of the name stays.
		config.VerifyPeerCertificate, config.VerifyConnection = nil, dbtls.VerifyChain(config.RootCAs, r.revocations...)
	}
	return attempts[encrypted : encrypted+1], nil
}
