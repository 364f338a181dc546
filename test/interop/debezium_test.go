package interop

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// variant is one configuration, as Debezium takes it. Baton's URL has the settings under the same names.
type variant struct {
	name       string
	settings   map[string]string
	partitions int
	avro       bool
}

var variants = []variant{
	{name: "defaults", partitions: 1},
	{name: "avro", partitions: 1, avro: true},
	{name: "strings", partitions: 5, settings: map[string]string{
		"decimal.handling.mode": "string", "time.precision.mode": "connect", "binary.handling.mode": "hex",
		"interval.handling.mode": "string", "bigint.unsigned.handling.mode": "precise",
	}},
	{name: "doubles", partitions: 3, settings: map[string]string{
		"decimal.handling.mode": "double", "time.precision.mode": "isostring", "binary.handling.mode": "base64-url-safe",
	}},
}

// routed starts the names of Debezium's topics. Its prefix is Baton's, since that is part of every schema.
const routed = "debezium."

func TestWithDebezium(t *testing.T) {
	broker := servers.NewKafka(t, servers.QuickJava)
	connect := servers.NewConnect(t, broker, servers.QuickJava, nil)
	cluster := rig.NewCluster(t, rig.Options{})
	for _, engine := range []string{"postgresql", "mysql"} {
		t.Run("events of "+engine, func(t *testing.T) { compareWithDebezium(t, engine, broker, connect, cluster) })
		t.Run("JDBC sink for "+engine, func(t *testing.T) { consumeWithJDBCSink(t, engine, broker, connect, cluster) })
	}
}

func database(db rig.Database) *servers.Database {
	if postgres, ok := db.(rig.Postgres); ok {
		return postgres.Database
	}
	return db.(rig.MySQL).Database
}

func runScript(t *testing.T, db rig.Database, name string) {
	t.Helper()
	script, err := os.ReadFile(fmt.Sprintf("testdata/%s-%s.sql", database(db).Server.Engine, name))
	rig.Must(t, err)
	db.Exec(t, string(script))
}

// addConnector starts a connector, which is removed when the test ends.
func addConnector(t *testing.T, connect *servers.Connect, name string, config map[string]string) {
	t.Helper()
	connect.Do(t, http.MethodPut, "/connectors/"+name+"/config", config)
	t.Cleanup(func() { connect.Do(t, http.MethodDelete, "/connectors/"+name, nil) })
}

func (v variant) debezium(source rig.Database, broker *servers.Kafka, prefix string) map[string]string {
	config := servers.DebeziumFor(database(source), broker, prefix)
	maps.Copy(config, v.settings)
	maps.Copy(config, map[string]string{
		"skipped.operations": "none", "event.converting.failure.handling.mode": "warn",
		"transforms": "route", "transforms.route.type": "org.apache.kafka.connect.transforms.RegexRouter",
		"transforms.route.regex": "(.*)", "transforms.route.replacement": routed + "$1",
		"topic.creation.default.partitions": fmt.Sprint(v.partitions), "topic.creation.default.replication.factor": "1",
		// Otherwise a NULL comes out as its column's default.
		"value.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter.replace.null.with.default": "false",
	})
	if v.avro {
		config["field.name.adjustment.mode"], config["schema.name.adjustment.mode"] = "avro", "avro"
	}
	return config
}

func (v variant) parameters(registry *srfake.Registry) string {
	parameters := fmt.Sprint("partitions=", v.partitions)
	for name, value := range v.settings {
		parameters += "&" + name + "=" + value
	}
	if v.avro {
		parameters += "&format=avro&schema.registry.url=" + registry.URL()
	}
	return parameters
}

