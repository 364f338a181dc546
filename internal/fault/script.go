package fault

import (
	"slices"
	"strings"
)

// Ends lists the ends at which the findings have statements to run.
func (f Findings) Ends() (ends []End) {
	for _, end := range []End{Source, Sink} {
		if slices.ContainsFunc(f, func(finding Finding) bool { return finding.Fix.runsAt(end) }) {
			ends = append(ends, end)
		}
	}
	return ends
}

func (r Remedy) runsAt(end End) bool {
	return slices.ContainsFunc(r.Statements, func(s Statement) bool { return s.End == end })
}

// Script returns the fixes as SQL to run at one end, with each statement once. All else is in
// comments: what was found, the steps that are not SQL, and the other end's statements.
func (f Findings) Script(end End) string {
	var script strings.Builder
	line := func(text string) { script.WriteString(text + "\n") }
	written := map[Statement]bool{}
	for _, finding := range f {
		line("")
		line(Comment(finding.Label() + ": " + finding.Message))
		for _, statement := range finding.Fix.Statements {
			switch {
			case written[statement]:
			case statement.End == end:
				line(statement.SQL + ";")
			default:
				line(Comment("at the " + string(statement.End) + ": " + statement.SQL + ";"))
			}
			written[statement] = true
		}
		if prose := finding.Fix.Prose(); prose != "" {
			line(Comment(prose))
		}
	}
	return script.String()
}

// Label is "problem" or "advice".
func (f Finding) Label() string {
	if f.Advice {
		return "advice"
	}
	return "problem"
}
