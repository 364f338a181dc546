// Package access decides who may call a Baton process, and how it proves itself to others.
package access

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/pflag"
)

// Credentials are what a process shows, and what it asks of its callers. The zero value listens
// only on loopback, and admits everyone there.
type Credentials struct {
	own     *tls.Certificate
	servers *x509.CertPool // nil means the system's authorities
	callers *x509.CertPool // nil means that no certificate admits a caller
	// tokens all admit a caller, and the first is sent. The pointer keeps fmt from printing them.
	tokens *[]string
}

// Private returns credentials that admit only their holder, for a server that its own process calls.
func Private() Credentials { return Credentials{tokens: &[]string{rand.Text()}} }

// Encrypts reports whether the process's ports speak TLS.
func (c Credentials) Encrypts() bool { return c.own != nil }

// Authenticates reports whether callers have to prove who they are.
func (c Credentials) Authenticates() bool { return c.tokens != nil || c.callers != nil }

// Files names where the credentials are. Each that is empty is taken from the environment.
type Files struct {
	Cert, Key, CA, ClientCA, Token string
}

// AddFlags adds the flags that every program has.
func (f *Files) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&f.Cert, "tls-cert", "", "PEM `FILE` with this process's certificate ($BATON_TLS_CERT)")
	flags.StringVar(&f.Key, "tls-key", "", "PEM `FILE` with its private key ($BATON_TLS_KEY)")
	flags.StringVar(&f.CA, "tls-ca", "", "PEM `FILE` with the authority of the Baton processes that it calls ($BATON_TLS_CA)")
	flags.StringVar(&f.Token, "token-file", "", "`FILE` with the cluster's token ($BATON_TOKEN_FILE, or the token itself in $BATON_TOKEN)")
}

// AddServerFlags adds the flags that only a program which listens has.
func (f *Files) AddServerFlags(flags *pflag.FlagSet) {
	flags.StringVar(&f.ClientCA, "tls-client-ca", "", "admit callers with a certificate from the authority in this PEM `FILE` ($BATON_TLS_CLIENT_CA)")
}

// Load reads the files.
func (f Files) Load(lookup func(string) (string, bool)) (c Credentials, err error) {
	env := func(name string) string {
		value, _ := lookup(name)
		return value
	}
	if c.own, err = readPair(cmp.Or(f.Cert, env("BATON_TLS_CERT")), cmp.Or(f.Key, env("BATON_TLS_KEY"))); err != nil {
		return c, err
	}
	if c.servers, err = readAuthority("--tls-ca", cmp.Or(f.CA, env("BATON_TLS_CA"))); err != nil {
		return c, err
	}
	if c.callers, err = readAuthority("--tls-client-ca", cmp.Or(f.ClientCA, env("BATON_TLS_CLIENT_CA"))); err != nil {
		return c, err
	}
	if path := cmp.Or(f.Token, env("BATON_TOKEN_FILE")); path != "" {
		c.tokens, err = readTokens(path)
	} else if text, set := lookup("BATON_TOKEN"); set {
		c.tokens, err = parseTokens("BATON_TOKEN", text)
	}
	return c, err
}

// ReadFile reads the file that a flag names. Its errors leave the path out, since people give a secret in place of its file's name.
func ReadFile(flag, path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the file that %s names: %w", flag, errors.Unwrap(err))
	}
	return []byte(strings.TrimPrefix(string(text), "\ufeff")), nil
}

func readPair(certPath, keyPath string) (*tls.Certificate, error) {
	if certPath == "" && keyPath == "" {
		return nil, nil
	}
	if certPath == "" || keyPath == "" {
		return nil, errors.New("--tls-cert and --tls-key go together: set both")
	}
	cert, certErr := ReadFile("--tls-cert", certPath)
	key, keyErr := ReadFile("--tls-key", keyPath)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key must name a PEM certificate and its unencrypted key: %w", err)
	}
	return &pair, nil
}

func readAuthority(flag, path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	text, err := ReadFile(flag, path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s: %s holds no PEM certificate", flag, path)
	}
	return pool, nil
}

func readTokens(path string) (*[]string, error) {
	text, err := ReadFile("--token-file", path)
	if err != nil {
		return nil, err
	}
	return parseTokens(path, string(text))
}

var tokenFormat = regexp.MustCompile(`^[[:graph:]]{16,1000}$`)

func parseTokens(origin, text string) (*[]string, error) {
	var tokens []string
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		if !tokenFormat.MatchString(line) {
			return nil, fmt.Errorf("%s: a token is one line of 16 to 1,000 ASCII characters without spaces; `baton certs` makes one", origin)
		}
		tokens = append(tokens, line)
	}
	if tokens == nil {
		return nil, fmt.Errorf("%s holds no token: put one there, or leave the setting out", origin)
	}
	return &tokens, nil
}
