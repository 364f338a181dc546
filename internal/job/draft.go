package job

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// draft gathers a job from what a person wrote, with the problems found on the way.
type draft struct {
	env      Env
	wire     batonv1.JobSpec
	lines    map[string]int // of the keys seen so far
	entries  map[string]int // the lines of the entries of columns and where, by label
	problems Problems
}

// FromURLs defines a job that takes every table, and is named after the source's database. The
// URLs may hold variables. Its error is Problems.
func FromURLs(from, to string, env Env) (Spec, error) {
	d := draft{env: env}
	d.problems.note("from", d.set("from", from))
	d.problems.note("to", d.set("to", to))
	d.wire.Name = nameAfter("")
	if source, err := ParseURL(d.wire.GetFrom()); err == nil {
		d.wire.Name = nameAfter(source.Database())
	}
	return d.finish()
}

// set stores the value of a key, or one more entry of a list.
func (d *draft) set(key, text string) error {
	expand := d.env.expandText
	switch key {
	case "from", "to":
		expand = d.env.expandURL
	case "mask_key":
		expand = d.env.expandSecret
	}
	text, err := expand(strings.TrimSpace(text))
	if err != nil {
		return err
	}
	switch key {
	case "name":
		d.wire.Name = text
	case "from":
		d.wire.From = text
	case "to":
		d.wire.To = text
	case "tables":
		d.wire.Tables = append(d.wire.Tables, text)
		_, err = ParsePattern(text)
	case "exclude":
		d.wire.Exclude = append(d.wire.Exclude, text)
		_, err = ParsePattern(text)
	case "exclude_columns":
		d.wire.ExcludeColumns = append(d.wire.ExcludeColumns, text)
		_, err = parseColumnPattern(text)
	case "copy_parallelism":
		d.wire.CopyParallelism, err = parseCount(text, 1, maxCopyParallelism)
	case "copy_rows_per_second":
		d.wire.CopyRowsPerSecond, err = parseCount(text, 0, maxCopyRowsPerSecond)
	case "publication":
		d.wire.Publication = text
	case "schema":
		d.wire.Schema = text
	case "names":
		d.wire.Names = text
	case "mask_key":
		d.wire.MaskKey = text
	case "write":
		d.wire.Write = text
	case "source_id":
		d.wire.SourceId = text
	case "mode":
		d.wire.Mode, err = parseMode(text)
	case "task_timeout":
		d.wire.TaskTimeout, err = parseTimeout(text, minTaskTimeout)
	case "setup_timeout":
		d.wire.SetupTimeout, err = parseTimeout(text, minSetupTimeout)
	}
	return err
}

func parseMode(text string) (batonv1.Mode, error) {
	number := Mode(strings.ToLower(text)).number()
	if number == batonv1.Mode_MODE_UNSPECIFIED {
		return number, fmt.Errorf("unknown mode %s: %s", quote(text), suggest(text, []string{string(Initial), string(Snapshot), string(Latest), string(Existing)}))
	}
	return number, nil
}

func parseCount(text string, least, most int) (uint32, error) {
	count, err := strconv.Atoi(strings.ReplaceAll(text, "_", ""))
	if err != nil {
		return 0, fmt.Errorf("%s is not a count: write a whole number from %d to %d, in digits", quote(text), least, most)
	}
	return uint32(count), checkCount(count, least, most)
}

func parseTimeout(text string, least time.Duration) (*durationpb.Duration, error) {
	timeout, err := time.ParseDuration(text)
	if err != nil {
		return nil, fmt.Errorf("%s is not a duration: write a number with its unit, such as 500ms, 60s, 5m or 1h", quote(text))
	}
	// Checked here as well as in validate, where zero asks for the default.
	return durationpb.New(timeout), checkTimeout(timeout, least)
}

// finish validates the draft. A key that could not be read is not also reported as invalid.
func (d *draft) finish() (Spec, error) {
	spec, invalid := validate(&d.wire)
	problems := slices.Clone(d.problems)
	for _, problem := range invalid {
		if !d.problems.concern(problem.Key) {
			problem.Line = cmp.Or(d.lineOfEntryIn(problem.Message), d.lines[problem.Key])
			problems = append(problems, problem)
		}
	}
	if len(problems) > 0 {
		slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
		return Spec{}, problems
	}
	spec.lines = d.entries
	return spec, nil
}

// lineOfEntryIn returns the line of the entry that a message names, or 0.
func (d *draft) lineOfEntryIn(message string) int {
	for label, line := range d.entries {
		if strings.Contains(message, label) {
			return line
		}
	}
	return 0
}
