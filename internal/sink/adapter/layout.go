package adapter

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
)

// layout is how a job's write mode and source_id make a sink's tables differ from the source's.
// Baton's own columns follow the source's, so those keep their indexes.
type layout struct {
	spec *job.Spec
	own  []change.Column // none in a plain mirror; the source's id comes last
}

func layoutOf(spec *job.Spec) layout {
	const microseconds, longestOp = 6, 8
	l := layout{spec: spec}
	add := func(name string, of change.Type) {
		native := connector.For(spec.From).NativeType(of)
		l.own = append(l.own, change.Column{Name: name, Type: of, NotNull: true, Native: native})
	}
	switch spec.Write {
	case job.KeepDeleted:
		add(change.DeletedColumn, change.Type{Kind: change.Bool})
		add(change.CommittedAtColumn, change.Type{Kind: change.Instant, Scale: microseconds})
	case job.History:
		add(change.SequenceColumn, change.Type{Kind: change.Int, Size: 64})
		add(change.OpColumn, change.Type{Kind: change.Text, Size: longestOp})
		add(change.CommittedAtColumn, change.Type{Kind: change.Instant, Scale: microseconds})
	}
	if spec.SourceID != "" {
		add(change.SourceColumn, change.Type{Kind: change.Text, Size: job.MaxSourceIDLength})
	}
	return l
}

func (l layout) plain() bool { return len(l.own) == 0 }

func (l layout) shared() bool { return l.spec.SourceID != "" }

// repeatsCascades is false where a cascade in the sink would remove rows that are to be kept.
func (l layout) repeatsCascades() bool {
	return l.spec.Write != job.KeepDeleted && l.spec.Write != job.History
}

func (l layout) tables(from []change.Table) []change.Table {
	tables := make([]change.Table, len(from))
	for i := range from {
		tables[i] = l.table(from[i])
	}
	return tables
}

// table returns a table as the sink has it. It holds rows that the source no longer has or never had,
// so it gets none of the source's rules for new rows: no NOT NULL outside the key, and nothing unique.
func (l layout) table(from change.Table) change.Table {
	if l.plain() {
		return from
	}
	t := change.Table{
		Name: from.Name, Engine: from.Engine, Collation: from.Collation, Needs: from.Needs, Computations: from.Computations,
		RowSecurity: from.RowSecurity, EstimatedBytes: from.EstimatedBytes, CopyBytes: from.CopyBytes,
		Scope: l.spec.Scope(), MayLackRows: from.MayLackRows,
		Columns: slices.Concat(from.Columns, l.own), Key: slices.Clone(from.Key),
		Indexes: slices.DeleteFunc(slices.Clone(from.Indexes), func(index change.Index) bool { return index.Unique || index.Columns == nil }),
	}
	if l.repeatsCascades() {
		t.References = from.References
	}
	if l.spec.Write == job.History {
		t.Key = []int{len(from.Columns)}
		t.Indexes = historyIndexes(from)
	}
	if l.shared() && len(t.Key) > 0 {
		t.Key = append(t.Key, len(t.Columns)-1)
	}
	for i := range from.Columns {
		column := &t.Columns[i]
		column.NotNull = slices.Contains(t.Key, i)
		column.Native.Default, column.Native.Counter = "", false
		if !column.Absent {
			column.Native.Generated = ""
		}
		if hasLabels(from.Engine, column) {
			column.Native.Type = fmt.Sprintf("varchar(%d)", column.Type.Size)
		}
	}
	return t
}

// hasLabels reports whether a column is a MySQL ENUM or SET, which would refuse the labels of other times and other shards.
func hasLabels(engine change.Engine, column *change.Column) bool {
	name, _, _ := strings.Cut(column.Native.Type, "(")
	return engine == change.MySQL && (name == "enum" || name == "set")
}

// historyIndexes finds a key's earlier rows, for the values that PostgreSQL's log omits.
func historyIndexes(from change.Table) []change.Index {
	if from.Engine != change.Postgres || len(from.Key) == 0 {
		return nil
	}
	sequence := len(from.Columns)
	return []change.Index{{Name: "baton_history_" + sink.Digest(from.Name.String()), Columns: append(slices.Clone(from.Key), sequence)}}
}

// appendSource ends a row or a key with the job's source_id, if it has one.
func (l layout) appendSource(row change.Row) change.Row {
	if !l.shared() {
		return row
	}
	return row.AppendString(l.spec.SourceID)
}

// AppendInstant spells a time as the kind Instant has it.
func AppendInstant(dst []byte, at time.Time) []byte {
	return at.UTC().AppendFormat(dst, "2006-01-02 15:04:05.999999+00")
}
