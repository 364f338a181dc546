package pgsource

import (
	"context"
	"fmt"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
)

// publicationCheck is the part of preflight that concerns the job's publication.
type publicationCheck struct {
	conn     *pg.Conn
	name     string
	own      bool // it is Baton's, not a DBA's
	findings *fault.Findings
}

func (c publicationCheck) alter() string { return "ALTER PUBLICATION " + pg.Ident(c.name) }

// carriesAll makes sure that the publication carries every change to the tables.
func (c publicationCheck) carriesAll(ctx context.Context, now *catalog, oids []uint32) error {
	if now.publication.OID == 0 {
		create := createPublication(c.name, c.conn.Version)
		cause := fmt.Sprintf("publication %s does not exist in the source", c.name)
		for _, oid := range oids {
			// With one subject, they are reported as one finding with this message.
			c.findings.Problem(now.relations[oid].publishFix(c.name, create), "%s", cause).Among(cause, c.name)
		}
		return nil
	}
	if err := c.leavesNothingOut(ctx, oids); err != nil {
		return err
	}
	first := len(*c.findings)
	for _, oid := range oids {
		c.checkTable(now.publication, now.relations[oid])
	}
	return c.spareSubscribers(ctx, first)
}

func (c publicationCheck) checkTable(p publication, r *relation) {
	defer c.findings.About(r.name())()
	name := r.name().String()
	if r.Partitioned && p.ViaRoot {
		c.findings.Problem(sourceFix(c.alter()+" SET (publish_via_partition_root = false)"),
			"publication %s has publish_via_partition_root on, which hides a TRUNCATE of a partition of %s", c.name, name).
			Among(fmt.Sprintf("publication %s has publish_via_partition_root on, which hides a TRUNCATE of a partition of these tables", c.name), name)
	}
	// A leaf that has no identity is about to be given FULL.
	full := slices.ContainsFunc(r.leaves, func(l leaf) bool { return l.Full || len(l.Identity) == 0 })
	var first []string
	if full && r.generated("s") != nil && c.conn.Version >= publishedGeneratedValues && !p.Generated {
		first = []string{c.alter() + " SET (publish_generated_columns = stored)"}
		c.findings.Problem(sourceFix(first...), "publication %s leaves out generated columns, which the replica identity of %s includes", c.name, name).
			Among(fmt.Sprintf("publication %s leaves out generated columns, which the replica identity of these tables includes", c.name), name)
	}
	if r.Membership == "" {
		c.findings.Problem(r.publishFix(c.name, first...), "publication %s does not hold table %s", c.name, name).
			Among(fmt.Sprintf("publication %s does not hold these tables", c.name), name)
	}
}

// leavesNothingOut finds the options and filters by which changes to tables that it holds do not reach the job.
func (c publicationCheck) leavesNothingOut(ctx context.Context, oids []uint32) error {
	p, err := readPublication(ctx, c.conn, c.name)
	if err != nil || p.OID == 0 {
		return err
	}
	first := len(*c.findings)
	if err := c.checkFilters(ctx, p, oids); err != nil {
		return err
	}
	if !p.AllEvents && !c.own { // Baton restores the options of its own
		if err := c.reportEvents(ctx, p); err != nil {
			return err
		}
	}
	return c.spareSubscribers(ctx, first)
}

