package pg

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/baton-cdc/baton/internal/fault"
)

// The SQLSTATEs that callers react to.
const (
	UndefinedTable        = "42P01"
	UndefinedColumn       = "42703"
	UniqueViolation       = "23505"
	LockNotAvailable      = "55P03"
	Deadlock              = "40P01"
	InsufficientPrivilege = "42501"
)

// transient lists the SQLSTATE classes and codes that a retry can cure: lost connections, deadlocks,
// lack of resources, shutdowns, busy objects, and a server that is read-only during a failover.
var transient = []string{"08", "40", "53", "57", "25006", "55006", LockNotAvailable}

// Code returns the SQLSTATE of a server's error, or "".
func Code(err error) string {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		return server.Code
	}
	return ""
}

// Explain says where an error happened, and makes it a fault.Stop if it needs a person.
func (s Server) Explain(err error, step string, args ...any) error {
	if err == nil || fault.NeedsPerson(err) {
		return err
	}
	where := s.Side + ", " + fmt.Sprintf(step, args...)
	server, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return fmt.Errorf("%s: %w", where, err)
	}
	for _, prefix := range transient {
		if strings.HasPrefix(server.Code, prefix) {
			return fmt.Errorf("%s: %w", where, err)
		}
	}
	notes := ""
	for _, note := range []string{server.Detail, server.Where} {
		if note != "" {
			notes += "; " + strings.TrimSuffix(note, ".")
		}
	}
	return fault.Stopf(s.remedy(server.Code), "%s: %w%s", where, server, notes)
}

func (s Server) remedy(code string) fault.Remedy {
	switch {
	case strings.HasPrefix(code, "28"):
		return fault.Remedyf("check the user and password in the %s URL, and the server's pg_hba.conf", s.Side)
	case code == "3D000":
		return fault.Remedyf("create the database, or correct its name in the %s URL", s.Side)
	case code == InsufficientPrivilege:
		return fault.Remedyf("grant the role that privilege at the %s (`baton check` lists what else it lacks), then %s", s.Side, fault.Resume)
	case strings.HasPrefix(code, "22"), strings.HasPrefix(code, "23"):
		return fault.Remedyf("change the %s's column, type or constraint so that it takes this value, then %s", s.Side, fault.Resume)
	default:
		return fault.Remedyf("remove the cause at the %s, then %s", s.Side, fault.Resume)
	}
}
