package transform

import (
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sqltoken"
)

// ImpliesTypes reports whether the job moves an application from MySQL to PostgreSQL. Some columns then
// get the type that it would have had there, although that holds fewer values.
func ImpliesTypes(spec *job.Spec) bool {
	return spec.Schema == job.SchemaAll && spec.From.Engine() == change.MySQL && spec.To.Engine() == change.Postgres
}

// impliedType is the type that a column gets in the sink although no entry of columns gives it one, or "".
func impliedType(spec *job.Spec, column *change.Column) string {
	switch {
	case !ImpliesTypes(spec):
		return ""
	case strings.HasPrefix(column.Native.Type, "tinyint(1)") && !column.Native.Counter:
		return "boolean"
	case column.Type.Kind == change.Int && column.Type.Size == 64 && column.Type.Unsigned && (column.Native.Counter || column.Native.RefersToCounter):
		return "bigint"
	default:
		return ""
	}
}

// longestName is PostgreSQL's limit, in bytes, for a name or a label.
const longestName = 63

// impliedEnum names the type of an enum column in the sink, unless it has to stay text.
func impliedEnum(spec *job.Spec, table *change.Table, column *change.Column, sinkName string) (name change.Name) {
	labels := labelsOf(column)
	// MySQL's catalog shows some characters of a label as question marks, and others with a backslash.
	unfit := func(label string) bool { return len(label) > longestName || strings.ContainsAny(label, `?\`) }
	distinct := len(slices.Compact(slices.Sorted(slices.Values(labels)))) == len(labels)
	if !ImpliesTypes(spec) || len(labels) == 0 || !distinct || slices.ContainsFunc(labels, unfit) {
		return name
	}
	// With one underscore, the type of film.category would have the name of the table film_category.
	name = spec.SinkName(table.Name)
	if name.Name += "__" + sinkName; len(name.Name) > longestName {
		suffix := fmt.Sprintf("_%08x", crc32.ChecksumIEEE([]byte(name.Name)))
		name.Name = strings.ToValidUTF8(name.Name[:longestName-len(suffix)], "") + suffix
	}
	return name
}

func labelsOf(column *change.Column) (labels []string) {
	if !strings.HasPrefix(column.Native.Type, "enum(") {
		return nil
	}
	for _, token := range sqltoken.Scan(change.MySQL, column.Native.Type) {
		if token.Class == sqltoken.String {
			labels = append(labels, token.Text)
		}
	}
	return labels
}

var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// spellEnum quotes no more than PostgreSQL's catalog does, unless a name is a keyword.
func spellEnum(name change.Name) string {
	parts := []string{name.Schema, name.Name}
	for i, part := range parts {
		if !plainName.MatchString(part) {
			parts[i] = sqltoken.Quote(change.Postgres, part)
		}
	}
	return strings.Join(parts, ".")
}

// enumDefinition is what a sink needs for a column whose shape has an Enum.
func enumDefinition(name change.Name, column *change.Column) change.Definition {
	labels := labelsOf(column)
	literals := make([]string, len(labels))
	for i, label := range labels {
		literals[i] = "'" + strings.ReplaceAll(label, "'", "''") + "'"
	}
	return change.Definition{Class: "type", Name: name, Labels: labels, Create: "CREATE TYPE " + spellEnum(name) + " AS ENUM (" + strings.Join(literals, ", ") + ")"}
}
