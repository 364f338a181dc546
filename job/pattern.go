package job

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/baton-cdc/baton/change"
)

// Pattern selects tables: `table` in any schema, or `schema.table`. A star matches any run of
// characters, and double quotes make dots and stars literal. Case counts.
type Pattern struct {
	text       string
	expression *regexp.Regexp
}

// ParsePattern reads one entry of a job's tables or exclude list.
func ParsePattern(text string) (Pattern, error) {
	if len(text) > maxPatternBytes {
		return Pattern{}, fmt.Errorf("a table pattern is longer than the limit of %d bytes", maxPatternBytes)
	}
	parts := []string{""}
	var quoted, comma bool
	for i, r := range text {
		last := &parts[len(parts)-1]
		switch {
		case r == '"':
			if quoted = !quoted; quoted && i > 0 && text[i-1] == '"' {
				*last += `"`
			}
		case r == '.' && !quoted:
			parts = append(parts, "")
		case r == '*' && !quoted:
			*last += `[^\x00]*`
		default:
			comma = comma || r == ',' && !quoted
			*last += regexp.QuoteMeta(string(r))
		}
	}
	if len(parts) == 1 {
		parts = []string{`[^\x00]*`, parts[0]}
	}
	var err error
	switch {
	case strings.Contains(text, "://"):
		err = errors.New("this is a URL, not a table")
	case comma:
		err = errors.New("give each table an entry of its own, as in [a, b], and put a name that contains a comma in double quotes")
	case quoted:
		err = errors.New("a double quote is not closed")
	case len(parts) > 2:
		err = errors.New("write schema.table, and put a name that contains a dot in double quotes")
	case parts[0] == "" || parts[1] == "":
		err = errors.New("a name is empty")
	}
	if err != nil {
		return Pattern{}, fmt.Errorf("table pattern %s: %w", quote(text), err)
	}
	expression, err := regexp.Compile("^" + strings.Join(parts, `\x00`) + "$")
	return Pattern{text: text, expression: expression}, err
}

// Matches reports whether the pattern selects the table.
func (p Pattern) Matches(table change.Name) bool {
	return p.expression.MatchString(table.Schema + "\x00" + table.Name)
}

func (p Pattern) String() string { return p.text }
