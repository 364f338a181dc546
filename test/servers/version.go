package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

// askRelease has the server say which release it is, and fails if that is not of the version that was wanted.
func (s *Server) askRelease() error {
	query := "SELECT VERSION()"
	if s.Engine == PostgreSQL {
		query = "SHOW server_version"
	}
	ctx := context.Background()
	conn, err := s.flavor.connect(ctx, s.flavor.adminURL(s.Addr, ""))
	if err != nil {
		return err
	}
	defer conn.Close()
	rows, err := conn.Query(ctx, query)
	if err != nil {
		return err
	}
	s.release = regexp.MustCompile(`^[0-9.]+`).FindString(rows[0][0])
	if s.Version != "" && !strings.HasPrefix(s.release+".", s.Version+".") {
		return fmt.Errorf("version %s was wanted, but the server in %s is %s", s.Version, s.Bin, rows[0][0])
	}
	return nil
}

// noteUse adds a line to the file that BATON_TEST_USES names, from which scripts/test-versions learns what
// each test runs on. The line has the engine, its release, and a pattern for `go test` that matches the test.
func (s *Server) noteUse(t T) {
	t.Helper()
	path := os.Getenv("BATON_TEST_USES")
	test, isTest := t.(interface{ Name() string })
	if path == "" || !isTest {
		return
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(test.Name()), "/", "$/^") + "$"
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(t, err)
	_, err = fmt.Fprintln(file, s.Engine, s.release, pattern)
	must(t, errors.Join(err, file.Close()))
}
