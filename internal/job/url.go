package job

import (
	"cmp"
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
)

// URL locates a database. It prints without its password.
type URL struct {
	parsed *url.URL
}

const encodeAdvice = "percent-encode any @, /, #, ?, &, % or space in a password, name or parameter, or give it as ${VAR}"

// ParseURL reads a database URL. Its errors never quote the text, which may hold a password.
func ParseURL(text string) (URL, error) {
	text = strings.TrimSpace(text)
	scheme, rest, found := strings.Cut(text, "://")
	syntax := syntaxOf(strings.ToLower(scheme))
	if !found || syntax.Engine == "" {
		return URL{}, errors.New("the URL must start with " + listSchemes(false))
	}
	// A bare /, ? or # in a password ends the host part early. What is left can still be a valid
	// URL, with pieces of the password as its host and database, which messages show.
	if end := strings.IndexAny(rest, "/?"); strings.Contains(rest, "#") || end >= 0 && strings.Contains(rest[end:], "@") {
		return URL{}, errors.New("the URL has a #, or an @ after a / or ?, so it can be read in two ways: " + encodeAdvice)
	}
	parsed, err := parseHosts(scheme, rest, syntax)
	if err != nil {
		return URL{}, errors.New("not a valid URL: check its host and port, and " + encodeAdvice)
	}
	if parsed.RawQuery, err = canonicalQuery(parsed.RawQuery); err != nil {
		return URL{}, errors.New("the URL's parameters are not all name=value: " + encodeAdvice)
	}
	u := URL{parsed: parsed}
	if err := u.checkPlace(); err != nil {
		return URL{}, err
	}
	parsed.RawPath = "/" + escape(u.Database())
	if syntax.CheckURL != nil {
		return u, syntax.CheckURL(u)
	}
	return u, nil
}

// parseHosts is url.Parse, which takes only one host, for a URL that may list several.
func parseHosts(scheme, rest string, syntax Syntax) (parsed *url.URL, err error) {
	if !syntax.HostList {
		return url.Parse(scheme + "://" + rest)
	}
	end := strings.IndexAny(rest+"/", "/?")
	start := strings.LastIndexByte(rest[:end], '@') + 1
	hosts := strings.Split(rest[start:end], ",")
	for i, host := range hosts {
		if parsed, err = url.Parse(scheme + "://" + rest[:start] + host + rest[end:]); err != nil {
			return nil, err
		}
		hosts[i] = parsed.Host
	}
	parsed.Host = strings.Join(hosts, ",")
	return parsed, nil
}

func (u URL) checkHost(host *url.URL) error {
	if port := host.Port(); port != "" {
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return errors.New("the URL's port must be from 1 to 65535")
		}
	}
	if host.Hostname() == "" && !u.syntax().LocalSocket {
		return errors.New("the URL names no host")
	}
	return nil
}

func (u URL) checkPlace() error {
	hosts := []string{u.parsed.Host}
	if u.syntax().HostList {
		hosts = strings.Split(u.parsed.Host, ",")
	}
	for _, host := range hosts {
		if err := u.checkHost(&url.URL{Host: host}); err != nil {
			return err
		}
	}
	if u.Database() == "" {
		return errors.New("the URL names no " + cmp.Or(u.syntax().PathName, "database") + ": add /NAME after the host")
	}
	if path := u.parsed.EscapedPath(); strings.Count(path, "/") > 1 {
		return errors.New("the URL has a / after the database's name: remove it, or write %2F if it is part of the name")
	}
	return nil
}

// canonicalQuery spells parameters so that libpq's rules and net/url's read them alike. They
// differ on +, which libpq keeps, and on a second =, which libpq refuses.
func canonicalQuery(query string) (string, error) {
	var pairs []string
	for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
		name, value, found := strings.Cut(pair, "=")
		if !found {
			return "", errors.New("a parameter has no value")
		}
		value, err := url.PathUnescape(value)
		if err != nil {
			return "", err
		}
		pairs = append(pairs, name+"="+escape(value))
	}
	return strings.Join(pairs, "&"), nil
}

// escape makes text safe in any part of a URL but its host.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// Engine returns the kind of server.
func (u URL) Engine() change.Engine { return u.syntax().Engine }

func (u URL) syntax() Syntax { return syntaxOf(u.parsed.Scheme) }

// Database returns the name in the URL's path.
func (u URL) Database() string { return strings.TrimPrefix(u.parsed.Path, "/") }

// Reveal returns a copy of the URL with its credentials, for connecting and storing.
func (u URL) Reveal() *url.URL {
	revealed := *u.parsed
	return &revealed
}

// String leaves out the password, and the parameters, which can hold another.
func (u URL) String() string {
	shown := url.URL{Scheme: u.parsed.Scheme, Host: u.parsed.Host, Path: u.parsed.Path}
	if u.parsed.User != nil {
		shown.User = url.User(u.parsed.User.Username())
	}
	return shown.String()
}
