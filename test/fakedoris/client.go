package fakedoris

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/test/servers"
)

// NewDatabase returns the URL of an empty database: on the real cluster that BATON_TEST_DORIS_URL
// names, if it is set, and otherwise on a stand-in of the test's own.
func NewDatabase(t servers.T) string {
	t.Helper()
	cluster := os.Getenv("BATON_TEST_DORIS_URL")
	if cluster == "" {
		cluster = Start(t, Options{}).URL()
	}
	location, err := url.Parse(cluster)
	if err != nil {
		t.Fatalf("BATON_TEST_DORIS_URL is not a URL")
	}
	name := "baton_test_" + strings.ReplaceAll(uuid.NewString(), "-", "")
	Query(t, cluster, "CREATE DATABASE "+name)
	t.Cleanup(func() { Query(t, cluster, "DROP DATABASE "+name+" FORCE") })
	location.Path = "/" + name
	return location.String()
}

// Dial opens a SQL session at a doris:// URL.
func Dial(ctx context.Context, location string) (servers.Conn, error) {
	u, err := url.Parse(location)
	if err != nil {
		return nil, err
	}
	u.Host = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "9030"))
	return servers.DialMySQL(ctx, u)
}

// Query runs a statement at a doris:// URL, and returns its rows. It works in a cleanup too.
func Query(t servers.T, location, statement string) servers.Rows {
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	conn, err := Dial(ctx, location)
	if err != nil {
		t.Fatalf("connect to Doris: %v", err)
	}
	defer conn.Close()
	rows, err := conn.Query(ctx, statement)
	if err != nil {
		t.Fatalf("%v\nin: %.2000s", err, statement)
	}
	return rows
}
