package condition

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
)

// rules says how the source compares the values of a column.
type rules struct {
	// family is the same for two columns that can be compared with each other.
	family string
	// compare orders a value of the column and a constant, or a value of the same family. It is nil
	// where that takes the source's collations or types.
	compare func(value, other []byte) int
	// order orders two constants.
	order    func(a, b []byte) int
	constant func(f *Filter, column *change.Column, o operand) (constant, error)
}

func ordered(family string, compare func(a, b []byte) int, read func(*Filter, *change.Column, operand) (constant, error)) rules {
	return rules{family: family, compare: compare, order: compare, constant: read}
}

// askable are PostgreSQL's types without a Kind whose constants mean the same in every session.
var askable = []string{"citext", "name", "inet", "cidr", "macaddr", "interval"}

// roundTrip are the character sets of MySQL in which no two codes stand for one character.
var roundTrip = regexp.MustCompile(`^(utf8mb4|utf8mb3|utf8|latin1|ascii)_`)

func (t *Test) rulesFor(column *change.Column) (rules, error) {
	mysql, kind := t.table.Engine == change.MySQL, column.Type.Kind
	name := typeName(column)
	name = name[strings.LastIndex(name, ".")+1:]
	if (t.op == like || t.op == likeAnyCase) && kind != change.Text && name != "citext" {
		return rules{}, errors.New("LIKE is only for text")
	}
	unordered := mysql && (name == "enum" || name == "set" || name == "uuid")
	if unordered && t.op != equal && t.op != like {
		return rules{}, errors.New("this server orders that type in more than one way: use = or IN")
	}
	switch {
	case kind == change.Text && mysql && !roundTrip.MatchString(column.Native.Collation):
		return rules{}, fmt.Errorf("under %s several codes can stand for one character", column.Native.Collation)
	case kind == change.Text && (mysql || name == "text" || name == "character varying"):
		return rules{family: "text", constant: textConstant}, nil
	case kind == change.Text, kind == change.Other && !mysql && slices.Contains(askable, name):
		return rules{family: typeName(column), constant: textConstant}, nil
	case kind == change.Int, kind == change.Decimal:
		return ordered("number", compareNumbers, numberConstant), nil
	case kind == change.Bits && mysql:
		return rules{compare: compareBits, order: compareNumbers, constant: numberConstant}, nil
	case kind == change.Float && mysql && strings.Contains(column.Native.Type, "("):
		return rules{}, errors.New("MySQL compares floats with a fixed number of decimals only roughly")
	case kind == change.Float && column.Type.Size == 32:
		// The value is widened, and the constant is not narrowed.
		return rules{compare: compareFloats(32), order: compareFloats(64), constant: floatConstant}, nil
	case kind == change.Float:
		return ordered("float", compareFloats(64), floatConstant), nil
	case kind == change.Bool:
		return ordered("boolean", bytes.Compare, boolConstant), nil
	case kind == change.UUID:
		return ordered("uuid", bytes.Compare, uuidConstant), nil
	case kind == change.Bytes && (!mysql || strings.HasSuffix(name, "binary") || strings.HasSuffix(name, "blob")):
		return ordered("bytes", bytes.Compare, bytesConstant), nil
	case kind == change.Date, kind == change.Timestamp:
		return ordered("local time", compareDates, dateConstant), nil
	case kind == change.Instant:
		return ordered("instant", compareDates, dateConstant), nil
	case kind == change.Time, kind == change.Duration:
		return ordered("time", compareClocks, clockConstant), nil
	default:
		return rules{}, errors.New("only IS NULL and IS NOT NULL can be judged exactly for that type")
	}
}

func textConstant(_ *Filter, _ *change.Column, o operand) (constant, error) {
	if o.form != stringForm || o.cast != "" {
		return constant{}, errors.New("it must be compared with text in single quotes")
	}
	return constant{value: []byte(o.text), form: stringForm}, nil
}

var (
	// MySQL reads a longer number, or one with an exponent, as a float.
	exactNumber = regexp.MustCompile(`^-?(\d{1,35}\.?\d{0,30}|\.\d{1,30})$`)
	// It may compare a quoted number as a float, which is exact up to 15 digits.
	shortInteger = regexp.MustCompile(`^-?\d{1,15}$`)
	// It reads a small number as a year near 2000.
	fullYear = regexp.MustCompile(`^[1-9]\d{3}$`)
)

