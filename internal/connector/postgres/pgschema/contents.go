package pgschema

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/schema"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
)

// Cutover implements schema.Carrier. A job that carries tables only has nothing to add to its stream.
func (c *Carrier) Cutover(ctx context.Context, id task.ID, step schema.Step, _ []transform.Table) error {
	if !c.all() || step == schema.StartEvents {
		return nil
	}
	return c.withEnds(ctx, id, func(e *ends) error {
		if step == schema.Activate || step == schema.Deactivate {
			return e.switchTriggers(ctx, step == schema.Activate)
		}
		if err := e.followContents(ctx, true); err != nil {
			return err
		}
		if step == schema.Approach {
			return e.refreshViews(ctx)
		}
		return e.copyUnlogged(ctx)
	})
}

// followContents brings over what is in no log and can be compared. Unless it is to be thorough, it
// passes over the sequences that have not been called, which are slow to read and hardly ever change.
func (e *ends) followContents(ctx context.Context, thorough bool) error {
	if err := e.moveSequences(ctx, thorough); err != nil {
		return err
	}
	return e.followLargeObjects(ctx)
}

// recorded names the job's objects of one kind.
func (e *ends) recorded(ctx context.Context, kind string) (map[string]bool, error) {
	own, err := pg.Collect[struct{ Name string }](ctx, e.to.Conn, `SELECT name FROM _baton.objects WHERE job = $1 AND kind = $2`, e.id.Job, kind)
	if pg.Code(err) == pg.UndefinedTable {
		err = nil
	}
	names := map[string]bool{}
	for _, found := range own {
		names[found.Name] = true
	}
	return names, err
}

type sequenceState struct {
	OID          uint32
	Schema, Name string
	// Value is nil if the sequence has not been called since it was made, restarted or set.
	Value *int64
}

func (e *end) sequences(ctx context.Context) ([]sequenceState, error) {
	return pg.Collect[sequenceState](ctx, e.Conn, `
		SELECT c.oid, nspname, relname, pg_sequence_last_value(c.oid)
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE CASE WHEN relkind = 'S' AND nspname !~ `+ownSchema+` THEN has_sequence_privilege(c.oid, 'SELECT') END`)
}

// values reads the sequences of the job by name. Those that have not been called have to be read one by one, if at all.
func (e *end) values(ctx context.Context, isJobs map[string]bool, thorough bool) (map[string]pg.SequenceValue, error) {
	all, err := e.sequences(ctx)
	if err != nil {
		return nil, err
	}
	values := map[string]pg.SequenceValue{}
	var uncalled []pg.Sequence
	for _, s := range all {
		switch name := s.Schema + "." + s.Name; {
		case !isJobs[name], s.Value == nil && !thorough:
		case s.Value == nil:
			uncalled = append(uncalled, pg.Sequence{OID: s.OID, Schema: s.Schema, Name: s.Name, Selects: true})
		default:
			values[name] = pg.SequenceValue{OID: s.OID, Value: *s.Value, Called: true}
		}
	}
	byOID, err := e.SequenceValues(ctx, uncalled)
	for _, s := range uncalled {
		values[s.FullName().String()] = byOID[s.OID]
	}
	return values, err
}

// moveSequences sets every sequence to the source's value, also one that no column uses.
func (e *ends) moveSequences(ctx context.Context, thorough bool) error {
	isJobs, err := e.recorded(ctx, kindSequence)
	if err != nil {
		return err
	}
	wanted, err := e.from.values(ctx, isJobs, thorough)
	if err != nil {
		return e.source.Explain(err, "reading sequences")
	}
	have, err := e.to.sequences(ctx)
	if err != nil {
		return err
	}
	var oids []uint32
	var values []int64
	var called []bool
	for _, now := range have {
		goal, known := wanted[now.Schema+"."+now.Name]
		if known && (now.Value == nil || *now.Value != goal.Value || !goal.Called) {
			oids, values, called = append(oids, now.OID), append(values, goal.Value), append(called, goal.Called)
		}
	}
	if len(oids) > 0 {
		_, err = e.to.Exec(ctx, `SELECT setval(oid, value, called) FROM unnest($1::oid[], $2::int8[], $3::bool[]) s(oid, value, called)`, oids, values, called)
	}
	return err
}

