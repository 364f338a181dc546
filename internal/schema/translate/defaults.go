package translate

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/unfit"
)

// Default translates what follows DEFAULT in a column's definition. It returns nothing for NULL. A
// constant that the sink cannot hold is mapped as the policy maps a value.
func Default(from change.Engine, expression string, column Column, policy unfit.Policy) (string, error) {
	tree, err := parse(from, expression)
	if err != nil {
		return "", err
	}
	w := writer{Table: Table{From: from}}
	var sql string
	if w.toPostgres() {
		sql = w.postgresDefault(tree, column, policy)
	} else {
		sql = w.mysqlDefault(tree, column)
	}
	return sql, w.err
}

func (w *writer) postgresDefault(n node, column Column, policy unfit.Policy) string {
	kind, bare := column.Sink.Kind, len(n.args) == 0
	switch {
	case n.op == "null":
		return ""
	case n.op == "":
		return w.postgresConstant(n.token, column, policy)
	case n.op == "true" || n.op == "false":
		return map[string]string{"true": "'1'", "false": "'0'"}[n.op]
	case n.op == "json_array" && bare:
		return "'[]'"
	case n.op == "json_object" && bare:
		return "'{}'"
	case n.op == "uuid" && bare && (kind == change.Text || kind == change.UUID):
		return "gen_random_uuid()"
	case n.op == "uuid_to_bin" && !bare && n.args[0].op == "uuid" && kind == change.Bytes:
		return "uuid_send(gen_random_uuid())"
	case n.op == "uuid_to_bin" && !bare && n.args[0].op == "uuid" && kind == change.UUID:
		return "gen_random_uuid()"
	case n.op == "unix_timestamp" && bare && isNumber(kind):
		return "floor(extract(epoch FROM CURRENT_TIMESTAMP))"
	case isMoment(kind):
		return w.postgresClock(n)
	}
	return w.failf("%w", unknown(n.op)).sql
}

func isMoment(kind change.Kind) bool {
	return kind == change.Date || kind == change.Timestamp || kind == change.Instant
}

func (w *writer) postgresConstant(constant token, column Column, policy unfit.Policy) string {
	switch {
	case constant.class == quotedName:
		return w.failf("a default of the sink cannot read the column %s", constant.text).sql
	case constant.class == bits && column.Source.Kind == change.Bits:
		return w.quote(strings.Repeat("0", max(0, column.Source.Size-len(constant.text))) + constant.text)
	case constant.class == bits, constant.class == binary && column.Source.Kind != change.Bytes && column.Source.Kind != change.Text:
		return w.failf("it is a binary constant").sql
	case column.Source.Kind == change.Bytes && column.Sink.Kind == change.UUID:
		return w.quote(hex.EncodeToString([]byte(constant.text)))
	case column.Source.Kind == change.Bytes:
		return w.quote(`\x` + hex.EncodeToString([]byte(constant.text)))
	case constant.class == binary && !column.UTF8:
		return w.failf("it is not in UTF-8").sql
	case !isMoment(column.Sink.Kind):
		return w.quote(constant.text)
	}
	if misfit := unfit.Calendar([]byte(constant.text)); misfit != nil {
		switch policy[misfit.Class] {
		case unfit.ToNull:
			return ""
		case unfit.Nearest:
			constant.text = string(misfit.Nearest)
		default:
			return w.failf("the sink cannot hold %s, and the job's unfit_values does not map a %s", misfit.Why, misfit.Class).sql
		}
	}
	return w.quote(constant.text) // both sessions are in UTC
}

var intervalUnits = []string{"second", "minute", "hour", "day", "week", "month", "year"}

func (w *writer) postgresClock(n node) string {
	switch n.op {
	case "current_timestamp", "now", "localtimestamp":
		return "CURRENT_TIMESTAMP"
	case "utc_timestamp":
		return "(CURRENT_TIMESTAMP AT TIME ZONE 'UTC')"
	case "curdate", "current_date":
		return "CURRENT_DATE"
	case "+", "-":
		interval, unit := n.args[1], strings.ToLower(n.args[1].text)
		if interval.op == "interval" && slices.Contains(intervalUnits, unit) && wholeNumber.MatchString(interval.args[0].text) {
			return fmt.Sprintf("(%s %s interval '%s %s')", w.postgresClock(n.args[0]), n.op, interval.args[0].text, unit)
		}
	}
	return w.failf("%w", unknown(n.op)).sql
}

var wholeNumber = regexp.MustCompile(`^-?\d+$`)

// randomUUID is of version 4. MySQL's own UUID() can be guessed from the time.
const randomUUID = "(lower(concat(hex(random_bytes(4)), '-', hex(random_bytes(2)), '-4', substr(hex(random_bytes(2)), 2), '-', " +
	"hex(8 + ascii(random_bytes(1)) % 4), substr(hex(random_bytes(2)), 2), '-', hex(random_bytes(6)))))"

func (w *writer) mysqlDefault(n node, column Column) string {
	kind := column.Source.Kind
	for n.op == "::" && !strings.Contains(n.text, "(") && keepsValue(n) {
		n = n.args[0]
	}
	switch function := n.op[strings.LastIndex(n.op, ".")+1:]; {
	case n.op == "null":
		return ""
	case n.op == "":
		return w.mysqlConstant(n.token, column)
	case (n.op == "true" || n.op == "false") && kind == change.Bool:
		return map[string]string{"true": "1", "false": "0"}[n.op]
	case slices.Contains([]string{"gen_random_uuid", "uuid_generate_v4", "uuidv4"}, function):
		return randomUUID
	case isMoment(kind):
		return w.mysqlClock(n, column)
	}
	return w.failf("%w", unknown(n.op)).sql
}

// keepsValue reports whether a cast only gives a constant its type, or makes text of a value.
func keepsValue(cast node) bool {
	operand := cast.args[0]
	return operand.op == "" && operand.class == text || operand.op == "null" || cast.text == "text" ||
		operand.op == "" && wholeNumber.MatchString(operand.text) || cast.text == "numeric" || cast.text == "double precision"
}

func (w *writer) mysqlConstant(constant token, column Column) string {
	switch kind := column.Source.Kind; {
	case constant.class == number && isNumber(kind):
		return constant.text
	case kind == change.Bytes && strings.HasPrefix(constant.text, `\x`):
		return "(X" + w.quote(constant.text[2:]) + ")"
	case kind == change.Instant:
		return w.quote(strings.TrimSuffix(constant.text, "+00"))
	default:
		return w.quote(constant.text)
	}
}

var clocks = []string{"now", "current_timestamp", "localtimestamp", "transaction_timestamp", "statement_timestamp", "clock_timestamp"}

// mysqlClock allows for an instant being kept in UTC, and any other time in the session's zone.
func (w *writer) mysqlClock(n node, column Column) string {
	kind, scale := column.Source.Kind, column.Sink.Scale
	inUTC := n.op == "timezone" && len(n.args) == 2 && slices.Contains(clocks, n.args[1].op) && n.args[1].op != "localtimestamp" &&
		n.args[0].op == "::" && strings.EqualFold(n.args[0].args[0].text, "utc")
	switch now := slices.Contains(clocks, n.op); {
	case kind == change.Date && (now || n.op == "current_date"):
		return "(curdate())"
	case kind == change.Instant && now, kind == change.Timestamp && inUTC:
		return fmt.Sprintf("(utc_timestamp(%d))", scale)
	case kind == change.Timestamp && now:
		return fmt.Sprintf("CURRENT_TIMESTAMP(%d)", scale)
	}
	return w.failf("%w", unknown(n.op)).sql
}
