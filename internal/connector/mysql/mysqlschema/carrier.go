package mysqlschema

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/schema"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
)

// carrier implements schema.Carrier.
type carrier struct {
	spec     *job.Spec
	from, to change.Engine
	// traits is nil until something has needed them.
	traits atomic.Pointer[traits]
}

// New returns a job's carrier without connecting.
func New(spec *job.Spec) schema.Carrier {
	return &carrier{spec: spec, from: spec.From.Engine(), to: spec.To.Engine()}
}

// native reports whether the sink takes the source's own SQL.
func (c *carrier) native() bool { return c.from == c.to }

func (c *carrier) all() bool { return c.spec.Schema == job.SchemaAll }

func (c *carrier) connect(ctx context.Context, id task.ID) (target, error) {
	if c.to == change.Postgres {
		return connectPostgres(ctx, c.spec, id)
	}
	return connectMySQL(ctx, c.spec, id)
}

// traits are what a definition depends on in the sink.
type traits struct {
	mariaDB bool
	// folding is the COLLATE clause under which PostgreSQL's lower() is right for every letter, if its database's is not.
	folding string
}

const foldingQuery = `SELECT CASE WHEN getdatabaseencoding() <> 'UTF8' THEN ''
	WHEN lower('I' || convert_from('\xc389', 'UTF8')) = 'i' || convert_from('\xc3a9', 'UTF8') THEN ''
	ELSE coalesce((SELECT ' COLLATE ' || quote_ident(name) FROM unnest(ARRAY['pg_c_utf8', 'und-x-icu', 'C.utf8']) WITH ORDINALITY c(name, rank)
		WHERE name IN (SELECT collname FROM pg_collation) ORDER BY rank LIMIT 1), '') END`

// sinkTraits asks the sink only once.
func (c *carrier) sinkTraits(ctx context.Context, id task.ID) (found traits, err error) {
	if known := c.traits.Load(); known != nil {
		return *known, nil
	}
	if c.to == change.Postgres {
		err = pgServer("sink", c.spec.To).Do(ctx, id.Session(), "reading the collations", func(conn *pg.Conn) error {
			return conn.QueryRow(ctx, foldingQuery).Scan(&found.folding)
		})
	} else {
		var conn *mysqlconn.Conn
		if conn, err = dialMySQL(ctx, c.spec.To, id); err == nil {
			found.mariaDB = conn.Version().MariaDB
			conn.Close()
		}
	}
	if err == nil {
		c.traits.Store(&found)
	}
	return found, err
}

// place returns a table's name as keys have it.
func (c *carrier) place(table change.Name) change.Name {
	if c.to == change.MySQL {
		table.Schema = ""
	}
	return table
}

// objects reads the source's catalog. The objects of the whole database may name any table, so they
// are read only if whole says that all the job's tables are given.
func (c *carrier) objects(ctx context.Context, id task.ID, tables []*table, whole bool) (objects []object, err error) {
	if c.from == change.Postgres {
		objects, err = c.postgresObjects(ctx, id, tables, whole)
	} else {
		objects, err = c.mysqlObjects(ctx, id, tables, whole)
	}
	for i, o := range objects {
		switch ownedByTable := o.Kind == kindDefault || o.Kind == kindCheck || o.Kind == kindIndex; {
		case !c.all() && !ownedByTable:
			if o.leftOut == "" || o.leftOut == hiddenDefinition {
				objects[i].leftOut = needsAll
			}
		case c.spec.Mode == job.Snapshot && o.leftOut == "" && o.Kind == kindEvent && isHeld(o.Kind, o.definition):
			objects[i].leftOut = "it would start to run in the sink, and a job in mode `snapshot` has no cutover"
		}
	}
	slices.SortStableFunc(objects, func(a, b object) int { return a.compare(b.key) })
	return objects, err
}

const needsAll = "the job does not have `schema: all`"

func isUnique(index string) bool { return strings.HasPrefix(index, "UNIQUE ") }

// carries reports whether the job makes an object. A table that the user made gets only what `schema: all` asks for.
func (c *carrier) carries(o object, sink catalog) bool {
	return o.leftOut == "" && (o.Table == change.Name{} || sink.tables[o.Table] || c.all() && c.from == change.MySQL)
}

func (c *carrier) Follower(id task.ID) schema.Follower {
	return &follower{carrier: c, id: id, notBefore: map[edit]time.Time{}}
}

