package pgschema

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/transform"
)

func (f *follower) Release(ctx context.Context, a change.Alteration, swap bool) error {
	f.last.fingerprint = ""
	var disturbed []string
	if f.all() {
		disturbed = disturbedColumns(&a, swap)
	}
	if len(disturbed) == 0 && (!swap || f.restrained != nil && !f.restrained[a.After.Name]) {
		return nil
	}
	err := f.fenced(ctx, func(e *ends) (err error) {
		if err := e.releaseColumns(ctx, a.Before.Name, disturbed); err != nil || !swap {
			return err
		}
		if f.restrained, err = e.restrainedTables(ctx); err != nil || !f.restrained[a.After.Name] {
			return err
		}
		return e.releaseRows(ctx, &a.After)
	})
	if fault.NeedsPerson(err) {
		return nil // the change may do without, and otherwise names what is in its way
	}
	return err
}

// restrainedTables names the sink's tables in which releaseRows may find something to drop.
func (e *ends) restrainedTables(ctx context.Context) (map[change.Name]bool, error) {
	names, err := pg.Collect[change.Name](ctx, e.to.Conn, `
		SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid IN (
			SELECT conrelid FROM pg_constraint WHERE contype = 'c' AND NOT ($1 AND convalidated)
			UNION SELECT adrelid FROM pg_attrdef d WHERE NOT $1 AND `+callsFunctions(pg.Defaults, "d.oid")+`)`, e.all())
	restrained := map[change.Name]bool{}
	for _, name := range names {
		restrained[name] = true
	}
	return restrained, err
}

// disturbedColumns names those that are dropped, or get another type or expression.
func disturbedColumns(a *change.Alteration, swap bool) (names []string) {
	for _, column := range a.Dropped() {
		names = append(names, column.Name)
	}
	redefinesTypes := swap && !slices.EqualFunc(a.Before.Needs, a.After.Needs, func(old, now change.Definition) bool { return old.Create == now.Create })
	for i, origin := range a.Origins {
		if origin.Column < 0 {
			continue
		}
		before, after := a.Before.Columns[origin.Column], a.After.Columns[i].Native
		if was := before.Native; redefinesTypes || was.Type != after.Type || was.Collation != after.Collation || swap && was.Generated != after.Generated {
			names = append(names, before.Name)
		}
	}
	return names
}

