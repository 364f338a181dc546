package pg

import (
	"fmt"
	"hash/crc32"
	"strings"
)

// ShortName fits a name into the server's limit of 63 bytes.
func ShortName(name string) string {
	const longestName = 63
	if len(name) <= longestName {
		return name
	}
	suffix := fmt.Sprintf("_%08x", crc32.ChecksumIEEE([]byte(name)))
	return strings.ToValidUTF8(name[:longestName-len(suffix)], "") + suffix
}

// GrantReplicaRole returns the statement that lets the session's role write without firing triggers and foreign keys.
func GrantReplicaRole(conn *Conn) string {
	const parameterGrants = 150000
	role := Ident(conn.Config().User)
	if conn.Version < parameterGrants {
		return "ALTER ROLE " + role + " SET session_replication_role = replica"
	}
	return "GRANT SET ON PARAMETER session_replication_role TO " + role
}
