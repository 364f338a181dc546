package fault

import (
	"fmt"
	"slices"
	"strings"
)

// End is the server of a job at which a statement is run.
type End string

// The two ends of a job.
const (
	Source End = "source"
	Sink   End = "sink"
)

// Statement is SQL that can be run as it is, by someone who has the privileges for it. It takes
// nothing from the application, holds no lock for long, and has no closing semicolon.
type Statement struct {
	End End
	SQL string
}

// Remedy says what to do about a Stop or a Finding: statements to run, prose, or both. Any SQL that
// needs a person's judgment first, such as one that rewrites a table, belongs in the prose.
type Remedy struct {
	Statements []Statement
	// The prose is kept unformatted, so that the commands among its arguments can still be given a job.
	format string
	args   []any
}

// Remedyf returns a remedy in prose, formatted as by fmt.Sprintf. Its arguments may be other remedies, such as Resync.
func Remedyf(format string, args ...any) Remedy {
	if format == "%s" && len(args) == 1 {
		if whole, ok := args[0].(Remedy); ok {
			return whole
		}
	}
	return Remedy{format: format, args: args}
}

// Run returns the remedy of running statements at this end, in order.
func (e End) Run(statements ...string) (remedy Remedy) {
	for _, sql := range statements {
		remedy.Statements = append(remedy.Statements, Statement{End: e, SQL: sql})
	}
	return remedy
}

// Notef sets the prose that follows the statements, such as a further step or an alternative.
func (r Remedy) Notef(format string, args ...any) Remedy {
	r.format, r.args = format, args
	return r
}

// Then adds a later step to the prose.
func (r Remedy) Then(next Remedy) Remedy {
	if r.Prose() == "" {
		return r.Notef("then %s", next)
	}
	return r.Notef("%s; then %s", r.note(), next)
}

// note is the remedy without its statements.
func (r Remedy) note() Remedy { return Remedy{format: r.format, args: r.args} }

// For returns the remedy with its commands spelled for a job.
func (r Remedy) For(job Job) Remedy {
	r.args = slices.Clone(r.args)
	for i, arg := range r.args {
		switch arg := arg.(type) {
		case Remedy:
			r.args[i] = arg.For(job)
		case command:
			arg.job = job
			r.args[i] = arg
		}
	}
	return r
}

// Prose returns the remedy without its statements.
func (r Remedy) Prose() string { return fmt.Sprintf(r.format, r.args...) }

// String returns the whole remedy. If it has statements, the prose is an SQL comment, so that all of it can be pasted.
func (r Remedy) String() string { return r.spell(" ") }

// Lines is String with a line for each statement.
func (r Remedy) Lines() string { return r.spell("\n") }

func (r Remedy) spell(separator string) string {
	prose := r.Prose()
	if len(r.Statements) == 0 {
		return prose
	}
	var parts []string
	for _, statement := range r.Statements {
		parts = append(parts, statement.SQL+";")
	}
	if prose != "" {
		parts = append(parts, Comment(prose))
	}
	return strings.Join(parts, separator)
}

// lineBreaks would end an SQL comment, and a table's name can hold them.
var lineBreaks = strings.NewReplacer("\n", " ", "\r", " ")

// Comment makes text a comment of one line, in PostgreSQL and in MySQL.
func Comment(text string) string { return "-- " + lineBreaks.Replace(text) }
