package mysqlconn

import (
	"cmp"
	"context"
	"regexp"
)

var triggerGrant = regexp.MustCompile("^(GRANT|REVOKE) [A-Z_, ]*(?:TRIGGER|ALL PRIVILEGES)[A-Z_, ]* ON (?:\\*|`(.*)`)\\.\\* (?:TO|FROM) ")

// SeesTriggers looks for the TRIGGER privilege on a database, without which the server hides them. No
// harmless statement needs it, so it has to be read from the grants of the user and its active roles.
func (c *Conn) SeesTriggers(ctx context.Context, database string) (sees bool, err error) {
	grants, err := c.Query(ctx, "SHOW GRANTS")
	for _, grant := range grants {
		match := triggerGrant.FindStringSubmatch(grant[0])
		if match == nil {
			continue
		}
		applies, err := c.QueryRow(ctx, "SELECT "+Literal(database)+" LIKE "+Literal(cmp.Or(match[2], "%"))+" COLLATE utf8mb4_bin")
		if err != nil {
			return false, err
		}
		if applies[0] == "1" {
			sees = match[1] == "GRANT" // partial revokes are listed last
		}
	}
	return sees, err
}