// refreshViews computes the materialized views anew, since no statement can give one the source's rows.
func (e *ends) refreshViews(ctx context.Context) error {
	isJobs, err := e.recorded(ctx, kindRows)
	if err != nil {
		return err
	}
	// A view that reads another, however indirectly, comes after it.
	views, err := pg.Collect[struct{ Name, Quoted string }](ctx, e.to.Conn, `
		WITH RECURSIVE reads(view, oid) AS (
			SELECT oid, oid FROM pg_class WHERE relkind = 'm' AND relispopulated
			UNION
			SELECT view, refobjid FROM reads JOIN pg_rewrite r ON ev_class = reads.oid
			JOIN LATERAL `+pg.DependenciesOf(pg.Rules, "r.oid")+` used ON refclassid = 'pg_class'::regclass)
		SELECT nspname || '.' || relname, view::regclass::text FROM reads JOIN pg_class c ON c.oid = view JOIN pg_namespace n ON n.oid = relnamespace
		GROUP BY 1, 2 ORDER BY count(*)`)
	for i := 0; i < len(views) && err == nil; i++ {
		if isJobs[views[i].Name] {
			err = e.sink.Explain(e.to.exec(ctx, "REFRESH MATERIALIZED VIEW "+views[i].Quoted), "refreshing materialized view %s", views[i].Name)
		}
	}
	return err
}

// copyUnlogged replaces the rows of the unlogged tables, in one transaction at either end.
func (e *ends) copyUnlogged(ctx context.Context) error {
	type table struct{ Name, Quoted, Columns string }
	tables, err := pg.Collect[table](ctx, e.from.Conn, `
		SELECT nspname || '.' || relname, c.oid::regclass::text,
		       (SELECT coalesce(' (' || string_agg(quote_ident(attname), ', ') || ')', '') FROM pg_attribute
		        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '')
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind = 'r' AND relpersistence = 'u' AND NOT relispartition`)
	if err != nil || len(tables) == 0 {
		return e.source.Explain(err, "listing unlogged tables")
	}
	isJobs, err := e.recorded(ctx, kindTable)
	if err != nil {
		return err
	}
	tables = slices.DeleteFunc(tables, func(t table) bool { return !isJobs[t.Name] })
	return pgx.BeginTxFunc(ctx, e.from, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(pgx.Tx) error {
		return pgx.BeginFunc(ctx, e.to, func(pgx.Tx) error {
			for _, t := range tables {
				if err := e.copyTable(ctx, t.Quoted, t.Columns); err != nil {
					return fmt.Errorf("copying unlogged table %s: %w", t.Name, err)
				}
			}
			return nil
		})
	})
}

func (e *ends) copyTable(ctx context.Context, table, columns string) error {
	if err := e.to.exec(ctx, "DELETE FROM ONLY "+table); err != nil {
		return err
	}
	rows, sent := io.Pipe()
	sender := guard.NewGroup()
	sender.Go(func() error {
		_, err := e.from.PgConn().CopyTo(ctx, sent, "COPY "+table+columns+" TO STDOUT")
		sent.CloseWithError(err)
		return e.source.Explain(err, "reading %s", table)
	})
	_, err := e.to.PgConn().CopyFrom(ctx, rows, "COPY "+table+columns+" FROM STDIN")
	rows.CloseWithError(err)
	return errors.Join(sender.Wait(), err)
}

// firing is a trigger, a rule or an event trigger, with the statement that enables it cut at the word for its mode.
type firing struct {
	Before, After string
	Mode          string // ALWAYS, REPLICA or empty
}

func (e *end) firings(ctx context.Context) ([]firing, error) {
	return pg.Collect[firing](ctx, e.Conn, `
		SELECT before, after, CASE enabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' ELSE '' END FROM (
			SELECT 'ALTER TABLE ONLY ' || tgrelid::regclass, 'TRIGGER ' || quote_ident(tgname), tgname, tgenabled FROM pg_trigger WHERE NOT tgisinternal OR tgparentid <> 0 AND tgconstraint = 0
			UNION ALL
			SELECT 'ALTER TABLE ' || ev_class::regclass, 'RULE ' || quote_ident(rulename), rulename, ev_enabled FROM pg_rewrite WHERE rulename <> '_RETURN'
			UNION ALL
			SELECT 'ALTER EVENT TRIGGER ' || quote_ident(evtname), '', evtname, evtenabled FROM pg_event_trigger) f(before, after, name, enabled)
		WHERE enabled <> 'D' AND NOT starts_with(name, '`+pg.LedgerSchema+`')`)
}

// switchTriggers gives the sink's triggers and rules the source's modes, or keeps them from firing on
// replicated rows. Only ENABLE ALWAYS and ENABLE REPLICA need either.
func (e *ends) switchTriggers(ctx context.Context, on bool) error {
	wanted, err := e.from.firings(ctx)
	if err != nil || len(wanted) == 0 {
		return e.source.Explain(err, "reading triggers")
	}
	modes := map[[2]string]string{}
	for _, f := range wanted {
		modes[[2]string{f.Before, f.After}] = f.Mode
	}
	have, err := e.to.firings(ctx)
	var statements []string
	for _, f := range have {
		mode, known := modes[[2]string{f.Before, f.After}]
		if !on {
			mode = ""
		}
		if known && mode != f.Mode {
			statements = append(statements, f.Before+" ENABLE "+mode+" "+f.After)
		}
	}
	if err != nil || len(statements) == 0 {
		return err
	}
	return e.to.exec(ctx, script(statements...))
}
