package engine

// Importing a connector registers it.
import (
	_ "github.com/baton-cdc/baton/internal/connector/clickhouse" // clickhouse://
	_ "github.com/baton-cdc/baton/internal/connector/doris"      // doris://
	_ "github.com/baton-cdc/baton/internal/connector/kafka"      // kafka://
	_ "github.com/baton-cdc/baton/internal/connector/mysql"      // mysql://
	_ "github.com/baton-cdc/baton/internal/connector/postgres"   // postgres://
)
