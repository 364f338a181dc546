package servers

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// NewCertificate makes a certificate for 127.0.0.1 that is its own authority, and returns its file.
// The key is beside it, in key.pem.
func NewCertificate(t T, name string) string {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.ParseIP(loopback)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)

	dir := TempDir(t)
	write(t, dir, "key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
	return write(t, dir, "cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))
}

func write(t T, dir, name string, text []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, text, 0o600))
	return path
}

// NewWithTLS starts a server whose certificate is good for 127.0.0.1 and no name, and returns the file
// of its authority. PostgreSQL then refuses plain text from all but the administrator.
func NewWithTLS(t T, engine Engine) (server *Server, authority string) {
	t.Helper()
	authority = NewCertificate(t, string(engine))
	dir := filepath.Dir(authority)
	keyFile := filepath.Join(dir, "key.pem")
	settings := map[string]string{"ssl_cert": authority, "ssl_key": keyFile}
	if engine == PostgreSQL {
		settings = map[string]string{"ssl": "on", "ssl_cert_file": authority, "ssl_key_file": keyFile,
			"hba_file": write(t, dir, "hba.conf", []byte(strings.Replace(hostRules, "host all all", "hostssl all all", 1)))}
	}
	must(t, handOver(dir))
	return New(t, Config{Engine: engine, Settings: settings}), authority
}
