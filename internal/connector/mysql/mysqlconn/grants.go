package mysqlconn

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
)

// grantLine matches a line of SHOW GRANTS about the whole server, or about the databases that fit a pattern.
var grantLine = regexp.MustCompile("^(GRANT|REVOKE) ([A-Z_, ]+) ON (?:\\*|`(.*)`)\\.\\* (?:TO|FROM) ")

// serverPrivileges are those asked about that ALL PRIVILEGES on a database does not include.
var serverPrivileges = []string{"PROCESS", "SUPER", "CONNECTION_ADMIN", "CONNECTION ADMIN"}

// Privileges is what the session's user and its active roles may do, on the server and in one database.
type Privileges []grant

type grant struct {
	names           []string
	revoked, global bool
}

// Privileges reads them from the grants, for what no harmless statement can try.
func (c *Conn) Privileges(ctx context.Context, database string) (granted Privileges, err error) {
	lines, err := c.Query(ctx, "SHOW GRANTS")
	for _, line := range lines {
		match := grantLine.FindStringSubmatch(line[0])
		if match == nil {
			continue
		}
		applies, err := c.QueryRow(ctx, "SELECT "+Literal(database)+" LIKE "+Literal(cmp.Or(match[3], "%"))+" COLLATE utf8mb4_bin")
		if err != nil {
			return nil, err
		}
		if applies[0] == "1" {
			names := strings.Split(strings.ReplaceAll(match[2], ", ", ","), ",")
			granted = append(granted, grant{names: names, revoked: match[1] == "REVOKE", global: match[3] == ""})
		}
	}
	return granted, err
}

// Has reports whether a privilege is among them.
func (p Privileges) Has(name string) (has bool) {
	for _, g := range p {
		inAll := g.names[0] == "ALL PRIVILEGES" && (g.global || !slices.Contains(serverPrivileges, name))
		if inAll || slices.Contains(g.names, name) {
			has = !g.revoked // partial revokes are listed last
		}
	}
	return has
}

// SeesTriggers looks for the TRIGGER privilege on a database, without which the server hides them.
func (c *Conn) SeesTriggers(ctx context.Context, database string) (bool, error) {
	granted, err := c.Privileges(ctx, database)
	return granted.Has("TRIGGER"), err
}
