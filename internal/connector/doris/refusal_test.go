package doris

import (
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/fault"
)

func TestNamesDoNotDecideWhatAnErrorMeans(t *testing.T) {
	const statement = "CREATE TABLE `backend_jobs` (`timeout` int, `denied` text DEFAULT 'access denied', `s` text COMMENT \"not ready yet\")"
	for message, want := range map[string]string{
		"Unknown properties of table backend_jobs in database master":  "refusal",
		"Unknown table property: [speed]":                              "refusal",
		"Duplicate column name timeout":                                "refusal",
		"Column denied has an invalid default: access denied":          "refusal",
		"Syntax error near \"not ready yet\"":                          "refusal",
		"Column session_timeout is used by view webmaster":             "refusal",
		"Failed to create partition[backend_jobs]. Timeout:30 seconds": "passing",
		"Failed to find enough backend for backend_jobs":               "passing",
		"Table[backend_jobs]'s state(SCHEMA_CHANGE) is not NORMAL":     "passing",
		"Node catalog is not ready, please wait for a while":           "passing",
		"Table [backend_jobs] does not exist in database [master]":     "passing",
		"USAGE denied to user 'cdc' for storage vault 'v'":             "denial",
		"CREATE command denied to user 'cdc' for table 'backend_jobs'": "denial",
	} {
		got := "passing"
		if err := classifyAnswer(mysql.NewError(mysql.ER_UNKNOWN_ERROR, message), "master", statement); refusal(err) {
			got = "refusal"
		} else if fault.NeedsPerson(err) {
			got = "denial"
		}
		if got != want {
			t.Errorf("%q is taken for %s, not %s", message, got, want)
		}
	}
}
