package clickhouse

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
)

func clientOf(t *testing.T, location string) *client {
	t.Helper()
	url, err := job.ParseURL(location)
	if err != nil {
		t.Fatal(err)
	}
	c, err := newClient(url, "test")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.close)
	return c
}

func locationOf(server *httptest.Server) string {
	return "clickhouse://cdc:open%40sesame@" + server.Listener.Addr().String() + "/db"
}

func TestOnlyLoopbackIsPlainByDefault(t *testing.T) {
	for location, want := range map[string]string{
		"clickhouse://localhost/db":                     "http://localhost:8123/",
		"clickhouse://warehouse/db":                     "https://warehouse:8443/",
		"clickhouse://warehouse:8123/db":                "https://warehouse:8123/",
		"clickhouse://warehouse/db?ssl-mode=DISABLED":   "http://warehouse:8123/",
		"clickhouse://127.0.0.1:1/db?ssl-mode=required": "https://127.0.0.1:1/",
	} {
		if got := clientOf(t, location).endpoint.String(); got != want {
			t.Errorf("%s leads to %s, want %s", location, got, want)
		}
	}
	for _, parameter := range []string{"ssl-mode=preferred", "sslmode=require"} {
		if _, err := job.ParseURL("clickhouse://warehouse/db?" + parameter); err == nil {
			t.Errorf("%s is accepted", parameter)
		}
	}
}

func TestTLS(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "cdc" || password != "open@sesame" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	plain, secure := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	defer plain.Close()
	defer secure.Close()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	for location, stop := range map[string]string{
		locationOf(secure) + "?ssl-mode=VERIFY_IDENTITY&ssl-ca=" + authority: "",
		locationOf(secure) + "?ssl-mode=VERIFY_IDENTITY":                     "certificate",
		locationOf(plain) + "?ssl-mode=REQUIRED":                             "does not speak TLS",
		strings.Replace(locationOf(plain), "cdc", "other", 1):                "user and password",
	} {
		err := clientOf(t, location).exec(t.Context(), "SELECT 1")
		if stop == "" && err != nil || stop != "" && (!fault.NeedsPerson(err) || !strings.Contains(err.Error(), stop) || strings.Contains(err.Error(), "sesame")) {
			t.Errorf("%s gives %v, want %q", location, err, stop)
		}
	}
}

func TestErrorInTheMiddleOfAResultIsNoRow(t *testing.T) {
	for _, cutOff := range []string{"\x01\x00\x032Code: 241. DB::Exception", "\x01\x00\x012Code: 241", "\x01\x00\x032", "\x01Code: 241"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "\x01\x00\x011"+cutOff)
		}))
		table := change.Table{Columns: []change.Column{{Name: "id", Native: change.Native{Type: "Int32"}}}}
		var rows []string
		err := clientOf(t, locationOf(server)).selectRows(t.Context(), readBack(&table), "", nil, func(row change.Row) error {
			rows = append(rows, string(row.At(0).Data))
			return nil
		})
		if err == nil || len(rows) != 1 || rows[0] != "1" {
			t.Errorf("%q gives the rows %q and %v", cutOff, rows, err)
		}
		server.Close()
	}
}