func (c *carrier) Differences(ctx context.Context, id task.ID, sources []transform.Table) (differences []schema.Difference, err error) {
	tables := c.tables(sources)
	wanted, err := c.objects(ctx, id, tables, true)
	if err != nil {
		return nil, err
	}
	sink, err := c.connect(ctx, id)
	if err != nil {
		return nil, err
	}
	defer sink.Close()
	found, err := c.compare(ctx, sink, tables, true)
	if err != nil {
		return nil, err
	}
	for _, t := range tables {
		differences = append(differences, t.missingColumns(found.catalog)...)
	}
	standings, err := found.judge(ctx, wanted)
	for _, s := range standings {
		// Where nothing can be translated, whatever the user has put there is the answer.
		if s.equal || s.definition == "" && s.shown != "" {
			continue
		}
		carried, reason := c.carries(s.object, found.catalog), s.leftOut
		switch r := found.records[s.key]; {
		case reason != "":
		case !carried:
			reason = "Baton did not make the table"
		case r.Wanted == s.definition && r.Refusal != "":
			// Across engines, this is how some things turn out to have no translation.
			carried, reason = c.native() && s.Kind != kindGrant, r.Refusal
		case !s.ours:
			carried, reason = false, "it was changed in the sink"
		}
		differences = append(differences, found.difference(s, carried, reason))
	}
	return differences, err
}

func (t *table) missingColumns(sink catalog) (differences []schema.Difference) {
	missing := func(kind string, k key) {
		differences = append(differences, schema.Difference{
			Kind: kind, Name: k.String(), State: schema.Missing, Table: t.Source.Name, Carried: true, Fix: fault.ResyncTable(fault.Source, t.Source.Name),
		})
	}
	if _, exists := sink.tables[t.place]; !exists {
		missing("table", key{Table: t.place})
		return differences
	}
	for _, column := range t.sink.Columns {
		if !column.Absent && sink.objects[key{kindColumn, t.place, strings.ToLower(column.Name)}] == "" {
			missing("column", key{Table: t.place, Name: column.Name})
		}
	}
	return differences
}

func (c *comparison) difference(s standing, carried bool, reason string) schema.Difference {
	d := schema.Difference{Kind: string(s.Kind), Name: s.String(), State: schema.Missing, Table: s.source, Carried: carried, Reason: reason}
	if s.shown != "" {
		d.State = schema.Different
	}
	if d.Fix = fault.Remedyf("make one in the sink if the application needs it"); s.definition != "" {
		d.Fix = fault.Sink.Run(c.sink.statements(edit{key: s.key, from: s.shown, to: s.definition})...)
	}
	if s.definition != "" && isHeld(s.Kind, s.definition) {
		d.Fix = fault.Remedyf("once no job writes to the sink, run there: %s", strings.Replace(s.definition, "\n", "; ", 1))
	}
	return d
}

func (c *carrier) Inspect(ctx context.Context, id task.ID, sources []transform.Table) (findings fault.Findings, err error) {
	wanted, err := c.objects(ctx, id, c.tables(sources), true)
	if err != nil {
		return nil, err
	}
	for _, o := range wanted {
		if o.Kind != kindGenerated || !c.native() { // the sink says which of those it computes
			reportLeftOut(&findings, o)
		}
	}
	if !c.all() {
		return findings, nil
	}
	return findings, c.checkPrivileges(ctx, id, wanted, &findings)
}

func reportLeftOut(findings *fault.Findings, o object) {
	if o.leftOut == "" || o.leftOut == errParentToCome.Error() || o.Kind == kindComment {
		return
	}
	defer findings.About(o.source)()
	fix := "make what the application needs in the sink; `baton verify --schema` lists what it lacks"
	if o.leftOut == needsAll {
		fix = "add `schema: all` to the job file if the sink is to take the source's place"
	}
	findings.Advisef(fix, "%s %s is left out: %s", o.Kind, o.key, o.leftOut).
		Among("these are left out, because "+o.leftOut, fmt.Sprint(o.Kind, " ", o.key))
}

func (c *carrier) Cutover(ctx context.Context, id task.ID, step schema.Step, sources []transform.Table) error {
	if c.to != change.MySQL || step == schema.Approach || step == schema.Finish {
		return nil // the log carries all that MySQL has, and PostgreSQL's triggers do not fire for Baton
	}
	sink, err := connectMySQL(ctx, c.spec, id)
	if err != nil {
		return err
	}
	defer sink.Close()
	switch step {
	case schema.Activate:
		return sink.activate(ctx, kindTrigger)
	case schema.StartEvents:
		return sink.activate(ctx, kindEvent)
	default:
		return sink.deactivate(ctx, c.tables(sources))
	}
}
