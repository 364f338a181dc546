package servers

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Java says how a Java program is run.
type Java []string

// A test wants the JVM to start quickly, and a benchmark wants it at its best.
var (
	QuickJava = Java{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1g", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"}
	TunedJava = Java{"-XX:+UseG1GC", "-Xms2g", "-Xmx2g", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"}
)

// Command runs a class, or a source file, with the jars of some tools.
func (j Java) Command(t T, tools []string, args ...string) *exec.Cmd {
	t.Helper()
	var jars []string
	for _, tool := range tools {
		jars = append(jars, filepath.Join(Tool(t, tool), "*"))
	}
	options := append([]string{"-Duser.timezone=UTC", "-Dfile.encoding=UTF-8", "-cp", strings.Join(jars, ":")}, j...)
	return exec.Command("java", append(options, args...)...)
}

// Kafka is a real broker, which is also its own KRaft controller.
type Kafka struct {
	Addr string // the same after a restart

	java       Java
	properties string
	process    *Process
}

// NewKafka starts a broker that lives until t ends.
func NewKafka(t T, java Java) *Kafka {
	t.Helper()
	return NewKafkaBehind(t, java, func(addr string) string { return addr })
}

// NewKafkaBehind starts a broker that sends its clients to the address that via gives for its own, such as a Link's.
func NewKafkaBehind(t T, java Java, via func(addr string) string) *Kafka {
	t.Helper()
	dir, controller := TempDir(t), FreeAddr(t)
	k := &Kafka{Addr: FreeAddr(t), java: java}
	k.properties = writeProperties(t, dir, map[string]string{
		"process.roles": "broker,controller", "node.id": "1", "log.dirs": filepath.Join(dir, "data"),
		"listeners":                 "PLAINTEXT://" + k.Addr + ",CONTROLLER://" + controller,
		"advertised.listeners":      "PLAINTEXT://" + via(k.Addr),
		"controller.listener.names": "CONTROLLER", "controller.quorum.voters": "1@" + controller,
		"offsets.topic.replication.factor": "1", "offsets.topic.num.partitions": "1",
		"transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1", "transaction.state.log.num.partitions": "1",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "500",
		"group.initial.rebalance.delay.ms":                            "0",
		"broker.session.timeout.ms":                                   "3000", "broker.heartbeat.interval.ms": "500",
	})
	format := Spawn(t, QuickJava.Command(t, []string{"kafka"}, "kafka.tools.StorageTool", "format", "--cluster-id", "baton-throwaway-kafkaA", "--config", k.properties))
	if !format.State().Success() {
		t.Fatalf("format Kafka's storage: %v\n%s", format.State(), format.Output())
	}
	k.start(t)
	t.Cleanup(func() { k.process.Kill() })
	return k
}

func writeProperties(t T, dir string, properties map[string]string) string {
	t.Helper()
	var text bytes.Buffer
	for name, value := range properties {
		fmt.Fprintf(&text, "%s=%s\n", name, value)
	}
	return write(t, dir, "server.properties", text.Bytes())
}

func (k *Kafka) start(t T) {
	t.Helper()
	var err error
	k.process, err = spawn(k.java.Command(t, []string{"kafka"}, "kafka.Kafka", k.properties), k.properties+".log", syscall.SIGKILL)
	must(t, err)
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Addr), kgo.RequestRetries(0))
	must(t, err)
	defer client.Close()
	must(t, k.process.awaitReady(func(ctx context.Context) error {
		metadata, err := kadm.NewClient(client).BrokerMetadata(ctx)
		if err == nil && len(metadata.Brokers) == 0 {
			return fmt.Errorf("the broker at %s has yet to register", k.Addr)
		}
		return err
	}))
}

// Pid returns the broker's process id.
func (k *Kafka) Pid() int { return k.process.Pid() }

// Signal sends a signal to the broker.
func (k *Kafka) Signal(signal syscall.Signal) { k.process.Signal(signal) }

