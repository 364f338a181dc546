package pg

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/baton-cdc/baton/internal/access"
	"github.com/baton-cdc/baton/internal/job"
)

// attempts spells out how a URL would be connected to, or why it is refused.
func attempts(t *testing.T, rest string) string {
	t.Helper()
	location, err := job.ParseURL("postgres://cdc@" + rest)
	if err != nil {
		t.Fatal(err)
	}
	config, err := Server{Side: "source", URL: location}.config()
	if err != nil {
		return err.Error()
	}
	var words []string
	for _, attempt := range slices.Concat(attemptsByHost(&config.Config)...) {
		words = append(words, attempt.Host+" "+protection(attempt))
	}
	for name := range config.RuntimeParams {
		words = append(words, "sends "+name)
	}
	return strings.Join(words, ", ")
}

func protection(attempt *pgconn.FallbackConfig) string {
	switch config := attempt.TLSConfig; {
	case config == nil:
		return "plain"
	case !config.InsecureSkipVerify:
		return "verified as " + config.ServerName
	case config.VerifyConnection != nil:
		return "verified"
	}
	return "encrypted"
}

func TestHowAURLConnects(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "certs")
	if err := access.Issue(dir, nil); err != nil {
		t.Fatal(err)
	}
	authority, services := filepath.Join(dir, "ca.crt"), filepath.Join(dir, "services")
	text := fmt.Appendf(nil, "[lax]\nsslmode=prefer\n[signed]\nsslrootcert=%s\n[off]\nsslmode=disable\n[alive]\nkeepalives=1\n", authority)
	if err := os.WriteFile(services, text, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PGSERVICEFILE", services)
	t.Setenv("PGSSLMODE", "")
	for rest, want := range map[string]string{
		"localhost/shop":                                    "localhost encrypted, localhost plain",
		"/shop?host=/run/postgresql":                        "/run/postgresql plain",
		"db1/shop":                                          "db1 encrypted",
		"db1/shop?sslmode=":                                 "db1 encrypted",
		"localhost/shop?host=db1":                           "db1 encrypted",
		"127.0.0.1:1,db1:2,db2:3/shop":                      "127.0.0.1 encrypted, 127.0.0.1 plain, db1 encrypted, db2 encrypted",
		"db1/shop?sslmode=disable":                          "db1 plain",
		"db1/shop?sslmode=prefer":                           "db1 encrypted, db1 plain",
		"db1/shop?service=lax":                              "db1 encrypted, db1 plain",
		"db1/shop?service=lax&service=alive":                "db1 encrypted",
		"/shop?hostaddr=fe80::1%25eth0":                     "fe80::1%eth0 encrypted",
		"db1/shop?service=alive":                            "db1 encrypted",
		"localhost/shop?service=signed":                     "localhost verified",
		"localhost/shop?requiressl=1":                       "localhost encrypted",
		"localhost/shop?sslrootcert=CA":                     "localhost verified",
		"db1/shop?sslmode=allow&sslrootcert=CA":             "db1 verified",
		"db1/shop?sslmode=prefer&sslrootcert=CA":            "db1 verified",
		"db1/shop?sslmode=require&sslrootcert=CA":           "db1 verified",
		"db1/shop?sslrootcert=system":                       "db1 verified as db1",
		"localhost/shop?hostaddr=192.0.2.1":                 "192.0.2.1 encrypted",
		"/shop?hostaddr=192.0.2.1":                          "192.0.2.1 encrypted",
		"db1,db2/shop?hostaddr=127.0.0.1,":                  "127.0.0.1 encrypted, 127.0.0.1 plain, db2 encrypted",
		"db1/shop?hostaddr=192.0.2.1&sslmode=verify-full":   "192.0.2.1 verified as db1",
		"db1/shop?gssencmode=prefer&sslcompression=1":       "db1 encrypted",
		"db1/shop?fallback_application_name=x&gsslib=sspi":  "db1 encrypted",
		"db1/shop?load_balance_hosts=disable&work_mem=64MB": "db1 encrypted, sends work_mem",
	} {
		if got := attempts(t, strings.ReplaceAll(rest, "CA", authority)); got != want {
			t.Errorf("%s: got %q, want %q", rest, got, want)
		}
	}
	for parameters, want := range map[string]string{
		"sslmode=disable&sslrootcert=CA": "would leave unchecked",
		"service=off&sslrootcert=CA":     "would leave unchecked",
		"gssencmode=require":             "gssencmode is not supported, since Baton has no GSSAPI",
		"load_balance_hosts=random":      "the same server",
		"oauth_client_secret=x":          "remove oauth_client_secret",
		"replication=database":           "remove replication",
		"keepalives_idle=soon":           "keepalives_idle is not a number",
		"ssl_min_protocol_version=SSLv3": "ssl_min_protocol_version is not a version",
		"hostaddr=db2":                   "must be an IP address",
		"hostaddr=192.0.2.1,192.0.2.2":   "2 addresses for 1 hosts",
		"sslrootcert=CA&sslcrl=CA":       "holds no PEM revocation list",
		"sslrootcert=CA&sslcrldir=CA":    "sslcrldir has no revocation list",
	} {
		if got := attempts(t, "db1/shop?"+strings.ReplaceAll(parameters, "CA", authority)); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", parameters, got, want)
		}
	}
}

func TestAnAddressAddsNoParameters(t *testing.T) {
	for _, addresses := range []string{
		"hostaddr=192.0.2.1%26password%3Dadded%26hostaddr%3D192.0.2.1",
		"hostaddr=192.0.2.1%26password%3Dadded&hostaddr=192.0.2.1",
	} {
		location, err := job.ParseURL("postgres://cdc@/shop?" + addresses)
		if err != nil {
			t.Fatal(err)
		}
		config, err := Server{Side: "source", URL: location.WithoutBorrowedPassword()}.config()
		if err == nil && config.Password != "" {
			t.Errorf("%s connects with the password %q", addresses, config.Password)
		}
	}
}

func TestKeepalives(t *testing.T) {
	dialer, err := parameters{"keepalives_idle": "30", "keepalives_interval": "5", "keepalives_count": "3"}.dialer()
	if err != nil {
		t.Fatal(err)
	}
	if got := dialer.KeepAliveConfig; !got.Enable || got.Idle != 30*time.Second || got.Interval != 5*time.Second || got.Count != 3 {
		t.Errorf("got %+v", got)
	}
	if dialer, err = (parameters{"keepalives": "0"}).dialer(); err != nil || dialer.KeepAliveConfig.Enable || dialer.KeepAlive >= 0 {
		t.Errorf("turned off: got %+v, %v", dialer, err)
	}
}
