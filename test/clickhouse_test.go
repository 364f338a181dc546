package test

import "flag"

var interop = flag.Bool("interop", false, "run the random and handoff tests with ClickHouse as the sink, as `make test-interop` does")

// ClickHouse takes no table without a key.
var clickHousePairs = []pair{
	{"postgresql", "clickhouse", without(postgresWorkload, "bag", "journal")},
	{"mysql", "clickhouse", without(mysqlWorkload, "bag", "journal")},
}