// CrashAndRestart kills the broker, and returns when it answers again.
func (k *Kafka) CrashAndRestart(t T) {
	t.Helper()
	k.process.Kill()
	k.start(t)
}

// Connect is a Kafka Connect worker with exactly-once sources, Debezium's connectors and its JDBC sink.
type Connect struct {
	*Process
	url string
}

// NewConnect starts a worker that lives until t ends.
func NewConnect(t T, broker *Kafka, java Java, settings map[string]string) *Connect {
	t.Helper()
	c := &Connect{url: "http://" + FreeAddr(t)}
	properties := map[string]string{
		"bootstrap.servers": broker.Addr, "listeners": c.url, "group.id": "connect", "exactly.once.source.support": "enabled",
		"key.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter": "org.apache.kafka.connect.json.JsonConverter",
		"plugin.path":                      filepath.Dir(Tool(t, "debezium")) + "," + filepath.Dir(Tool(t, "debezium-jdbc")),
		"plugin.discovery":                 "service_load",
		"scheduled.rebalance.max.delay.ms": "0",
		"offset.storage.partitions":        "1", "status.storage.partitions": "1",
	}
	for _, store := range []string{"config", "offset", "status"} {
		properties[store+".storage.topic"], properties[store+".storage.replication.factor"] = "connect-"+store, "1"
	}
	maps.Copy(properties, settings)
	c.Process = Spawn(t, java.Command(t, []string{"kafka"}, "org.apache.kafka.connect.cli.ConnectDistributed", writeProperties(t, TempDir(t), properties)))
	must(t, c.awaitReady(func(ctx context.Context) error {
		_, err := c.call(ctx, http.MethodGet, "/health", nil)
		return err
	}))
	return c
}

func (c *Connect) call(ctx context.Context, method, path string, body map[string]string) ([]byte, error) {
	var encoded []byte
	if body != nil {
		encoded, _ = json.Marshal(body) // a map of strings always encodes
	}
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return answer, err
}

// Do makes a call to the worker's REST API, such as PUT /connectors/NAME/config, and returns the answer.
func (c *Connect) Do(t T, method, path string, body map[string]string) string {
	t.Helper()
	answer, err := c.call(context.WithoutCancel(t.Context()), method, path, body) // a cleanup may make it
	must(t, err)
	return string(answer)
}

// RequireHealthy fails if a connector or one of its tasks has failed.
func (c *Connect) RequireHealthy(t T) {
	t.Helper()
	if statuses := c.Do(t, http.MethodGet, "/connectors?expand=status", nil); strings.Contains(statuses, `"FAILED"`) {
		t.Fatalf("a connector has failed: %s", strings.NewReplacer(`\n`, "\n", `\t`, "\t").Replace(statuses))
	}
}

// DebeziumFor returns the configuration of a Debezium connector that reads the database into topics with a prefix.
func DebeziumFor(db *Database, broker *Kafka, prefix string) map[string]string {
	config := map[string]string{
		"topic.prefix": prefix, "exactly.once.support": "required",
		"database.hostname": loopback, "database.port": db.Server.port, "database.password": "",
	}
	if db.Server.Engine == PostgreSQL {
		maps.Copy(config, map[string]string{
			"connector.class": "io.debezium.connector.postgresql.PostgresConnector", "database.user": "postgres", "database.dbname": db.Name,
			"plugin.name": "pgoutput", "slot.name": prefix, "publication.name": prefix,
		})
		return config
	}
	maps.Copy(config, map[string]string{
		"connector.class": "io.debezium.connector.mysql.MySqlConnector", "database.user": "root", "database.include.list": db.Name,
		"database.server.id":                              fmt.Sprint(100_000 + databases.Add(1)),
		"schema.history.internal.kafka.bootstrap.servers": broker.Addr, "schema.history.internal.kafka.topic": prefix + "-history",
	})
	return config
}
