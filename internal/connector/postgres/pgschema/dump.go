package pgschema

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
)

var dumpVersion = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// findDump returns the path of a pg_dump that can read both ends, or a fault.Stop.
func (e *ends) findDump(ctx context.Context) (string, error) {
	needed := max(e.from.Version, e.to.Version) / 10000
	host, _ := os.Hostname() // the message can do without it
	fix := fmt.Sprintf("install pg_dump %d or later (in Debian, the package postgresql-client-%[1]d) first in the PATH of every Baton process", needed)
	path, err := exec.LookPath("pg_dump")
	if err != nil {
		return "", fault.Stopf(fix, "there is no pg_dump in the PATH on host %s", host)
	}
	output, err := exec.CommandContext(ctx, path, "--version").Output()
	found := dumpVersion.FindSubmatch(output)
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if err != nil || found == nil {
		return "", fault.Stopf(fix, "%s on host %s does not tell its version", path, host)
	}
	if version, _ := strconv.Atoi(string(found[1])); version < needed {
		return "", fault.Stopf(fix, "%s on host %s is of version %d, too old to read PostgreSQL %d", path, host, version, needed)
	}
	return path, nil
}

// libpqParameters are those of a URL that pg_dump gets. It would refuse the server's settings among
// them, and others can read a command line, so it gets no secret there.
var libpqParameters = []string{
	"host", "hostaddr", "port", "user", "dbname", "passfile", "service", "connect_timeout", "options", "target_session_attrs",
	"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout", "channel_binding", "require_auth",
	"sslmode", "requiressl", "sslnegotiation", "sslcert", "sslkey", "sslrootcert", "sslcrl", "sslcrldir", "sslsni",
	"ssl_min_protocol_version", "ssl_max_protocol_version",
}

// dumpSettings make both ends spell a value alike, and as Baton's sessions read it.
const dumpSettings = " -c TimeZone=UTC -c standard_conforming_strings=on -c bytea_output=hex -c lc_monetary=C -c quote_all_identifiers=off"

// dumpURL returns the URL without its password.
func dumpURL(location *url.URL, session string, encrypted bool) string {
	query := location.Query()
	for name := range query {
		if !slices.Contains(libpqParameters, name) {
			delete(query, name)
		}
	}
	query.Set("application_name", session)
	query.Set("options", query.Get("options")+dumpSettings)
	if !query.Has("connect_timeout") {
		query.Set("connect_timeout", "10")
	}
	// libpq would fall back to plain text where Baton does not.
	mode := query.Get("sslmode")
	if mode == "" && !query.Has("service") {
		mode = os.Getenv("PGSSLMODE")
		if mode == "" {
			mode = "prefer"
		}
	}
	if encrypted && (mode == "allow" || mode == "prefer") {
		query.Set("sslmode", "require")
	}
	public := url.URL{Scheme: "postgresql", Host: location.Host, Path: location.Path, RawPath: location.RawPath}
	if name := location.User.Username(); name != "" {
		public.User = url.User(name)
	}
	public.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	return public.String()
}

// dump has pg_dump read the sections before and after the data.
func (e *end) dump(ctx context.Context, program string) ([]*entry, error) {
	_, encrypted := e.PgConn().Conn().(*tls.Conn)
	command := exec.CommandContext(ctx, program,
		"--format=custom", "--compress=0", "--schema-only", "--no-subscriptions", "--no-password", "--lock-wait-timeout="+lockPatience,
		"--exclude-schema="+pg.LedgerSchema, "--exclude-schema="+pg.LedgerSchema+"_*",
		"--encoding="+e.PgConn().ParameterStatus("client_encoding"),
		"--dbname="+dumpURL(e.server.URL.Reveal(), e.session, encrypted))
	command.Env = append(os.Environ(), "PGPASSWORD="+e.Config().Password)
	var complaints bytes.Buffer
	command.Stderr = &complaints
	archive, err := command.Output()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		// The lines after the first repeat the query, which may name every table.
		complaint, _, _ := strings.Cut(complaints.String(), "\n")
		err = fmt.Errorf("pg_dump could not read the %s (%w): %s", e.server.Side, err, complaint)
		if strings.Contains(complaint, "permission denied") {
			grant := "GRANT pg_read_all_data TO " + pg.Ident(e.Config().User)
			return nil, fault.Stopf(pg.Fix(fault.End(e.server.Side), grant).Notef("at the %s", e.server.Side), "%w", err)
		}
		return nil, err // it may pass, as when a table was locked or dropped meanwhile
	}
	entries, err := readArchive(archive)
	if err != nil {
		return nil, fault.Stopf("use a pg_dump of version 14 to 18, or a later release of Baton", "%w", err)
	}
	return entries, nil
}
