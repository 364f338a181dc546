package statement

import (
	"cmp"
	"strconv"
	"strings"
)

// ColumnChange is a clause of ALTER TABLE that adds, drops, renames or redefines a column.
type ColumnChange struct {
	Old, New string // Old is empty for a column that is added, and New for one that is dropped
	// Optional means IF EXISTS or IF NOT EXISTS.
	Optional bool
	// Definition is nil if the column keeps the one that it has.
	Definition *Column
	First      bool
	After      string
}

// Column is a column's definition as a user wrote it.
type Column struct {
	Type               string   // in lower case, with synonyms resolved
	Arguments          []string // numbers, or the labels of an ENUM or SET
	Unsigned, Zerofill bool
	Encoding
	// Null and NotNull are both false if it says neither.
	Null, NotNull bool
	AutoIncrement bool
	Default       Default
	OnUpdate      bool // to the current time, which is all that it can be
	// Obscure is set if it has more than the above, as a generated column does.
	Obscure bool
}

// Encoding is what a column or a table says of its character set. Any part may be missing.
type Encoding struct {
	Charset, Collation string
	Binary             bool // asks for the character set's binary collation
}

// Default is the value in a DEFAULT clause.
type Default struct {
	Form Form
	Text string // of a Number, in decimal, or of a String
}

// Form is the way in which a default is written.
type Form uint8

// The forms of Default. DEFAULT NULL is the same as no clause.
const (
	None Form = iota
	Number
	BitString // Text is its value as a number
	String
	Expression // anything else
)

// columnClause reports whether it could read the clause.
func (r *reader) columnClause(ts tokens) bool {
	var c ColumnChange
	verb := strings.ToUpper(ts.name())
	ts.take("COLUMN")
	c.Optional = ts.take("IF EXISTS", "IF NOT EXISTS")
	switch verb {
	case "ADD":
		items := []tokens{ts}
		if ts.starts("(") {
			if items = ts.group().list(); len(ts) > 0 {
				return false
			}
		}
		for _, item := range items {
			c.New = item.name()
			r.Columns = append(r.Columns, c.defined(item))
		}
		return true
	case "MODIFY":
		c.Old = ts.name()
		c.New = c.Old
		c, ts = c.defined(ts), nil
	case "CHANGE":
		c.Old, c.New = ts.name(), ts.name()
		c, ts = c.defined(ts), nil
	case "RENAME":
		c.Old = ts.name()
		ts.take("TO")
		c.New = ts.name()
	case "DROP":
		c.Old = ts.name()
		ts.take("RESTRICT", "CASCADE")
	default:
		return false
	}
	r.Columns = append(r.Columns, c)
	return len(ts) == 0
}

var synonyms = map[string]string{"integer": "int", "dec": "decimal", "numeric": "decimal", "fixed": "decimal", "character": "char"}

// defined returns the change with the definition that follows the column's name.
func (c ColumnChange) defined(ts tokens) ColumnChange {
	d := new(Column)
	switch {
	case ts.take("BOOL", "BOOLEAN"):
		d.Type, d.Arguments = "tinyint", []string{"1"}
	case ts.take("CHARACTER VARYING", "CHAR VARYING"):
		d.Type = "varchar"
	case ts.take("DOUBLE PRECISION"):
		d.Type = "double"
	default:
		d.Type = strings.ToLower(ts.name())
		d.Type = cmp.Or(synonyms[d.Type], d.Type)
	}
	if ts.starts("(") {
		for _, argument := range ts.group().list() {
			plain := len(argument) == 1 && (argument[0].class == literal) == (d.Type == "enum" || d.Type == "set")
			d.Arguments, d.Obscure = append(d.Arguments, argument.name()), d.Obscure || !plain
		}
	}
	for len(ts) > 0 && !d.Obscure {
		switch {
		case ts.take("FIRST"):
			c.First = true
		case ts.take("AFTER"):
			c.After = ts.name()
		default:
			d.Obscure = !d.attribute(&ts)
		}
	}
	c.Definition = d
	return c
}

// attribute reports whether it could read the next one.
func (d *Column) attribute(ts *tokens) bool {
	switch {
	case ts.take("UNSIGNED"):
		d.Unsigned = true
	case ts.take("ZEROFILL"):
		d.Unsigned, d.Zerofill = true, true
	case ts.take("BINARY"):
		d.Binary = true
	case ts.take("NOT NULL"):
		d.Null, d.NotNull = false, true
	case ts.take("NULL"):
		d.Null, d.NotNull = true, false
	case ts.take("AUTO_INCREMENT"):
		d.AutoIncrement = true
	case ts.take("DEFAULT"):
		d.Default = readDefault(ts)
	case ts.take("ON UPDATE"):
		d.OnUpdate = true
		readDefault(ts)
	case ts.take("COMMENT"):
		ts.name()
	case ts.take("CHECK"):
		ts.group()
	default:
		return ts.take("SIGNED", "VISIBLE", "INVISIBLE", "UNIQUE KEY", "UNIQUE") || d.read(ts)
	}
	return true
}

// read reports whether a character set or a collation came next.
func (e *Encoding) read(ts *tokens) bool {
	into := &e.Charset
	if ts.take("COLLATE") {
		into = &e.Collation
	} else if !ts.take("CHARACTER SET", "CHAR SET", "CHARSET") {
		return false
	}
	ts.take("=")
	*into = strings.ToLower(ts.name())
	return true
}

func readDefault(ts *tokens) Default {
	switch {
	case len(*ts) == 0 || ts.take("NULL"):
		return Default{}
	case ts.take("TRUE"):
		return Default{Number, "1"}
	case ts.take("FALSE"):
		return Default{Number, "0"}
	case (*ts)[0].class == literal:
		return Default{String, ts.name()}
	case ts.starts("b") && len(*ts) > 1 && (*ts)[1].class == literal:
		ts.name()
		if n, err := strconv.ParseUint(ts.name(), 2, 64); err == nil {
			return Default{BitString, strconv.FormatUint(n, 10)}
		}
		return Default{Form: Expression}
	}
	// A number is several tokens with nothing between them.
	var text string
	for end := (*ts)[0].start; len(*ts) > 0 && (*ts)[0].start == end && (*ts)[0].class != literal && !ts.starts("("); {
		end = (*ts)[0].end
		text += ts.name()
	}
	if ts.starts("(") {
		ts.group()
	} else if text != "" && strings.Trim(text, "-.0123456789") == "" {
		return Default{Number, text}
	}
	return Default{Form: Expression}
}

// ReadDefault reads a column's default as Clauses gives it.
func ReadDefault(clause string) Default {
	ts := scan(clause, Mode{})
	ts.take("DEFAULT")
	return readDefault(&ts)
}

// Respell gives the columns in a clause of SHOW CREATE TABLE the names that rename returns. An index
// keeps its own name, which comes before any parenthesis.
func Respell(clause string, rename func(column string) string) string {
	var out strings.Builder
	done, begun := 0, false
	for _, t := range scan(clause, Mode{}) {
		if begun = begun || t.class == symbol && t.text == "("; begun && t.class == quotedName {
			out.WriteString(clause[done:t.start] + "`" + strings.ReplaceAll(rename(t.text), "`", "``") + "`")
			done = t.end
		}
	}
	return out.String() + clause[done:]
}
