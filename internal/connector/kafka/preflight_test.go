package kafka

import (
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func TestURLs(t *testing.T) {
	t.Parallel()
	for text, seeds := range map[string]string{
		"kafka://one/shop":                       "one:9092",
		"kafka://one:9093,two:9094/shop":         "one:9093 two:9094",
		"kafka://one:1,two/a.b?partitions=3":     "one:1 two:9092",
		"kafka://u:p@[::1]:1,[::2]/s?sasl=PLAIN": "[::1]:1 [::2]:9092",
	} {
		parsed, err := job.ParseURL(text)
		rig.Must(t, err)
		again, err := job.ParseURL(parsed.Reveal().String())
		rig.Must(t, err)
		if c, _ := parseURL(again); strings.Join(c.seeds, " ") != seeds {
			t.Errorf("%s has the brokers %q, want %s", text, c.seeds, seeds)
		}
	}
	for text, phrase := range map[string]string{
		"kafka://one":                     "prefix",
		"kafka://one,/shop":               "no host",
		"kafka://one:0,two:1/shop":        "port",
		"kafka://one/a%20b":               "prefix",
		"kafka://one/s?partition=3":       "no parameter partition",
		"kafka://one/s?partitions=0":      "partitions must be a number",
		"kafka://one/s?format=opensesame": "one of [json json-schemaless avro]",
		"kafka://one/s?format=avro":       "schema.registry.url",
		"kafka://one/s?format=avro&schema.registry.url=http://u:opensesame%40h": "no credentials",
		"kafka://u:opensesame@one/s":                "sasl=",
		"kafka://one/s?sasl=plain":                  "user:password",
		"kafka://one/s?ssl-cert=f":                  "go together",
		"kafka://one/s?ssl-ca=f&ssl-mode=REQUIRED":  "would not use",
		"kafka://one/s?compact=true&truncate=event": "compacted",
		"kafka://one/s?compact=true&compact=false":  "one value",
		"kafka://one/s?transaction.timeout=5":       "from 1s",
	} {
		if _, err := job.ParseURL(text); err == nil || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "opensesame") {
			t.Errorf("%s gave %v, want an error with %q and no secret", text, err, phrase)
		}
	}
}

// inspect returns the problems that preflight finds.
func (f *fixture) inspect(tables ...change.Table) error {
	found, err := f.sink.Inspect(f.Context(), f.id, append(tables, f.table))
	return errors.Join(err, found.Findings.Err())
}

func (f *fixture) wantProblem(err error, phrases ...string) {
	f.Helper()
	if err == nil {
		f.Fatalf("preflight found no problem, want %q", phrases)
	}
	f.must(rig.Mentions(err.Error(), phrases...))
}

func named(name string) change.Table {
	table := orders
	table.Name.Name = name
	return table
}

func TestPreflightJudgesTopics(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	f.must(f.inspect())
	if topics, err := f.topics.Admin.ListTopics(f.Context()); err != nil || len(topics) > 0 {
		t.Fatalf("preflight has made the topics %v (%v)", topics.Names(), err)
	}
	f.wantProblem(f.inspect(named("a b"), named("a$b")), "public.a b", "public.a$b", "both be written", "rename")
	f.wantProblem(f.inspect(named("a.b"), named("a_b")), "collide")
	f.wantProblem(f.inspect(named(strings.Repeat("n", 240))), "249")

	f.table = named("a b")
	f.start()
	f.table = named("a$b")
	f.wantProblem(f.inspect(), "public.a b", "both be written")

	f.table = keyless()
	f.must(f.cluster.CreateTopic(f.topic(), 1, map[string]string{cleanupPolicy: "compact"}))
	f.wantProblem(f.inspect(), "compacted", "no key")

	f = newFixture(t, "replication=5")
	f.wantProblem(f.inspect(), "INVALID_REPLICATION_FACTOR", "replication")
	f = newFixture(t, "")
	f.must(f.cluster.CreateTopic(f.sink.ledgerTopic(), 1, nil))
	f.wantProblem(f.inspect(), f.sink.ledgerTopic(), "cleanup.policy")
}

func TestPreflightJudgesBrokers(t *testing.T) {
	t.Parallel()
	f, closed := newFixture(t, ""), servers.FreeAddr(t)
	f.cluster.ControlKey(kmsg.Metadata.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		f.cluster.KeepControl()
		host, port, _ := net.SplitHostPort(closed)
		number, _ := strconv.Atoi(port)
		response := request.ResponseKind().(*kmsg.MetadataResponse)
		response.Brokers = []kmsg.MetadataResponseBroker{{NodeID: 7, Host: host, Port: int32(number)}}
		return response, nil, true
	})
	f.wantProblem(f.inspect(), "broker 7", closed, "advertised.listeners")

	f.sink = sinkAt(t, "kafka://"+closed+"/shop")
	f.wantProblem(f.inspect(), "no broker answers at "+closed)

	f = newFixture(t, "")
	f.sink = sinkAt(t, "kafka://"+closed+","+f.topics.Addr()+"/shop")
	f.must(f.inspect())
}