// checkFilters looks at every level of each partition tree, since a partition's own entry overrules its parent's.
func (c publicationCheck) checkFilters(ctx context.Context, p publication, oids []uint32) error {
	if c.conn.Version < schemaPublications { // which also brought row filters and column lists
		return nil
	}
	type entry struct{ RootSchema, RootTable, Schema, Table string }
	entries, err := pg.Collect[entry](ctx, c.conn, `
		WITH RECURSIVE up(entry, oid) AS (
			SELECT prrelid, prrelid FROM pg_publication_rel WHERE prpubid = $2 AND (prqual IS NOT NULL OR prattrs IS NOT NULL)
			UNION ALL
			SELECT entry, inhparent FROM up JOIN pg_class c USING (oid) JOIN pg_inherits ON inhrelid = c.oid WHERE c.relispartition)
		SELECT rn.nspname, r.relname, en.nspname, e.relname
		FROM up JOIN pg_class r ON r.oid = up.oid JOIN pg_namespace rn ON rn.oid = r.relnamespace
		JOIN pg_class e ON e.oid = entry JOIN pg_namespace en ON en.oid = e.relnamespace
		WHERE up.oid = ANY($1) ORDER BY 1, 2, 3, 4`, oids, p.OID)
	for _, e := range entries {
		root, filtered := change.Name{Schema: e.RootSchema, Name: e.RootTable}, change.Name{Schema: e.Schema, Name: e.Table}
		subject, only := filtered.String(), " TABLE ONLY "+pg.Qualified(filtered)
		if filtered != root {
			subject += " (a partition of " + root.String() + ")"
		}
		done := c.findings.About(root)
		c.findings.Problem(sourceFix(pg.BriefLock, transaction(c.alter()+" DROP"+only, c.alter()+" ADD"+only)),
			"publication %s has a row filter or column list for table %s", c.name, subject).
			Among(fmt.Sprintf("publication %s has a row filter or column list for these tables", c.name), subject)
		done()
	}
	return err
}

// reportEvents is for a publication that leaves out a kind of change. To publish updates and deletes
// makes them fail in a table that has no replica identity, or a filter that goes beyond it.
func (c publicationCheck) reportEvents(ctx context.Context, p publication) error {
	var omitted string
	var harmful bool
	err := c.conn.QueryRow(ctx, `
		SELECT concat_ws(', ', CASE WHEN NOT pubinsert THEN 'insert' END, CASE WHEN NOT pubupdate THEN 'update' END,
		                 CASE WHEN NOT pubdelete THEN 'delete' END, CASE WHEN NOT pubtruncate THEN 'truncate' END),
		       NOT (pubupdate AND pubdelete) AND (
		       EXISTS (SELECT FROM pg_publication_rel r WHERE prpubid = p.oid AND coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL)
		       OR EXISTS (
		           SELECT FROM pg_publication_tables t JOIN pg_namespace n ON nspname = schemaname JOIN pg_class c ON relnamespace = n.oid AND relname = tablename
		           WHERE t.pubname = p.pubname AND NOT CASE relreplident
		               WHEN 'f' THEN NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> '')
		               ELSE EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indimmediate
		                            AND (relreplident = 'd' AND indisprimary OR relreplident = 'i' AND indisreplident)) END))
		FROM pg_publication p WHERE oid = $1`, p.OID).Scan(&omitted, &harmful)
	if err != nil {
		return err
	}
	fix := sourceFix(c.alter() + " SET (" + allEvents + ")")
	if harmful {
		fix = fault.Remedyf("%s, because to publish updates and deletes in this one could make them fail in a table without a replica identity or with a filter", separatePublication)
	}
	c.findings.Problem(fix, "publication %s leaves out some kinds of change: %s", c.name, omitted)
	return nil
}

const separatePublication = "use a publication that is only for Baton (name a new one as `publication` in a new job, and `baton check` prints its statements)"

