package mysqlsink

import (
	"bytes"
	"encoding/json"
	"math/big"
	"regexp"
	"slices"
	"testing"
)

var (
	sqlString = regexp.MustCompile(`(?s)'(?:[^'\\]|''|\\\\)*'`)
	// outsideStrings is all that the SQL for a document may hold besides its strings.
	outsideStrings = regexp.MustCompile(`^(?:JSON_(?:EXTRACT|ARRAY|OBJECT|UNQUOTE)\(|CAST\(| AS JSON|[-+.,)e\d ])*$`)
)

// FuzzJSON takes any text for a document. None of it may get out of SQL's strings, and no number may change.
func FuzzJSON(f *testing.F) {
	for _, text := range []string{
		`{"a": [1.10, 1e308, -0.1234567890123456789, "it's \\\" \ud83d\uDE00"], "b": null}`, `12345678901234567890`, `[1.50, ');--]`, `"\`, `1e-999999999`,
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		fits := jsonLimit(false)(text) == nil
		sql := appendJSON(nil, text)
		if rest := sqlString.ReplaceAll(sql, nil); !outsideStrings.Match(rest) {
			t.Fatalf("%q has %q outside its strings", sql, rest)
		}
		var compact bytes.Buffer
		if json.Compact(&compact, text) != nil {
			return
		}
		tokens := slices.Collect(jsonTokens(text))
		if joined := bytes.Join(tokens, nil); !bytes.Equal(joined, compact.Bytes()) {
			t.Fatalf("the tokens make %q", joined)
		}
		for _, token := range tokens {
			if !fits || !isNumber(token) || survivesParsing(token) {
				continue
			}
			want, _ := new(big.Rat).SetString(string(token))
			if got, ok := new(big.Rat).SetString(numberLiteral(token)); !ok || got.Cmp(want) != 0 {
				t.Fatalf("%s is written as %q", token, numberLiteral(token))
			}
		}
	})
}
