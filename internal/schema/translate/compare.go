package translate

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/baton-cdc/baton/internal/change"
)

var decimalNumber = regexp.MustCompile(`^-?\d+(\.\d+)?$`)

// representative returns the value whose type the others have to take.
func representative(values []value) (chosen value) {
	rank := func(v value) int {
		switch {
		case v.kind == "":
			return 0
		case v.constant != nil:
			return 1
		case v.kind == change.Bool:
			return 2
		case v.kind == change.Int, v.kind == change.Date:
			return 3
		case !v.rounds:
			return 4
		default:
			return 5
		}
	}
	chosen = slices.MaxFunc(values, func(a, b value) int { return rank(a) - rank(b) })
	chosen.constant = nil
	return chosen
}

// alike gives values that are compared, or are alternatives, one type.
func (w *writer) alike(nodes []node) []value {
	values := make([]value, len(nodes))
	for i, n := range nodes {
		values[i] = w.value(n)
	}
	model := representative(values)
	for i, v := range values {
		switch {
		case v.kind == "":
		case isNumber(model.kind) && v.constant != nil && decimalNumber.MatchString(*v.constant) && model.kind == change.Int:
			values[i].sql = *v.constant
		case isNumber(model.kind):
			values[i] = w.asNumber(v)
		case v.constant != nil && model.kind != change.Text:
			values[i].sql = w.moment(*v.constant, model.kind)
		case v.kind == change.Date && model.kind == change.Timestamp:
		case v.kind != model.kind:
			w.failf("it mixes the types %s and %s", v.kind, model.kind)
		case v.kind == change.Text && v.constant == nil && v.origin.Matching != model.origin.Matching:
			w.failf("it mixes two collations")
		}
	}
	return values
}

// moment spells a constant that is compared with a date or a time.
func (w *writer) moment(constant string, kind change.Kind) string {
	var layouts []string
	switch kind {
	case change.Date:
		layouts = []string{time.DateOnly}
	case change.Timestamp:
		layouts = []string{time.DateOnly, time.DateTime}
	case change.Time, change.Duration:
		layouts = []string{time.TimeOnly}
	case change.Instant: // MySQL's constants have no zone, and are read in that of each session
		layouts = []string{time.DateTime + "+00"}
	default:
	}
	if !slices.ContainsFunc(layouts, func(layout string) bool {
		parsed, err := time.Parse(layout, constant)
		return err == nil && parsed.Year() > 0 || err == nil && layout == time.TimeOnly
	}) {
		w.failf("the sink may read %q differently as a value of the type %s", constant, kind)
	}
	return w.quote(strings.TrimSuffix(constant, "+00"))
}

var orderedKinds = []change.Kind{
	"", change.Bool, change.Int, change.Decimal, change.Float, change.Date, change.Timestamp, change.Instant, change.Time, change.Duration,
}

func (w *writer) comparison(n node) value {
	operands := w.alike(n.args)
	switch model := representative(operands); {
	case model.kind == change.Text:
		w.matchText(n.op, operands, model.origin.Matching)
	case n.op == "like" || !slices.Contains(orderedKinds, model.kind):
		return w.failf("the sink may compare values of the type %s differently", model.kind)
	case n.op == "in" && model.kind == change.Float:
		return w.failf("the sink may round the members of a list differently")
	}
	switch {
	case n.op == "in":
		return truth("%s IN (%s)", operands[0].sql, join(operands[1:]))
	case n.op == "<=>" && w.toPostgres():
		return truth("%s IS NOT DISTINCT FROM %s", operands[0].sql, operands[1].sql)
	default:
		return truth("%s %s %s", operands[0].sql, strings.ToUpper(n.op), operands[1].sql)
	}
}

// matchText spells texts so that they have the same bytes where the source takes them for equal.
func (w *writer) matchText(op string, operands []value, matching change.Matching) {
	switch {
	case strings.ContainsAny(op, "<>") && op != "<>" && op != "<=>":
		w.failf("the sink sorts text in another order")
	case matching.Unknown, !slices.ContainsFunc(operands, func(v value) bool { return v.originSQL != "" }):
		w.failf("the sink cannot tell which texts are equal under the source's collation")
	case op == "like" && (operands[1].constant == nil || strings.HasSuffix(*operands[1].constant, `\`)):
		w.failf("the sink may read its pattern differently")
	}
	trims := matching.IgnoresPadding && op != "like"
	for i, v := range operands {
		switch {
		case v.constant != nil:
			operands[i].sql = w.foldConstant(*v.constant, matching, trims)
			continue
		case v.kind == "":
			continue
		case matching.ASCIIOnly:
			w.requireASCII(v)
		}
		if trims {
			operands[i].sql = "rtrim(" + operands[i].sql + ")"
		}
		if matching.IgnoresCase {
			operands[i].sql = "lower(" + operands[i].sql + ` COLLATE "C")`
		}
	}
}

func (w *writer) foldConstant(constant string, matching change.Matching, trims bool) string {
	if matching.ASCIIOnly && !isPrintableASCII(constant) {
		w.failf("the sink cannot tell which texts equal %q under the source's collation", constant)
	}
	if trims {
		constant = strings.TrimRight(constant, " ")
	}
	if matching.IgnoresCase {
		constant = strings.ToLower(constant)
	}
	return w.quote(constant)
}

func (w *writer) requireASCII(v value) {
	if !slices.Contains(w.asciiOnly, v.sql) {
		w.asciiOnly = append(w.asciiOnly, v.sql)
	}
}
