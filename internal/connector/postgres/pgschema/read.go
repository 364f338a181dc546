package pgschema

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/transform"
)

// keyColumns names the columns that identify a table's rows, in order of name.
func keyColumns(table *change.Table) (names []string) {
	for _, column := range table.Key {
		names = append(names, table.Columns[column].Name)
	}
	slices.Sort(names)
	return names
}

// readAll reads every object of one end. The tables tell which indexes are keys.
func (e *end) readAll(ctx context.Context, program string, tables []transform.Table, sinkVersion int) (all objects, err error) {
	defer func() { err = e.server.Explain(err, "reading the schema") }()
	d, err := e.readDump(ctx, program)
	if err != nil {
		return all, err
	}
	parts, indexes, err := e.parts(ctx, d.relations)
	if err != nil {
		return all, err
	}
	domainChecks, err := e.domainChecks(ctx)
	if err != nil {
		return all, err
	}
	keys := map[change.Name][]string{}
	for i := range tables {
		keys[tables[i].Source.Name] = keyColumns(&tables[i].Source)
	}
	// A relation that is newer than the dump waits for the next reading.
	locate := func(oid uint32) (*place, []change.Name) {
		r := d.relations[oid]
		if r == nil || d.byOID[oid] == nil {
			return nil, nil
		}
		return &place{name: r.name(), partitioned: r.Kind == "p", version: sinkVersion, key: keys[r.root()]}, d.tablesOf(d.byOID[oid])
	}

	all.add(d.objects(false, false)...)
	all.add(d.partitions()...)
	all.add(domainChecks...)
	var attachments []*object
	for i := range indexes {
		x := &indexes[i]
		if at, tables := locate(x.Relation); at != nil && (x.Valid || e.isSink()) {
			o := at.index(x)
			o.tables = tables
			if all.add(o); x.Parent != "" {
				attachments = append(attachments, attachment(x, o))
			}
		}
	}
	all.add(attachments...)
	for i := range parts {
		if at, tables := locate(parts[i].Relation); at != nil && !parts[i].Inherited {
			_, others := locate(parts[i].Other)
			o := at.object(&parts[i])
			o.tables = slices.Concat(tables, others)
			all.add(o)
		}
	}
	all.add(d.objects(true, false)...)
	for _, r := range d.relations {
		if r.Unlogged && !r.isPartition() {
			all.unlogged = append(all.unlogged, r.name())
		}
	}
	return all, nil
}

func (e *end) isSink() bool { return e.server.Side == "sink" }

func (e *end) readDump(ctx context.Context, program string) (*dumped, error) {
	entries, err := e.dump(ctx, program)
	if err != nil {
		return nil, err
	}
	relations, err := e.relations(ctx, nil)
	if err != nil {
		return nil, err
	}
	for _, dumped := range entries {
		if r := relations[dumped.oid]; dumped.kind == "TABLE" && (r == nil || r.name() != change.Name{Schema: dumped.schema, Name: dumped.tag}) {
			return nil, fmt.Errorf("table %s.%s was dropped or renamed while the %s was read", dumped.schema, dumped.tag, e.server.Side)
		}
	}
	return newDumped(entries, relations), nil
}

// readSinkParts reads the parts of some tables of the sink, or of everything in it, and the functions that the wanted objects have among them.
func (e *end) readSinkParts(ctx context.Context, tables []change.Table, everything bool, wanted *objects) (have objects, err error) {
	names, keys := make([]change.Name, len(tables)), map[change.Name][]string{}
	for i := range tables {
		names[i], keys[tables[i].Name] = tables[i].Name, keyColumns(&tables[i])
	}
	if everything {
		names = nil
	}
	relations, err := e.relations(ctx, names)
	if err != nil {
		return have, err
	}
	parts, indexes, err := e.parts(ctx, relations)
	if err != nil {
		return have, err
	}
	locate := func(oid uint32) *place {
		r := relations[oid]
		return &place{name: r.name(), partitioned: r.Kind == "p", version: e.Version, key: keys[r.root()]}
	}
	for _, r := range relations {
		have.add(&object{key: key{kindTable, r.name().String()}})
	}
	for i := range indexes {
		have.add(locate(indexes[i].Relation).index(&indexes[i]))
	}
	for i := range parts {
		have.add(locate(parts[i].Relation).object(&parts[i]))
	}
	for _, o := range have.list {
		o.tables = []change.Name{o.relation}
	}
	return have, e.addFunctionsLike(ctx, wanted, &have)
}

