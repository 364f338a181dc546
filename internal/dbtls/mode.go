package dbtls

import (
	"crypto/tls"
	"crypto/x509"
	"net/url"
	"os"
	"strings"

	"github.com/baton-cdc/baton/internal/fault"
)

// Parameters are the URL parameters that ReadMode knows. They are named as the mysql client names them.
var Parameters = []string{"ssl-mode", "ssl-ca", "ssl-cert", "ssl-key"}

// Mode is what a URL says about TLS.
type Mode struct {
	// TLS is nil if the URL turns it off. If TLSOptional is set, a server without it is accepted.
	TLS         *tls.Config
	TLSOptional bool
	// TLSByDefault is set if the URL names no mode and no authority. TLS is then optional on loopback alone.
	TLSByDefault bool
}

// ReadMode reads a URL's Parameters, and the certificate files that they name. Messages call the URL shown.
func ReadMode(host string, query url.Values, shown string) (Mode, error) {
	var m Mode
	mode := strings.ReplaceAll(strings.ToUpper(query.Get("ssl-mode")), "-", "_")
	if query.Has("ssl-ca") {
		// Whoever names an authority expects it to be checked.
		switch mode {
		case "DISABLED":
			return m, fault.Stopf("remove one of the two", "%s names an authority with ssl-ca, which ssl-mode=DISABLED would leave unchecked", shown)
		case "", "PREFERRED", "REQUIRED":
			mode = "VERIFY_CA"
		}
	}
	config := &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12}
	if err := readCertificates(config, query, shown); err != nil {
		return m, err
	}
	switch mode {
	case "DISABLED":
		return m, nil
	case "":
		config.InsecureSkipVerify, m.TLSByDefault = true, true
		m.TLSOptional = Loopback(host)
	case "PREFERRED":
		config.InsecureSkipVerify, m.TLSOptional = true, true
	case "REQUIRED":
		config.InsecureSkipVerify = true
	case "VERIFY_CA":
		if config.RootCAs == nil {
			return m, fault.Stopf("add ssl-ca=FILE, or use ssl-mode=VERIFY_IDENTITY", "%s has ssl-mode=VERIFY_CA but names no authority", shown)
		}
		config.InsecureSkipVerify, config.VerifyConnection = true, VerifyChain(config.RootCAs)
	case "VERIFY_IDENTITY":
	default:
		return m, fault.Stopf("use DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY", "%s has the unknown ssl-mode %q", shown, query.Get("ssl-mode"))
	}
	m.TLS = config
	return m, nil
}

func readCertificates(config *tls.Config, query url.Values, shown string) error {
	const remedy = "give the path of a PEM file that every reader and coordinator can read"
	if query.Has("ssl-ca") {
		pem, err := os.ReadFile(query.Get("ssl-ca"))
		if err != nil {
			return fault.Stopf(remedy, "ssl-ca of %s: %w", shown, err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return fault.Stopf(remedy, "ssl-ca of %s: %s holds no certificate", shown, query.Get("ssl-ca"))
		}
	}
	if query.Has("ssl-cert") || query.Has("ssl-key") {
		pair, err := tls.LoadX509KeyPair(query.Get("ssl-cert"), query.Get("ssl-key"))
		if err != nil {
			return fault.Stopf(remedy, "ssl-cert and ssl-key of %s: %w", shown, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return nil
}
