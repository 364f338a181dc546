package pgcutover

import (
	"context"
	"fmt"
	"slices"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/cutover"
	"github.com/baton-cdc/baton/internal/fault"
)

// table is a table of a scope, or a partition of one, which can be written to by its own name.
type table struct {
	OID    uint32
	Quoted string
	Owner  uint32
	Block  string // whose trigger it has, if any
}

func (b *blocker) tables(ctx context.Context, scope cutover.Scope) ([]table, error) {
	var schemas, names []string
	for _, name := range scope.Tables {
		schemas, names = append(schemas, name.Schema), append(names, name.Name)
	}
	return pg.Collect[table](ctx, b.conn, `
		WITH RECURSIVE tree AS (
			SELECT c.oid FROM unnest($1::name[], $2::name[]) wanted(schema, name)
			JOIN pg_namespace n ON nspname = wanted.schema JOIN pg_class c ON relnamespace = n.oid AND relname = wanted.name
			UNION
			SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = tree.oid JOIN pg_class c ON c.oid = inhrelid WHERE relispartition)
		SELECT c.oid, c.oid::regclass::text, relowner, coalesce((
			SELECT pronamespace::regnamespace::text FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
			WHERE tgrelid = c.oid AND tgname = $3 AND tgenabled = 'A'), '')
		FROM tree JOIN pg_class c USING (oid) WHERE relkind IN ('r', 'p')`, schemas, names, cutover.BlockPrefix)
}

func oidsOf(tables []table) []uint32 {
	oids := make([]uint32, len(tables))
	for i, t := range tables {
		oids[i] = t.OID
	}
	return oids
}

func (b *blocker) Survey(ctx context.Context, scope cutover.Scope) (cutover.Survey, error) {
	found, err := b.survey(ctx, scope)
	return found, b.server.Explain(err, "checking that writes can be stopped")
}

func (b *blocker) survey(ctx context.Context, scope cutover.Scope) (found cutover.Survey, err error) {
	tables, err := b.tables(ctx, scope)
	if err != nil {
		return found, err
	}
	var blocks []string
	for _, t := range tables {
		blocks = append(blocks, t.Block)
	}
	if err := found.Adopt(b.end, blocks); err != nil {
		return found, err
	}
	current, err := b.state(ctx, found.Block)
	if err != nil {
		return found, err
	}
	found.Mode = current.mode
	found.Unblock = b.unblock(found.Block, scope.Whole || current.readOnly)
	if err := b.checkParents(ctx, tables, &found.Findings); err != nil {
		return found, err
	}
	if err := b.checkDatabase(ctx, tables, scope.Whole, &found.Findings); err != nil {
		return found, err
	}
	if err := b.checkSequences(ctx, tables, &found.Counters); err != nil {
		return found, err
	}
	return found, b.checkOwners(ctx, tables, &found.Findings)
}

// unblock returns statements that work one by one, and also as one string.
func (b *blocker) unblock(block string, readOnly bool) []string {
	if !readOnly {
		return []string{dropBlock(block)}
	}
	// Every session that began under the default is read-only, the administrator's included, and stays so.
	return []string{
		"BEGIN READ WRITE", "ALTER DATABASE " + b.database + " RESET default_transaction_read_only", dropBlock(block), "COMMIT",
		"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()",
	}
}

// checkParents looks for a way round the triggers: a statement on a parent fires none of its children's.
func (b *blocker) checkParents(ctx context.Context, tables []table, findings *fault.Findings) error {
	heirs, err := pg.Collect[struct{ Child, Parent string }](ctx, b.conn,
		`SELECT inhrelid::regclass::text, inhparent::regclass::text FROM pg_inherits WHERE inhrelid = ANY($1) AND inhparent <> ALL($1)`, oidsOf(tables))
	for _, heir := range heirs {
		findings.Problemf("add "+heir.Parent+" to the job's tables",
			"table %s at the %s can be written to through its parent %s, which the job does not take", heir.Child, b.end, heir.Parent)
	}
	return err
}

