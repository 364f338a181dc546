package doris

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/test/fakedoris"
	"github.com/baton-cdc/baton/test/servers"
)

func (f *fixture) inspect() error {
	f.t.Helper()
	inspection, err := New(f.spec, nil).Inspect(f.ctx, f.id, f.tables)
	f.must(err)
	return inspection.Findings.Err()
}

func userTable(columns, key, properties string) string {
	return fmt.Sprintf("CREATE TABLE a (%s) %s DISTRIBUTED BY HASH(id) BUCKETS 1 PROPERTIES ('replication_num' = '1'%s)", columns, key, properties)
}

func TestUserTableThatCannotBeKeptIsRefused(t *testing.T) {
	for statement, phrase := range map[string]string{
		userTable("id INT, v STRING", "DUPLICATE KEY(id)", ""):                                    "no UNIQUE KEY",
		userTable("id INT, v VARCHAR(9)", "UNIQUE KEY(id, v)", ""):                                "other columns than the key",
		userTable("id INT, v STRING", "UNIQUE KEY(id)", ", 'function_column.sequence_col' = 'v'"): "sequence column",
		userTable("id INT, w STRING", "UNIQUE KEY(id)", ""):                                       "ADD COLUMN `v` STRING",
		userTable("id INT, v JSON", "UNIQUE KEY(id)", ""):                                         "is json, which would alter values",
		userTable("id INT, v STRING, w INT NOT NULL", "UNIQUE KEY(id)", ""):                       "sink table a needs a value for w",
	} {
		f := newFixture(t, fakedoris.Options{}, pairs("a")...)
		f.sql(statement)
		wantMention(t, f.inspect(), phrase)
	}
}

func TestUserTableMayDiffer(t *testing.T) {
	f := newFixture(t, fakedoris.Options{}, pairs("a")...)
	f.sql(userTable("ID BIGINT NOT NULL, w INT NOT NULL DEFAULT '7', x DATE, V VARCHAR(9) NOT NULL", "UNIQUE KEY(ID)", ", '"+mergeOnWrite+"' = 'false'"))
	f.must(f.commit(f.start(), 2, change.Delta{Upserts: rows("1|a", "2|b")}, change.Delta{Deletes: rows("1")}))
	f.want("2|b")
}

func TestSourceThatCannotBeKeptIsRefused(t *testing.T) {
	tables := pairs("keyless", "cased", ownersTable)
	tables[0].Key, tables[1].Columns[1].Name = nil, "ID"
	f := newFixture(t, fakedoris.Options{}, tables...)
	wantMention(t, f.inspect(), "shop.keyless has no usable key", "columns id and ID", "Baton's own")
}

func TestServerWithoutTwoPhaseCommitIsRefused(t *testing.T) {
	wantMention(t, newFixture(t, fakedoris.Options{DisableTwoPhase: true}, pairs("a")...).inspect(), "(2PC) for stream load was disabled")

	f := newFixture(t, fakedoris.Options{CloudMode: true}, pairs("a")...)
	f.spec.TableProperties = nil
	wantMention(t, f.inspect(), "cloud mode", mergeOnWrite+": false")
	f.spec.TableProperties = mergeOnRead()
	f.must(f.commit(f.start(), 2, change.Delta{Upserts: rows("1|a")}))
	f.want("1|a")
}

func TestReplicasFollowASmallCluster(t *testing.T) {
	for backends, want := range map[int]string{1: `"replication_num" = "1"`, 2: `"replication_num" = "2"`, 3: ""} {
		f := newFixture(t, fakedoris.Options{Backends: backends}, pairs("a")...)
		f.start()
		if made := f.sql("SHOW CREATE TABLE a")[0][1]; !strings.Contains(made, want) || want == "" && strings.Contains(made, "replication") {
			t.Errorf("with %d back ends: %s", backends, made)
		}
	}
}

