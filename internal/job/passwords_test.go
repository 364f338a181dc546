package job

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

func TestNoPasswordIsBorrowed(t *testing.T) {
	passwords, services := filepath.Join(t.TempDir(), "passwords"), filepath.Join(t.TempDir(), "services")
	for path, text := range map[string]string{passwords: "db1:*:*:*:borrowed\n", services: "[shop]\npassword=borrowed\n"} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PGPASSWORD", "borrowed")
	t.Setenv("PGPASSFILE", passwords)
	t.Setenv("PGSERVICEFILE", services)
	for rest, want := range map[string]string{
		"cdc@db2/shop":              "",
		"cdc:@db2/shop":             "",
		"cdc@db2/shop?service=shop": "",
		"cdc@db1,db2/shop?password=&passfile=" + passwords: "",
		"cdc:own@db1,db2/shop?password=":                   "",
		"cdc:own@db1,db2/shop? password=":                  "",
		"cdc:own@db2/shop":                                 "own",
		"cdc:own@db2/shop?service=shop":                    "own",
		"cdc@db2/shop?password=own":                        "own",
	} {
		location, err := ParseURL("postgres://" + rest)
		if err != nil {
			t.Fatal(err)
		}
		config, err := pgconn.ParseConfig(location.WithoutBorrowedPassword().Reveal().String())
		if err != nil {
			t.Fatal(err)
		}
		if config.Password != want {
			t.Errorf("%s connects with %q, want %q", rest, config.Password, want)
		}
	}

	location, err := ParseURL("postgres://cdc:own@db2/shop?service=shop&servicefile=" + services)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := pgconn.ParseConfig(location.WithoutBorrowedPassword().Reveal().String()); err == nil {
		t.Error("a file that the URL names was read as a service file")
	}
}
