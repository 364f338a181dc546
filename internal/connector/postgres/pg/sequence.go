package pg

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
)

// Sequence is a sequence as the catalog has it.
type Sequence struct {
	OID                        uint32
	Schema, Name               string
	Type                       string
	Increment, Min, Max, Start int64
	Cycle                      bool
	// What the session's role may do.
	Selects, Uses, Updates, Owned bool
}

// sequenceFields describes the row s of pg_sequence, with its row q of pg_class and qn of pg_namespace.
const sequenceFields = `q.oid, qn.nspname, q.relname, format_type(s.seqtypid, NULL), s.seqincrement, s.seqmin, s.seqmax, s.seqstart, s.seqcycle,
	(has_sequence_privilege(q.oid, 'SELECT') AND has_schema_privilege(qn.oid, 'USAGE')) IS TRUE, has_sequence_privilege(q.oid, 'SELECT, USAGE') IS TRUE,
	has_sequence_privilege(q.oid, 'UPDATE') IS TRUE, pg_has_role(q.relowner, 'USAGE')`

// ColumnSequence is a sequence that a column owns, or that its default takes numbers from.
type ColumnSequence struct {
	Sequence
	Table  uint32
	Column string
	// Direct means that the column's values are the sequence's own numbers.
	Direct bool
	// Standalone is set unless an identity column would do the same as this column and its sequence.
	Standalone bool
}

// ColumnSequences lists the sequences of some tables' columns.
func (c *Conn) ColumnSequences(ctx context.Context, tables []uint32) ([]ColumnSequence, error) {
	return Collect[ColumnSequence](ctx, c, `
		WITH used AS (
			SELECT refobjid AS relation, refobjsubid AS attnum, objid AS sequence, true AS owned
			FROM unnest($1::oid[]) t(oid), LATERAL `+DependentsOn(Relations, "t.oid")+` part
			WHERE classid = 'pg_class'::regclass AND deptype IN ('a', 'i')
			UNION ALL
			SELECT adrelid, adnum, refobjid, false FROM pg_attrdef d, LATERAL `+DependenciesOf(Defaults, "d.oid")+` need
			WHERE adrelid = ANY($1) AND refclassid = 'pg_class'::regclass)
		SELECT `+sequenceFields+`, a.attrelid, a.attname, direct,
		       a.attidentity = '' AND NOT (owned AND direct AND a.attnotnull AND a.atttypid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype)
		           AND NOT EXISTS (
		               SELECT FROM `+DependentsOn(Relations, "q.oid")+` dependent
		               JOIN pg_attrdef other ON classid = 'pg_attrdef'::regclass AND other.oid = objid JOIN pg_class t ON t.oid = adrelid
		               WHERE (adrelid, adnum) <> (a.attrelid, a.attnum) AND NOT t.relispartition))
		FROM (SELECT relation, attnum, sequence, bool_or(owned) AS owned FROM used GROUP BY 1, 2, 3) u
		JOIN pg_sequence s ON s.seqrelid = u.sequence JOIN pg_class q ON q.oid = s.seqrelid JOIN pg_namespace qn ON qn.oid = q.relnamespace
		JOIN pg_attribute a ON a.attrelid = u.relation AND a.attnum = u.attnum
		LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum,
		LATERAL (SELECT CASE WHEN d.oid IS NULL THEN true WHEN a.attgenerated <> '' THEN false
		                     ELSE pg_get_expr(d.adbin, 0) = 'nextval(''' || replace(q.oid::regclass::text, '''', '''''') || '''::regclass)' END) x(direct)
		ORDER BY a.attrelid, a.attnum, q.oid`, tables)
}

// NamedSequences describes those of the sequences that exist.
func (c *Conn) NamedSequences(ctx context.Context, names []change.Name) ([]Sequence, error) {
	var schemas, sequences []string
	for _, name := range names {
		schemas, sequences = append(schemas, name.Schema), append(sequences, name.Name)
	}
	return Collect[Sequence](ctx, c, `
		SELECT `+sequenceFields+` FROM pg_sequence s JOIN pg_class q ON q.oid = s.seqrelid JOIN pg_namespace qn ON qn.oid = q.relnamespace
		WHERE (qn.nspname, q.relname) IN (SELECT * FROM unnest($1::name[], $2::name[]))`, schemas, sequences)
}

// SequenceValue is the last number that a sequence gave out or, unless it has been Called, the next.
type SequenceValue struct {
	OID    uint32
	Value  int64
	Called bool
}

// SequenceValues reads the sequences, and leaves out those whose value the role may not see. With
// only USAGE, that includes one that has not been called since it was made or restarted.
func (c *Conn) SequenceValues(ctx context.Context, sequences []Sequence) (map[uint32]SequenceValue, error) {
	const perStatement = 100 // each takes a lock
	var queries []string
	for _, s := range sequences {
		if s.Selects {
			queries = append(queries, fmt.Sprintf("SELECT tableoid, last_value, is_called FROM %s", Qualified(s.FullName())))
		} else if s.Uses {
			queries = append(queries, fmt.Sprintf("SELECT %[1]d::oid, last, true FROM pg_sequence_last_value(%[1]d::oid) last WHERE last IS NOT NULL", s.OID))
		}
	}
	values := map[uint32]SequenceValue{}
	for some := range slices.Chunk(queries, perStatement) {
		rows, err := Collect[SequenceValue](ctx, c, strings.Join(some, " UNION ALL "))
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			values[row.OID] = row
		}
	}
	return values, nil
}

// FullName is the sequence's name with its schema.
func (s *Sequence) FullName() change.Name { return change.Name{Schema: s.Schema, Name: s.Name} }

// Describe gives the sequence in the form that sinks take.
func (s *ColumnSequence) Describe(now SequenceValue) *change.Sequence {
	return &change.Sequence{
		Name: s.FullName(), Standalone: s.Standalone, Type: s.Type,
		Increment: s.Increment, Min: s.Min, Max: s.Max, Start: s.Start, Cycle: s.Cycle,
		Value: now.Value, Called: now.Called,
	}
}

// SequenceOptions spells what CREATE SEQUENCE and ALTER SEQUENCE take after the name.
func SequenceOptions(s *change.Sequence) string {
	cycle := "NO CYCLE"
	if s.Cycle {
		cycle = "CYCLE"
	}
	return fmt.Sprintf("AS %s INCREMENT %d MINVALUE %d MAXVALUE %d START %d %s", s.Type, s.Increment, s.Min, s.Max, s.Start, cycle)
}

// SequenceDefinition is what a table needs for a default that uses a standalone sequence.
func SequenceDefinition(s *change.Sequence) change.Definition {
	return change.Definition{Class: ClassSequence, Name: s.Name, Optional: true, Create: "CREATE SEQUENCE " + Qualified(s.Name) + " " + SequenceOptions(s)}
}
