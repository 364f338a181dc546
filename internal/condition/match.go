package condition

import (
	"slices"

	"github.com/baton-cdc/baton/internal/change"
)

// Ask has the source judge a test for values of its columns, none of which is NULL.
type Ask func(test *Test, values change.Row) (met bool, err error)

// The bounds of the source's answers that a test keeps.
const (
	maxAnswers     = 4096
	maxAnswerBytes = 256
)

// truth is ordered so that AND gives the least of its parts, OR the greatest, and NOT the opposite.
type truth int8

const (
	no    truth = -1
	maybe truth = 0 // SQL's NULL
	yes   truth = 1
)

func truthOf(met bool) truth {
	if met {
		return yes
	}
	return no
}

// Decides reports whether a row has every value that Match needs.
func (f *Filter) Decides(row []change.Value) bool {
	return !slices.ContainsFunc(f.Reads, func(column int) bool { return row[column].State == change.Unchanged })
}

// Match reports whether WHERE would keep the row.
func (f *Filter) Match(row []change.Value, ask Ask) (bool, error) {
	result, err := f.root.judge(row, ask)
	return result == yes, err
}

func (n *node) judge(row []change.Value, ask Ask) (truth, error) {
	switch n.op {
	case always, never:
		return truthOf(n.op == always), nil
	case unknown:
		return maybe, nil
	case not:
		result, err := n.parts[0].judge(row, ask)
		return -result, err
	case isTrue:
		result, err := n.parts[0].judge(row, ask)
		return truthOf(result == yes), err
	case and, or:
		decisive := truthOf(n.op == or)
		result := -decisive
		for _, part := range n.parts {
			next, err := part.judge(row, ask)
			if next == decisive || err != nil {
				return next, err
			}
			if next == maybe {
				result = maybe
			}
		}
		return result, nil
	default:
		return n.test.judge(row, ask)
	}
}

func (t *Test) judge(row []change.Value, ask Ask) (truth, error) {
	value, other := row[t.Columns[0]], row[t.Columns[len(t.Columns)-1]]
	switch {
	case value.State == change.Null && (t.op == isNull || t.op == isNotNull):
		return truthOf(t.op == isNull), nil
	case value.State == change.Null || other.State == change.Null:
		return maybe, nil
	}
	if met, sure := t.decide(value.Data, other.Data); sure {
		return truthOf(met), nil
	}
	t.asked = t.asked[:0]
	for _, column := range t.Columns {
		t.asked = t.asked.AppendValue(row[column])
	}
	if met, known := t.answers[string(t.asked)]; known {
		return truthOf(met), nil
	}
	met, err := ask(t, t.asked)
	if err != nil || len(t.asked) > maxAnswerBytes {
		t.asked = nil
		return truthOf(met), err
	}
	if t.answers == nil || len(t.answers) >= maxAnswers {
		t.answers = map[string]bool{}
	}
	t.answers[string(t.asked)] = met
	return truthOf(met), nil
}
