// Package charset turns text in a MySQL character set into UTF-8.
//
// MySQL's tables differ here and there from the standard ones of the same names, so those of all
// but the Unicode encodings are fetched from the server.
package charset

import (
	"context"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
)

// Charset is one of a server's character sets. It is safe for concurrent use.
type Charset struct {
	name string
	// next returns the first character of text and its size, which is 0 if there is none. It is nil for UTF-8.
	next func(text []byte) (rune, int)
	// extendsASCII is set if a text of bytes below 128 is itself in UTF-8.
	extendsASCII bool
}

// Of returns the name of a collation's character set.
func Of(collation string) string {
	name, _, _ := strings.Cut(collation, "_")
	return name
}

// Load prepares a character set for decoding.
func Load(ctx context.Context, conn *mysqlconn.Conn, name string) (*Charset, error) {
	c := &Charset{name: name}
	switch name {
	case "utf8", "utf8mb3", "utf8mb4", "binary":
	case "ucs2":
		c.next = func(text []byte) (rune, int) { return nextUTF16(text[:min(2, len(text))], binary.BigEndian) }
	case "utf16":
		c.next = func(text []byte) (rune, int) { return nextUTF16(text, binary.BigEndian) }
	case "utf16le":
		c.next = func(text []byte) (rune, int) { return nextUTF16(text, binary.LittleEndian) }
	case "utf32":
		c.next = nextUTF32
	default:
		t, err := fetch(ctx, conn, name)
		if err != nil {
			return nil, fmt.Errorf("read the character set %s: %w", name, err)
		}
		c.next, c.extendsASCII = t.next, t.extendsASCII()
	}
	return c, nil
}

// Decode returns text in UTF-8: either text itself, or *scratch, which it overwrites.
func (c *Charset) Decode(text []byte, scratch *[]byte) ([]byte, error) {
	if c.next == nil {
		if !utf8.Valid(text) {
			return nil, fmt.Errorf("it is not valid %s", c.name)
		}
		return text, nil
	}
	if c.extendsASCII && IsASCII(text) {
		return text, nil
	}
	decoded := (*scratch)[:0]
	for len(text) > 0 {
		r, size := c.next(text)
		if size == 0 || !utf8.ValidRune(r) {
			return nil, fmt.Errorf("the bytes that start with 0x%X in %s are no Unicode character", text[:min(4, len(text))], c.name)
		}
		decoded, text = utf8.AppendRune(decoded, r), text[size:]
	}
	*scratch = decoded
	return decoded, nil
}

// IsASCII reports whether every byte is below 128.
func IsASCII(text []byte) bool {
	var all byte
	for _, b := range text {
		all |= b
	}
	return all < utf8.RuneSelf
}

func nextUTF16(text []byte, order binary.ByteOrder) (rune, int) {
	if len(text) < 2 {
		return 0, 0
	}
	first := rune(order.Uint16(text))
	if utf16.IsSurrogate(first) && len(text) >= 4 {
		if r := utf16.DecodeRune(first, rune(order.Uint16(text[2:]))); r != utf8.RuneError {
			return r, 4
		}
	}
	return first, 2
}

func nextUTF32(text []byte) (rune, int) {
	if len(text) < 4 {
		return 0, 0
	}
	return rune(binary.BigEndian.Uint32(text)), 4
}

// table maps codes, read as big-endian numbers, to characters. No code is the start of another.
type table struct {
	characters map[uint32]rune
	gb18030    bool
}

// GB 18030 counts through its four-byte codes. The first ones need a table; those from
// gbSupplementary on are the characters from U+10000, in order.
const gbTabled, gbSupplementary = 39420, 189000

func (t table) next(text []byte) (rune, int) {
	var code uint32
	for i, b := range text[:min(4, len(text))] {
		code = code<<8 | uint32(b)
		if r, found := t.characters[code]; found {
			return r, i + 1
		}
	}
	if t.gb18030 && len(text) >= 4 && text[0] >= 0x90 && text[1] <= '9' {
		count := ((rune(text[0]-0x81)*10+rune(text[1]-'0'))*126+rune(text[2]-0x81))*10 + rune(text[3]-'0')
		return 0x10000 + count - gbSupplementary, 4
	}
	return 0, 0
}

func (t table) extendsASCII() bool {
	for code := range uint32(utf8.RuneSelf) {
		if r, found := t.characters[code]; !found || r != rune(code) {
			return false
		}
	}
	return true
}

func fetch(ctx context.Context, conn *mysqlconn.Conn, name string) (table, error) {
	t := table{characters: map[uint32]rune{}, gb18030: name == "gb18030"}
	row, err := conn.QueryRow(ctx, "SELECT MAXLEN FROM information_schema.CHARACTER_SETS WHERE CHARACTER_SET_NAME = "+mysqlconn.Literal(name))
	if err != nil {
		return t, err
	}
	queries := []string{"SELECT n AS code FROM " + numbers(2)}
	if row[0] != "1" {
		queries = append(queries, "SELECT n AS code FROM "+numbers(4)+" WHERE n >= 32768")
	}
	if row[0] == "3" { // the EUC-JP family, whose three-byte codes start with 0x8F
		queries = append(queries, "SELECT 143 * 65536 + n AS code FROM "+numbers(4)+" WHERE n >= 32768")
	}
	if t.gb18030 {
		queries = append(queries, fmt.Sprintf(`SELECT (129 + n DIV 12600) << 24 | (48 + n DIV 1260 %% 10) << 16 |
			(129 + n DIV 10 %% 126) << 8 | (48 + n %% 10) AS code FROM %s WHERE n < %d`, numbers(4), gbTabled))
	}
	query := fmt.Sprintf("SELECT code, HEX(CHAR(code USING %[1]s)), HEX(CONVERT(CHAR(code USING %[1]s) USING utf32)) FROM (%[2]s) codes",
		mysqlconn.Ident(name), strings.Join(queries, " UNION ALL "))
	return t, conn.Stream(ctx, query, func(values []change.Value) error {
		t.add(string(values[0].Data), string(values[1].Data), string(values[2].Data))
		return nil
	})
}

// add takes a candidate code, what the server kept of it, and what that is in UTF-32. An invalid
// code is cut short, and one that Unicode lacks becomes a question mark or a replacement character.
func (t table) add(decimalCode, hexKept, hexUTF32 string) {
	code, _ := strconv.ParseUint(decimalCode, 10, 32) // it is our own number
	kept, keptErr := strconv.ParseUint(hexKept, 16, 32)
	r, err := strconv.ParseInt(hexUTF32, 16, 32)
	standIn := r == '?' && code != '?' || r == utf8.RuneError && !t.gb18030
	if keptErr == nil && err == nil && kept == code && len(hexUTF32) == 8 && !standIn {
		t.characters[uint32(code)] = rune(r)
	}
}

// numbers is a derived table whose column n counts through all numbers of so many hexadecimal digits.
func numbers(digits int) string {
	digit := "SELECT 0 AS d"
	for d := 1; d < 16; d++ {
		digit += " UNION ALL SELECT " + strconv.Itoa(d)
	}
	terms, tables := make([]string, digits), make([]string, digits)
	for i := range digits {
		terms[i], tables[i] = fmt.Sprintf("d%d.d * %d", i, 1<<(4*i)), fmt.Sprintf("(%s) d%d", digit, i)
	}
	return "(SELECT " + strings.Join(terms, " + ") + " AS n FROM " + strings.Join(tables, ", ") + ") numbers"
}
