package mysqlschema

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
)

// MySQL cannot switch a trigger off. So the triggers and enabled events of a database that a job writes
// to are only rows of _baton_held. They belong to the database and not to a job: those that one cutover
// takes out of action come back with the cutover of another job.

const createHeld = `CREATE TABLE IF NOT EXISTS _baton_held (
	kind varchar(16) NOT NULL, name varbinary(256) NOT NULL, definition longblob NOT NULL, PRIMARY KEY (kind, name)
) ENGINE = InnoDB CHARACTER SET ascii`

func (m *mysqlTarget) readHeld(ctx context.Context) (map[key]string, error) {
	rows, err := m.optional(ctx, "SELECT kind, name, definition FROM _baton_held")
	held := map[key]string{}
	for _, row := range rows {
		held[key{Kind: kind(row[0]), Name: row[1]}] = row[2]
	}
	return held, err
}

func heldRow(k key, definition string) string {
	return fmt.Sprintf("('%s', %s, %s)", k.Kind, mysqlconn.BytesLiteral([]byte(k.Name)), mysqlconn.BytesLiteral([]byte(definition)))
}

func deleteHeld(k key) string {
	return fmt.Sprintf("DELETE FROM _baton_held WHERE kind = '%s' AND name = %s", k.Kind, mysqlconn.BytesLiteral([]byte(k.Name)))
}

// updateHeld is the part of an edit that its statements leave out.
func (m *mysqlTarget) updateHeld(ctx context.Context, e edit) error {
	if e.to != "" && isHeld(e.Kind, e.to) {
		return m.Run(ctx, createHeld, "REPLACE INTO _baton_held VALUES "+heldRow(e.key, e.to))
	}
	if _, held := m.held[e.key]; held {
		return m.Run(ctx, deleteHeld(e.key))
	}
	return nil
}

// activate creates the held objects of one kind.
func (m *mysqlTarget) activate(ctx context.Context, wanted kind) error {
	held, err := m.readHeld(ctx)
	if err != nil {
		return err
	}
	maps.DeleteFunc(held, func(k key, _ string) bool { return k.Kind != wanted })
	inOrder := func(a, b key) int { return cmp.Compare(held[a], held[b]) }
	for _, k := range slices.SortedFunc(maps.Keys(held), inOrder) {
		settings, create, _ := strings.Cut(held[k], "\n")
		err := m.runProgram(ctx, settings, create)
		if code := mysqlconn.Code(err); code == gomysql.ER_TRG_ALREADY_EXISTS || code == gomysql.ER_EVENT_ALREADY_EXISTS {
			err = nil // an earlier attempt got this far
		}
		if fault.NeedsPerson(err) {
			return fault.Stopf("remove the cause in the sink, or correct or delete its definition in the table _baton_held there; then run the cutover again",
				"%s %s cannot be created in %s: %w", k.Kind, k.Name, m.spec.To, mysqlconn.Cause(err))
		}
		if err == nil {
			err = m.Run(ctx, deleteHeld(k))
		}
		if err != nil {
			return fmt.Errorf("create %s %s: %w", k.Kind, k.Name, err)
		}
	}
	return nil
}

// deactivate drops nothing before it has stored all, and has seen that the user could create them again.
func (m *mysqlTarget) deactivate(ctx context.Context, tables []*table) error {
	programs, err := listPrograms(ctx, m.Conn)
	if err != nil {
		return err
	}
	programs = slices.DeleteFunc(programs, func(p program) bool {
		onTable := func(t *table) bool { return strings.EqualFold(t.place.Name, p.table) }
		return p.kind != kindEvent && (p.kind != kindTrigger || !slices.ContainsFunc(tables, onTable))
	})
	if err := showPrograms(ctx, m.Conn, programs); err != nil {
		return err
	}
	var active []object
	for _, p := range programs {
		if p.create != "" && isHeld(p.kind, p.create) {
			active = append(active, object{key: key{Kind: p.kind, Name: p.name}, definition: p.definition()})
		}
	}
	var findings fault.Findings
	if err := m.checkPrograms(ctx, active, &findings); err != nil || findings.HasProblem() {
		return cmp.Or(err, findings.Err())
	}
	var stores, drops []string
	for _, o := range active {
		// After a crash among the drops, the rows that are there have the triggers' true order.
		stores = append(stores, createHeld, "INSERT IGNORE INTO _baton_held VALUES "+heldRow(o.key, o.definition))
		drops = append(drops, "DROP "+strings.ToUpper(string(o.Kind))+" IF EXISTS "+mysqlconn.Ident(o.Name))
	}
	slices.Reverse(drops) // events go first
	if err := m.Run(ctx, slices.Concat(stores, drops)...); err != nil {
		return fmt.Errorf("take the triggers and events of %s out of action: %w", m.spec.To, err)
	}
	return nil
}
