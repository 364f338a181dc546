package pgsink

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/unfit"
)

// choice is how a column holds the values of another engine's, when the user or a tool such as
// pgloader has given it a type of another kind.
type choice struct {
	// limit refuses the values that the server would alter, or that a job may want to map.
	limit unfit.Limit
	// parse is the format of the SQL that prepares a value's text for the cast to the column's type, if any must.
	parse string
}

var canonicalUUID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// choiceOf returns nil unless the types are such a pair.
func choiceOf(to *pg.Column, engine change.Engine, from change.Column) *choice {
	const uuidBytes = 16
	was, now := from.Type, to.Logical()
	switch kinds := [2]change.Kind{was.Kind, now.Kind}; {
	case engine == change.Postgres:
		return nil
	case now.Kind == change.Bool && (was.Kind == change.Int || was.Kind == change.Bits && was.Size == 1):
		return &choice{limit: unfit.Between(0, 1)}
	case kinds == [2]change.Kind{change.Text, change.UUID}:
		return &choice{limit: unfit.Matches(canonicalUUID, "a text that is not a UUID in lower case with hyphens")}
	case kinds == [2]change.Kind{change.Bytes, change.UUID}:
		return &choice{limit: unfit.Length(uuidBytes), parse: "encode(%s::bytea, 'hex')"}
	case was.Kind == change.Text && to.BaseOID == pgtype.BPCharOID:
		return &choice{limit: unfit.Unpadded}
	case strings.HasPrefix(from.Native.Type, "set(") && strings.HasSuffix(to.BaseType, "[]") && (to.BaseOID == pgtype.TextArrayOID || !isBuiltIn(to.BaseType)):
		return &choice{parse: "string_to_array(%s, ',')"}
	case kinds == [2]change.Kind{change.Duration, change.Time} && now.Scale >= was.Scale:
		return &choice{limit: unfit.Matches(timeOfDay, "a time that is negative or longer than a day")}
	case kinds == [2]change.Kind{change.Timestamp, change.Instant} && now.Scale >= was.Scale, // sessions are in UTC
		kinds == [2]change.Kind{change.Instant, change.Timestamp} && now.Scale >= was.Scale,
		kinds == [2]change.Kind{change.Float, change.Float} && now.Size > was.Size,
		kinds == [2]change.Kind{change.Decimal, change.Int} && was.Scale == 0,
		was.Kind == change.Text && to.BaseOID == pgtype.JSONOID,
		was.Kind == change.Text && to.BaseOID == pgtype.JSONBOID && from.Native.Type == "longtext", // as MariaDB's json is
		was.Kind == change.Text && strings.HasSuffix(to.BaseType, ".citext") && strings.HasSuffix(from.Native.Collation, "_ci"):
		return &choice{}
	default:
		return nil
	}
}

var timeOfDay = regexp.MustCompile(`^(([01]\d|2[0-3]):.*|24:00:00(\.0*)?)$`)

func (t *target) choice(column int) choice {
	if chosen := choiceOf(t.bound[column], t.source.Engine, t.source.Columns[column]); chosen != nil {
		return *chosen
	}
	return choice{}
}

// parsed prepares a value's text for the cast to a column's type.
func (t *target) parsed(column int, text string) string {
	if format := t.choice(column).parse; format != "" {
		return fmt.Sprintf(format, text)
	}
	return text
}

// copies reports whether COPY can take the table's rows, which it cannot if a value has to be parsed.
func (t *target) copies() bool {
	return !slices.ContainsFunc(t.written, func(column int) bool { return t.choice(column).parse != "" })
}

// integerLimit returns nil if the column takes every integer of the source's.
func integerLimit(from, to change.Type) unfit.Limit {
	needed := from.Size
	if from.Unsigned {
		needed++
	}
	if from.Kind == change.Int && needed <= to.Size {
		return nil
	}
	return unfit.Integer(to.Size, false)
}

// checkChoices refuses the rows of a shadow, whose columns have Baton's types, if the table's own would alter a value.
func (w *writer) checkChoices(ctx context.Context, shadow, t *target) error {
	for _, column := range t.written {
		to := t.bound[column]
		if t.source.Columns[column].Type.Kind != change.Text || t.choice(column).limit == nil {
			continue
		}
		text := pg.Ident(to.Name) + "::text"
		var altered bool
		err := w.conn.QueryRow(ctx, fmt.Sprintf("SELECT EXISTS (SELECT FROM %s WHERE %s::%s::text <> %[2]s)", shadow.quoted(), text, to.BaseType)).Scan(&altered)
		if err != nil {
			return err
		}
		if altered {
			return fault.Stopf(fault.Remedyf("give the column the type text in the sink, then %s", fault.Resume),
				"column %s of sink table %s is %s, which would alter a value of the new copy", to.Name, t.source.Name, to.Type)
		}
	}
	return nil
}

// plannedColumn stands for a column that Baton has yet to make, as far as its limits need.
func plannedColumn(from change.Column) *pg.Column {
	return &pg.Column{Name: from.Name, BaseOID: map[change.Kind]uint32{
		change.JSON: pgtype.JSONBOID, change.Date: pgtype.DateOID, change.Timestamp: pgtype.TimestampOID, change.Instant: pgtype.TimestamptzOID,
	}[from.Type.Kind], BaseTypmod: -1}
}

// labels returns those of the enum that the job gives another engine's column, or nil.
func (t *target) labels(column int) []string {
	for _, need := range t.source.Needs {
		if declared := t.source.Columns[column].Declared; declared != "" && strings.HasPrefix(need.Create, "CREATE TYPE "+declared+" AS ENUM") {
			return need.Labels
		}
	}
	return nil
}