func compareWithDebezium(t *testing.T, engine string, broker *servers.Kafka, connect *servers.Connect, cluster *rig.Cluster) {
	source, registry := rig.Source(t, engine), srfake.New()
	t.Cleanup(registry.Close)
	runScript(t, source, "setup")
	jobs := make([]*rig.Job, len(variants))
	for i, v := range variants {
		jobs[i] = rig.NewJob(t, source, rig.NewKafka(t, broker.Addr, v.parameters(registry)))
		jobs[i].Options = "unfit_values: {zero_date: to_null, out_of_range: to_null}"
		// This locks all the tables, which could deadlock with a snapshot of Debezium's.
		jobs[i].Grant()
	}
	for i, v := range variants {
		prefix := jobs[i].Sink.(*rig.Kafka).Prefix
		addConnector(t, connect, prefix, v.debezium(source, broker, prefix))
		jobs[i].Submit(cluster)
	}
	for _, job := range jobs {
		job.Wait()
	}
	tables := source.Tables(t)
	// Debezium copies the tables in no order, so all of its topics have to be there before a change is made.
	await := func(wanted func(rig.Table) bool) {
		for _, job := range jobs {
			topics := job.Sink.(*rig.Kafka)
			for _, table := range tables {
				rig.Eventually(t, func() error {
					connect.RequireHealthy(t)
					ends, err := topics.Admin.ListCommittedOffsets(t.Context(), routed+topics.Topic(table))
					for _, end := range ends[routed+topics.Topic(table)] {
						if end.Offset > 0 {
							return nil
						}
					}
					if err == nil && wanted(table) {
						return fmt.Errorf("Debezium has written nothing of %s to %s", table, topics.Prefix) //nolint:staticcheck // it starts with a name
					}
					return err
				})
			}
		}
	}
	await(func(table rig.Table) bool { return table.Name != "finished" })
	runScript(t, source, "changes")
	await(func(rig.Table) bool { return true })

	for i, v := range variants {
		t.Run(v.name, func(t *testing.T) {
			jobs[i].Do("verify")
			topics := jobs[i].Sink.(*rig.Kafka)
			read := func(topic string) (records []*kgo.Record) {
				topics.EachRecord(t, topic, func(record *kgo.Record) { records = append(records, record) })
				return records
			}
			ours := make([][]*kgo.Record, len(tables))
			for i, table := range tables {
				ours[i] = read(topics.Topic(table))
			}
			announced := read(topics.Prefix)
			if v.avro {
				convertFromAvro(t, registry, append(slices.Concat(ours...), announced...))
			}
			for i, table := range tables {
				c := comparison{T: t, engine: engine, variant: v, table: table.Name}
				c.compareTopics(read(routed+topics.Topic(table)), ours[i])
			}
			if engine == "mysql" && v.partitions == 1 {
				theirs := read(routed + topics.Prefix)
				comparison{T: t, engine: engine, variant: v}.compareSchemaChanges(theirs[len(theirs)-1], announced)
			}
		})
		jobs[i].Do("drop")
	}
}

// convertFromAvro replaces keys and values with the JSON of what Apicurio's converter reads in them.
func convertFromAvro(t *testing.T, registry *srfake.Registry, records []*kgo.Record) {
	t.Helper()
	client, err := sr.NewClient(sr.URLs(registry.URL()))
	rig.Must(t, err)
	var messages []*[]byte
	var input, output, complaints bytes.Buffer
	for _, record := range records {
		for _, message := range []*[]byte{&record.Key, &record.Value} {
			if *message == nil {
				continue
			}
			schema, err := client.SchemaByID(t.Context(), int(binary.BigEndian.Uint32((*message)[1:])))
			rig.Must(t, err)
			fmt.Fprintln(&input, base64.StdEncoding.EncodeToString([]byte(schema.Schema)), base64.StdEncoding.EncodeToString((*message)[5:]))
			messages = append(messages, message)
		}
	}
	java := servers.QuickJava.Command(t, []string{"apicurio"}, "testdata/AvroToJson.java")
	java.Stdin, java.Stdout, java.Stderr = &input, &output, &complaints
	if err := java.Run(); err != nil {
		t.Fatalf("%v\n%s", err, &complaints)
	}
	for i, line := range strings.Split(strings.TrimSpace(output.String()), "\n") {
		*messages[i] = []byte(line)
	}
}