// readSourceParts reads the parts of the job's tables, as the job maps them. It is for a job that carries tables only.
func (e *ends) readSourceParts(ctx context.Context, tables []transform.Table) (wanted objects, err error) {
	defer func() { err = e.source.Explain(err, "reading the schema") }()
	names, byName := make([]change.Name, len(tables)), map[change.Name]*transform.Table{}
	for i := range tables {
		names[i], byName[tables[i].Source.Name] = tables[i].Source.Name, &tables[i]
	}
	relations, err := e.from.relations(ctx, names)
	if err != nil {
		return wanted, err
	}
	parts, indexes, err := e.from.parts(ctx, relations)
	if err != nil {
		return wanted, err
	}
	m := mapper{version: e.to.Version, tables: map[uint32]*transform.Table{}}
	for oid, r := range relations {
		t := byName[r.name()]
		m.tables[oid] = t
		wanted.add(&object{key: key{kindTable, t.Into.String()}, tables: []change.Name{t.Source.Name}, streamed: true})
	}
	var found []*object
	users := map[uint32]*object{}
	add := func(o *object, oid uint32) {
		if o == nil {
			return
		}
		if found = append(found, o); oid != 0 && o.omitted == "" {
			users[oid] = o
		}
	}
	for i := range indexes {
		add(m.index(indexes[i]), indexes[i].OID)
	}
	for i := range parts {
		add(m.part(parts[i]), parts[i].OID)
	}
	functions, err := e.from.provide(ctx, users)
	wanted.add(functions...)
	wanted.add(found...)
	return wanted, err
}

// mapper spells the parts of the source's tables for a sink whose tables and columns may have other names.
type mapper struct {
	version int // the sink's
	tables  map[uint32]*transform.Table
}

const (
	onlyWithAll  = "only `schema: all` carries it"
	readsAltered = "it is about a column that the job excludes, masks or gives another type"
)

func (m *mapper) place(t *transform.Table) *place {
	inSink := t.Sink()
	return &place{name: t.Into, version: m.version, key: keyColumns(&inSink)}
}

// omit leaves an object without a statement, which could hold values that the job hides.
func omit(o *object, reason string) *object {
	o.omitted, o.definition, o.create, o.alter = reason, "", steps{}, nil
	return o
}

// index returns nil for the key, which comes with the table.
func (m *mapper) index(x index) *object {
	t := m.tables[x.Relation]
	if !x.Valid || x.ConstraintKind == "p" && len(x.Columns) > 0 && slices.Equal(slices.Sorted(slices.Values(x.Columns)), keyColumns(&t.Source)) {
		return nil
	}
	var exact bool
	x.Name = t.Names.Spell(x.Name)
	x.Using, exact = t.Respell(x.Using)
	x.Constraint, _ = t.Respell(x.Constraint)
	for i, column := range x.Columns {
		x.Columns[i] = t.Column(column).Name
	}
	o := m.place(t).index(&x)
	o.tables = []change.Name{t.Source.Name}
	if !exact {
		return omit(o, readsAltered)
	}
	return o
}

// part returns nil for one that is not compared.
func (m *mapper) part(p part) *object {
	t, exact := m.tables[p.Relation], true
	switch {
	case p.Kind == kindColumnOrder:
		return nil
	case slices.Contains(columnKinds, p.Kind):
		fate := t.Column(p.Member)
		p.Member, exact = fate.Name, !fate.Omitted && !fate.Masked && !fate.Retyped
		if p.Kind != kindDefault && !exact && (p.Kind != kindColumn || !fate.Omitted) {
			return nil
		}
	case p.Kind == kindCheck:
		p.Definition, exact = t.Respell(p.Definition)
	case p.Kind == kindForeignKey:
		p.Definition, exact = m.foreignKey(t, &p)
	}
	o := (&place{name: t.Into, version: m.version}).object(&p)
	o.tables = []change.Name{t.Source.Name}
	switch {
	case !exact:
		return omit(o, readsAltered)
	case p.Kind == kindColumn:
	case p.Kind == kindNotNull:
		o.streamed = true
	case p.Kind != kindDefault && p.Kind != kindCheck:
		o.omitted = onlyWithAll
	}
	return o
}

