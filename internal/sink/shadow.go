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

// Originals returns a function that tells which of the tables a shadow is for, if any.
func (s Shadows) Originals(tables []string) func(shadow string) string {
	byDigest := make(map[string]string, len(tables))
	for _, table := range tables {
		byDigest[Digest(table)] = table
	}
	return func(shadow string) string {
		if !s.Has(shadow) {
			return ""
		}
		return byDigest[shadow[strings.LastIndex(shadow, "_")+1:]]
	}
}

// Digest stands for a table's name, in ten characters, where there is no room for the whole.
func Digest(table string) string { return fmt.Sprintf("%.5x", sha256.Sum256([]byte(table))) }
