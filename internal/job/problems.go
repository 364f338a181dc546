package job

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Problem is one fault in the definition of a job.
type Problem struct {
	Line    int    // in the job file; 0 if there is none
	Key     string // empty if the fault is not in one key's value
	Message string
}

func (p Problem) String() string {
	text := p.Message
	if p.Key != "" {
		text = p.Key + ": " + text
	}
	if p.Line > 0 {
		text = fmt.Sprintf("line %d: %s", p.Line, text)
	}
	return text
}

// Problems is the error for an invalid job. It lists every fault, and quotes no password.
type Problems []Problem

func (p Problems) Error() string {
	texts := make([]string, len(p))
	for i, problem := range p {
		texts[i] = problem.String()
	}
	return strings.Join(texts, "; ")
}

func (p *Problems) note(key string, err error) {
	if err != nil {
		*p = append(*p, Problem{Key: key, Message: err.Error()})
	}
}

func (p Problems) concern(key string) bool {
	return slices.ContainsFunc(p, func(problem Problem) bool { return problem.Key == key })
}

var mayHoldPassword = regexp.MustCompile(`(?i)[:@=]|password.|mask.?key.`)

// quote shows a value in a message, unless a slip in the file may have run a password into it.
func quote(text string) string {
	if len(text) > 200 || mayHoldPassword.MatchString(text) {
		return "(not shown)"
	}
	return strconv.Quote(text)
}

// suggest names the choice that a mistyped word most likely stands for, or else lists them all.
func suggest(word string, choices []string) string {
	word = strings.ToLower(word)
	for _, choice := range choices {
		if near(word, choice, (len(choice)+3)/4) {
			return fmt.Sprintf("did you mean %q?", choice)
		}
	}
	return "use one of " + strings.Join(choices, ", ")
}

// near reports whether that many insertions, deletions, changes or swaps can turn a into b.
func near(a, b string, edits int) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" || edits == 0 {
		return len(a)+len(b) <= edits
	}
	edits--
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0]
	return near(a[1:], b, edits) || near(a, b[1:], edits) || near(a[1:], b[1:], edits) || swapped && near(a[2:], b[2:], edits)
}