func numberConstant(f *Filter, column *change.Column, o operand) (constant, error) {
	mysql := f.table.Engine == change.MySQL
	switch {
	case o.form == boolForm && mysql:
		o.form, o.text = numberForm, map[operator]string{always: "1", never: "0"}[operator(o.text)]
	case o.form == stringForm && o.cast == "" && column.Type.Kind != change.Bits && shortInteger.MatchString(o.text):
		o.form = numberForm
	}
	switch {
	case o.form != numberForm || !exactNumber.MatchString(o.text) || len(o.text) > 35 && !strings.Contains(o.text, "."):
		return constant{}, errors.New("it must be compared with a plain number, without quotes or an exponent")
	case mysql && typeName(column) == "year" && !fullYear.MatchString(o.text):
		return constant{}, errors.New("it must be compared with a year of four digits")
	case column.Type.Kind == change.Bits && strings.ContainsAny(o.text, "-."):
		return constant{}, errors.New("it must be compared with a whole number that is not negative")
	}
	return constant{value: []byte(o.text), form: numberForm}, nil
}

// compareNumbers orders decimals as PostgreSQL does, for which NaN is the greatest.
func compareNumbers(a, b []byte) int {
	rankA, wholeA, fractionA := splitNumber(a)
	rankB, wholeB, fractionB := splitNumber(b)
	if rankA != rankB {
		return cmp.Compare(rankA, rankB)
	}
	magnitude := cmp.Or(cmp.Compare(len(wholeA), len(wholeB)), bytes.Compare(wholeA, wholeB), bytes.Compare(fractionA, fractionB))
	if rankA < 0 {
		return -magnitude
	}
	return magnitude
}

// splitNumber returns a number's sign, which is larger for what is not finite, and its significant digits.
func splitNumber(number []byte) (rank int, whole, fraction []byte) {
	switch string(number) {
	case "NaN":
		return 3, nil, nil
	case "Infinity":
		return 2, nil, nil
	case "-Infinity":
		return -2, nil, nil
	}
	digits, negative := bytes.CutPrefix(number, []byte("-"))
	whole, fraction, _ = bytes.Cut(digits, []byte("."))
	whole, fraction = bytes.TrimLeft(whole, "0"), bytes.TrimRight(fraction, "0")
	switch {
	case len(whole)+len(fraction) == 0:
		return 0, nil, nil
	case negative:
		return -1, whole, fraction
	default:
		return 1, whole, fraction
	}
}

func compareBits(value, number []byte) int {
	parsed, _ := strconv.ParseUint(string(value), 2, 64) // MySQL has at most 64
	return compareNumbers(strconv.AppendUint(nil, parsed, 10), number)
}

func floatConstant(_ *Filter, _ *change.Column, o operand) (constant, error) {
	parsed, err := strconv.ParseFloat(o.text, 64)
	if o.form != numberForm || err != nil {
		return constant{}, errors.New("it must be compared with a number without quotes")
	}
	return constant{value: strconv.AppendFloat(nil, parsed, 'e', -1, 64), form: numberForm}, nil
}

// compareFloats takes a value of so many bits, and one of 64. NaN is the greatest.
func compareFloats(bits int) func(a, b []byte) int {
	return func(a, b []byte) int {
		x, _ := strconv.ParseFloat(string(a), bits) // the kind's form parses
		y, _ := strconv.ParseFloat(string(b), 64)
		if math.IsNaN(x) || math.IsNaN(y) {
			return -cmp.Compare(x, y)
		}
		return cmp.Compare(x, y)
	}
}

func boolConstant(_ *Filter, _ *change.Column, o operand) (constant, error) {
	word := strings.ToLower(o.text)
	if o.form != boolForm && o.form != stringForm || !slices.Contains([]string{"t", "true", "f", "false"}, word) {
		return constant{}, errors.New("it must be compared with TRUE or FALSE")
	}
	return constant{value: []byte(word[:1]), form: stringForm}, nil
}

func uuidConstant(_ *Filter, _ *change.Column, o operand) (constant, error) {
	id, err := uuid.Parse(o.text)
	if o.form != stringForm || err != nil {
		return constant{}, errors.New("it must be compared with a UUID in single quotes")
	}
	return constant{value: []byte(id.String()), form: stringForm}, nil
}

func bytesConstant(f *Filter, _ *change.Column, o operand) (constant, error) {
	if f.table.Engine == change.MySQL {
		if o.form != bytesForm && o.form != stringForm {
			return constant{}, errors.New("it must be compared with bytes such as X'00ff', or with text in single quotes")
		}
		return constant{value: []byte(o.text), form: bytesForm}, nil
	}
	digits, inHex := strings.CutPrefix(o.text, `\x`)
	data, err := hex.DecodeString(digits)
	if o.form != stringForm || !inHex || err != nil {
		return constant{}, errors.New(`it must be compared with bytes such as '\x00ff'`)
	}
	return constant{value: data, form: bytesForm}, nil
}