func TestRefusedDefinitionStopsTheJob(t *testing.T) {
	for name, value := range map[string]string{"replication_num": "3", "no_such": `it's \`, sequencePrefix + "col": "v"} {
		f := newFixture(t, fakedoris.Options{}, pairs("a")...)
		f.spec.TableProperties = map[string]string{name: value}
		w, _, err := f.tryClaim(task.Stream)
		f.must(err)
		if err := w.Create(f.ctx, f.tables); !fault.NeedsPerson(err) || !strings.Contains(err.Error(), name) {
			t.Errorf("with %s: got %v", name, err)
		}
	}
}

func TestAnyFrontEndServes(t *testing.T) {
	f := newFixture(t, fakedoris.Options{}, pairs("a")...)
	down := servers.NewLink(t, f.SQLAddr())
	down.Cut()
	_, downPort, _ := net.SplitHostPort(down.Addr)
	location := strings.NewReplacer(f.SQLAddr(), down.Addr, "http_port=", "compression=gzip&frontends="+f.SQLAddr()+"&http_port="+downPort+",").Replace(f.URL())
	f.spec.To = newDatabase(t, location).location
	f.must(f.commit(f.start(), 2, change.Delta{Upserts: rows("1|a")}))
	f.want("1|a")
}

// secureFixture is a job whose URL demands TLS of a front end that has it.
func secureFixture(t *testing.T, backendTLS bool) *fixture {
	issuer := httptest.NewTLSServer(http.NotFoundHandler())
	defer issuer.Close()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	f := newFixture(t, fakedoris.Options{TLS: &tls.Config{Certificates: issuer.TLS.Certificates}, BackendTLS: backendTLS}, pairs("a")...)
	f.must(os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}), 0o600))
	f.spec.To = newDatabase(t, f.URL()+"&ssl-mode=VERIFY_IDENTITY&ssl-ca="+authority).location
	return f
}

// works requires that preflight passes and that a row arrives.
func (f *fixture) works() {
	f.t.Helper()
	f.must(f.inspect())
	f.must(f.commit(f.start(), 2, change.Delta{Upserts: rows("1|a")}))
	f.claim(task.Stream)
	f.want("1|a")
}

func TestTLSCoversBothPorts(t *testing.T) { secureFixture(t, true).works() }

func TestPlainLoadsAreAChoice(t *testing.T) {
	f := secureFixture(t, false)
	wantMention(t, f.inspect(), "does not speak TLS", "plain_loads=true")
	if f.Loads() > 0 {
		t.Error("rows went out without TLS")
	}
	_, securePort, _ := net.SplitHostPort(f.HTTPAddr())
	_, plainPort, _ := net.SplitHostPort(f.PlainAddr())
	plain := strings.Replace(f.spec.To.Reveal().String(), "http_port="+securePort, "plain_loads=true&http_port="+plainPort, 1)
	f.spec.To = newDatabase(t, plain).location
	f.works()

	f = newFixture(t, fakedoris.Options{}, pairs("a")...)
	f.spec.To = newDatabase(t, f.URL()+"&ssl-mode=REQUIRED&plain_loads=true").location
	_, err := f.sink.Inspect(f.ctx, f.id, f.tables)
	wantMention(t, err, "does not offer TLS")
}

func TestBackEndInAPrivateNetwork(t *testing.T) {
	f := newFixture(t, fakedoris.Options{PrivateBackend: true}, pairs("a")...)
	_, err := f.sink.Inspect(f.ctx, f.id, f.tables)
	wantMention(t, err, "backends=", "redirect_policy=public")
	if fault.NeedsPerson(err) {
		t.Errorf("a back end that may only be down stops the job: %v", err)
	}
	for _, parameter := range []string{"redirect_policy=public", "backends=DOWN,UP"} {
		f := newFixture(t, fakedoris.Options{PrivateBackend: true}, pairs("a")...)
		down := servers.NewLink(t, f.BackendAddr())
		down.Cut()
		parameter = strings.NewReplacer("DOWN", down.Addr, "UP", f.BackendAddr()).Replace(parameter)
		f.spec.To = newDatabase(t, f.URL()+"&"+parameter).location
		f.works()
	}
}

func TestMissingPrivilegeIsFound(t *testing.T) {
	for lacks, fix := range map[fakedoris.Privilege]string{
		fakedoris.LoadPrivilege:     "LOAD_PRIV",
		fakedoris.ComputeGroupUsage: "USAGE_PRIV ON COMPUTE GROUP",
		fakedoris.VaultUsage:        "USAGE_PRIV ON STORAGE VAULT",
	} {
		wantMention(t, newFixture(t, fakedoris.Options{CloudMode: true, Lacks: lacks}, pairs("a")...).inspect(), fix)
	}
	f := newFixture(t, fakedoris.Options{CloudMode: true}, pairs("a")...)
	f.spec.TableProperties["storage_vault_name"] = "archive"
	wantMention(t, f.inspect(), "storage vault archive")
	f.spec.TableProperties["storage_vault_name"] = fakedoris.Vault
	if f.must(f.inspect()); f.Loads() > 0 {
		t.Error("preflight began a load")
	}
}

func TestReservedColumnNameIsRefused(t *testing.T) {
	for _, name := range []string{"mv_total", "mva_total", "__DORIS_DELETE_SIGN__"} {
		f := newFixture(t, fakedoris.Options{}, pairs("a")...)
		f.tables[0].Columns[1].Name = name
		wantMention(t, f.inspect(), "column "+name, "exclude_columns")

		// The same goes for a table that the job has, and that is to be copied again.
		f.tables = pairs("a")
		f.start()
		f.tables[0].Columns[1].Name = name
		wantMention(t, f.inspect(), "column "+name, "exclude_columns")
	}
}

// Nothing is dialled here.
func TestLoadsOffLoopbackNeedTLSUnlessTheURLSaysOtherwise(t *testing.T) {
	for text, want := range map[string]string{
		"fe1/db":                                    "TLS at fe1:8050",
		"localhost/db?frontends=fe2":                "TLS at localhost:8050",
		"localhost/db?backends=be1":                 "TLS at localhost:8050",
		"localhost/db?ssl-mode=REQUIRED":            "TLS at localhost:8050",
		"localhost/db":                              "plain on loopback at localhost:8030",
		"localhost/db?plain_loads=true":             "plain at localhost:8030",
		"fe1/db?plain_loads=true":                   "plain at fe1:8030",
		"fe1/db?ssl-mode=DISABLED":                  "plain at fe1:8030",
		"fe1/db?ssl-mode=PREFERRED&http_port=18030": "plain at fe1:18030",
	} {
		location := newDatabase(t, "doris://u:p@"+text).location
		frontends, err := parseFrontends(location)
		if err != nil {
			t.Fatal(err)
		}
		config, err := parseLoads(location, frontends)
		if err != nil {
			t.Fatal(err)
		}
		got := "plain"
		if config.PlainTo == nil && config.TLS != nil {
			got = "TLS"
		} else if config.PlainTo("127.0.0.1") && !config.PlainTo("be1") {
			got = "plain on loopback"
		}
		if got += " at " + config.Frontends[0]; got != want {
			t.Errorf("%s loads with %s, want %s", text, got, want)
		}
	}
}

func TestURL(t *testing.T) {
	c, err := newCluster(newDatabase(t, "doris://u:p@fe1/db?frontends=fe2,fe3:9031,[::1]").location)
	if err != nil {
		t.Fatal(err)
	}
	var addresses []string
	for _, frontend := range c.frontends {
		addresses = append(addresses, frontend.Address)
	}
	if got := strings.Join(addresses, " "); got != "fe1:9030 fe2:9030 fe3:9031 [::1]:9030" {
		t.Errorf("the front ends are %s", got)
	}
	for parameters, phrase := range map[string]string{
		"http_port=1,2": "1 front ends but 2 HTTP ports", "http_port=web": "cannot be read", "frontends=:1": "cannot be read",
		"compression=zstd": "use gzip or none", "httpport=1": "unknown parameter",
		"backends=be1:web": "cannot be read", "redirect_policy=nearest": "public-private", "plain_loads=perhaps": "true or false",
	} {
		_, err := newCluster(newDatabase(t, "doris://u:p@fe/db?"+parameters).location)
		wantMention(t, err, phrase)
	}
}
