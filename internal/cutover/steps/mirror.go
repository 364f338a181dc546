package steps

import (
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/transform"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// longestTableList is the most entries that a job's `tables` can have.
const longestTableList = 1000

// mirror is a job's tables, seen from its sink.
type mirror struct {
	forward *job.Spec
	tables  []transform.Table
	// names has each table's name at the new primary, and back the name that the reverse job has to give it.
	names []change.Name
	back  map[change.Name]change.Name
	// oldHasOneSchema means that the old primary, as a sink, takes no notice of a table's schema.
	oldHasOneSchema bool
}

func mirrorOf(forward *job.Spec, tables []transform.Table) mirror {
	m := mirror{forward: forward, tables: tables, back: map[change.Name]change.Name{}}
	swapped := *forward
	swapped.From, swapped.To = forward.To, forward.From
	newHasOneSchema := engine.Open(forward, nil).Sink.Needs().OneSchema
	m.oldHasOneSchema = engine.Open(&swapped, nil).Sink.Needs().OneSchema
	for i := range tables {
		name, back := tables[i].Into, tables[i].Source.Name
		if newHasOneSchema {
			name.Schema = forward.To.Database()
		}
		if m.oldHasOneSchema {
			back.Schema = name.Schema
		}
		m.names, m.back[name] = append(m.names, name), back
	}
	return m
}

// isMappedBy reports whether a job selects all the tables, and leads each back to where it came from.
func (m mirror) isMappedBy(spec *job.Spec) bool {
	// A job that has been cut over can still be given other settings, such as a mask.
	if CheckJob(spec, true).Err() != nil {
		return false
	}
	selected, _ := spec.Select(m.names)
	if spec.From.Engine() != m.forward.To.Engine() || spec.To.Engine() != m.forward.From.Engine() || len(selected) < len(m.names) {
		return false
	}
	sameName := func(a, b change.Column) bool { return a.Name == b.Name }
	for i, name := range m.names {
		table := m.tables[i].Sink()
		table.Name = name
		mapped := transform.Of(spec, table)
		returned := mapped.Sink()
		if m.oldHasOneSchema {
			returned.Name.Schema = name.Schema
		}
		if returned.Name != m.back[name] || !slices.EqualFunc(returned.Columns, m.tables[i].Source.Columns, sameName) {
			return false
		}
	}
	return true
}

// others lists the tables of a reverse job's preflight that the forward job did not write.
func (m mirror) others(found engine.Preflight) (others []change.Name) {
	for _, t := range found.Tables {
		if _, known := m.back[t.Source.Name]; !known {
			others = append(others, t.Source.Name)
		}
	}
	return others
}

// settings returns those of a job that undoes the forward job's names. If that takes every table, so does
// this, apart from the new primary's others, so that it follows new tables too.
func (m mirror) settings(others []change.Name) *batonv1.JobSpec {
	forward := m.forward.Proto()
	wire := &batonv1.JobSpec{
		Name: ReverseName(m.forward.Name), TaskTimeout: forward.GetTaskTimeout(), SetupTimeout: forward.GetSetupTimeout(),
		Rename: map[string]string{}, Columns: map[string]*batonv1.ColumnOptions{},
	}
	if m.forward.From.Engine() == m.forward.To.Engine() {
		wire.Schema = forward.GetSchema()
	}
	for _, name := range others {
		wire.Exclude = append(wire.Exclude, quoted(name.Schema, name.Name))
	}
	schemas := map[string]string{}
	for i, name := range m.names {
		if len(m.forward.Tables) > 0 && len(m.names) <= longestTableList {
			wire.Tables = append(wire.Tables, quoted(name.Schema, name.Name))
		}
		back := m.back[name]
		if _, known := schemas[name.Schema]; !known {
			if schemas[name.Schema] = back.Schema; back.Schema != name.Schema {
				wire.Rename[quoted(name.Schema)] = quoted(back.Schema)
			}
		}
		if back != (change.Name{Schema: schemas[name.Schema], Name: name.Name}) {
			wire.Rename[quoted(name.Schema, name.Name)] = quoted(back.Schema, back.Name)
		}
		for c, column := range m.tables[i].Sink().Columns {
			if original := m.tables[i].Source.Columns[c].Name; column.Name != original {
				wire.Columns[quoted(name.Schema, name.Name, column.Name)] = &batonv1.ColumnOptions{Rename: original}
			}
		}
	}
	return wire
}

// quoted spells a name as a job file does, so that no character in it is special.
func quoted(parts ...string) string {
	spelled := make([]string, len(parts))
	for i, part := range parts {
		spelled[i] = `"` + strings.ReplaceAll(part, `"`, `""`) + `"`
	}
	return strings.Join(spelled, ".")
}