// It is not parallel, since it shortens a wait.
func TestPreflightJudgesTransactions(t *testing.T) {
	f := newFixture(t, "", kfake.MaxVersions(kversion.V2_8_0()))
	f.wantProblem(f.inspect(), "cannot do transactions", "3.0")
	f = newFixture(t, "transaction.timeout=1h")
	f.wantProblem(f.inspect(), "transaction.max.timeout.ms")

	defer func(usual time.Duration) { coordinatorPatience = usual }(coordinatorPatience)
	coordinatorPatience = 200 * time.Millisecond
	f = newFixture(t, "")
	f.cluster.ControlKey(kmsg.FindCoordinator.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		f.cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.FindCoordinatorResponse)
		for _, key := range request.(*kmsg.FindCoordinatorRequest).CoordinatorKeys {
			response.Coordinators = append(response.Coordinators, kmsg.FindCoordinatorResponseCoordinator{Key: key, ErrorCode: kerr.CoordinatorNotAvailable.Code})
		}
		return response, nil, true
	})
	f.wantProblem(f.inspect(), "cannot do transactions", "transaction.state.log.replication.factor")
}

func TestDocumentedACLsAreNeededAndEnough(t *testing.T) {
	t.Parallel()
	allow := func(resource kmsg.ACLResourceType, prefix string, operations ...kmsg.ACLOperation) (acls []kfake.ACL) {
		for _, operation := range operations {
			acls = append(acls, kfake.ACL{Resource: resource, Name: prefix, Pattern: kmsg.ACLResourcePatternTypePrefixed, Operation: operation, Allow: true})
		}
		return acls
	}
	onTopics := []kmsg.ACLOperation{kmsg.ACLOperationCreate, kmsg.ACLOperationWrite, kmsg.ACLOperationRead, kmsg.ACLOperationDescribeConfigs}
	all := slices.Concat(allow(kmsg.ACLResourceTypeTopic, "shop", onTopics...), allow(kmsg.ACLResourceTypeTopic, "_baton.shop", onTopics...),
		allow(kmsg.ACLResourceTypeTransactionalId, "_baton.shop", kmsg.ACLOperationWrite))
	open := func(acls []kfake.ACL) *fixture {
		f := newFixture(t, "", kfake.EnableSASL(), kfake.EnableACLs(), kfake.User("PLAIN", "cdc", "opensesame", acls...))
		f.sink = sinkAt(t, "kafka://cdc:opensesame@"+f.topics.Addr()+"/shop?sasl=plain")
		return f
	}
	for i, lacking := range all {
		f := open(slices.Delete(slices.Clone(all), i, i+1))
		f.wantProblem(f.inspect(), lacking.Name, "allow the user")
	}
	f := open(all)
	f.must(f.inspect())
	f.must(f.commit(f.start(), insert("1", "gone"), truncate, insert("2", "kept")))
	f.wantRows("2 kept")
	f.must(f.sink.Drop(f.Context(), f.id.Job))
}

func TestSASL(t *testing.T) {
	t.Parallel()
	for _, mechanism := range []string{saslPlain, saslSCRAM256, saslSCRAM512} {
		f := newFixture(t, "", kfake.NumBrokers(1), kfake.EnableSASL(), kfake.Superuser(strings.ToUpper(mechanism), "cdc", rig.Password))
		f.wantProblem(f.inspect(), "sasl")
		location := func(password string) string {
			return "kafka://" + url.UserPassword("cdc", password).String() + "@" + f.topics.Addr() + "/shop?sasl=" + mechanism
		}
		f.sink = sinkAt(t, location("wrong"))
		f.wantProblem(f.inspect(), "sasl")
		f.sink = sinkAt(t, location(rig.Password))
		f.must(f.commit(f.start(), insert("1", "a")))
		f.wantRows("1 a")
	}
}

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	certificate := func() (cert, key string) {
		cert = servers.NewCertificate(t, "kafka")
		return cert, filepath.Join(filepath.Dir(cert), "key.pem")
	}
	brokerCert, brokerKey := certificate()
	clientCert, clientKey := certificate()
	pair, err := tls.LoadX509KeyPair(brokerCert, brokerKey)
	rig.Must(t, err)
	clients, err := readAuthority("", clientCert)
	rig.Must(t, err)
	f := newFixture(t, "", kfake.NumBrokers(1), kfake.TLS(&tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert}))
	identity := "&ssl-cert=" + clientCert + "&ssl-key=" + clientKey
	at := func(parameters string) *Sink { return sinkAt(t, "kafka://"+f.topics.Addr()+"/shop?"+parameters) }
	for parameters, phrase := range map[string]string{
		"":                                "ssl-mode",
		"ssl-ca=" + brokerCert:            "no broker answers",
		"ssl-ca=" + clientCert + identity: "not trusted",
		"ssl-mode=VERIFY_CA" + identity:   "not trusted",
		"ssl-ca=" + brokerKey + identity:  "no certificate",
	} {
		f.sink = at(parameters)
		f.wantProblem(f.inspect(), phrase)
	}
	f.sink = at("ssl-ca=" + brokerCert + identity)
	f.must(f.commit(f.start(), insert("1", "a")))
	f.wantRows("1 a")
}
