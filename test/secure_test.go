package test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// token has the word in it that the rig looks for in all output.
const token = "opensesame-for-the-cluster"

// certs is a folder that `baton certs` made.
type certs string

func makeCerts(t *testing.T) certs {
	dir := filepath.Join(t.TempDir(), "certs")
	if result := rig.Baton(t, nil, "certs", dir, "coordinator.example"); result.Code != 0 {
		t.Fatal(result)
	}
	return certs(dir)
}

func (c certs) path(name string) string { return filepath.Join(string(c), name) }

func (c certs) flags(holder string) []string {
	return []string{"--tls-ca", c.path("ca.crt"), "--tls-cert", c.path(holder + ".crt"), "--tls-key", c.path(holder + ".key")}
}

func (c certs) trust(t *testing.T) *tls.Config {
	pem, err := os.ReadFile(c.path("ca.crt"))
	rig.Must(t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(pem)
	return config
}

func (c certs) dial(t *testing.T, addr string) *grpc.ClientConn {
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(credentials.NewTLS(c.trust(t))))
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// get requires a status, and returns the page.
func (c certs) get(t *testing.T, addr, path, password string, want int) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+addr+path, nil)
	rig.Must(t, err)
	if password != "" {
		request.SetBasicAuth("", password)
	}
	reply, err := (&http.Transport{TLSClientConfig: c.trust(t), DisableKeepAlives: true}).RoundTrip(request)
	rig.Must(t, err)
	defer reply.Body.Close()
	page, err := io.ReadAll(reply.Body)
	if err != nil || reply.StatusCode != want {
		t.Errorf("%s: want status %d, got %s %s, %v", path, want, reply.Status, page, err)
	}
	return string(page)
}

func TestClusterWithATokenShowsNoCredential(t *testing.T) {
	t.Parallel()
	files := makeCerts(t)
	api, web, readerAPI, readerWeb := servers.FreeAddr(t), servers.FreeAddr(t), servers.FreeAddr(t), servers.FreeAddr(t)
	env := []string{"BATON_TOKEN=" + token, "BATON_ADDR=" + api, "BATON_TLS_CA=" + files.path("ca.crt")}
	coordinator := rig.Launch(t, "coordinator", "cdc-coordinator", env,
		append(files.flags("node"), "--listen", api, "--web", web, "--data-dir", servers.TempDir(t), "--lease", "15s")...)
	rig.Launch(t, "reader", "cdc-reader", env, append(files.flags("node"), "--name", "a", "--listen", readerAPI, "--web", readerWeb, "--coordinator", api)...)
	rig.Must(t, coordinator.AwaitListening(api))
	baton := func(code int, args ...string) string {
		t.Helper()
		result := rig.Baton(t, env, args...)
		if result.Code != code {
			t.Fatalf("baton %s: %v", args[0], result)
		}
		return result.String()
	}

	job := rig.NewJob(t, withParameters{rig.Source(t, "postgresql"), "sslpassword=opensesame"}, rig.Sink(t, "doris"))
	job.Source.Exec(t, oneRow)
	baton(0, "apply", job.File())
	baton(0, "wait", job.Name)
	rig.Expect(t, job.Sink, "SELECT id, v FROM t", "1 | 0")

	for addr, paths := range map[string][]string{web: {"/", "/metrics", "/api/overview"}, readerWeb: {"/metrics"}} {
		for _, path := range paths {
			files.get(t, addr, path, "", http.StatusUnauthorized)
		}
		files.get(t, addr, "/healthz", "", http.StatusOK)
		files.get(t, addr, "/readyz", "", http.StatusOK)
	}
	operator := batonv1.NewCoordinatorServiceClient(files.dial(t, api))
	_, atCoordinator := operator.ListJobs(t.Context(), &batonv1.ListJobsRequest{})
	_, atReader := batonv1.NewReaderServiceClient(files.dial(t, readerAPI)).Release(t.Context(), &batonv1.ReleaseRequest{})
	if status.Code(atCoordinator) != codes.Unauthenticated || status.Code(atReader) != codes.Unauthenticated {
		t.Errorf("calls without the token: %v; %v", atCoordinator, atReader)
	}
	rig.Must(t, rig.Mentions(baton(1, "status", "--token-file", files.path("token")), "--token-file"))
	rig.Must(t, rig.Mentions(baton(1, "status", "--tls-ca", makeCerts(t).path("ca.crt")), "unknown authority", "--tls-ca"))
	rig.Must(t, rig.Mentions(rig.Baton(t, env[:2], "status").String(), "--tls-ca"))

	// Passwords that are refused make for errors, which is where they would most likely show.
	file := job.File()
	text, err := os.ReadFile(file)
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(file, []byte(strings.ReplaceAll(string(text), ":opensesame", ":wrong-opensesame")), 0o600))
	rig.Must(t, rig.Mentions(baton(1, "check", file), "password authentication failed", "access denied"))
	baton(0, "apply", file)
	baton(1, "wait", job.Name)

	ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+token)
	current, err := operator.GetJob(ctx, &batonv1.GetJobRequest{Job: job.Name})
	rig.Must(t, err)
	tasks, err := operator.ListTasks(ctx, &batonv1.ListTasksRequest{Job: job.Name})
	rig.Must(t, err)
	shown := fmt.Sprint(current, tasks)
	for _, path := range []string{"/metrics", "/api/overview", "/api/jobs/" + job.Name, "/api/jobs/" + job.Name + "/owners"} {
		shown += files.get(t, web, path, token, http.StatusOK)
	}
	if shown += files.get(t, readerWeb, "/metrics", token, http.StatusOK); strings.Contains(shown, "opensesame") || current.GetJob().GetError() == "" {
		t.Errorf("want an error without a credential, got %s", shown)
	}
}

func TestMistypedURLsShowNoCredential(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow)
	job.Grant()
	file := filepath.Join(t.TempDir(), "job.yaml")
	for _, parameters := range []string{"sslmode=sometimes", "connect_timeout=x", "sslrootcert=absent", "sslkey=absent", "pasword=opensesame"} {
		parameters += "&sslpassword=opensesame&password=opensesame`opensesame"
		rig.Must(t, os.WriteFile(file, fmt.Appendf(nil, "name: shop\nfrom: %s?%s\nto: mysql://cdc:opensesame@%s/shop?%[2]s\n",
			job.Source.JobURL(job.SourceAddr), parameters, job.SinkAddr), 0o600))
		rig.Must(t, rig.Mentions(rig.Baton(t, nil, "check", file).String(), "source", "unknown parameter")) // Baton looks for the password
	}
}

func TestRunWithMutualTLS(t *testing.T) {
	t.Parallel()
	files, web := makeCerts(t), servers.FreeAddr(t)
	job := postgresJob(t, oneRow)
	run := job.Run(rig.Options{}, append(files.flags("node"), "--tls-client-ca", files.path("ca.crt"), "--web", web)...)
	rig.Eventually(t, func() error { return rig.Mentions(run.Output(), "https://"+web) })
	if result := job.Try(append(files.flags("client"), "wait", job.Name)...); result.Code != 0 {
		t.Fatal(result)
	}
	rig.Expect(t, job.Sink, "SELECT * FROM t", "1 | 0")
	rig.Must(t, rig.Mentions(job.Try("status", "--tls-ca", files.path("ca.crt")).String(), "--tls-cert"))
	files.get(t, web, "/api/overview", "", http.StatusUnauthorized)
	run.Terminate()
}
