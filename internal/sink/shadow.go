package sink

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/google/uuid"
)

// Shadows names a job's shadows in a sink that keeps them beside its tables. It is how they all start.
type Shadows string

// ShadowsOf returns names that start with prefix. With one of 7 characters, they have at most 60.
func ShadowsOf(prefix string, job uuid.UUID) Shadows {
	return Shadows(fmt.Sprintf("%s%x_", prefix, job[:6]))
}

var notPlain = regexp.MustCompile(`[^a-z0-9_]`)

// Name returns a name that any server takes, and in which a person can still tell the table.
func (s Shadows) Name(run int, table string) string {
	return fmt.Sprintf("%s%d_%.18s_%s", s, run, notPlain.ReplaceAllString(strings.ToLower(table), ""), Digest(table))
}

// Has reports whether a table is one of the job's shadows.
func (s Shadows) Has(table string) bool { return strings.HasPrefix(table, string(s)) }

// IsFor reports whether a shadow has the name of one that is to replace a table.
func (s Shadows) IsFor(shadow, table string) bool {
	return s.Has(shadow) && strings.HasSuffix(shadow, "_"+Digest(table))
}

// Digest stands for a table's name, in ten characters, where there is no room for the whole.
func Digest(table string) string { return fmt.Sprintf("%.5x", sha256.Sum256([]byte(table))) }
