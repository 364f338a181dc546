package mysqlsource

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
)

// This file works out what a server makes of a column's definition. It knows the usual spellings and
// gives up on the rest, which costs a copy but is never wrong.

var labelEscapes = strings.NewReplacer(`'`, `''`, `\`, `\\`, "\x00", `\0`, "\n", `\n`, "\r", `\r`)

// spellType returns a type as the catalog would, apart from an integer's display width, with the
// length that logicalType needs. The type is empty if that is not certain.
func spellType(d *statement.Column) (native string, length int) {
	known, arguments := columnTypes[d.Type], slices.Clone(d.Arguments)
	switch family := known.family; {
	case (family == enums || family == sets) && len(arguments) == 0:
		return "", 0
	case family == enums || family == sets:
		for i, label := range arguments {
			label = strings.TrimRight(label, " ")
			if size := utf8.RuneCountInString(label); family == sets {
				length += size + min(i, 1)
			} else {
				length = max(length, size)
			}
			arguments[i] = "'" + labelEscapes.Replace(label) + "'"
		}
	case family == 0, known.logged == gomysql.MYSQL_TYPE_VECTOR,
		len(arguments) > 0 && (known.logged == gomysql.MYSQL_TYPE_BLOB || family == years), // the server picks another type
		len(arguments) == 1 && family == floats,
		slices.ContainsFunc(arguments, func(number string) bool { return !typeArgument.MatchString(number) }):
		return "", 0
	case family == decimals && len(arguments) < 2:
		arguments = append(arguments, []string{"10", "0"}[len(arguments):]...)
	case len(arguments) == 0 && (family == bits || d.Type == "char" || d.Type == "binary"):
		arguments = []string{"1"}
	case slices.Equal(arguments, []string{"0"}) && (family == datetimes || family == timestamps || family == times):
		arguments = nil
	}
	if native = d.Type; len(arguments) > 0 {
		native += "(" + strings.Join(arguments, ",") + ")"
	}
	if d.Unsigned {
		native += " unsigned"
	}
	if d.Zerofill {
		native += " zerofill"
	}
	return native, length
}

func typeName(native string) string { return native[:strings.IndexAny(native+" ", "( ")] }

// sameType ignores what servers spell in more than one way.
func sameType(a, b change.Column) bool {
	if a.Excluded() { // its labels are not kept, and all that matters is how the log stores it
		return typeOf(a.Native.Type).logged == typeOf(b.Native.Type).logged
	}
	if a.Type != b.Type || a.Native.Collation != b.Native.Collation || typeName(a.Native.Type) != typeName(b.Native.Type) {
		return false
	}
	if hasLabels(&a) { // those of a secret column are not kept either
		return a.Secret || slices.Equal(statement.Labels(a.Native.Type), statement.Labels(b.Native.Type))
	}
	return a.Native.Type == b.Native.Type || a.Type.Kind == change.Int // an upgrade drops display widths
}

// keepsValues reports whether every value of one type is a value of the other, and is spelled the same.
func keepsValues(before, after change.Column) bool {
	was, now := before.Type, after.Type
	family := typeOf(before.Native.Type).family
	switch {
	case sameType(before, after):
		return true
	case family != typeOf(after.Native.Type).family || before.Native.Collation != after.Native.Collation:
		return false
	}
	switch family {
	case integers:
		return now.Unsigned == was.Unsigned && now.Size >= was.Size || !now.Unsigned && now.Size > was.Size
	case decimals:
		return now.Scale == was.Scale && now.Size >= was.Size &&
			(strings.Contains(before.Native.Type, "unsigned") || !strings.Contains(after.Native.Type, "unsigned"))
	case enums, sets:
		old, labels := statement.Labels(before.Native.Type), statement.Labels(after.Native.Type)
		return len(labels) >= len(old) && slices.Equal(labels[:len(old)], old)
	case texts, blobs:
		return holdsStrings(before, after)
	default:
		return false
	}
}

// blobBytes is the capacity of the string types that have no length of their own.
var blobBytes = map[string]int64{
	"tinytext": 1<<8 - 1, "text": 1<<16 - 1, "mediumtext": 1<<24 - 1, "longtext": 1<<32 - 1,
	"tinyblob": 1<<8 - 1, "blob": 1<<16 - 1, "mediumblob": 1<<24 - 1, "longblob": 1<<32 - 1,
}

func holdsStrings(before, after change.Column) bool {
	was, now := typeName(before.Native.Type), typeName(after.Native.Type)
	switch {
	case blobBytes[was] > 0:
		return blobBytes[now] >= blobBytes[was]
	case was != "char" && was != "varchar" && was != "varbinary":
		return false
	case blobBytes[now] > 0: // no row holds more than 64 KiB outside its blobs
		return blobBytes[now] >= min(int64(before.Type.Size)*utf8.UTFMax, blobBytes["text"])
	default: // CHAR drops trailing spaces
		return (now == was || now == "varchar") && after.Type.Size >= before.Type.Size
	}
}

var (
	wholeNumber  = regexp.MustCompile(`^(0|[1-9]\d*)$`)
	typeArgument = regexp.MustCompile(`^(0|[1-9]\d{0,4})$`) // no length or precision is above 65,535
	number       = regexp.MustCompile(`^(-?(?:0|[1-9]\d*))(?:\.(\d+))?$`)
	clock        = regexp.MustCompile(`^\d\d:[0-5]\d:[0-5]\d$`)
)

// implicitDefault is what the old rows get in a NOT NULL column that has no default.
func implicitDefault(column change.Column) statement.Default {
	switch known := typeOf(column.Native.Type); {
	case slices.Contains([]family{integers, years, decimals, floats, bits}, known.family):
		return statement.Default{Form: statement.Number, Text: "0"}
	case known.family == times:
		return statement.Default{Form: statement.String, Text: "00:00:00"}
	case known.family == enums:
		return statement.Default{Form: statement.String, Text: statement.Labels(column.Native.Type)[0]}
	default: // constant refuses it where it would be a zero date or the like
		return statement.Default{Form: statement.String}
	}
}

// constant returns a default as a copy would read it from the column, if that is certain.
func constant(column change.Column, d statement.Default) (value string, certain bool) {
	known, text := typeOf(column.Native.Type), d.Text
	if d.Form == statement.Expression || d.Form == statement.BitString && known.family != bits {
		return "", false
	}
	switch known.family {
	case integers, years, decimals, floats:
		return numericConstant(column, text, d.Form)
	case bits:
		n, err := strconv.ParseUint(text, 10, 64)
		digits := strconv.FormatUint(n, 2)
		return strings.Repeat("0", max(0, column.Type.Size-len(digits))) + digits, err == nil && d.Form != statement.String && len(digits) <= column.Type.Size
	case texts, blobs, paddedBytes:
		return stringConstant(column, text, d.Form)
	case enums:
		return text, d.Form == statement.String && slices.Contains(statement.Labels(column.Native.Type), text)
	case sets:
		members := strings.Split(text, ",")
		chosen := slices.DeleteFunc(statement.Labels(column.Native.Type), func(label string) bool { return !slices.Contains(members, label) })
		return text, d.Form == statement.String && strings.Join(chosen, ",") == text
	case dates:
		return text, spells(time.DateOnly, text)
	case datetimes, times: // a TIMESTAMP's is in the session's time zone
		whole, fraction, _ := strings.Cut(text, ".")
		if known.family == datetimes && spells(time.DateOnly, text) {
			whole += " 00:00:00"
		}
		value, certain = withScale(whole, fraction, column.Type.Scale)
		return value, certain && (known.family == times && clock.MatchString(whole) || known.family == datetimes && spells(time.DateTime, whole))
	default:
		return "", false
	}
}

// spells is true of an ordinary date in exactly the layout.
func spells(layout, text string) bool {
	parsed, err := time.Parse(layout, text)
	return err == nil && parsed.Year() >= 1000 && parsed.Format(layout) == text
}

// withScale pads a fraction, and gives up on one that would be rounded.
func withScale(whole, fraction string, scale int) (value string, certain bool) {
	if fraction = strings.TrimRight(fraction, "0"); len(fraction) > scale || strings.Trim(fraction, "0123456789") != "" {
		return "", false
	}
	if scale == 0 {
		return whole, true
	}
	return whole + "." + fraction + strings.Repeat("0", scale-len(fraction)), true
}

func numericConstant(column change.Column, text string, form statement.Form) (value string, certain bool) {
	parts := number.FindStringSubmatch(text)
	if parts == nil {
		return "", false
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || f == 0 && text[0] == '-' {
		return "", false
	}
	switch known := typeOf(column.Native.Type); known.family {
	case floats: // FLOAT(M,D) rounds
		return string((&codec{columnType: known}).appendFloat(nil, f)), f == 0 || !strings.Contains(column.Native.Type, "(")
	case years: // small numbers stand for years near 2000
		return text, parts[2] == "" && (f > 1900 || f == 0 && form == statement.Number)
	default:
		return withScale(parts[1], parts[2], column.Type.Scale)
	}
}

func stringConstant(column change.Column, text string, form statement.Form) (value string, certain bool) {
	name, room := typeName(column.Native.Type), column.Type.Size
	if form == statement.Number && !wholeNumber.MatchString(text) || strings.Contains(text, "\x00") {
		return "", false
	}
	switch name {
	case "char":
		text = strings.TrimRight(text, " ")
	case "binary":
		text += strings.Repeat("\x00", max(0, room-len(text)))
	case "varchar", "varbinary":
	default: // MySQL may ignore the default of a TEXT or a BLOB
		return "", text == "" && blobBytes[name] > 0
	}
	return text, utf8.RuneCountInString(text) <= room
}
