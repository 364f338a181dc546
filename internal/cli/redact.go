package cli

import (
	"io"
	"regexp"
	"strconv"
	"strings"
)

// Each has three groups: what comes before a password, the password, and what comes after.
var passwordPlaces = []*regexp.Regexp{
	regexp.MustCompile(`(?s)(:)(.+)(@)`),
	regexp.MustCompile(`(?is)(password=)(.+)()`),
}

// redactor hides the passwords of a command line. A URL that is typed in the wrong place is
// echoed by the flag parser, the file system or the coordinator.
type redactor struct {
	to       io.Writer
	replacer *strings.Replacer
}

func redact(to io.Writer, args []string) redactor {
	var pairs []string
	for _, arg := range args {
		if _, rest, found := strings.Cut(arg, "://"); found {
			arg = rest
		}
		for _, place := range passwordPlaces {
			match := place.FindStringSubmatch(arg)
			if match == nil {
				continue
			}
			before, password, after := match[1], match[2], match[3]
			quoted := strconv.Quote(password)
			for _, spelling := range []string{password, oneLine(password), quoted[1 : len(quoted)-1]} {
				pairs = append(pairs, before+spelling+after, before+"***"+after)
			}
		}
	}
	return redactor{to: to, replacer: strings.NewReplacer(pairs...)}
}

func (r redactor) Write(text []byte) (int, error) {
	_, err := r.replacer.WriteString(r.to, string(text))
	return len(text), err
}
