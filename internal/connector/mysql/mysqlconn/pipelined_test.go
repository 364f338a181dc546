package mysqlconn_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/test/rig"
)

func TestStatementsSentTogetherGetTheirOwnAnswers(t *testing.T) {
	eachFlavor(t, func(t *testing.T, _ rig.MySQL, config *mysqlconn.Config) {
		conn := connect(t, config, task.ID{})
		long := strings.Repeat("x", 20_000)
		var statements, want []string
		for i := range 300 {
			statements = append(statements, "DO 1", "SELECT 1 FROM missing", "SELECT 1 LIMIT 0", fmt.Sprintf("SELECT '', NULL, %d UNION ALL SELECT 'a', 'b', 0", i))
			want = append(want, "[] false", "[] true", "[] false", fmt.Sprintf(`[["" "" "%d"] ["a" "b" "0"]] false`, i))
		}
		statements, want = append(statements, "SELECT '"+long+"'"), append(want, `[["`+long+`"]] false`)
		answers, err := conn.QueryAll(t.Context(), statements)
		rig.Must(t, err)
		for i := range statements {
			if got := fmt.Sprintf("%q %v", answers[i].Rows, fault.NeedsPerson(answers[i].Err)); got != want[i] {
				t.Fatalf("%.80s gave %.80s, want %.80s", statements[i], got, want[i])
			}
		}
		rig.Must(t, conn.Run(t.Context(), "DO 1"))
	})
}
