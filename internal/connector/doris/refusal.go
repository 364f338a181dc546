package doris

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
)

// Doris gives most errors one code, so only their words tell them apart.
var (
	denial         = regexp.MustCompile(`(?i)\b(access|command|permission|usage) denied\b`)
	passingTrouble = regexp.MustCompile(`(?i)\b(time ?out|timed out|backends?|master|not ready|not normal)\b|TimeoutException`)
	noSuchTable    = regexp.MustCompile(`(?i)\b(unknown table(,| ')|table not found|table \[.*\] does not exist)`)
	// quotedText is a name or a string in a statement.
	quotedText = regexp.MustCompile("`([^`]*)`" + `|'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"`)
)

// refusedError is Doris turning a statement down for what it says.
type refusedError struct{ error }

func (e refusedError) Unwrap() error { return e.error }

func refusal(err error) bool { return errors.As(err, new(refusedError)) }

// errNoTable is retried, because a replaced task may have set the table aside for a moment. If it is
// really gone, the next look at the database shows that.
var errNoTable = errors.New("a table is missing from Doris")

// classifyAnswer tells a missing privilege and a refusal from trouble that will pass. It sets aside
// what mysqlconn makes of an error's number, which is meant for MySQL.
func classifyAnswer(err error, database, statement string) error {
	code, cause := mysqlconn.Code(err), mysqlconn.Cause(err)
	if code == 0 || code == mysql.ER_BAD_DB_ERROR {
		return err
	}
	switch words := ownWords(cause.Error(), mysqlconn.Ident(database)+statement); {
	case denial.MatchString(words):
		return &fault.Stop{Cause: cause, Remedy: fault.Remedyf("%s. In cloud mode also %s, and %s", grantRemedy, computeGroupRemedy, vaultRemedy)}
	case code == mysql.ER_BAD_TABLE_ERROR, code == mysql.ER_UNKNOWN_TABLE, noSuchTable.MatchString(words):
		return fmt.Errorf("%w: %w", errNoTable, cause)
	case passingTrouble.MatchString(words), code != mysql.ER_UNKNOWN_ERROR && !fault.NeedsPerson(err):
		return cause
	default:
		return refusedError{cause}
	}
}

// ownWords removes the statement's names and strings from a message, which may repeat them without
// quotes. Only those that could be mistaken go, so that a column called denied hides no denial.
func ownWords(message, statement string) string {
	for _, match := range quotedText.FindAllStringSubmatch(statement, -1) {
		if text := match[1] + match[2] + match[3]; denial.MatchString(text) || passingTrouble.MatchString(text) || noSuchTable.MatchString(text) {
			message = strings.ReplaceAll(message, text, "_")
		}
	}
	return message
}
