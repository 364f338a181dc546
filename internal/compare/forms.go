package compare

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
)

// form appends the one spelling that all equal values share. Nil leaves a value as it is. What is
// not a value of the kind stays different from all that are.
type form func(dst, value []byte) []byte

// formsFor chooses how each side's values of a column are spelled for the comparison.
func formsFor(from, to *change.Column, fromEngine, toEngine change.Engine, isKey bool) [2]form {
	var both form
	switch kind := from.Type.Kind; {
	case fromEngine == toEngine && from.Native.Type == to.Native.Type && from.Declared == "":
	case kind == change.JSON, kind == change.Text && to.Native.Type == "jsonb":
		both = jsonForm
	case kind == change.Bytes && to.Type.Kind == change.UUID:
		return [2]form{Sink: uuidBytesForm}
	case isSetAsArray(from, to):
		return [2]form{Sink: setForm}
	case kind == change.Bytes && toEngine == change.Doris:
		return [2]form{Sink: base64Form}
	case kind == change.Text:
		// A key that the sink stores padded has to be looked up padded.
		if pads(to) || pads(from) && !isKey {
			both = unpaddedForm
		}
	case to.Type.Kind == change.Text: // it holds the source's own spelling
	case kind == change.Bool, to.Type.Kind == change.Bool:
		both = boolForm
	case kind == change.Instant, to.Type.Kind == change.Instant:
		both = instantForm
	case kind == change.Int, kind == change.Decimal, kind == change.Timestamp, kind == change.Time, kind == change.Duration:
		both = fractionForm
	case kind == change.Float:
		return [2]form{floatForm(from.Type.Size), floatForm(min(from.Type.Size, to.Type.Size))}
	}
	return [2]form{both, both}
}

// sourceFormFor chooses how a value of the sink's is spelled as one of the source's column, so that a writer can find its row.
func sourceFormFor(from, to *change.Column, toEngine change.Engine) form {
	switch kind := from.Type.Kind; {
	case kind == change.Bytes && toEngine == change.Doris:
		return base64Form
	case kind == change.Bytes && to.Type.Kind == change.UUID:
		return uuidBytesForm
	case isSetAsArray(from, to):
		return setForm
	case kind == change.Text && pads(to) && !strings.HasPrefix(from.Native.Type, "character"): // MySQL's char is not padded
		return unpaddedForm
	case to.Type.Kind == change.Text:
		return nil
	case kind == change.Bool:
		return func(dst, value []byte) []byte {
			if string(value) == "0" || string(value) == "f" {
				return append(dst, 'f')
			}
			return append(dst, 't')
		}
	case to.Type.Kind == change.Bool:
		return boolForm
	case kind == to.Type.Kind:
		return nil
	case kind == change.Instant:
		return func(dst, value []byte) []byte { return append(append(dst, value...), "+00"...) }
	case to.Type.Kind == change.Instant:
		return instantForm
	default:
		return nil
	}
}

func pads(column *change.Column) bool {
	name, _, _ := strings.Cut(strings.ToLower(column.Native.Type), "(")
	return name == "char" || name == "character" || name == "bpchar"
}

func unpaddedForm(dst, value []byte) []byte { return append(dst, bytes.TrimRight(value, " ")...) }

func uuidBytesForm(dst, value []byte) []byte {
	parsed, err := uuid.ParseBytes(value)
	if err != nil {
		return append(append(dst, "not a UUID: "...), value...)
	}
	return append(dst, parsed[:]...)
}

func isSetAsArray(from, to *change.Column) bool {
	return strings.HasPrefix(from.Native.Type, "set(") && strings.HasSuffix(to.Native.Type, "[]")
}

// setForm spells a PostgreSQL array of labels as MySQL spells a set.
func setForm(dst, value []byte) []byte {
	members := bytes.TrimSuffix(bytes.TrimPrefix(value, []byte("{")), []byte("}"))
	for i := 0; i < len(members); i++ {
		switch {
		case members[i] == '\\' && i+1 < len(members):
			i++
			dst = append(dst, members[i])
		case members[i] != '"':
			dst = append(dst, members[i])
		}
	}
	return dst
}

func boolForm(dst, value []byte) []byte {
	switch string(value) {
	case "t":
		return append(dst, '1')
	case "f":
		return append(dst, '0')
	}
	return append(dst, value...)
}

func fractionForm(dst, value []byte) []byte { return append(dst, change.TrimFraction(value)...) }

func instantForm(dst, value []byte) []byte {
	return fractionForm(dst, bytes.TrimSuffix(value, []byte("+00")))
}

func floatForm(bits int) form {
	return func(dst, value []byte) []byte {
		number, err := strconv.ParseFloat(string(value), bits)
		if err != nil {
			return append(dst, value...)
		}
		if number == 0 { // not every engine keeps the sign
			return append(dst, '0')
		}
		return strconv.AppendFloat(dst, number, 'g', -1, 64)
	}
}

func base64Form(dst, value []byte) []byte {
	decoded, err := base64.StdEncoding.AppendDecode(dst, value)
	if err != nil {
		return append(append(dst, "not base64: "...), value...)
	}
	return decoded
}

// jsonForm ignores white space, the order of members, and how strings and numbers are spelled.
func jsonForm(dst, value []byte) []byte {
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	var document any
	if decoder.Decode(&document) != nil || len(bytes.TrimSpace(value[decoder.InputOffset():])) > 0 {
		return append(append(dst, "not JSON: "...), value...)
	}
	return appendJSON(dst, document)
}

func appendJSON(dst []byte, document any) []byte {
	switch document := document.(type) {
	case map[string]any:
		dst = append(dst, '{')
		for _, name := range slices.Sorted(maps.Keys(document)) {
			dst = append(appendJSON(append(strconv.AppendQuote(dst, name), ':'), document[name]), ',')
		}
		return append(bytes.TrimSuffix(dst, []byte(",")), '}')
	case []any:
		dst = append(dst, '[')
		for _, element := range document {
			dst = append(appendJSON(dst, element), ',')
		}
		return append(bytes.TrimSuffix(dst, []byte(",")), ']')
	case json.Number:
		return appendJSONNumber(dst, string(document))
	case string:
		return strconv.AppendQuote(dst, document)
	case bool:
		return strconv.AppendBool(dst, document)
	default:
		return append(dst, "null"...)
	}
}

// appendJSONNumber gives the significant digits and a power of ten, which is exact at any size.
func appendJSONNumber(dst []byte, number string) []byte {
	mantissa, power, _ := strings.Cut(strings.ToLower(number), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "-0")
	significant := strings.TrimRight(digits, "0")
	if significant == "" {
		return append(dst, '0')
	}
	if number[0] == '-' {
		dst = append(dst, '-')
	}
	exponent := big.NewInt(int64(len(digits) - len(significant) - len(fraction)))
	if given, ok := new(big.Int).SetString(power, 10); ok {
		exponent.Add(exponent, given)
	}
	return exponent.Append(append(append(dst, significant...), 'e'), 10)
}
