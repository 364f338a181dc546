package mysqlschema

import (
	"context"
	"fmt"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
)

// sessionMode lets a table be copied with every value that it has. Without NO_AUTO_CREATE_USER,
// MariaDB's GRANT would make an account that has no password.
func sessionMode(version mysqlconn.Version) string {
	const mode = "NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION,ALLOW_INVALID_DATES"
	if version.MariaDB {
		return mode + ",NO_AUTO_CREATE_USER"
	}
	return mode
}

// sessionSettings give way to a lock after a second, which is the least that MySQL can wait.
func sessionSettings(version mysqlconn.Version) string {
	return "SET NAMES utf8mb4, SESSION sql_mode = '" + sessionMode(version) +
		"', time_zone = '+00:00', lc_messages = 'en_US', foreign_key_checks = 0, lock_wait_timeout = 1"
}

func dialMySQL(ctx context.Context, url job.URL, id task.ID) (*mysqlconn.Conn, error) {
	setup := func(version mysqlconn.Version) ([]string, error) { return []string{sessionSettings(version)}, nil }
	return mysqlconn.Database{URL: url, Setup: setup}.Connect(ctx, id)
}

func isMissing(err error) bool {
	const noSuchEvent = 1539
	return slices.Contains([]uint16{gomysql.ER_NO_SUCH_TABLE, gomysql.ER_SP_DOES_NOT_EXIST, gomysql.ER_TRG_DOES_NOT_EXIST, noSuchEvent}, mysqlconn.Code(err))
}

func isDenied(err error) bool {
	return slices.Contains([]uint16{
		gomysql.ER_DBACCESS_DENIED_ERROR, gomysql.ER_TABLEACCESS_DENIED_ERROR, gomysql.ER_COLUMNACCESS_DENIED_ERROR, gomysql.ER_SPECIFIC_ACCESS_DENIED_ERROR,
	}, mysqlconn.Code(err))
}

// showTables describes those of the tables that exist, by name.
func showTables(ctx context.Context, conn *mysqlconn.Conn, names []string) (map[string]statement.Parts, error) {
	queries := make([]string, len(names))
	for i, name := range names {
		queries[i] = "SHOW CREATE TABLE " + mysqlconn.Ident(name)
	}
	answers, err := conn.QueryAll(ctx, queries)
	if err != nil {
		return nil, err
	}
	tables := map[string]statement.Parts{}
	for i, answer := range answers {
		switch {
		case isMissing(answer.Err), isDenied(answer.Err): // preflight names the privilege
		case answer.Err != nil:
			return nil, fmt.Errorf("read the definition of %s: %w", names[i], answer.Err)
		case strings.HasPrefix(answer.Rows[0][1], "CREATE TABLE"):
			tables[names[i]] = statement.ReadParts(answer.Rows[0][1], conn.Config().Database)
		}
	}
	return tables, nil
}

func words(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

// prefixed returns nothing for an empty text.
func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

// defaultClause defines an object of kindDefault in MySQL.
func defaultClause(column statement.ColumnParts, withAttributes bool) string {
	if withAttributes {
		return words(column.Defaults(), column.Attributes)
	}
	return column.Defaults()
}

func hasSRID(clause string) bool {
	return slices.Contains(statement.Names(clause, statement.Mode{}), "SRID")
}

func checkClause(check statement.Check) string {
	if check.Enforced {
		return "CHECK (" + check.Condition + ")"
	}
	return "CHECK (" + check.Condition + ") NOT ENFORCED"
}

// quoteMySQL is for a place where an introducer cannot stand, in a session in which a backslash escapes.
func quoteMySQL(text string) string {
	return "'" + strings.NewReplacer(`'`, `''`, `\`, `\\`, "\x00", `\0`, "\n", `\n`, "\r", `\r`).Replace(text) + "'"
}

func commentOption(comment string) string {
	if comment == "" {
		return ""
	}
	return "COMMENT = " + quoteMySQL(comment)
}
