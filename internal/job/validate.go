package job

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/baton-cdc/baton/internal/unfit"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// The limits of a job. They keep its stored form well within one etcd value.
const (
	maxFileBytes    = 512 << 10
	maxNameBytes    = 63 // also PostgreSQL's limit, past which it would cut a publication's name
	maxURLBytes     = 8 << 10
	maxPatterns     = 1000
	maxPatternBytes = 400

	maxMaskKeyBytes   = 1024
	maxConditionBytes = 64 << 10

	maxProperties    = 64
	maxPropertyBytes = 1000 // name and value together

	defaultCopyParallelism = 4
	maxCopyParallelism     = 64
	maxCopyRowsPerSecond   = 1_000_000_000

	defaultTaskTimeout = time.Minute
	minTaskTimeout     = 100 * time.Millisecond
	minSetupTimeout    = time.Millisecond
)

// MaxTimeout is the longest task or setup timeout.
const MaxTimeout = 24 * time.Hour

var (
	validName = regexp.MustCompile(`^\w[\w.-]*$`)
	notInName = regexp.MustCompile(`[^\w.-]+`)
)

// validate is the one gate between a job as given, in a file or over gRPC, and a Spec.
func validate(wire *batonv1.JobSpec) (Spec, Problems) {
	var problems Problems
	spec := Spec{
		Name:        wire.GetName(),
		Publication: wire.GetPublication(),
		Mode:        modes[cmp.Or(wire.GetMode(), batonv1.Mode_MODE_INITIAL)],
		TaskTimeout: cmp.Or(wire.GetTaskTimeout().AsDuration(), defaultTaskTimeout),
	}
	problems.note("name", checkName(spec.Name))

	var err error
	if spec.From, err = parseEnd(wire.GetFrom()); err == nil {
		err = checkSource(spec.From)
		problems.note("publication", checkPublication(spec.Publication, spec.From))
	}
	problems.note("from", err)
	spec.To, err = parseEnd(wire.GetTo())
	problems.note("to", err)
	if spec.TableProperties = wire.GetTableProperties(); err == nil {
		problems.note("table_properties", checkProperties(spec.TableProperties, spec.To))
	}

	spec.Tables = parsePatterns(&problems, "tables", wire.GetTables(), ParsePattern)
	spec.Exclude = parsePatterns(&problems, "exclude", wire.GetExclude(), ParsePattern)
	spec.ExcludeColumns = parsePatterns(&problems, "exclude_columns", wire.GetExcludeColumns(), parseColumnPattern)
	spec.renames = parseRenames(&problems, wire.GetRename())
	spec.Names, err = parseChoice(wire.GetNames(), KeepNames, LowerNames)
	problems.note("names", err)
	spec.Columns = parseColumnRules(&problems, wire.GetColumns())
	spec.MaskKey, err = parseMaskKey(wire.GetMaskKey(), spec.Columns)
	problems.note("mask_key", err)
	spec.Where = parseFilters(&problems, wire.GetWhere(), spec.From)
	spec.CopyParallelism = int(cmp.Or(wire.GetCopyParallelism(), defaultCopyParallelism))
	problems.note("copy_parallelism", checkCount(spec.CopyParallelism, 1, maxCopyParallelism))
	spec.CopyRowsPerSecond = int(wire.GetCopyRowsPerSecond())
	problems.note("copy_rows_per_second", checkCount(spec.CopyRowsPerSecond, 0, maxCopyRowsPerSecond))
	if spec.Mode == "" {
		problems.note("mode", fmt.Errorf("mode number %d is unknown to this version of Baton", wire.GetMode()))
	}
	spec.Schema, err = parseChoice(wire.GetSchema(), SchemaTables, SchemaAll)
	problems.note("schema", err)
	spec.readWrite(&problems, wire)
	spec.UnfitValues, err = unfit.ParsePolicy(wire.GetUnfitValues())
	problems.note("unfit_values", err)

	problems.note("task_timeout", checkTimeout(spec.TaskTimeout, minTaskTimeout))
	if spec.SetupTimeout = wire.GetSetupTimeout().AsDuration(); spec.SetupTimeout == 0 {
		spec.SetupTimeout = spec.TaskTimeout / 2
	} else {
		problems.note("setup_timeout", checkTimeout(spec.SetupTimeout, minSetupTimeout))
	}
	if len(problems) == 0 && proto.Size(spec.Proto()) > maxFileBytes {
		problems.note("", fmt.Errorf("the job is larger than the limit of %d KiB: cover several tables with a *", maxFileBytes>>10))
	}
	return spec, problems
}

