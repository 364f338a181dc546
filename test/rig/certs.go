package rig

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/baton-cdc/baton/test/servers"
)

// certs is a folder that `baton certs` made, or empty for a cluster in plain text.
type certs string

func newCerts(t T) certs {
	t.Helper()
	dir := filepath.Join(servers.TempDir(t), "certs")
	if result := Baton(t, nil, "certs", dir, "localhost"); result.Code != 0 {
		t.Fatalf("baton certs: %v", result)
	}
	return certs(dir)
}

func (c certs) path(name string) string { return filepath.Join(string(c), name) }

// env gives a process the certificate of a node or of a client.
func (c certs) env(holder string) []string {
	if c == "" {
		return nil
	}
	return []string{
		"BATON_TLS_CA=" + c.path("ca.crt"), "BATON_TLS_CLIENT_CA=" + c.path("ca.crt"),
		"BATON_TLS_CERT=" + c.path(holder+".crt"), "BATON_TLS_KEY=" + c.path(holder+".key"),
	}
}

// transport is how the rig itself calls the cluster.
func (c certs) transport(t T) credentials.TransportCredentials {
	t.Helper()
	if c == "" {
		return insecure.NewCredentials()
	}
	own, err := tls.LoadX509KeyPair(c.path("client.crt"), c.path("client.key"))
	Must(t, err)
	authority, err := os.ReadFile(c.path("ca.crt"))
	Must(t, err)
	config := &tls.Config{Certificates: []tls.Certificate{own}, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(authority)
	return credentials.NewTLS(config)
}
