package mysqlcutover

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/cutover"
	"github.com/baton-cdc/baton/internal/fault"
)

func (b *blocker) Survey(ctx context.Context, scope cutover.Scope) (cutover.Survey, error) {
	found, err := b.findBlock(ctx, scope)
	if err == nil {
		found.Unblock = []string{b.setMode(found.Block, cutover.Allow)}
		err = b.check(ctx, found.Block, &found.Findings)
	}
	return found, b.explain(err, "checking that writes can be stopped")
}

func (b *blocker) findBlock(ctx context.Context, scope cutover.Scope) (found cutover.Survey, err error) {
	mariaDB := b.conn.Version().MariaDB
	if !mariaDB {
		if readOnly, err := b.isReadOnly(ctx); err != nil || readOnly {
			return cutover.Survey{Block: readOnlyDatabase, Mode: cutover.Refuse}, err
		}
	}
	triggers, err := b.triggers(ctx)
	if err != nil {
		return found, err
	}
	inScope := map[string]bool{}
	for _, table := range scope.Tables {
		inScope[b.spell(table.Name)] = true
	}
	var blocks []string
	for t := range triggers {
		if inScope[t.table] {
			blocks = append(blocks, t.block)
		}
	}
	if len(blocks) == 0 && scope.Whole && !scope.BatonWrites && !mariaDB {
		return cutover.Survey{Block: readOnlyDatabase}, nil
	}
	if err := found.Adopt(b.end, blocks); err != nil || len(blocks) == 0 {
		return found, err
	}
	found.Mode, err = b.mode(ctx, found.Block)
	return found, err
}

func (b *blocker) check(ctx context.Context, block string, findings *fault.Findings) error {
	account, err := b.conn.Account(ctx)
	if err != nil {
		return err
	}
	granted, err := b.conn.Privileges(ctx, b.conn.Config().Database)
	if err != nil {
		return err
	}
	// require returns a finding that is not among the others if there is nothing to report.
	require := func(purpose, object string, privileges ...string) *fault.Finding {
		var missing []string
		for _, privilege := range privileges {
			if !granted.Has(privilege) {
				missing = append(missing, privilege)
			}
		}
		if len(missing) == 0 {
			return new(fault.Finding)
		}
		list := strings.Join(missing, ", ")
		return findings.Problem(b.end.Run(fmt.Sprintf("GRANT %s ON %s.* TO %s", list, object, account)),
			"the %s's user %s lacks %s, which a cutover needs to %s", b.end, account, list, purpose)
	}
	require("see open transactions", "*", "PROCESS")
	if !granted.Has("SUPER") {
		kill := "CONNECTION_ADMIN"
		if b.conn.Version().MariaDB {
			kill = "CONNECTION ADMIN"
		}
		require("end a transaction that stays open; without that, one times the cutover out", "*", kill).Advice = true
	}
	if block == readOnlyDatabase {
		require("make the database read-only", b.database, "ALTER")
	} else {
		require("stop writes with triggers", b.database, "SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP", "TRIGGER")
	}
	return b.checkServer(ctx, block != readOnlyDatabase && !granted.Has("SUPER"), findings)
}

func (b *blocker) checkServer(ctx context.Context, needsTrust bool, findings *fault.Findings) error {
	row, err := b.conn.QueryRow(ctx, `SELECT @@log_bin AND NOT @@log_bin_trust_function_creators, CAST(@@read_only AS CHAR) NOT IN ('0', 'OFF')`)
	if err != nil {
		return err
	}
	processes, err := b.conn.Processes(ctx)
	if err != nil {
		return err
	}
	replicates := slices.ContainsFunc(processes, func(p mysqlconn.Process) bool {
		return p.User == "system user" && slices.Contains([]string{"Connect", "Slave_IO", "Slave_SQL"}, p.Command)
	})
	if needsTrust && row[0] == "1" {
		admin, err := b.conn.Administration(ctx)
		if err != nil {
			return err
		}
		findings.Problem(admin.Set(b.end, "log_bin_trust_function_creators", "1"),
			"the %s keeps a binary log, so only a user with SUPER may make the triggers that stop writes", b.end)
	}
	if row[1] == "1" || replicates {
		findings.Problemf("point the job at the primary, or stop the replication and turn read_only off",
			"the %s is a replica or has read_only = ON, so the application does not write there", b.end)
	}
	return nil
}
