package mysqlsink

import (
	"bytes"
	"fmt"
	"iter"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-cdc/baton/internal/unfit"
)

// MySQL's JSON parser makes a double of every number with a fraction, and beyond 15 digits not always
// the nearest one. Its SQL parser is exact, and JSON can hold the decimals that it makes. So a document
// with such a number is sent as calls of JSON_OBJECT and JSON_ARRAY.

// jsonTokens yields the strings, numbers, words and punctuation of a JSON text, as they are spelled.
func jsonTokens(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := text; ; {
			if rest = bytes.TrimLeft(rest, " \t\r\n"); len(rest) == 0 {
				return
			}
			size := tokenSize(rest)
			if !yield(rest[:size]) {
				return
			}
			rest = rest[size:]
		}
	}
}

func tokenSize(text []byte) int {
	if text[0] != '"' {
		if end := bytes.IndexAny(text, "{}[]:,\" \t\r\n"); end >= 0 {
			return max(end, 1)
		}
		return len(text)
	}
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(text)
}

func isNumber(token []byte) bool { return token[0] == '-' || token[0] >= '0' && token[0] <= '9' }

// survivesParsing reports whether MySQL's JSON parser keeps a number as it is.
func survivesParsing(number []byte) bool {
	const exactDigits = 15
	_, fraction, _ := bytes.Cut(number, []byte("."))
	return len(number) <= exactDigits && !bytes.ContainsAny(number, "eE") && (len(fraction) < 2 || fraction[len(fraction)-1] != '0')
}

var (
	// The exponent's length is bounded so that no number is costly to expand.
	jsonNumber = regexp.MustCompile(`^-?(\d+)(?:\.(\d+))?([eE][-+]?0*\d{1,3})?$`)
	jsonEscape = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\ud[89a-f]|\\.`)
)

// numberLiteral returns the SQL for a JSON number, or nothing if no MySQL type holds it.
func numberLiteral(token []byte) string {
	text := string(token)
	parts := jsonNumber.FindStringSubmatch(text)
	if parts == nil {
		return ""
	}
	whole, fraction, exponent := parts[1], parts[2], parts[3]
	isDecimal := exponent == "" && len(whole)+len(fraction) <= maxDigits && len(fraction) <= maxDecimalScale
	// No double prints without a fraction, or with a zero at the end of a longer one.
	if isDecimal && (fraction == "" || len(fraction) > 1 && strings.HasSuffix(fraction, "0")) {
		return text
	}
	if double, err := strconv.ParseFloat(text, 64); err == nil {
		shortest := strconv.FormatFloat(double, 'e', -1, 64)
		exact, _ := new(big.Rat).SetString(text)
		if printed, _ := new(big.Rat).SetString(shortest); printed.Cmp(exact) == 0 {
			return shortest
		}
	}
	if isDecimal {
		return text
	}
	return ""
}

func appendJSON(sql, text []byte) []byte {
	for token := range jsonTokens(text) {
		if isNumber(token) && !survivesParsing(token) {
			return appendJSONCalls(sql, text)
		}
	}
	return appendText(sql, text)
}

func appendJSONCalls(sql, text []byte) []byte {
	// The outer array makes JSON of a lone number too.
	sql = append(sql, "JSON_EXTRACT(JSON_ARRAY("...)
	for token := range jsonTokens(text) {
		switch token[0] {
		case '{':
			sql = append(sql, "JSON_OBJECT("...)
		case '[':
			sql = append(sql, "JSON_ARRAY("...)
		case '}', ']':
			sql = append(sql, ')')
		case ':', ',':
			sql = append(sql, ',')
		case '"':
			sql = append(appendText(append(sql, "JSON_UNQUOTE("...), token), ')')
		default:
			if literal := numberLiteral(token); literal != "" {
				sql = append(sql, literal...)
			} else {
				sql = append(appendText(append(sql, "CAST("...), token), " AS JSON)"...)
			}
		}
	}
	return append(sql, "), '$[0]')"...)
}

// jsonLimit refuses the documents that a json column would refuse or change. MariaDB keeps the text.
func jsonLimit(mariaDB bool) unfit.Limit {
	deepest := 99 // one short of the server's limit, for the outer array of appendJSONCalls
	if mariaDB {
		deepest = 31
	}
	return func(text []byte) *unfit.Misfit {
		depth := 0
		for token := range jsonTokens(text) {
			why := ""
			switch token[0] {
			case '{', '[':
				if depth++; depth > deepest {
					why = fmt.Sprintf("JSON nested more than %d deep", deepest)
				}
			case '}', ']':
				depth--
			case '"':
				if hasLoneSurrogate(token) {
					why = "half of a surrogate pair in JSON"
				}
			default:
				if !mariaDB && isNumber(token) && !survivesParsing(token) && numberLiteral(token) == "" {
					why = fmt.Sprintf("the number %.80s in JSON", token)
				}
			}
			if why != "" {
				return &unfit.Misfit{Class: unfit.OutOfRange, Why: why}
			}
		}
		return nil
	}
}

func hasLoneSurrogate(token []byte) bool {
	if !bytes.Contains(token, []byte(`\u`)) {
		return false
	}
	return slices.ContainsFunc(jsonEscape.FindAll(token, -1), func(escape []byte) bool { return len(escape) == len(`\ud8`) })
}
