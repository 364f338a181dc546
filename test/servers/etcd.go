package servers

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

const etcdPatience = time.Minute

// EtcdOptions describes an etcd cluster.
type EtcdOptions struct {
	Members int // 3 by default
	// TLS makes the members serve clients over TLS, and ask them for a certificate.
	TLS bool
	// Password, if set, switches authentication on. It is that of EtcdUser, who may use only the keys under EtcdPrefix.
	Password string
}

// The account that EtcdOptions.Password makes.
const (
	EtcdUser   = "baton"
	EtcdPrefix = "/tenant"
)

// Etcd is a cluster of real processes, built from the module's own version of etcd.
type Etcd struct {
	Members []*EtcdMember
	// With TLS, this certificate is its own authority, and serves for members and clients alike.
	CertFile, KeyFile string

	t        T
	password string
}

// EtcdMember keeps its addresses and data across restarts.
type EtcdMember struct {
	*Process
	URL string

	t    T
	args []string
}

// NewEtcd returns when the cluster has a leader. The members are killed when t ends.
func NewEtcd(t T, options EtcdOptions) *Etcd {
	t.Helper()
	e, dir, scheme := &Etcd{t: t}, TempDir(t), "http://"
	flags := []string{"--log-level=warn", "--unsafe-no-fsync", "--bcrypt-cost=4", "--auto-compaction-retention=5m", "--enable-grpc-gateway=false"}
	if options.TLS {
		files, err := transport.SelfCert(zap.NewNop(), filepath.Join(dir, "tls"), []string{loopback + ":0"}, 1, x509.ExtKeyUsageClientAuth)
		must(t, err)
		e.CertFile, e.KeyFile, scheme = files.CertFile, files.KeyFile, "https://"
		flags = append(flags, "--cert-file="+e.CertFile, "--key-file="+e.KeyFile, "--trusted-ca-file="+e.CertFile, "--client-cert-auth")
	}
	var peers []string
	for i := range cmp.Or(options.Members, 3) {
		name, peer, url := fmt.Sprint("m", i), "http://"+FreeAddr(t), scheme+FreeAddr(t)
		peers = append(peers, name+"="+peer)
		e.Members = append(e.Members, &EtcdMember{URL: url, t: t, args: append([]string{
			"--name=" + name, "--data-dir=" + filepath.Join(dir, name),
			"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer, "--listen-client-urls=" + url, "--advertise-client-urls=" + url,
		}, flags...)})
	}
	for _, m := range e.Members {
		m.args = append(m.args, "--initial-cluster="+strings.Join(peers, ","))
		m.Restart()
	}
	e.Leader()
	if options.Password != "" {
		e.requirePassword(options.Password)
	}
	return e
}

// URLs lists the members' client URLs.
func (e *Etcd) URLs() (urls []string) {
	for _, m := range e.Members {
		urls = append(urls, m.URL)
	}
	return urls
}

// Client returns a client with every right, which lasts until t ends.
func (e *Etcd) Client(t T) *clientv3.Client {
	t.Helper()
	config := clientv3.Config{Endpoints: e.URLs(), Logger: zap.NewNop(), Username: "root", Password: e.password}
	var err error
	if e.CertFile != "" {
		config.TLS, err = transport.TLSInfo{TrustedCAFile: e.CertFile, CertFile: e.CertFile, KeyFile: e.KeyFile}.ClientConfig()
		must(t, err)
	}
	client, err := clientv3.New(config)
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// Leader waits for a member to say that it leads the others.
func (e *Etcd) Leader() *EtcdMember {
	e.t.Helper()
	client := e.Client(e.t)
	defer client.Close()
	for deadline := time.Now().Add(etcdPatience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		for _, m := range e.Members {
			if !listening(m.URL) {
				continue
			}
			ctx, cancel := context.WithTimeout(e.t.Context(), time.Second)
			status, err := client.Status(ctx, m.URL)
			cancel()
			if err == nil && status.Leader == status.Header.MemberId {
				return m
			}
		}
	}
	e.t.Fatalf("etcd has no leader after %v:\n%s", etcdPatience, e.Members[0].Output())
	return nil
}

// listening spares a client the second that it waits after a refused connection.
func listening(url string) bool {
	_, addr, _ := strings.Cut(url, "://")
	conn, err := net.Dial("tcp", addr)
	return err == nil && conn.Close() == nil
}

func (e *Etcd) requirePassword(password string) {
	client := e.Client(e.t)
	ctx, cancel := context.WithTimeout(e.t.Context(), etcdPatience)
	defer cancel()
	e.password = "root-" + password
	must(e.t, errors.Join(
		failure(client.UserAdd(ctx, "root", e.password)),
		failure(client.UserGrantRole(ctx, "root", "root")),
		failure(client.UserAdd(ctx, EtcdUser, password)),
		failure(client.RoleAdd(ctx, EtcdUser)),
		failure(client.RoleGrantPermission(ctx, EtcdUser, EtcdPrefix+"/", clientv3.GetPrefixRangeEnd(EtcdPrefix+"/"), clientv3.PermissionType(clientv3.PermReadWrite))),
		failure(client.UserGrantRole(ctx, EtcdUser, EtcdUser)),
		failure(client.AuthEnable(ctx)),
	))
}

func failure[Reply any](_ Reply, err error) error { return err }

// Restart kills the member if it is running, and starts it again.
func (m *EtcdMember) Restart() {
	m.t.Helper()
	if m.Process != nil {
		m.Kill()
	}
	root := Root(m.t)
	etcdBuild.Do(func() { etcdBuild.dir, etcdBuild.err = Build(root, "etcd", "go.etcd.io/etcd/server/v3") })
	must(m.t, etcdBuild.err)
	m.Process = Spawn(m.t, exec.Command(filepath.Join(etcdBuild.dir, "server"), m.args...))
}

var etcdBuild struct {
	sync.Once
	dir string
	err error
}