// foreignKey respells a foreign key, whose two halves are about different tables.
func (m *mapper) foreignKey(child *transform.Table, p *part) (definition string, exact bool) {
	own, referred, _ := cut(p.Definition, " REFERENCES ")
	own, exact = child.Respell(own)
	if parent := m.tables[p.Other]; parent != nil {
		name, columns, _ := cut(referred, "(")
		columns, parentExact := parent.Respell("(" + columns)
		if parent.Into != parent.Source.Name {
			name = pg.Qualified(parent.Into)
		}
		referred, exact = name+columns, exact && parentExact
	}
	return own + " REFERENCES " + referred, exact
}

// fingerprint changes with whatever is compared. It passes over temporary tables, and over what a
// cutover adds, since the cutover waits for a comparison while writes are stopped.
func (e *end) fingerprint(ctx context.Context, all bool) (fingerprint string, err error) {
	sources := []string{
		"pg_attribute WHERE attrelid IN (SELECT oid FROM relations) AND attnum > 0",
		"pg_attrdef WHERE adrelid IN (SELECT oid FROM relations)",
		"pg_index WHERE indrelid IN (SELECT oid FROM relations)",
		"pg_constraint WHERE connamespace IN (SELECT oid FROM schemas)",
		"pg_proc WHERE oid >= " + pg.FirstUserOID + " AND pronamespace IN (SELECT oid FROM schemas)",
		"pg_type WHERE oid >= " + pg.FirstUserOID + " AND typnamespace IN (SELECT oid FROM schemas)",
		"pg_namespace WHERE oid IN (SELECT oid FROM schemas)", "pg_extension",
	}
	if all {
		sources = append(sources,
			"pg_trigger WHERE tgrelid IN (SELECT oid FROM relations) AND NOT starts_with(tgname, '"+pg.LedgerSchema+"')",
			"pg_rewrite WHERE ev_class IN (SELECT oid FROM relations)",
			"pg_sequence WHERE seqrelid IN (SELECT oid FROM relations)",
			"pg_depend WHERE classid = 'pg_class'::regclass AND objid IN (SELECT oid FROM relations) AND deptype = 'a'",
			"pg_event_trigger WHERE NOT starts_with(evtname, '"+pg.LedgerSchema+"')",
			"pg_description WHERE objoid >= "+pg.FirstUserOID+" AND objoid NOT IN (SELECT oid FROM pg_namespace WHERE nspname ~ "+ownSchema+")"+
				" AND objoid NOT IN (SELECT oid FROM pg_proc WHERE oid >= "+pg.FirstUserOID+" AND pronamespace NOT IN (SELECT oid FROM schemas))",
			"pg_policy", "pg_seclabel", "pg_enum", "pg_inherits", "pg_default_acl", "pg_statistic_ext", "pg_publication", "pg_publication_rel",
			"pg_operator", "pg_opclass", "pg_opfamily", "pg_amop", "pg_am", "pg_cast", "pg_collation", "pg_conversion", "pg_language", "pg_transform",
			"pg_foreign_data_wrapper", "pg_foreign_server", "pg_foreign_table", "pg_ts_config", "pg_ts_config_map", "pg_ts_dict", "pg_auth_members")
	}
	for i, source := range sources {
		sources[i] = "(SELECT concat(count(*), '/', sum(xmin::text::int8)) FROM " + source + ")"
	}
	// A relation's row also changes when it is truncated, or gets its first trigger.
	err = e.QueryRow(ctx, `
		WITH schemas AS (SELECT oid FROM pg_namespace WHERE nspname !~ `+ownSchema+`),
		     relations AS (SELECT oid, concat_ws(' ', oid, relname, relnamespace, relowner, relacl, reloptions, relpersistence, relrowsecurity,
		                                         relforcerowsecurity, relreplident, relispopulated) AS facts
		                   FROM pg_class WHERE relnamespace IN (SELECT oid FROM schemas))
		SELECT concat_ws(' ', (SELECT sum(hashtextextended(facts, 0)) FROM relations), (SELECT sum(hashtext(rolname)) FROM pg_roles), `+
		strings.Join(sources, ", ")+`)`).Scan(&fingerprint)
	return fingerprint, e.server.Explain(err, "reading the catalog")
}
