package job

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
)

const anyText = `[^\x00]*`

// Pattern selects tables: `table` in any schema, or `schema.table`. A star matches any run of
// characters, and double quotes make dots and stars literal. Case counts.
type Pattern struct {
	text       string
	table      namePart
	expression *regexp.Regexp
}

// namePart is what stands between the dots of a name.
type namePart struct {
	literal    string // without its quotes
	expression string
	wild       bool
	start      int // in the text
}

// splitName reads a dotted name. Form says how to write one, which has at most that many parts.
func splitName(text, form string, most int) ([]namePart, error) {
	if len(text) > maxPatternBytes {
		return nil, fmt.Errorf("it is longer than the limit of %d bytes", maxPatternBytes)
	}
	parts := []namePart{{}}
	var quoted, comma bool
	for i, r := range text {
		last := &parts[len(parts)-1]
		switch {
		case r == '"':
			if quoted = !quoted; quoted && i > 0 && text[i-1] == '"' {
				last.literal += `"`
				last.expression += `"`
			}
		case r == '.' && !quoted:
			parts = append(parts, namePart{start: i + 1})
		case r == '*' && !quoted:
			last.expression += anyText
			last.wild = true
		default:
			comma = comma || r == ',' && !quoted
			last.literal += string(r)
			last.expression += regexp.QuoteMeta(string(r))
		}
	}
	switch {
	case strings.Contains(text, "://"):
		return nil, errors.New("this is a URL, not a table")
	case comma:
		return nil, errors.New("give each name an entry of its own, as in [a, b], and put a name that contains a comma in double quotes")
	case quoted:
		return nil, errors.New("a double quote is not closed")
	case len(parts) > most:
		return nil, fmt.Errorf("write %s, and put a name that contains a dot in double quotes", form)
	case slices.ContainsFunc(parts, func(part namePart) bool { return part.expression == "" }):
		return nil, errors.New("a name is empty")
	case strings.Contains(text, "\x00"):
		return nil, errors.New("a name cannot hold a NUL character")
	}
	return parts, nil
}

// ParsePattern reads one entry of a job's tables or exclude list.
func ParsePattern(text string) (Pattern, error) {
	parts, err := splitName(text, "schema.table", 2)
	if err != nil {
		return Pattern{}, fmt.Errorf("table pattern %s: %w", quote(text), err)
	}
	schema, table := anyText, parts[len(parts)-1]
	if len(parts) == 2 {
		schema = parts[0].expression
	}
	expression, err := regexp.Compile("^" + schema + `\x00` + table.expression + "$")
	return Pattern{text: text, table: table, expression: expression}, err
}

// Matches reports whether the pattern selects the table.
func (p Pattern) Matches(table change.Name) bool {
	return p.expression.MatchString(table.Schema + "\x00" + table.Name)
}

// Literal returns the pattern's table part, without quotes, if it has no wildcard.
func (p Pattern) Literal() (name string, ok bool) {
	if p.table.wild {
		return "", false
	}
	return p.table.literal, true
}

// breadth is lower for a pattern that names its tables more closely. A missing schema counts as a star.
func (p Pattern) breadth() int {
	if p.expression == nil {
		return 0
	}
	stars := strings.Count(p.expression.String(), anyText)
	if p.table.wild {
		stars++
	}
	return stars
}

func (p Pattern) String() string { return p.text }
