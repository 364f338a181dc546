package pgschema

import (
	"net/url"
	"slices"
	"strings"
	"testing"
)

func TestDumpURLHasNoSecret(t *testing.T) {
	t.Setenv("PGSSLMODE", "")
	location, err := url.Parse("postgres://cdc:secret@db:5433/my%20shop?password=secret&sslpassword=secret&work_mem=1GB&sslrootcert=ca.pem")
	if err != nil {
		t.Fatal(err)
	}
	got := dumpURL(location, "session", true)
	for _, unwanted := range []string{"secret", "work_mem", "+"} {
		if strings.Contains(got, unwanted) {
			t.Errorf("%s has %q", got, unwanted)
		}
	}
	for _, wanted := range []string{"//cdc@db:5433/my%20shop?", "application_name=session", "sslmode=require", "sslrootcert=ca.pem"} {
		if !strings.Contains(got, wanted) {
			t.Errorf("%s lacks %q", got, wanted)
		}
	}
}

func TestGrantsAreUndoneWhateverTheirNames(t *testing.T) {
	var got []string
	for _, grant := range grantsOf(`REVOKE ALL ON TABLE s."a FROM b;" FROM x;
		GRANT SELECT ON TABLE s."a TO b" TO y WITH GRANT OPTION;
		SET SESSION AUTHORIZATION y; GRANT SELECT ON TABLE s.t TO z; RESET SESSION AUTHORIZATION;
		ALTER DEFAULT PRIVILEGES FOR ROLE x GRANT USAGE ON TYPES TO z`) {
		got = append(got, grant.drop)
	}
	want := []string{
		`GRANT ALL ON TABLE s."a FROM b;" TO x`, `REVOKE SELECT ON TABLE s."a TO b" FROM y`,
		`SET ROLE y; REVOKE SELECT ON TABLE s.t FROM z; RESET ROLE`, `ALTER DEFAULT PRIVILEGES FOR ROLE x REVOKE USAGE ON TYPES FROM z`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnArchiveThatIsCutShortOrNewerIsRefused(t *testing.T) {
	for _, archive := range []string{"", "PGDMP\x01\x10\x00\x04\x08\x01\x00", "PGDMP\x01\x11\x00\x04\x08\x01" + strings.Repeat("\x00", 100)} {
		if _, err := readArchive([]byte(archive)); err == nil {
			t.Errorf("%q was read", archive)
		}
	}
}
