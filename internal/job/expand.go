package job

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
)

// Env looks up a variable, as os.LookupEnv does.
type Env func(name string) (value string, set bool)

var (
	reference     = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_]\w*)\})?`)
	bareReference = regexp.MustCompile(`(?:^|[:/@=])\$([A-Za-z_]\w*)(?:$|[:/@?&])`)

	onlyBareReference = regexp.MustCompile(`^\$[A-Za-z_]\w*$`)
)

// placer gives a variable's value the spelling that it needs between the text already expanded and
// the text still to come. Its error completes the sentence "the variable NAME ...".
type placer func(before, value, after string) (string, error)

// expand replaces each ${VAR}. Values are not expanded again.
func (env Env) expand(text string, place placer) (string, error) {
	var expanded strings.Builder
	var problems []string
	for {
		match := reference.FindStringSubmatchIndex(text)
		if match == nil {
			break
		}
		expanded.WriteString(text[:match[0]])
		after := text[match[1]:]
		switch {
		case text[match[0]:match[1]] == "$${":
			expanded.WriteString("${")
		case match[2] < 0:
			problems = append(problems, "a variable is written ${NAME}, with no default value (write $${ for a literal ${)")
		default:
			name := text[match[2]:match[3]]
			value, err := env.value(name)
			if err == nil {
				value, err = place(expanded.String(), value, after)
			}
			if err != nil {
				problems = append(problems, fmt.Sprintf("the variable %s %v", name, err))
			}
			expanded.WriteString(value)
		}
		text = after
	}
	if len(problems) > 0 {
		return "", errors.New(strings.Join(problems, "; "))
	}
	return expanded.String() + text, nil
}

func (env Env) value(name string) (string, error) {
	value, set := env(name)
	switch {
	case !set:
		return "", errors.New("is not set")
	case strings.ContainsAny(value, "\r\n"):
		return "", errors.New("holds a line break (was it read from a file with Windows line ends?)")
	}
	return value, nil
}

func (env Env) expandText(text string) (string, error) {
	return env.expand(text, func(_, value, _ string) (string, error) { return nonEmpty(value) })
}

// expandSecret refuses $NAME, which would make the variable's name the secret.
func (env Env) expandSecret(text string) (string, error) {
	if onlyBareReference.MatchString(text) {
		return "", errors.New("a variable is written with braces, as in ${MASK_KEY}")
	}
	return env.expandText(text)
}

func (env Env) expandURL(text string) (string, error) {
	for _, match := range bareReference.FindAllStringSubmatch(text, -1) {
		if _, set := env(match[1]); set {
			return "", fmt.Errorf("write ${%s} to use that variable, or %%24 for a literal $", match[1])
		}
	}
	return env.expand(text, placeInURL)
}

// placeInURL escapes a value that stands for a name, a password or a parameter's value. One that
// stands for a larger piece, such as host:port or the whole URL, is URL text already.
func placeInURL(before, value, after string) (string, error) {
	_, rest, pastScheme := strings.Cut(before, "://")
	_, query, inQuery := strings.Cut(rest, "?")
	credentialsLeft, _, inCredentials := strings.Cut(after, "@")
	switch {
	case !pastScheme:
		return nonEmpty(value)
	case inQuery && strings.Contains(query[strings.LastIndex(query, "&")+1:], "="):
		return escape(value), nil
	case inQuery:
		return value, nil
	case strings.Contains(rest, "/"):
		return nonEmpty(escape(value))
	case inCredentials && strings.Contains(rest, ":"):
		return escape(value), nil
	case inCredentials && strings.Contains(credentialsLeft, ":"):
		return nonEmpty(escape(value))
	case inCredentials: // user, or user:password
		return nonEmpty(strings.Replace(escape(value), "%3A", ":", 1))
	}
	if address, err := netip.ParseAddr(value); err == nil && address.Is6() && !strings.HasSuffix(before, "[") {
		return "[" + value + "]", nil
	}
	return nonEmpty(value)
}

// nonEmpty keeps an empty variable from selecting a default host, user or set of tables.
func nonEmpty(value string) (string, error) {
	if value == "" {
		return "", errors.New("is empty")
	}
	return value, nil
}
