package job

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"pgregory.net/rapid"
)

func TestURLsThatCouldBeMisreadAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"postgres://cdc:12/" + secret + "@db/shop":     "two ways",
		"postgres://cdc:12?a=" + secret + "@db/shop":   "two ways",
		"postgres://cdc:#" + secret + "@db/shop":       "two ways",
		"postgres://cdc:a@" + secret + "/b@db/shop":    "two ways",
		"postgres://db/shop?password=a#" + secret:      "two ways",
		"postgres://db/shop?password=a&" + secret:      "name=value",
		"postgres://db/shop?password=%" + secret:       "name=value",
		"postgres://cdc:%" + secret + "@db/shop":       "not a valid URL",
		"postgres://cdc:" + secret + "/shop":           "not a valid URL",
		"postgres:cdc:" + secret + "@db/shop":          "must start with",
		"jdbc:postgresql://db/shop?password=" + secret: "must start with",
		"host=db password=" + secret:                   "must start with",
		"postgres://db:70000/shop":                     "port must be",
		"postgres://db":                                "no database",
		"postgres://db/shop/":                          "a / after",
		"mysql:///shop":                                "no host",
		"postgres://db/" + strings.Repeat("é", 2000):   "limit of 8192",
	} {
		if _, err := parseEnd(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%.60s: got %v, want %q", text, err, want)
		}
	}
}

func TestSpecPrintsWithoutPasswords(t *testing.T) {
	spec, err := FromURLs("postgresql://cdc:a@"+secret+"@db1:5433/shop", "postgres://db2/b?password="+secret, envOf(nil))
	if err != nil {
		t.Fatal(err)
	}
	if got := spec.From.String(); got != "postgresql://cdc@db1:5433/shop" {
		t.Errorf("got %s", got)
	}
	if printed := fmt.Sprintf("%v %+v %#v", spec, &spec, spec); strings.Contains(printed, secret) {
		t.Errorf("a password shows in %s", printed)
	}
}

func TestVariablesAreSpelledForTheirPlace(t *testing.T) {
	env := envOf(map[string]string{
		"URL": "postgres://u:a%40b@h/d?sslmode=require", "SERVER": "postgres://u@h:1", "HOST": "h:5433", "V6": "::1", "PORT": "7",
		"LOGIN": "u:p:/@", "ODD": "a b/c", "PARAMETERS": "a=1&b=2", "EMPTY": "", "NESTED": "${HOST}",
	})
	for template, want := range map[string]string{
		"${URL}":                           "postgres://u:a%40b@h/d?sslmode=require",
		"${SERVER}/${ODD}":                 "postgres://u@h:1/a%20b%2Fc",
		"postgres://u:p@${HOST}/d":         "postgres://u:p@h:5433/d",
		"postgres://${V6}:${PORT}/d":       "postgres://[::1]:7/d",
		"postgres://[${V6}]/d":             "postgres://[::1]/d",
		"postgres://${LOGIN}@h/d":          "postgres://u:p%3A%2F%40@h/d",
		"postgres://u:${EMPTY}@h/d":        "postgres://u:@h/d",
		"postgres://u:${NESTED}@h/d":       "postgres://u:$%7BHOST%7D@h/d",
		"postgres://h/$${HOST}":            "postgres://h/%24%7BHOST%7D",
		"postgres://u:pa$$word@h/d":        "postgres://u:pa$$word@h/d",
		"postgres://h/d?${PARAMETERS}":     "postgres://h/d?a=1&b=2",
		"postgres:///d?host=${ODD}&p=a+b=": "postgres:///d?host=a%20b%2Fc&p=a%2Bb%3D",
	} {
		spec, err := FromURLs(template, "mysql://h/d", env)
		if err != nil {
			t.Errorf("%s: %v", template, err)
		} else if got := spec.From.Reveal().String(); got != want {
			t.Errorf("%s: got %s, want %s", template, got, want)
		}
	}
}

func TestAnyCredentialsReachTheDriver(t *testing.T) {
	text := rapid.StringOfN(rapid.RuneFrom([]rune(`@/#%:?&=+ ${}[]\'";,.a1é`)), 1, 12, -1)
	rapid.Check(t, func(t *rapid.T) {
		user, password, database := text.Draw(t, "user"), text.Draw(t, "password"), text.Draw(t, "database")
		sent, err := FromURLs("postgres://${U}:${P}@h/${D}", "postgres://h/${D}?user=${U}&password=${P}",
			envOf(map[string]string{"U": user, "P": password, "D": database}))
		if err != nil {
			t.Fatal(err)
		}
		spec, err := FromProto(sent.Proto())
		if err != nil {
			t.Fatal(err)
		}
		for _, u := range []URL{spec.From, spec.To} {
			config, err := pgconn.ParseConfig(u.Reveal().String())
			if err != nil {
				t.Fatal(err)
			}
			if config.User != user || config.Password != password || config.Database != database || config.Host != "h" || u.Database() != database {
				t.Fatalf("%s gave user %q, password %q, database %q", u.Reveal(), config.User, config.Password, config.Database)
			}
		}
	})
}
