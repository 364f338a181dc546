package mysqlsource

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/binlog"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/offsets"
)

// ddl works out what one statement does to the tables of a stream.
type ddl struct {
	*stream
	revisions map[int]*source.Revision
}

// followDDL returns *source.Reshaped if a statement changes any of the tables.
func (s *stream) followDDL(ctx context.Context, meaning *statement.Statement, query binlog.Query) error {
	d := ddl{stream: s, revisions: map[int]*source.Revision{}}
	d.rename(meaning.Effects)
	var edited *watched
	for _, effect := range meaning.Effects {
		switch w := s.watched[s.fold(effect.Table)]; {
		case effect.Kind == statement.Drop:
			d.drop(effect.Table)
		case w != nil && effect.Kind == statement.Edit:
			edited = w
		case w != nil:
			d.note(w, effect)
		}
	}
	for _, name := range meaning.Rebuilt {
		if w := s.watched[s.fold(name)]; w != nil && w.table != nil && generatesByZone(w.table) {
			d.doubt(w, "it may have been rebuilt, which computes its generated columns again in that session's time zone")
		}
	}
	if edited != nil {
		if err := d.edit(ctx, edited, meaning, query); err != nil {
			return err
		}
	}
	return d.reshaped()
}

// distrust has every table copied again that a statement names, since it may or may not have done what it says.
func (s *stream) distrust(meaning *statement.Statement, what string) error {
	d := ddl{stream: s, revisions: map[int]*source.Revision{}}
	for _, effect := range meaning.Effects {
		if effect.Kind == statement.Drop { // a table that is still there is found, and copied, as a new one
			d.drop(effect.Table)
			continue
		}
		for _, name := range []change.Name{effect.Table, effect.To} {
			if w := s.watched[s.fold(name)]; w != nil {
				d.doubt(w, "it "+what)
				d.doubtChildren(w, what)
			}
		}
	}
	return d.reshaped()
}

// generatesByZone reports whether a stored generated column may be computed from a TIMESTAMP, whose reading depends on the session.
func generatesByZone(table *change.Table) bool {
	stored, expressions := false, ""
	for _, column := range table.Columns {
		stored = stored || strings.HasSuffix(column.Native.Generated, "STORED")
		expressions += column.Native.Generated // the virtual ones too, since a stored one may read them
	}
	return stored && slices.ContainsFunc(table.Columns, func(input change.Column) bool {
		return input.Type.Kind == change.Instant && strings.Contains(expressions, mysqlconn.Ident(input.Name))
	})
}

// drop takes a table's name, or with an empty name a whole database's.
func (d *ddl) drop(name change.Name) {
	if name.Name == "" && d.inSchema(name) {
		for _, w := range d.watched {
			d.gone(w, "its database was dropped at the source")
		}
	} else if w := d.watched[d.fold(name)]; w != nil {
		d.gone(w, "it was dropped at the source")
	}
}

func (s *stream) inSchema(table change.Name) bool {
	return s.fold(table).Schema == s.fold(change.Name{Schema: s.session.source.schema}).Schema
}

// misfit is for rows that are not as their table was described.
func (s *stream) misfit(w *watched) error {
	d := ddl{stream: s, revisions: map[int]*source.Revision{}}
	d.doubt(w, "the log has rows of it with other columns than expected")
	d.doubtChildren(w, "has other columns than expected")
	return d.reshaped()
}

// revision returns nil for a table outside the job, and for one whose description already has the statement.
func (d *ddl) revision(w *watched) *source.Revision {
	followed := d.notes.Followed
	if w.table == nil || d.txn.in(followed.Until.Position) && slices.Contains(followed.Tables, w.table.Name.Name) {
		return nil
	}
	if d.revisions[w.index] == nil {
		a := change.ByName(*w.table, *w.table)
		a.After.Indexes, a.After.References = slices.Clone(w.table.Indexes), slices.Clone(w.table.References)
		d.revisions[w.index] = &source.Revision{Table: w.index, Altered: &a}
	}
	return d.revisions[w.index]
}

// alteration returns nil unless the table is still to be followed in place.
func (d *ddl) alteration(w *watched) *change.Alteration {
	if r := d.revision(w); r != nil {
		return r.Altered
	}
	return nil
}

func (d *ddl) doubt(w *watched, why string) {
	if r := d.revision(w); r != nil && r.Altered != nil {
		r.Altered, r.Doubt = nil, why
	}
}

func (d *ddl) gone(w *watched, why string) {
	if r := d.revision(w); r != nil {
		r.Altered, r.Doubt, r.Gone = nil, "", cmp.Or(r.Gone, why)
	}
}

func (d *ddl) doubtChild(w *watched, c child, what string) {
	d.doubt(d.watched[d.fold(d.session.tables[c.table].Name)], w.name.String()+", whose changes cascade to it, "+what)
}

func (d *ddl) doubtChildren(w *watched, what string) {
	for _, c := range w.children {
		d.doubtChild(w, c, what)
	}
}

func (d *ddl) note(w *watched, effect statement.Effect) {
	switch effect.Kind {
	case statement.ReplaceRows:
		d.doubt(w, "it lost or gained rows that the log does not show, as when a partition is dropped, truncated or exchanged")
	case statement.Redefine:
		d.doubt(w, "its key, engine or character set changed, or it was altered in a way that Baton does not follow in place")
	case statement.AddCascade:
		if !d.session.settings.logsCascades() {
			d.doubt(w, "it got a cascading foreign key")
			d.doubtChildren(w, "got a cascading foreign key")
		}
	case statement.DropIndex, statement.DropConstraint:
		if a := d.alteration(w); a != nil && !renameIndex(&a.After, effect) {
			if why := dropObject(&a.After, effect); why != "" {
				d.doubt(w, why)
			}
		}
	}
}

