package mysqlconn

import (
	"errors"
	"regexp"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/fault"
)

// Code returns the server's number for an error, or 0 if it did not come from the server.
func Code(err error) uint16 {
	if server, ok := errors.AsType[*mysql.MyError](err); ok {
		return server.Code
	}
	return 0
}

// Cause returns the server's own error from within err, for a caller that knows a better remedy
// than Classify. Other errors are returned as they are.
func Cause(err error) error {
	if server, ok := errors.AsType[*mysql.MyError](err); ok {
		return server
	}
	return err
}

// Classify turns a server's refusal into a fault.Stop, unless time or a new connection can cure it.
func Classify(err error) error {
	server, ok := errors.AsType[*mysql.MyError](err)
	if !ok || fault.NeedsPerson(err) {
		return err
	}
	if transient(server) {
		return server
	}
	return fault.Stopf(remedy(server.Code), "%w", server)
}

var noSpace = regexp.MustCompile(`(?i)\b(errno|errcode|error):? 28\b`)

func transient(err *mysql.MyError) bool {
	switch err.Code {
	case mysql.ER_NET_PACKET_TOO_LARGE:
		return false
	case mysql.ER_LOCK_WAIT_TIMEOUT, mysql.ER_LOCK_TABLE_FULL, mysql.ER_TABLE_DEF_CHANGED, mysql.ER_NEED_REPREPARE,
		mysql.ER_CON_COUNT_ERROR, mysql.ER_TOO_MANY_USER_CONNECTIONS, mysql.ER_USER_LIMIT_REACHED, mysql.ER_CANT_CREATE_THREAD,
		mysql.ER_DISK_FULL, mysql.ER_RECORD_FILE_FULL, mysql.ER_ERROR_ON_WRITE, mysql.ER_GET_ERRNO,
		mysql.ER_OUTOFMEMORY, mysql.ER_OUT_OF_RESOURCES, mysql.ER_TOO_MANY_CONCURRENT_TRXS,
		mysql.ER_ERROR_DURING_COMMIT, mysql.ER_UNKNOWN_ERROR, mysql.ER_FILSORT_ABORT,
		mysql.ER_OPTION_PREVENTS_STATEMENT, mysql.ER_READ_ONLY_MODE, // read-only, as during a failover
		1878, // a temporary file could not be written
		3024, // a statement's time ran out
		3032, // offline mode
		3100, // a replication hook failed
		3169, // the session was killed
		3675, // the disk is too full for a new table
		4031: // the session was idle for too long
		return true
	}
	// Many general errors pass on the system's own, which says that the disk is full. An error about a row quotes
	// its values, which may say anything.
	aboutRow := err.State != mysql.DEFAULT_MYSQL_STATE || err.Code == mysql.ER_TRUNCATED_WRONG_VALUE_FOR_FIELD
	if !aboutRow && noSpace.MatchString(err.Message) {
		return true
	}
	// These classes are lost connections, rollbacks and interruptions.
	return strings.HasPrefix(err.State, "08") || strings.HasPrefix(err.State, "40") || strings.HasPrefix(err.State, "70")
}

func remedy(code uint16) fault.Remedy {
	switch code {
	case mysql.ER_ACCESS_DENIED_ERROR, mysql.ER_ACCESS_DENIED_NO_PASSWORD_ERROR, mysql.ER_HOST_NOT_PRIVILEGED:
		return fault.Remedyf("check the URL's user and password, and that the account may connect from this host")
	case mysql.ER_DBACCESS_DENIED_ERROR, mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_COLUMNACCESS_DENIED_ERROR, mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR:
		return fault.Remedyf("grant the user that privilege; `baton check` lists all that are needed")
	case mysql.ER_BAD_DB_ERROR:
		return fault.Remedyf("correct the URL's database, or make it with CREATE DATABASE")
	case mysql.ER_NET_PACKET_TOO_LARGE:
		return fault.Remedyf("raise the server's max_allowed_packet to 1073741824, then %s", fault.Resume)
	case mysql.ER_KILL_DENIED_ERROR:
		return fault.Remedyf("end the job's earlier sessions with KILL, as the user that opened them")
	default:
		return fault.Remedyf("remove the cause that the server names, then %s", fault.Resume)
	}
}
