package fakedoris

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	deleteSign  = "__DORIS_DELETE_SIGN__"
	stringLimit = 1 << 20
)

type column struct {
	id          int // by which stored rows know it, whatever its name
	name        string
	kind        string // lower case
	size, scale int
	notNull     bool
	fallback    *string // the DEFAULT
}

// row has nil for NULL, and otherwise the text that a query would return.
type row []*string

type loadedRow struct {
	values row
	delete bool
}

type table struct {
	columns    []column
	model      string // UNIQUE, DUPLICATE or AGGREGATE
	keys       int    // how many leading columns are the key
	properties map[string]string
	rows       map[string]row
	dropped    bool

	lastColumn int
	indexes    []index
	hashed     []string
	buckets    int // zero for AUTO
	comment    string
}

type index struct {
	name    string
	columns []string
}

func (t *table) columnIndex(name string) int {
	return slices.IndexFunc(t.columns, func(c column) bool { return strings.EqualFold(c.name, name) })
}

func (t *table) mergeOnWrite() bool {
	return t.model == "UNIQUE" && t.properties["enable_unique_key_merge_on_write"] != "false"
}

func (t *table) write(r loadedRow) {
	var key []byte
	for _, value := range r.values[:t.keys] {
		if value != nil {
			key = strconv.AppendQuote(key, *value)
		}
		key = append(key, ',')
	}
	if t.model == "DUPLICATE" {
		key = strconv.AppendInt(key, int64(len(t.rows)), 10)
	}
	if r.delete {
		delete(t.rows, string(key))
	} else {
		t.rows[string(key)] = r.values
	}
}

var integerBits = map[string]int{"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64, "largeint": 128}

func (c column) validate(key bool) error {
	inRange := true
	switch c.kind {
	case "float", "double", "text", "json":
		if key {
			return fmt.Errorf("%s type should not be used in key column[%s]", c.kind, c.name)
		}
	case "char":
		inRange = c.size >= 1 && c.size <= 255
	case "varchar":
		inRange = c.size >= 1 && c.size <= 65533
	case "decimal":
		inRange = c.size >= 1 && c.size <= 38 && c.scale <= c.size
	case "datetime":
		inRange = c.size <= 6
	case "boolean", "date":
	default:
		if integerBits[c.kind] == 0 {
			return fmt.Errorf("unsupported data type: %s", c.kind)
		}
	}
	if !inRange {
		return fmt.Errorf("the size of %s is out of range in column[%s]", c.typeName(), c.name)
	}
	return nil
}

func (c column) typeName() string {
	switch {
	case c.kind == "decimal":
		return fmt.Sprintf("decimal(%d,%d)", c.size, c.scale)
	case c.size > 0:
		return fmt.Sprintf("%s(%d)", c.kind, c.size)
	}
	return c.kind
}

// store converts an input value. Without strict mode, a bad one is cut or becomes NULL.
func (c column) store(input *string, strict bool) (*string, error) {
	var stored *string
	if input != nil {
		limit := c.byteLimit()
		switch text, ok := c.convert(*input); {
		case ok && len(text) <= limit:
			stored = &text
		case ok && strict:
			return nil, fmt.Errorf("column_name[%s], the length of input is too long than schema. "+
				"first 32 bytes of input str: [%.32s] schema length: %d; actual length: %d; ", c.name, text, limit, len(text))
		case ok:
			stored = new(text[:limit])
		case strict:
			return nil, fmt.Errorf("column(%s) value is incorrect while strict mode is true, src value is %s", c.name, *input)
		}
	}
	if stored == nil && c.notNull {
		return nil, errors.New("column(" + c.name + ") values is null while columns is not nullable")
	}
	return stored, nil
}

func (c column) byteLimit() int {
	if c.kind == "char" || c.kind == "varchar" {
		return c.size
	}
	return stringLimit
}

var plainNumber = regexp.MustCompile(`^-?\d+(\.\d+)?$`)

// convert rounds surplus digits without a word, in strict mode too.
func (c column) convert(text string) (string, bool) {
	switch c.kind {
	case "char", "varchar", "text", "json":
		return text, true
	case "boolean":
		value, ok := map[string]string{"1": "1", "true": "1", "0": "0", "false": "0"}[strings.ToLower(text)]
		return value, ok
	case "float", "double":
		bits := map[string]int{"float": 32, "double": 64}[c.kind]
		f, err := strconv.ParseFloat(text, bits)
		return strconv.FormatFloat(f, 'g', -1, bits), err == nil && !math.IsNaN(f) && !math.IsInf(f, 0)
	case "decimal":
		if !plainNumber.MatchString(text) {
			return "", false
		}
		number, _ := new(big.Rat).SetString(text)
		rounded := number.FloatString(c.scale)
		whole, _, _ := strings.Cut(strings.TrimLeft(rounded, "-0"), ".")
		return rounded, len(whole) <= c.size-c.scale
	case "date", "datetime":
		return c.convertTime(text)
	}
	n, ok := new(big.Int).SetString(text, 10)
	if !ok {
		return "", false
	}
	value := n.String()
	if n.Sign() < 0 {
		n.Not(n)
	}
	return value, n.BitLen() < integerBits[c.kind]
}

func (c column) convertTime(text string) (string, bool) {
	moment, err := time.Parse(time.DateTime, text)
	if err != nil {
		moment, err = time.Parse(time.DateOnly, text)
	}
	if c.kind == "date" {
		return moment.Format(time.DateOnly), err == nil
	}
	layout := strings.TrimSuffix(time.DateTime+"."+strings.Repeat("0", c.size), ".")
	return moment.Round(time.Duration(math.Pow10(9 - c.size))).Format(layout), err == nil
}