// renameIndex reports whether it could. It leaves alone a name that the statement passes from one index to another.
func renameIndex(table *change.Table, effect statement.Effect) bool {
	named := func(name string) int {
		return slices.IndexFunc(table.Indexes, func(index change.Index) bool { return strings.EqualFold(index.Name, name) })
	}
	at, name := named(effect.Object), effect.To.Name
	if name == "" || at < 0 || named(name) >= 0 {
		return false
	}
	index := &table.Indexes[at]
	index.Name, index.Native = name, strings.Replace(index.Native, mysqlconn.Ident(index.Name), mysqlconn.Ident(name), 1)
	return true
}

// dropObject takes a unique index off a table. It says why not if the table needs what was dropped.
func dropObject(table *change.Table, effect statement.Effect) (why string) {
	dropped := func(index change.Index) bool { return index.Unique && strings.EqualFold(index.Name, effect.Object) }
	at := slices.IndexFunc(table.Indexes, dropped)
	switch {
	case strings.EqualFold(effect.Object, "PRIMARY"), at >= 0 && servesAsKey(table, table.Indexes[at]):
		return "its key changed"
	case effect.Kind == statement.DropConstraint &&
		slices.ContainsFunc(table.References, func(r change.Reference) bool { return strings.EqualFold(r.Name, effect.Object) }):
		return "it lost the cascading foreign key " + effect.Object
	}
	table.Indexes = slices.DeleteFunc(table.Indexes, dropped)
	return ""
}

func servesAsKey(table *change.Table, index change.Index) bool {
	return index.Unique && len(table.Key) > 0 && slices.Equal(index.Columns, table.Key)
}

// rename goes by where each table ends up, since a statement may pass names round.
func (d *ddl) rename(effects []statement.Effect) {
	ends := map[change.Name]change.Name{}   // by the folded name at the start
	starts := map[change.Name]change.Name{} // by the folded name so far
	for _, effect := range effects {
		if from := d.fold(effect.Table); effect.Kind == statement.Rename {
			start := cmp.Or(starts[from], from)
			delete(starts, from)
			starts[d.fold(effect.To)], ends[start] = start, effect.To
		}
	}
	for start, end := range ends {
		if w := d.watched[d.fold(end)]; w != nil && d.fold(end) != start {
			d.gone(w, "another table took its name at the source")
			d.doubtChildren(w, "was replaced")
		}
	}
	for start, end := range ends {
		if w := d.watched[start]; w != nil && d.fold(end) != start {
			_, replaces := ends[d.fold(end)]
			d.move(w, end, replaces)
		}
	}
}

func (d *ddl) move(w *watched, to change.Name, replaces bool) {
	d.doubtChildren(w, "was renamed")
	if d.session.settings["lower_case_table_names"] == "1" {
		to = d.fold(to)
	}
	var selected []change.Name
	if d.inSchema(to) {
		to.Schema = d.session.source.schema
		selected, _ = d.session.source.spec.Select([]change.Name{to})
	}
	switch a := d.alteration(w); {
	case len(selected) == 0:
		d.gone(w, "it was renamed to "+to.String()+", which the job does not select")
	case replaces || a == nil:
		d.gone(w, "it was renamed to "+to.String())
	default:
		a.After.Name = to
		for i, reference := range a.After.References { // the server renames the foreign keys that it named
			if number, generated := strings.CutPrefix(reference.Name, w.table.Name.Name+"_ibfk_"); generated {
				a.After.References[i].Name = to.Name + "_ibfk_" + number
			}
		}
	}
}

func (d *ddl) edit(ctx context.Context, w *watched, meaning *statement.Statement, query binlog.Query) error {
	for _, clause := range meaning.Columns {
		for _, c := range w.children {
			if clause.New != clause.Old && overlap(c.reference.ParentColumns, []string{clause.Old}) {
				d.doubtChild(w, c, "no longer has the column "+clause.Old)
			}
		}
	}
	a := d.alteration(w)
	if a == nil {
		return nil
	}
	return d.session.ask(ctx, func(ctx context.Context, conn *mysqlconn.Conn) error {
		err := (&editor{conn: conn, query: query, before: w.table}).edit(ctx, meaning, a)
		if why, ok := errors.AsType[doubt](err); ok {
			d.doubt(w, string(why))
			return nil
		}
		return err
	})
}

// reshaped returns nil if no table has changed. The statement is read again after the revisions
// are made, so the source state says which tables already have it.
func (d *ddl) reshaped() (err error) {
	reshaped, notes := new(source.Reshaped), d.notes
	if !d.txn.in(notes.Followed.Until.Position) {
		notes.Followed = followed{Until: offsets.Stored{Position: d.txn.after(d.checkpoint.Position, d.at)}}
	}
	for _, table := range slices.Sorted(maps.Keys(d.revisions)) {
		r := d.revisions[table]
		if a := r.Altered; a != nil {
			a.After = transform.Redact(d.session.source.spec, a.After)
			if reflect.DeepEqual(*a, change.ByName(a.Before, a.Before)) {
				continue
			}
			notes.Followed.Tables = append(slices.Clip(notes.Followed.Tables), a.After.Name.Name)
		}
		reshaped.Revisions = append(reshaped.Revisions, *r)
	}
	if len(reshaped.Revisions) == 0 {
		return nil
	}
	if reshaped.SourceState, err = notes.encode(); err != nil {
		return err
	}
	return reshaped
}