// checkSequences refuses what a job's preflight only advises on: a new primary would give out used numbers.
func (b *blocker) checkSequences(ctx context.Context, tables []table, findings *fault.Findings) error {
	sequences, err := b.conn.ColumnSequences(ctx, oidsOf(tables))
	role := pg.Ident(b.conn.Config().User)
	for _, s := range sequences {
		lacks, privileges := !s.Selects, "SELECT"
		if b.end == fault.Sink {
			lacks, privileges = !s.Uses || !s.Updates, "SELECT, UPDATE"
		}
		if lacks {
			findings.Problem(pg.Fix(b.end, "GRANT "+privileges+" ON SEQUENCE "+pg.Qualified(s.FullName())+" TO "+role),
				"%s role %s lacks %s on sequence %s, so the new primary would repeat its numbers", b.end, role, privileges, s.FullName()).
				Among(fmt.Sprintf("%s role %s lacks %s on these sequences, so the new primary would repeat their numbers", b.end, role, privileges), s.FullName().String())
		}
	}
	return err
}

func (b *blocker) checkDatabase(ctx context.Context, tables []table, whole bool, findings *fault.Findings) error {
	var role, owner string
	var standby, creates, owns, ownedBySuperuser, signals, subscribed bool
	err := b.conn.QueryRow(ctx, `
		SELECT quote_ident(current_user), quote_ident(rolname), pg_is_in_recovery(), has_database_privilege(d.oid, 'CREATE'),
		       pg_has_role(datdba, 'USAGE'), rolsuper, pg_has_role('pg_signal_backend', 'USAGE'),
		       EXISTS (SELECT FROM pg_subscription_rel JOIN pg_subscription s ON s.oid = srsubid WHERE subenabled AND srrelid = ANY($1))
		FROM pg_database d JOIN pg_roles r ON r.oid = datdba WHERE datname = current_database()`, oidsOf(tables)).
		Scan(&role, &owner, &standby, &creates, &owns, &ownedBySuperuser, &signals, &subscribed)
	if err != nil {
		return err
	}
	if standby {
		findings.Problemf("point the job at the primary", "the %s is a standby, so writes cannot be stopped there", b.end)
	}
	if subscribed {
		findings.Problemf("stop it with ALTER SUBSCRIPTION ... DISABLE", "a subscription writes to the job's tables at the %s, and Baton cannot stop that", b.end)
	}
	if !creates {
		findings.Problem(pg.Fix(b.end, "GRANT CREATE ON DATABASE "+b.database+" TO "+role),
			"%s role %s may not create the schema for the function that stops writes", b.end, role)
	}
	if whole && !owns {
		fix := "GRANT " + owner + " TO " + role
		if ownedBySuperuser {
			fix = "ALTER DATABASE " + b.database + " OWNER TO " + role
		}
		findings.Problem(pg.Fix(b.end, fix), "%s role %s does not own database %s, so it cannot make it read-only", b.end, role, b.database)
	}
	if !signals {
		finding := findings.Problem(pg.Fix(b.end, "GRANT pg_signal_backend TO "+role), "%s role %s may not end the application's sessions", b.end, role)
		// Without a default to change, that only makes an open transaction time the cutover out.
		finding.Advice = !whole
	}
	return nil
}

func (b *blocker) checkOwners(ctx context.Context, tables []table, findings *fault.Findings) error {
	type stranger struct {
		OID        uint32
		Name, Role string
		Superuser  bool
	}
	strangers, err := pg.Collect[stranger](ctx, b.conn,
		`SELECT oid, quote_ident(rolname), quote_ident(current_user), rolsuper FROM pg_roles WHERE NOT pg_has_role(oid, 'USAGE')`)
	for _, t := range tables {
		at := slices.IndexFunc(strangers, func(s stranger) bool { return s.OID == t.Owner })
		if at < 0 {
			continue
		}
		owner := strangers[at]
		fix := pg.Fix(b.end, "GRANT "+owner.Name+" TO "+owner.Role)
		if owner.Superuser {
			fix = pg.Fix(b.end, pg.BriefLock, "ALTER TABLE "+t.Quoted+" OWNER TO "+owner.Role)
		}
		findings.Problem(fix, "%s role %s does not own table %s, so it cannot stop writes to it", b.end, owner.Role, t.Quoted).
			Among(fmt.Sprintf("%s role %s does not own these tables, so it cannot stop writes to them", b.end, owner.Role), t.Quoted)
	}
	return err
}
