// Package unfit finds the values that a sink cannot hold, and stops the job or maps them as its
// job file says. Each sink states its limits; nothing here knows an engine.
package unfit

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
)

// Class is a reason why a value does not fit. The values are keys of the job file's unfit_values.
type Class string

// The classes of unfit value.
const (
	ZeroDate   Class = "zero_date" // or any other day that is not in the calendar
	NUL        Class = "nul"
	NaN        Class = "nan"
	Infinity   Class = "infinity"
	OutOfRange Class = "out_of_range" // too large, small, precise, long or deeply nested
)

var classes = []Class{ZeroDate, NUL, NaN, Infinity, OutOfRange}

// Action is what becomes of an unfit value.
type Action string

// The actions.
const (
	Stop    Action = "stop"
	ToNull  Action = "to_null"
	Nearest Action = "nearest"
)

// Policy is a job's choice of actions. A class that it leaves out stops the job.
type Policy map[Class]Action

// ParsePolicy reads the job file's unfit_values.
func ParsePolicy(words map[string]string) (Policy, error) {
	var policy Policy
	var problems []error
	for _, key := range slices.Sorted(maps.Keys(words)) {
		class, action := Class(key), Action(words[key])
		allowed := []Action{Stop, ToNull, Nearest}
		if class == NaN {
			allowed = []Action{Stop, ToNull}
		}
		switch {
		case !slices.Contains(classes, class):
			problems = append(problems, fmt.Errorf("unknown class: use one of %s", classes))
		case !slices.Contains(allowed, action):
			problems = append(problems, fmt.Errorf("%s must be one of %s", key, allowed))
		case policy == nil:
			policy = Policy{class: action}
		default:
			policy[class] = action
		}
	}
	return policy, errors.Join(problems...)
}

// Words is the inverse of ParsePolicy.
func (p Policy) Words() map[string]string {
	if len(p) == 0 {
		return nil
	}
	words := map[string]string{}
	for class, action := range p {
		words[string(class)] = string(action)
	}
	return words
}

// kinds lists the kinds whose values can be of each class in a table that Baton makes.
var kinds = map[Class][]change.Kind{
	ZeroDate:   {change.Date, change.Timestamp, change.Instant},
	NUL:        {change.Text, change.JSON, change.Other},
	NaN:        {change.Float, change.Decimal},
	Infinity:   {change.Float, change.Decimal, change.Date, change.Timestamp, change.Instant},
	OutOfRange: {change.Decimal, change.JSON, change.Date, change.Timestamp, change.Instant},
}

// AllowNulls returns a copy of the tables in which each column that the policy may set to NULL can take it.
func (p Policy) AllowNulls(tables []change.Table) []change.Table {
	tables = slices.Clone(tables)
	for t := range tables {
		columns := slices.Clone(tables[t].Columns)
		for class, action := range p {
			for i, column := range columns {
				if action == ToNull && slices.Contains(kinds[class], column.Type.Kind) && !slices.Contains(tables[t].Key, i) {
					columns[i].NotNull = false
				}
			}
		}
		tables[t].Columns = columns
		if replaced := tables[t].Replaces; replaced != nil {
			tables[t].Replaces = &p.AllowNulls([]change.Table{*replaced})[0]
		}
	}
	return tables
}
