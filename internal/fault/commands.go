package fault

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/baton-cdc/baton/internal/change"
)

// Remedies that are a `baton` command. Sources and sinks need not know the job's name or mode: Job fills them in.
var (
	// Resync is for a sink that can no longer be kept equal from the log.
	Resync = Remedyf("%s", command{verb: resync})
	// StartOver is for a ledger that is past saving.
	StartOver = Remedyf("%s", command{verb: drop})
	// Resume is for a job that can go on from its checkpoint once the cause is gone.
	Resume = Remedyf("%s", command{verb: resume})
)

// ResyncTable is Resync for one table, under the name that it has at that end.
func ResyncTable(end End, table change.Name) Remedy {
	return Remedyf("%s", command{verb: resync, end: end, table: table})
}

// Repair is the remedy for rows that something else has changed in the sink. Its argument is Resync, or a ResyncTable.
func Repair(otherwise Remedy) Remedy { return Remedyf("%s%s", command{verb: repair}, otherwise) }

// Exclude is the remedy of leaving a source table out of the job.
func Exclude(table change.Name) Remedy {
	entry := Pattern(table)
	if strings.Contains(entry, `"`) {
		entry = fmt.Sprintf("%q", entry) // YAML reads Go's escapes
	}
	return Remedyf("add %s to the job's `exclude`", entry)
}

// Job is what a command has to know of the job that it is for.
type Job struct {
	Name string
	// Snapshot means that the job takes no resync, and has to be started over instead.
	Snapshot bool
	// Sources has the source's name for each sink table.
	Sources map[change.Name]change.Name
}

// Explain returns err with the remedies in its message spelled for the job.
func (j Job) Explain(err error) error {
	if !NeedsPerson(err) {
		return err
	}
	return explained{message: j.respell(err.Error(), err), error: err}
}

// respell works on the message because an error that wraps a Stop has already formatted it.
func (j Job) respell(message string, err error) string {
	switch err := err.(type) { //nolint:errorlint // this walks the tree itself, to visit every Stop
	case *Stop:
		return strings.Replace(message, err.Error(), err.explain(j), 1)
	case interface{ Unwrap() error }:
		return j.respell(message, err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, joined := range err.Unwrap() {
			message = j.respell(message, joined)
		}
	}
	return message
}

type explained struct {
	error
	message string
}

func (e explained) Error() string { return e.message }

func (e explained) Unwrap() error { return e.error }

type verb int

const (
	resync verb = iota
	resume
	drop
	repair
)

type command struct {
	verb  verb
	end   End         // whose name for the table this is
	table change.Name // zero for the whole job
	job   Job
}

func (c command) String() string {
	job := cmp.Or(c.job.Name, "JOB")
	table := c.table
	if c.end == Sink {
		table = c.job.Sources[table] // without it, a resync of every table is still a cure
	}
	switch {
	case c.verb == resume:
		return fmt.Sprintf("run `baton resume %s`", job)
	case c.verb == repair && c.job.Snapshot:
		return ""
	case c.verb == repair:
		return fmt.Sprintf("put its rows right with `baton verify %s --repair`, or ", job)
	case c.verb == drop || c.job.Snapshot:
		return fmt.Sprintf("drop the job with `baton drop %s`, drop or empty its tables in the sink or keep their rows with `mode: existing`, and start it again", job)
	case table == change.Name{}:
		return fmt.Sprintf("copy the tables again with `baton resync %s`", job)
	default:
		return fmt.Sprintf("copy the table again with `baton resync %s %s`", job, ShellWord(Pattern(table)))
	}
}

var (
	plainInPattern = regexp.MustCompile(`^\w+$`)
	plainInShell   = regexp.MustCompile(`^[\w./-]+$`)
)

// Pattern returns the table pattern that selects this table and no other.
func Pattern(table change.Name) string {
	quote := func(part string) string {
		if plainInPattern.MatchString(part) {
			return part
		}
		return `"` + strings.ReplaceAll(part, `"`, `""`) + `"`
	}
	return quote(table.Schema) + "." + quote(table.Name)
}

// ShellWord quotes text so that a shell passes it on as one argument.
func ShellWord(text string) string {
	if plainInShell.MatchString(text) {
		return text
	}
	if !strings.ContainsFunc(text, unprintable) {
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	// A terminal would not show these characters, so they could not be pasted.
	var word strings.Builder
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || b == '\'' || b == '\\' {
			fmt.Fprintf(&word, `\%03o`, b)
		} else {
			word.WriteByte(b)
		}
	}
	return "$'" + word.String() + "'"
}

func unprintable(r rune) bool { return !unicode.IsPrint(r) }
