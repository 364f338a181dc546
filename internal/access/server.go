package access

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
)

const refusal = "the caller has no token or certificate that this process accepts. To fix: set --token-file, or --tls-cert and --tls-key"

// Listen opens a port, unless the credentials are too weak for its address. A name is resolved
// once, so the address that is bound is the one that was checked.
func (c Credentials) Listen(addr string) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q: %w", addr, err)
	}
	if err := c.permit(resolved); err != nil {
		return nil, fmt.Errorf("refusing to listen on %q: %w", addr, err)
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, err
	}
	return listener, nil
}

func (c Credentials) permit(addr net.Addr) error {
	const certificate = "--tls-cert and --tls-key"
	if !c.Encrypts() && (c.servers != nil || c.callers != nil) {
		return errors.New("an authority is set, but no certificate to serve TLS with. To fix: set " + certificate)
	}
	var missing []string
	if !c.Encrypts() {
		missing = append(missing, certificate)
	}
	if !c.Authenticates() {
		missing = append(missing, "--token-file or --tls-client-ca")
	}
	if missing == nil || loopback(addr) {
		return nil
	}
	return fmt.Errorf("any address but loopback needs TLS and authentication. To fix: set %s (`baton certs` makes the files), or listen on 127.0.0.1",
		strings.Join(missing, ", and "))
}

// LocalAddr is where this machine calls a listener. Certificates name loopback, and never a wildcard.
func LocalAddr(listener net.Listener) string {
	if tcp, ok := listener.Addr().(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		return (&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: tcp.Port}).String()
	}
	return listener.Addr().String()
}

// loopback reports whether only this machine can use the address.
func loopback(addr net.Addr) bool {
	tcp, ok := addr.(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}

// ServerTLS is nil for a process without a certificate. A handshake admits nobody: each request is
// judged, so that a token can stand in for a certificate and a probe needs neither.
func (c Credentials) ServerTLS() *tls.Config {
	if c.own == nil {
		return nil
	}
	config := &tls.Config{Certificates: []tls.Certificate{*c.own}, MinVersion: tls.VersionTLS12}
	if c.callers != nil {
		config.ClientAuth, config.ClientCAs = tls.RequestClientCert, c.callers
	}
	return config
}

// ServerOptions make a gRPC server judge every call, of any service, before it reads a message.
func (c Credentials) ServerOptions() (options []grpc.ServerOption) {
	if c.Encrypts() {
		options = append(options, grpc.Creds(credentials.NewTLS(c.ServerTLS())))
	}
	return append(options, grpc.InTapHandle(func(ctx context.Context, call *tap.Info) (context.Context, error) {
		var chain []*x509.Certificate
		if caller, known := peer.FromContext(ctx); known {
			if info, encrypted := caller.AuthInfo.(credentials.TLSInfo); encrypted {
				chain = info.State.PeerCertificates
			}
		}
		if !c.admits(chain, bearer(strings.Join(call.Header.Get("authorization"), ","))) {
			return ctx, status.Error(codes.Unauthenticated, refusal)
		}
		return ctx, nil
	}))
}

// Protect judges every request before next sees it. A browser gives the token as the password of any user.
func (c Credentials) Protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var chain []*x509.Certificate
		if r.TLS != nil {
			chain = r.TLS.PeerCertificates
		}
		_, token, basic := r.BasicAuth()
		if !basic {
			token = bearer(r.Header.Get("Authorization"))
		}
		if !c.admits(chain, token) {
			w.Header().Set("WWW-Authenticate", `Basic realm="Baton"`)
			http.Error(w, "give the cluster's token as the password or as a bearer token, or show a client certificate", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func bearer(header string) string {
	if scheme, token, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}

func (c Credentials) admits(chain []*x509.Certificate, token string) bool {
	return !c.Authenticates() || c.knows(token) ||
		c.callers != nil && c.verify(chain, x509.VerifyOptions{Roots: c.callers, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}) == nil
}

// knows compares digests, so that its time does not even depend on a token's length.
func (c Credentials) knows(token string) bool {
	if c.tokens == nil {
		return false
	}
	given, matches := sha256.Sum256([]byte(token)), 0
	for _, accepted := range *c.tokens {
		digest := sha256.Sum256([]byte(accepted))
		matches |= subtle.ConstantTimeCompare(given[:], digest[:])
	}
	return matches == 1
}

// verify checks the chain of a peer that has proved that it has the first certificate's key. A peer
// with this process's own certificate needs no authority or name: the parts of `baton run` call each other so.
func (c Credentials) verify(chain []*x509.Certificate, options x509.VerifyOptions) error {
	if len(chain) == 0 {
		return errors.New("no certificate was shown")
	}
	if c.own != nil && chain[0].Equal(c.own.Leaf) {
		return nil
	}
	options.Intermediates = x509.NewCertPool()
	for _, link := range chain[1:] {
		options.Intermediates.AddCert(link)
	}
	_, err := chain[0].Verify(options)
	return err
}
