package mysqlschema

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
)

// grant is one privilege of an account on the database, or on something in it.
type grant struct {
	privilege string
	// on is a table or, after its class, a routine. It is empty for the database.
	class, on, column string
	grantee           string // in SQL
	grantable         bool
	// escaped means that the grant is on a pattern whose wildcards are escaped.
	escaped bool
}

// name says what is granted, on the database that is given in SQL or on something in the current one.
func (g grant) name(database string) string {
	privilege, on := g.privilege, database+".*"
	if g.column != "" {
		privilege += " (" + mysqlconn.Ident(g.column) + ")"
	}
	if g.on != "" {
		on = words(g.class, mysqlconn.Ident(g.on))
	}
	return privilege + " ON " + on + " TO " + g.grantee
}

var wildcards = strings.NewReplacer("_", `\_`, "%", `\%`)

func (g grant) object(database string) object {
	o := object{key: key{Kind: kindGrant, Name: g.name(mysqlconn.Ident(database))}}
	if g.escaped {
		database = wildcards.Replace(database)
	}
	if o.definition = "GRANT " + g.name(mysqlconn.Ident(database)); g.grantable {
		o.definition += withGrantOption
	}
	return o
}

const withGrantOption = " WITH GRANT OPTION"

var grantParts = regexp.MustCompile(`(?s)^GRANT (.*) TO ('.*')(?:` + withGrantOption + `)?$`)

// revocation undoes a grant's definition.
func revocation(definition string) string {
	return grantParts.ReplaceAllString(definition, "REVOKE $1 FROM $2")
}

// readGrants returns those of other accounts than the session's, which a user sees only with SELECT on the database mysql.
func readGrants(ctx context.Context, conn *mysqlconn.Conn) (grants []grant, err error) {
	own, err := conn.Account(ctx)
	if err != nil {
		return nil, err
	}
	const fields = "SELECT PRIVILEGE_TYPE, '', %s, %s, GRANTEE, IS_GRANTABLE = 'YES', TABLE_SCHEMA FROM information_schema.%s_PRIVILEGES WHERE %s"
	answers, err := conn.QueryAll(ctx, []string{
		fmt.Sprintf(fields, "''", "''", "SCHEMA", "CAST(DATABASE() AS BINARY) LIKE CAST(TABLE_SCHEMA AS BINARY)"),
		fmt.Sprintf(fields, "TABLE_NAME", "''", "TABLE", "TABLE_SCHEMA = DATABASE()"),
		fmt.Sprintf(fields, "TABLE_NAME", "COLUMN_NAME", "COLUMN", "TABLE_SCHEMA = DATABASE()"),
		`SELECT UPPER(privilege), Routine_type, Routine_name, '', CONCAT('''', User, '''@''', RTRIM(Host), ''''), FIND_IN_SET('Grant', Proc_priv) > 0, Db
			FROM mysql.procs_priv JOIN (SELECT 'Execute' AS privilege UNION SELECT 'Alter Routine') privileges
			ON FIND_IN_SET(CAST(privilege AS BINARY), CAST(Proc_priv AS BINARY)) WHERE Db = DATABASE()`,
	})
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, answer := range answers {
		if answer.Err != nil && !isDenied(answer.Err) {
			return nil, fmt.Errorf("read the grants: %w", answer.Err)
		}
		for _, row := range answer.Rows {
			g := grant{privilege: row[0], class: row[1], on: row[2], column: row[3], grantee: quoteGrantee(row[4]), grantable: row[5] == "1"}
			g.escaped = strings.Contains(row[6], `\`)
			if g.grantee != own && g.privilege != "USAGE" && !seen[g.name("")] {
				seen[g.name("")] = true
				grants = append(grants, g)
			}
		}
	}
	return grants, nil
}

// quoteGrantee is needed because the catalog puts a user and a host in quotes without escaping them.
func quoteGrantee(shown string) string {
	at := strings.LastIndex(shown, "'@'")
	if at < 1 {
		return quoteMySQL(strings.Trim(shown, "'"))
	}
	user, host := shown[1:at], strings.TrimSuffix(shown[at+len("'@'"):], "'")
	if host == "" { // one of MariaDB's roles
		return quoteMySQL(user)
	}
	return quoteMySQL(user) + "@" + quoteMySQL(host)
}

// grant returns the object for one of the source's grants, unless that is on a table or column that the sink does not get.
func (r *relocation) grant(g grant, programs []program) (o object, applies bool) {
	t := r.tables[g.on]
	switch {
	case t != nil && g.class == "":
		g.on = t.place.Name
		if g.column != "" {
			var err error
			if g.column, _, err = t.sinkName(g.column); err != nil {
				return o, false
			}
		}
	case g.on != "" && !slices.ContainsFunc(programs, func(p program) bool { return strings.EqualFold(p.name, g.on) }):
		return o, false
	}
	return g.object(r.to), true
}
