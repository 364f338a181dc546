package interop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// jdbcColumns has a type and two values for each column that Debezium's JDBC sink can write back exactly.
var jdbcColumns = map[string][][3]string{
	"postgresql": {
		{"boolean", "true", "false"}, {"smallint", "-32768", "1"}, {"bigint", "9223372036854775807", "-1"},
		{"real", "1.5", "-0.1"}, {"double precision", "1e300", "0.1"}, {"numeric(30,4)", "12345678901234567890.1234", "-0.0001"}, {"numeric", "1.5", "-1000"},
		{"text", `E'a "b" \\ \n é 😀'`, "''"}, {"varchar(9) DEFAULT 'default'", "'x'", "NULL"}, {"bytea", `'\x00ff'`, "''"},
		{"jsonb", `'{"a": [1, 2.5]}'`, `'"s"'`}, {"uuid", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'", "NULL"},
		{"date", "'2024-02-29'", "'1969-12-31'"}, {"time", "'13:05:09.25'", "'00:00'"}, {"timestamp", "'2024-02-29 13:05:09.123456'", "'1969-12-31'"},
		{"timestamp(3)", "'2024-02-29 13:05:09.25'", "NULL"}, {"timestamptz", "'2024-02-29 13:05:09.25+02'", "'1970-01-01+00'"},
		{"int[]", "'{1,2}'", "'{}'"}, {"text[]", `'{"a,b",c}'`, "NULL"},
	},
	"mysql": {
		{"boolean", "true", "false"}, {"smallint unsigned", "65535", "0"}, {"int unsigned", "4294967295", "1"}, {"bigint", "9223372036854775807", "-1"},
		{"float", "1.5", "-0.25"}, {"double", "1e300", "0.1"}, {"decimal(30,4)", "12345678901234567890.1234", "-0.0001"},
		{"text", `'a "b" \\ \n é'`, "''"}, {"varchar(9) DEFAULT 'default'", "'x'", "NULL"}, {"varbinary(9)", "x'00ff'", "''"},
		{"json", `'{"a": [1, 2.5]}'`, `'"s"'`}, {"enum('a', 'b')", "'b'", "NULL"}, {"set('a', 'b')", "'a,b'", "''"}, {"year", "2155", "NULL"},
		{"date", "'2024-02-29'", "'1969-12-31'"}, {"time(6)", "'13:05:09.25'", "'00:00'"}, {"datetime(6)", "'2024-02-29 13:05:09.123456'", "'1969-12-31'"},
		{"datetime", "'2024-02-29 13:05:09'", "NULL"}, {"timestamp(3) NULL", "'2024-02-29 13:05:09.25'", "NULL"},
	},
}

// consumeWithJDBCSink has Kafka's JSON converter and Debezium's JDBC sink make a database of Baton's topics.
func consumeWithJDBCSink(t *testing.T, engine string, broker *servers.Kafka, connect *servers.Connect, cluster *rig.Cluster) {
	var definitions, first, second, assignments []string
	for i, column := range jdbcColumns[engine] {
		definitions, assignments = append(definitions, fmt.Sprintf("c%d %s", i, column[0])), append(assignments, fmt.Sprintf("c%d = %s", i, column[2]))
		first, second = append(first, column[1]), append(second, column[2])
	}
	insert := func(id int) string {
		return fmt.Sprintf("INSERT INTO typed VALUES (%d, %s), (%d, %s); ", id, strings.Join(first, ", "), id+1, strings.Join(second, ", "))
	}
	schema := "CREATE TABLE typed(id int PRIMARY KEY, " + strings.Join(definitions, ", ") + "); CREATE TABLE emptied(id int PRIMARY KEY, n int); "
	topics := rig.NewKafka(t, broker.Addr, "partitions=3")
	job, replica := rig.NewJob(t, rig.Source(t, engine), topics), rig.Sink(t, engine)
	replica.Exec(t, schema)
	job.Source.Exec(t, schema+insert(1)+insert(3)+"INSERT INTO emptied VALUES (1, 1), (2, 2), (3, 3), (4, 4)")
	job.Start(cluster)
	job.Source.Exec(t, insert(5)+"UPDATE typed SET "+strings.Join(assignments, ", ")+" WHERE id = 1; UPDATE typed SET id = 30 WHERE id = 3; "+
		"DELETE FROM typed WHERE id = 4; TRUNCATE emptied; INSERT INTO emptied VALUES (2, 20)")
	job.Wait()
	job.Source.Exec(t, "ALTER TABLE emptied ADD added int NOT NULL DEFAULT 7; INSERT INTO emptied VALUES (5, 50, 8)")
	job.Wait()

	admin := map[string]string{"postgresql": "postgres", "mysql": "root"}[engine]
	addConnector(t, connect, topics.Prefix, map[string]string{
		"connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector", "topics.regex": topics.Prefix + `\..*`,
		"connection.url": fmt.Sprintf("jdbc:%s://%s/%s", engine, replica.Addr(), database(replica).Name), "connection.username": admin, "connection.password": "",
		"insert.mode": "upsert", "primary.key.mode": "record_key", "delete.enabled": "true", "schema.evolution": "basic",
		"consumer.override.isolation.level": "read_committed",
		"transforms":                        "route", "transforms.route.type": "org.apache.kafka.connect.transforms.RegexRouter",
		"transforms.route.regex": `.*\.(.*)`, "transforms.route.replacement": "$1",
	})
	rig.Eventually(t, func() error {
		connect.RequireHealthy(t)
		if columns := replica.Tables(t)[0].Columns; len(columns) < 3 {
			return fmt.Errorf("the sink has yet to add a column to %v", columns)
		}
		return rig.Compare(t, job.Source, replica)
	})
	job.Do("drop")
}
