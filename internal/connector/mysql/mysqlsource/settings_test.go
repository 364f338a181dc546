package mysqlsource

import (
	"testing"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
)

// No server that the tests run has these combinations.
func TestRetentionIsReadFromTheVariableThatCounts(t *testing.T) {
	for want, v := range map[string]variables{
		"SET GLOBAL expire_logs_days = 7": {"expire_logs_days": "1"}, // MariaDB 10.5
		"":                                {"binlog_expire_logs_seconds": "60", "binlog_expire_logs_auto_purge": "OFF"},
	} {
		var findings fault.Findings
		v.adviseOnRetention(mysqlconn.Administration{MariaDB: true}, &findings)
		got := ""
		if len(findings) > 0 {
			got = findings[0].Fix.Statements[0].SQL
		}
		if got != want {
			t.Errorf("%v: got %q", v, got)
		}
	}
}
