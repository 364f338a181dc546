package fault

import (
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
)

// Finding is one result of preflight.
type Finding struct {
	Advice  bool   // the job can start all the same
	Message string // what was found, and where
	Fix     Remedy
	// Table is set if the finding concerns one table only, so that a running job can go on without it.
	Table change.Name
	// Findings with the same Cause are reported as one, which lists their Subjects. See Among.
	Cause, Subject string
}

// Among lets the finding be reported together with others. The cause is a sentence that is true of
// them all, such as "source role cdc may not read these tables", and the subject is this one's entry in the list.
func (f *Finding) Among(cause, subject string) { f.Cause, f.Subject = cause, subject }

// Findings collects every result of preflight, so that all are reported at once.
type Findings []Finding

// Problem adds a finding that keeps the job from starting. The result is valid until the next one is added.
func (f *Findings) Problem(fix Remedy, format string, args ...any) *Finding {
	*f = append(*f, Finding{Message: fmt.Sprintf(format, args...), Fix: fix})
	return &(*f)[len(*f)-1]
}

// Advise is Problem for a finding that does not keep the job from starting.
func (f *Findings) Advise(fix Remedy, format string, args ...any) *Finding {
	finding := f.Problem(fix, format, args...)
	finding.Advice = true
	return finding
}

// Problemf is Problem with a fix that is only prose.
func (f *Findings) Problemf(fix, format string, args ...any) *Finding {
	return f.Problem(Remedyf("%s", fix), format, args...)
}

// Advisef is Advise with a fix that is only prose.
func (f *Findings) Advisef(fix, format string, args ...any) *Finding {
	return f.Advise(Remedyf("%s", fix), format, args...)
}

// About attributes to a table the findings that are added until the returned function is called.
func (f *Findings) About(table change.Name) (done func()) {
	first := len(*f)
	return func() {
		for i := first; i < len(*f); i++ {
			(*f)[i].Table = table
		}
	}
}

// Then returns the findings with a later step added to each fix.
func (f Findings) Then(next Remedy) Findings {
	f = slices.Clone(f)
	for i := range f {
		f[i].Fix = f[i].Fix.Then(next)
	}
	return f
}

// Grouped returns one finding for each cause, with the fixes of all that have it, and drops repeats.
func (f Findings) Grouped() Findings {
	type key struct {
		advice              bool
		cause, message, fix string
	}
	var groups []Findings
	places := map[key]int{}
	for _, finding := range f {
		k := key{advice: finding.Advice, cause: finding.Cause}
		if finding.Cause == "" {
			k.message, k.fix = finding.Message, finding.Fix.String()
		}
		if _, known := places[k]; !known {
			places[k], groups = len(groups), append(groups, nil)
		}
		groups[places[k]] = append(groups[places[k]], finding)
	}
	var merged Findings
	for _, group := range groups {
		merged = append(merged, group.merge())
	}
	return merged
}

func (f Findings) merge() Finding {
	var subjects []string
	var statements []Statement
	var notes []Remedy
	for _, finding := range f {
		subjects = append(subjects, finding.Subject)
		statements = append(statements, finding.Fix.Statements...)
		if finding.Fix.Prose() != "" {
			notes = append(notes, finding.Fix.note())
		}
	}
	merged := Finding{Advice: f[0].Advice, Message: f[0].Message, Fix: join(distinct(notes, Remedy.Prose), "; ")}
	merged.Fix.Statements = distinct(statements, itself)
	if subjects = distinct(subjects, itself); len(subjects) > 1 {
		merged.Message = f[0].Cause + ": " + strings.Join(subjects, ", ")
	}
	return merged
}

// distinct keeps the first of the items that have the same key.
func distinct[T any, K comparable](items []T, key func(T) K) []T {
	seen := map[K]bool{}
	return slices.DeleteFunc(items, func(item T) bool {
		repeated := seen[key(item)]
		seen[key(item)] = true
		return repeated
	})
}

func itself[T any](item T) T { return item }

func join(remedies []Remedy, separator string) Remedy {
	formats, args := make([]string, len(remedies)), make([]any, len(remedies))
	for i, remedy := range remedies {
		formats[i], args[i] = "%s", remedy
	}
	return Remedyf(strings.Join(formats, separator), args...)
}

// HasProblem reports whether any finding is more than advice.
func (f Findings) HasProblem() bool {
	return slices.ContainsFunc(f, func(finding Finding) bool { return !finding.Advice })
}

// Err returns a Stop that lists every problem, or nil if there is only advice.
func (f Findings) Err() error {
	var messages []string
	var fixes []Remedy
	for _, finding := range f.Grouped() {
		if !finding.Advice {
			messages = append(messages, finding.Message)
			fixes = append(fixes, finding.Fix)
		}
	}
	if len(messages) == 0 {
		return nil
	}
	return Stopf(join(fixes, " | "), "%s", strings.Join(messages, " | "))
}
