package mysqlconn_test

import (
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
)

func TestAFullDiskIsWaitedOut(t *testing.T) {
	for _, test := range []struct {
		code           uint16
		state, message string
		stops          bool
	}{
		{3675, "HY000", "Create table/tablespace 't' failed, as disk is full", false},
		{1878, "HY000", "Temporary file write failure.", false},
		{mysql.ER_CANT_CREATE_FILE, "HY000", "Can't create file 't' (errno: 28 - No space left on device)", false},
		{mysql.ER_CANT_CREATE_FILE, "HY000", "Can't create file 't' (errno: 13 - Permission denied)", true},
		{mysql.ER_DUP_ENTRY, "23000", "Duplicate entry 'error 28' for key 't.name'", true},
		{mysql.ER_TRUNCATED_WRONG_VALUE_FOR_FIELD, "HY000", "Incorrect integer value: 'Errno 28' for column 'n' at row 1", true},
	} {
		err := mysqlconn.Classify(&mysql.MyError{Code: test.code, State: test.state, Message: test.message})
		if fault.NeedsPerson(err) != test.stops {
			t.Errorf("%v stops the job: %v, want %v", err, !test.stops, test.stops)
		}
	}
}