// releaseColumns drops Baton's views, policies, triggers and the like that use some columns of a table.
func (e *ends) releaseColumns(ctx context.Context, table change.Name, columns []string) error {
	if len(columns) == 0 {
		return nil
	}
	var users []uint32
	err := e.to.QueryRow(ctx, `
		SELECT array_agg(DISTINCT coalesce(r.ev_class, d.objid))
		FROM pg_attribute a JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = a.attrelid AND d.refobjsubid = a.attnum
		LEFT JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid AND r.rulename = '_RETURN'
		WHERE (a.attrelid = to_regclass($1) OR a.attrelid IN (SELECT relid FROM pg_partition_tree(to_regclass($1)))) AND a.attname = ANY($2)
		  AND d.classid NOT IN ('pg_class'::regclass, 'pg_attrdef'::regclass)
		  AND NOT EXISTS (SELECT FROM pg_constraint k WHERE d.classid = 'pg_constraint'::regclass AND k.oid = d.objid AND contype <> 'f')`,
		pg.Qualified(table), columns).Scan(&users)
	if err != nil || len(users) == 0 {
		return err
	}
	program, err := e.findDump(ctx)
	if err != nil {
		return err
	}
	c := comparison{all: true}
	if c.have, err = e.to.readAll(ctx, program, nil, e.to.Version); err != nil {
		return err
	}
	if c.records, err = e.records(ctx); err != nil {
		return err
	}
	for _, o := range slices.Backward(c.have.list) {
		if !slices.Contains(users, o.oid) || o.drop == "" || !c.isBatons(o) {
			continue
		}
		drop := o.drop
		safe, err := c.mayCascade(ctx, e.to, o)
		if err != nil {
			return err
		}
		if safe && !strings.HasPrefix(o.kind, "publication") {
			drop += " CASCADE"
		}
		// What cannot be dropped is named by the statement that it stands in the way of.
		failure, err := e.attempt(ctx, briefLocks, drop)
		if pg.Code(failure) == pg.LockNotAvailable {
			return &sink.Blocked{By: "a session that is using " + o.kind + " " + o.name}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// releaseRows drops the checks that a new copy of a table need not meet. Without them and the defaults
// that the copy lacks, a table of Baton's making can be replaced by renaming.
func (e *ends) releaseRows(ctx context.Context, table *change.Table) error {
	c, err := e.readRestraints(ctx, []change.Table{*table}, false)
	if err != nil {
		return err
	}
	var drops []string
	for _, o := range c.have.list {
		column := table.ColumnIndex(o.member)
		lacked := !e.all() && o.kind == kindDefault && column >= 0 && table.Columns[column].Native.Default == ""
		if (o.kind == kindCheck && (!e.all() || strings.HasSuffix(o.definition, " NOT VALID")) || lacked) && c.records.has(o) {
			drops = append(drops, o.drop)
		}
	}
	if len(drops) > 0 {
		// If this fails the table is filled in place, and Relax deals with a check that refuses the rows.
		_, err = e.attempt(ctx, append([]string{briefLocks}, drops...)...)
	}
	return err
}

// readRestraints reads the parts of some tables of the sink, or of all, with the records.
func (e *ends) readRestraints(ctx context.Context, tables []change.Table, everything bool) (c comparison, err error) {
	if c.have, err = e.to.readSinkParts(ctx, tables, everything, new(objects)); err != nil {
		return c, err
	}
	c.records, err = e.records(ctx)
	return c, err
}

func (f *follower) Relax(ctx context.Context, tables []transform.Table, refusal error) (relaxed bool, err error) {
	cause, ok := errors.AsType[*pgconn.PgError](refusal)
	if !ok || !strings.HasPrefix(cause.Code, "23") && !strings.Contains(cause.Where, "function") {
		return false, nil
	}
	f.last.fingerprint = ""
	index := partKey(kindIndex, cause.ConstraintName, change.Name{Schema: cause.SchemaName, Name: cause.TableName})
	if cause.Code == pg.UniqueViolation && f.unannounced[index] {
		// Once the stream knows of a unique index, it writes rows in an order that cannot collide.
		delete(f.unannounced, index)
		return true, nil
	}
	err = f.fenced(ctx, func(e *ends) (err error) {
		const checkViolation = "23514"
		if cause.Code == checkViolation && cause.ConstraintName == "" && f.all() {
			relaxed, err = e.addPartitions(ctx, tables)
		} else {
			relaxed, err = e.dropRestraints(ctx, transform.Sinks(tables), cause)
		}
		return err
	})
	return relaxed, err
}

// addPartitions is for a row that belongs in a partition which the sink has yet to get.
func (e *ends) addPartitions(ctx context.Context, tables []transform.Table) (bool, error) {
	c, err := e.convergeAll(ctx, tables)
	if err != nil {
		return false, err
	}
	c.concerns = func(g gap) bool { return g.have == nil && g.wanted.kind == kindPartition }
	left, err := c.run(ctx)
	for _, g := range left {
		if failure := c.failures[g.wanted.key]; pg.Code(failure) == pg.LockNotAvailable {
			return false, failure
		}
	}
	return c.progressed, err
}

// dropRestraints drops what has refused a row, if it is Baton's. If the source still has it, it is made again later.
func (e *ends) dropRestraints(ctx context.Context, tables []change.Table, cause *pgconn.PgError) (dropped bool, err error) {
	c, err := e.readRestraints(ctx, tables, e.all())
	if err != nil {
		return false, err
	}
	if !e.all() {
		c.describe(tables)
	}
	if cause.DataTypeName != "" && e.all() {
		checks, err := e.to.domainChecks(ctx)
		if err != nil {
			return false, err
		}
		c.have.add(checks...)
	}
	// A partition's or an heir's constraint can only be dropped where it comes from.
	var family, names []string
	err = e.to.QueryRow(ctx, `
		WITH RECURSIVE family(oid) AS (
			SELECT to_regclass(format('%I.%I', $1::text, name))::oid FROM unnest(ARRAY[$2::text, $3::text]) name WHERE $1 <> '' AND name <> ''
			UNION SELECT inhparent FROM family JOIN pg_inherits ON inhrelid = family.oid)
		SELECT array_agg(nspname || '.' || relname) FILTER (WHERE relkind IN ('r', 'p')), array_agg(relname::text) FILTER (WHERE relkind IN ('i', 'I'))
		FROM family JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace`,
		cause.SchemaName, cause.TableName, cause.ConstraintName).Scan(&family, &names)
	if err != nil {
		return false, err
	}
	names = append(names, cause.ConstraintName)
	for _, o := range c.have.list {
		if !c.refuses(o, cause, family, names) {
			continue
		}
		failure, err := e.attempt(ctx, o.drop)
		if pg.Code(failure) == pg.LockNotAvailable {
			err = failure
		}
		if err != nil {
			return false, err
		}
		dropped = dropped || failure == nil
	}
	return dropped, nil
}

// refuses reports whether a part of Baton's making is the cause of an error. Family has the error's
// table and its ancestors, and names what its constraint is called in those.
func (c *comparison) refuses(o *object, cause *pgconn.PgError, family, names []string) bool {
	if !strings.HasPrefix(cause.Code, "23") {
		return o.callsFunctions && !o.isKey && c.isBatons(o)
	}
	// A unique index that came with the table is given up in order with the rows, so a collision there is real.
	_, described := c.described[o.key]
	here := slices.Contains(family, o.relation.String())
	switch o.kind {
	case kindCheck, kindIndex:
		return here && slices.Contains(names, o.member) && !o.isKey && !described && c.records.has(o)
	case kindDomainCheck:
		return o.member == cause.ConstraintName && c.records.has(o)
	case kindNotNull:
		return here && o.member == cause.ColumnName && c.records.has(o)
	default:
		return false
	}
}