func checkName(name string) error {
	switch {
	case name == "":
		return errors.New("missing: give the job a name, such as shop")
	case len(name) > maxNameBytes || !validName.MatchString(name):
		return fmt.Errorf("%s cannot name a job: use up to %d ASCII letters, digits, _, - and dots, and start with a letter, digit or _", quote(name), maxNameBytes)
	}
	return nil
}

// nameAfter makes a valid job name from a database's.
func nameAfter(database string) string {
	name := strings.TrimLeft(notInName.ReplaceAllString(database, "-"), "-.")
	return cmp.Or(name[:min(len(name), maxNameBytes)], "job")
}

func parseEnd(text string) (URL, error) {
	if text == "" {
		return URL{}, errors.New("missing: give a URL such as postgres://user:${PASSWORD}@host/database")
	}
	u, err := ParseURL(text)
	// The stored spelling is what counts, since it is validated again when it is read.
	if err == nil && len(u.parsed.String()) > maxURLBytes {
		return URL{}, fmt.Errorf("the URL is longer than the limit of %d bytes", maxURLBytes)
	}
	return u, err
}

func checkSource(from URL) error {
	if !from.syntax().IsSource {
		return fmt.Errorf("%s:// can only be a sink: the source must be %s", from.parsed.Scheme, listSchemes(true))
	}
	return nil
}

func checkPublication(name string, from URL) error {
	switch {
	case name == "":
		return nil
	case len(name) > maxNameBytes || strings.Contains(name, "\x00") || strings.Contains(name, "://"):
		return fmt.Errorf("not a publication's name, which has at most %d bytes", maxNameBytes)
	}
	return checkSourceKey("publication", from)
}

func checkProperties(properties map[string]string, to URL) error {
	switch {
	case len(properties) == 0:
		return nil
	case len(properties) > maxProperties:
		return fmt.Errorf("%d properties are more than the limit of %d", len(properties), maxProperties)
	}
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if err := checkProperty(name, properties[name]); err != nil {
			return err
		}
	}
	return checkSinkKey("table_properties", to)
}

func checkProperty(name, value string) error {
	switch {
	case len(name)+len(value) > maxPropertyBytes:
		return fmt.Errorf("%s and its value are longer than the limit of %d bytes", quote(name), maxPropertyBytes)
	case !validName.MatchString(name):
		return fmt.Errorf("%s is not the name of a property: write `name: value`", quote(name))
	case value == "":
		return fmt.Errorf("%s needs a single value", quote(name))
	}
	return nil
}

func parsePatterns[P any](problems *Problems, key string, texts []string, parse func(string) (P, error)) (patterns []P) {
	if len(texts) > maxPatterns {
		problems.note(key, fmt.Errorf("%d patterns are more than the limit of %d: cover several tables with a *", len(texts), maxPatterns))
		return nil
	}
	for _, text := range texts {
		pattern, err := parse(text)
		problems.note(key, err)
		patterns = append(patterns, pattern)
	}
	return patterns
}

func checkCount(count, least, most int) error {
	if count < least || count > most {
		return fmt.Errorf("%d is out of range: give from %d to %d", count, least, most)
	}
	return nil
}

func checkTimeout(timeout, least time.Duration) error {
	if timeout < least || timeout > MaxTimeout {
		return fmt.Errorf("%v is out of range: give from %v to %.0fh", timeout, least, MaxTimeout.Hours())
	}
	return nil
}
