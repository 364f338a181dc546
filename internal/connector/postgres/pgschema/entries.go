package pgschema

import (
	"regexp"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

// notFromDump lists the kinds of entry that are no objects of a database, or that are read as the parts of a table.
var notFromDump = []string{
	"ENCODING", "STDSTRINGS", "SEARCHPATH", "DATABASE", "DATABASE PROPERTIES",
	"INDEX", "INDEX ATTACH", "CONSTRAINT", "FK CONSTRAINT", "CHECK CONSTRAINT", "DEFAULT", "TABLE ATTACH", "ROW SECURITY", "MATERIALIZED VIEW DATA",
}

// owned lists the kinds of entry for which ALTER takes the words of DROP, and an owner.
var owned = []string{
	"AGGREGATE", "COLLATION", "CONVERSION", "DOMAIN", "EVENT TRIGGER", "FOREIGN DATA WRAPPER", "FOREIGN TABLE", "FUNCTION", "MATERIALIZED VIEW",
	"OPERATOR", "OPERATOR CLASS", "OPERATOR FAMILY", "PROCEDURAL LANGUAGE", "PROCEDURE", "PUBLICATION", "SCHEMA", "SEQUENCE", "SERVER", "STATISTICS",
	"TABLE", "TEXT SEARCH CONFIGURATION", "TEXT SEARCH DICTIONARY", "TYPE", "VIEW",
}

var (
	batonsPublication = regexp.MustCompile(`^baton_([0-9a-f]{32}|for_)`)
	// firesOnReplica is how pg_dump ends a trigger or rule that would fire on replicated rows.
	firesOnReplica = regexp.MustCompile(`(?s);\s*ALTER (TABLE [^\n]* ENABLE (ALWAYS|REPLICA) (TRIGGER|RULE) [^\n]*|EVENT TRIGGER [^\n]* ENABLE (ALWAYS|REPLICA))$`)
)

// dumped is what pg_dump says of one end.
type dumped struct {
	entries   []*entry
	byID      map[int]*entry
	byOID     map[uint32]*entry // relations only
	relations map[uint32]*relation
	tables    map[int][]change.Name // by entry, as far as they have been asked for
}

func newDumped(entries []*entry, relations map[uint32]*relation) *dumped {
	d := &dumped{entries: entries, byID: map[int]*entry{}, byOID: map[uint32]*entry{}, relations: relations, tables: map[int][]change.Name{}}
	for _, e := range entries {
		d.byID[e.id] = e
		if slices.Contains([]string{"TABLE", "FOREIGN TABLE", "VIEW", "MATERIALIZED VIEW"}, e.kind) {
			d.byOID[e.oid] = e
		}
	}
	return d
}

// tableOf returns nil unless the entry is a table or a partition.
func (d *dumped) tableOf(e *entry) *relation {
	if r := d.relations[e.oid]; r != nil && d.byOID[e.oid] == e && (e.kind == "TABLE" || r.isPartition()) {
		return r
	}
	return nil
}

// tablesOf lists the tables that an entry is or depends on, however indirectly.
func (d *dumped) tablesOf(e *entry) []change.Name {
	tables, known := d.tables[e.id]
	if known {
		return tables
	}
	d.tables[e.id] = nil // a type and its functions depend on each other
	if r := d.tableOf(e); r != nil {
		tables = append(tables, r.root())
	}
	for _, id := range e.dependencies {
		if d.byID[id] == nil {
			continue
		}
		for _, table := range d.tablesOf(d.byID[id]) {
			if !slices.Contains(tables, table) {
				tables = append(tables, table)
			}
		}
	}
	d.tables[e.id] = tables
	return tables
}

// dependsOn reports whether one of the entries that an entry directly depends on meets a condition.
func (d *dumped) dependsOn(e *entry, condition func(*entry) bool) bool {
	return slices.ContainsFunc(e.dependencies, func(id int) bool { return d.byID[id] != nil && condition(d.byID[id]) })
}

// isBatons reports whether an entry is one of the objects that Baton keeps for itself, or is about the database as a whole.
func isBatons(e *entry) bool {
	switch {
	case strings.HasPrefix(e.kind, "PUBLICATION"):
		return batonsPublication.MatchString(e.tag)
	case e.kind == "TRIGGER" || e.kind == "EVENT TRIGGER":
		name := strings.TrimPrefix(e.drop, "DROP "+e.kind+" ")
		return strings.HasPrefix(name, pg.LedgerSchema)
	default:
		return e.kind == "DATABASE"
	}
}

// objects returns those of one section. Flat leaves out partitions and what belongs to them.
func (d *dumped) objects(postData, flat bool) (all []*object) {
	isPartition := func(e *entry) bool { return d.tableOf(e) != nil && d.tableOf(e).isPartition() }
	for _, e := range d.entries {
		// pg_dump gives comments and grants no section, and puts those on triggers and indexes after them.
		late := e.postData || e.kind == "ACL" || d.dependsOn(e, func(other *entry) bool { return other.postData })
		if late != postData || slices.Contains(notFromDump, e.kind) || isBatons(e) || d.dependsOn(e, isBatons) {
			continue
		}
		if flat && (isPartition(e) || d.dependsOn(e, isPartition) && !strings.HasSuffix(e.kind, "VIEW")) {
			continue
		}
		found := d.objectsOf(e)
		if owner := ownerOf(e); owner != nil {
			found = append(found, owner)
		}
		for _, o := range found {
			o.tables = d.tablesOf(e)
		}
		all = append(all, found...)
	}
	return all
}

// nameOf is unique among the entries of a kind.
func nameOf(e *entry) string {
	switch name, dropped := strings.CutPrefix(bare(e.drop), "DROP "+e.kind+" "); {
	case dropped && e.kind != "TABLE" && e.kind != "SEQUENCE":
		return name
	case e.schema == "":
		return e.tag
	default:
		return e.schema + "." + e.tag
	}
}

func ownerOf(e *entry) *object {
	what, droppable := strings.CutPrefix(bare(e.drop), "DROP ")
	if e.kind == "SCHEMA" {
		what, droppable = "SCHEMA "+pg.Ident(e.tag), true
	}
	if !droppable || e.owner == "" || !slices.Contains(owned, e.kind) {
		return nil
	}
	alter := []string{"ALTER " + what + " OWNER TO " + pg.Ident(e.owner)}
	return &object{key: key{kindOwner, "of " + strings.ToLower(e.kind) + " " + nameOf(e)}, definition: e.owner, create: inOneStep(alter...), alter: alter}
}

func (d *dumped) objectsOf(e *entry) []*object {
	sql := bare(e.create)
	o := &object{key: key{strings.ToLower(e.kind), nameOf(e)}, oid: e.oid, definition: sql, create: inOneStep(sql)}
	if strings.HasPrefix(e.drop, "DROP ") {
		o.drop = bare(e.drop)
	}
	switch e.kind {
	case "ACL", "DEFAULT ACL":
		return grantsOf(sql)
	case "COMMENT", "SECURITY LABEL":
		return labelsOf(o.kind, sql)
	case "SCHEMA":
		if strings.HasPrefix(sql, "--") {
			return nil // it is in every new database
		}
	case "TABLE", "FOREIGN TABLE":
		switch r := d.tableOf(e); {
		case r != nil && r.isPartition():
			return nil
		case r != nil && !r.Unlogged:
			o.definition, o.plain, o.create = "", sql, r.createWithoutChecks(e)
		}
	case "SEQUENCE":
		describeSequence(o, sql)
	case "SEQUENCE OWNED BY":
		sequence, _, _ := cut(sql, " OWNED BY ")
		o.alter, o.drop = o.create.first, sequence+" OWNED BY NONE"
	case "DOMAIN":
		o.definition, _, _ = cut(sql, "\n\tCONSTRAINT ")
	case "PUBLICATION TABLE", "PUBLICATION TABLES IN SCHEMA":
		publication, member, _ := cut(sql, " ADD ")
		member, _, _ = cut(member, " WHERE ")
		member, _, _ = cut(member, " (")
		o.drop = publication + " DROP " + member
	case "FUNCTION", "PROCEDURE", "AGGREGATE", "VIEW", "TRIGGER", "RULE", "EVENT TRIGGER":
		if strings.HasPrefix(sql, "ALTER ") && firesOnReplica.MatchString(";"+sql) {
			return nil // a partition's own mode for its parent's trigger
		}
		describeReplaceable(o, e, sql)
	}
	return []*object{o}
}

func describeReplaceable(o *object, e *entry, sql string) {
	if e.kind == "TRIGGER" || e.kind == "RULE" || e.kind == "EVENT TRIGGER" {
		// Until the cutover it fires only in the application's sessions, whatever it does at the source.
		sql = firesOnReplica.ReplaceAllString(sql, "")
	}
	o.create = inOneStep(sql)
	if owner := ownerOf(e); owner != nil && strings.Contains(sql, " SECURITY DEFINER") {
		// It must never run with the privileges of Baton's role.
		o.create.first = append(o.create.first, owner.alter...)
	}
	if rest, found := strings.CutPrefix(sql, "CREATE "+e.kind+" "); found && e.kind != "EVENT TRIGGER" {
		o.alter = append([]string{"CREATE OR REPLACE " + e.kind + " " + rest}, o.create.first[1:]...)
	} else if strings.HasPrefix(sql, "CREATE OR REPLACE ") {
		o.alter = o.create.first
	}
}

func describeSequence(o *object, sql string) {
	if column, _, identity := cut(sql, " ADD GENERATED "); identity {
		o.identity, o.drop = true, column+" DROP IDENTITY IF EXISTS"
		return
	}
	options, found := strings.CutPrefix(sql, "CREATE SEQUENCE ")
	if !found {
		return
	}
	// pg_dump leaves out these two where they are as in a new sequence.
	if !strings.Contains(options, "\n    AS ") {
		options += " AS bigint"
	}
	if !strings.Contains(options, "\n    CYCLE") {
		options += " NO CYCLE"
	}
	o.alter = []string{"ALTER SEQUENCE " + options}
}

// grantsOf makes an object of each statement, so that the sink keeps the grants that only it has.
func grantsOf(sql string) (grants []*object) {
	var grantor string
	for _, statement := range split(sql) {
		if role, sets := strings.CutPrefix(statement, "SET SESSION AUTHORIZATION "); sets {
			grantor = role
			continue
		}
		if statement == "RESET SESSION AUTHORIZATION" {
			grantor = ""
			continue
		}
		name, create, drop := statement, []string{statement}, undoGrant(statement)
		if grantor != "" {
			name += " GRANTED BY " + grantor
			create, drop = []string{"SET ROLE " + grantor, statement, "RESET ROLE"}, "SET ROLE "+grantor+"; "+drop+"; RESET ROLE"
		}
		grants = append(grants, &object{key: key{kindGrant, name}, create: inOneStep(create...), drop: drop})
	}
	return grants
}

func labelsOf(kind, sql string) (labels []*object) {
	for _, statement := range split(sql) {
		subject, text, _ := cut(statement, " IS ")
		_, name, _ := cut(subject, " ")
		labels = append(labels, &object{
			key: key{kind, name}, definition: text, create: inOneStep(statement), alter: []string{statement}, drop: subject + " IS NULL",
		})
	}
	return labels
}