// spareSubscribers takes the statements out of the fixes from first on, if they could change what
// another subscriber gets. The server does not say which publications a slot is read with.
func (c publicationCheck) spareSubscribers(ctx context.Context, first int) error {
	findings := (*c.findings)[first:]
	if len(findings) == 0 || c.own {
		return nil
	}
	var shared bool
	err := c.conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_replication_slots
		WHERE database = current_database() AND plugin = 'pgoutput' AND NOT starts_with(slot_name, 'baton_'))`).Scan(&shared)
	for i, finding := range findings {
		if shared && len(finding.Fix.Statements) > 0 {
			findings[i].Fix = fault.Remedyf("the database has other subscribers, so %s; or, if none of them reads this one, run %s", separatePublication, finding.Fix)
		}
	}
	return err
}

// mayPublish makes sure that the role can put the tables in Baton's own publication. Until the job has
// started, that is the prepared one, which need not exist.
func (c publicationCheck) mayPublish(ctx context.Context, now *catalog, tables []access, started bool) error {
	var role, database string
	var mayCreate, mayAlter bool
	err := c.conn.QueryRow(ctx, `
		SELECT quote_ident(current_user), quote_ident(current_database()), has_database_privilege(current_database(), 'CREATE'),
		       coalesce((SELECT pg_has_role(pubowner, 'USAGE') FROM pg_publication WHERE oid = $1), true)`, now.publication.OID).
		Scan(&role, &database, &mayCreate, &mayAlter)
	if err != nil {
		return err
	}
	var create []string
	if !mayCreate && !started {
		create = []string{"GRANT CREATE ON DATABASE " + database + " TO " + role}
		c.findings.Problem(sourceFix(create...).Notef("or name an existing `publication` in the job"),
			"source role %s may not create a publication in database %s", role, database)
	}
	if !mayAlter {
		c.findings.Problemf("connect as the role that owns it, or name it as the job's `publication`", "publication %s is meant for this job, but source role %s does not own it", c.name, role)
	}
	if now.publication.OID == 0 {
		create = append(create, transaction("SET LOCAL ROLE "+role, createPublication(c.name, c.conn.Version)))
	}
	var oids, foreign []uint32
	for _, table := range tables {
		oids = append(oids, table.OID)
		if !table.Owns && now.relations[table.OID].Membership == "" {
			foreign = append(foreign, table.OID)
		}
	}
	if err := c.reportOwners(ctx, now, foreign, role, create); err != nil {
		return err
	}
	return c.leavesNothingOut(ctx, oids)
}

// reportOwners is for tables that only their owner may publish. The fix never changes the owner, which
// would lock the application out. It makes the role a member of the owner, unless that would make it an
// administrator; the owner then publishes the table instead, after the statements in create.
func (c publicationCheck) reportOwners(ctx context.Context, now *catalog, oids []uint32, role string, create []string) error {
	type ownership struct {
		Table                  uint32
		Owner                  string
		Predefined, Privileged bool
		// The owner is a member of the role, and may act as it.
		Member, ActsAsRole bool
		Inherits           bool // the role gets the privileges of those that it is a member of
	}
	owners, err := pg.Collect[ownership](ctx, c.conn, `
		SELECT c.oid, quote_ident(o.rolname), starts_with(o.rolname, 'pg_'),
		       EXISTS (SELECT FROM pg_roles a WHERE (a.rolsuper OR a.rolcreaterole) AND pg_has_role(o.oid, a.oid, 'MEMBER')),
		       pg_has_role(o.oid, me.oid, 'MEMBER'), pg_has_role(o.oid, me.oid, 'USAGE'), me.rolinherit
		FROM unnest($1::oid[]) WITH ORDINALITY t(oid, place) JOIN pg_class c USING (oid) JOIN pg_roles o ON o.oid = c.relowner, pg_roles me
		WHERE me.rolname = current_user ORDER BY place`, oids)
	for _, o := range owners {
		r := now.relations[o.Table]
		grant := "GRANT " + o.Owner + " TO " + role
		var fix fault.Remedy
		switch {
		case o.ActsAsRole, o.Predefined: // the first is true of a superuser
			fix = r.publishFix(c.name, create...)
		case o.Privileged, o.Member:
			// A managed service's administrator may use only a publication of a role that it is a member of.
			fix = r.publishFix(c.name, append([]string{"GRANT " + role + " TO " + o.Owner}, create...)...)
		case o.Inherits:
			fix = sourceFix(grant)
		case c.conn.Version >= inheritingGrants:
			fix = sourceFix(grant + " WITH INHERIT TRUE")
		default:
			fix = sourceFix("ALTER ROLE "+role+" INHERIT", grant)
		}
		done := c.findings.About(r.name())
		c.findings.Problem(fix, "source role %s does not own table %s, so it cannot publish it", role, r.name()).
			Among(fmt.Sprintf("source role %s does not own these tables, so it cannot publish them", role), r.name().String())
		done()
	}
	return err
}
