package fakedoris

import (
	"context"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/internal/mysqlconn"
	"github.com/baton-cdc/baton/job"
)

// Null stands for NULL in what Query returns.
const Null = "<null>"

// NewDatabase returns the URL of an empty database: on the real cluster that BATON_TEST_DORIS_URL
// names, if it is set, and otherwise on a stand-in of the test's own.
func NewDatabase(t testing.TB) string {
	t.Helper()
	cluster := os.Getenv("BATON_TEST_DORIS_URL")
	if cluster == "" {
		cluster = Start(t, Options{}).URL()
	}
	location, err := job.ParseURL(cluster)
	if err != nil {
		t.Fatalf("BATON_TEST_DORIS_URL: %v", err)
	}
	name := "baton_test_" + strings.ReplaceAll(uuid.NewString(), "-", "")
	Query(t, cluster, "CREATE DATABASE "+name)
	t.Cleanup(func() { Query(t, cluster, "DROP DATABASE "+name+" FORCE") })
	return location.Reveal().ResolveReference(&url.URL{Path: "/" + name, RawQuery: location.Reveal().RawQuery}).String()
}

// Query runs a statement at a doris:// URL, and returns its rows.
func Query(t testing.TB, location, statement string) [][]string {
	t.Helper()
	rows, err := query(context.WithoutCancel(t.Context()), location, statement)
	if err != nil {
		t.Fatalf("%.200s: %v", statement, err)
	}
	return rows
}

func query(ctx context.Context, location, statement string) (rows [][]string, err error) {
	parsed, err := job.ParseURL(location)
	if err != nil {
		return nil, err
	}
	config, err := mysqlconn.Parse(parsed, "9030", "http_port", "frontends", "compression")
	if err != nil {
		return nil, err
	}
	conn, err := config.Dial(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	err = conn.Stream(ctx, statement, func(values []change.Value) error {
		texts := make([]string, len(values))
		for i, value := range values {
			if texts[i] = string(value.Data); value.State == change.Null {
				texts[i] = Null
			}
		}
		rows = append(rows, texts)
		return nil
	})
	return rows, err
}
