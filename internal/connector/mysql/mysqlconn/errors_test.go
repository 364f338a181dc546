package mysqlconn_test

import (
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
)

func TestAFullDiskIsWaitedOut(t *testing.T) {
	for _, test := range []struct {
		code    uint16
		message string
		stops   bool
	}{
		{3675, "Create table/tablespace 't' failed, as disk is full", false},
		{1878, "Temporary file write failure.", false},
		{mysql.ER_CANT_CREATE_FILE, "Can't create file 't' (errno: 28 - No space left on device)", false},
		{mysql.ER_CANT_CREATE_FILE, "Can't create file 't' (errno: 13 - Permission denied)", true},
	} {
		err := mysqlconn.Classify(&mysql.MyError{Code: test.code, State: "HY000", Message: test.message})
		if fault.NeedsPerson(err) != test.stops {
			t.Errorf("%v stops the job: %v, want %v", err, !test.stops, test.stops)
		}
	}
}
