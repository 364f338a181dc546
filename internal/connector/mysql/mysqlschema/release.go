package mysqlschema

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/transform"
)

// Release also notes which objects are Baton's, since the sink may show them differently afterwards.
func (f *follower) Release(ctx context.Context, alteration change.Alteration, swap bool) error {
	f.forget()
	return f.claimed(ctx, func(sink target) error {
		records, err := sink.records(ctx, false)
		if err != nil {
			return err
		}
		before, after := f.place(alteration.Before.Name), f.place(alteration.After.Name)
		refers := func(k key, r record) bool {
			return k.Kind == kindForeignKey && strings.Contains(r.Wanted, referenceTo(f.to, before))
		}
		maps.DeleteFunc(records, func(k key, r record) bool { return k.Table != before && !refers(k, r) })
		if len(records) == 0 {
			return nil
		}
		tables := []change.Name{after}
		for k := range records {
			tables = append(tables, k.Table)
		}
		found, err := sink.read(ctx, tables, false)
		if err != nil {
			return err
		}
		_, nameTaken := found.tables[after]
		kept := f.copied(&alteration.After)
		marks := map[key]*record{}
		for _, k := range slices.SortedFunc(maps.Keys(records), func(a, b key) int { return b.compare(a) }) {
			r, shown := records[k], found.objects[k]
			ours := shown != "" && (r.Pending || r.Shown == shown)
			_, staysCopied := kept[key{Kind: k.Kind, Table: after, Name: k.Name}]
			switch {
			case ours && !staysCopied && sink.obstructs(k, shown, &alteration, swap):
				marks[k] = nil
				// If the sink refuses, its Alter or Swap says what is in the way.
				if err := sink.apply(ctx, edit{key: k, from: shown}, true); err != nil && !fault.NeedsPerson(err) {
					return err
				}
				if err := sink.store(ctx, map[key]*record{k: nil}); err != nil {
					return err
				}
			case k.Table != before:
			case ours && (before == after || !nameTaken):
				if _, moved := marks[k]; !moved {
					marks[k] = nil
				}
				marks[successor(k, after, &alteration)] = &record{Wanted: r.Wanted, Pending: true}
			case swap || before != after:
				marks[k] = nil
			}
		}
		return sink.store(ctx, marks)
	})
}

// successor returns the key that an object has after an alteration.
func successor(k key, table change.Name, a *change.Alteration) key {
	k.Table = table
	if k.Kind != kindDefault && k.Kind != kindComment {
		return k
	}
	for i, origin := range a.Origins {
		if origin.Column >= 0 && a.Before.Columns[origin.Column].Name == k.Name {
			k.Name = a.After.Columns[i].Name
			break
		}
	}
	return k
}

// disturbed names the columns that an alteration drops, renames or gives another type.
func disturbed(a *change.Alteration) (names []string) {
	for _, was := range a.Before.Columns {
		at := a.After.ColumnIndex(was.Name)
		if at < 0 {
			names = append(names, was.Name)
			continue
		}
		now := a.After.Columns[at]
		if now.Type != was.Type || now.NotNull != was.NotNull || now.Native.Type != was.Native.Type || now.Native.Collation != was.Native.Collation {
			names = append(names, was.Name)
		}
	}
	return names
}

// mentions reports whether SQL may name any of the columns.
func mentions(sql string, mode statement.Mode, columns []string) bool {
	return slices.ContainsFunc(statement.Names(sql, mode), func(name string) bool {
		return slices.ContainsFunc(columns, func(column string) bool { return strings.EqualFold(column, name) })
	})
}

// Relax drops the constraint that refused the rows. Follow adds it again if the source still has it,
// once the stream has caught up.
func (f *follower) Relax(ctx context.Context, sources []transform.Table, refusal error) (relaxed bool, err error) {
	tables := f.tables(sources)
	blames := culprit(refusal)
	if blames == nil {
		return false, nil
	}
	f.level = nil
	err = f.claimed(ctx, func(sink target) error {
		c, err := f.compare(ctx, sink, tables, false)
		if err != nil {
			return err
		}
		var edits []edit
		for k, r := range c.records {
			shown := c.objects[k]
			// The stream itself drops a unique index that came with the copy, so a row that breaks one shows a sink that has diverged.
			if copied := c.copied[k]; shown != "" && (r.Pending || r.Shown == shown) && blames(k) && (copied == "" || copied != r.Wanted) {
				edits = append(edits, edit{key: k, from: shown})
			}
		}
		if len(edits) > 0 && edits[0].Kind == kindPartitioning {
			if edits, err = f.makeRoom(ctx, tables, edits, refusal); err != nil {
				return err
			}
		}
		for _, e := range edits {
			if err := sink.store(ctx, map[key]*record{e.key: {Wanted: c.records[e.key].Wanted, Pending: true}}); err != nil {
				return err
			}
			if err := sink.apply(ctx, e, true); err != nil {
				return fmt.Errorf("change %s %s, which refuses rows of the source: %w", e.Kind, e.key, err)
			}
			relaxed = true
		}
		return nil
	})
	return relaxed, err
}

// makeRoom turns the removal of every table's partitioning into the addition of the source's new
// partitions. Only if there are none does the table that the refusal names lose its partitioning.
func (f *follower) makeRoom(ctx context.Context, tables []*table, removals []edit, refusal error) (edits []edit, err error) {
	wanted, err := f.objects(ctx, f.id, tables, false)
	if err != nil {
		return nil, err
	}
	for _, e := range removals {
		at := slices.IndexFunc(wanted, func(o object) bool { return o.key == e.key })
		if at < 0 {
			continue
		}
		have := statement.ReadPartitioning(e.from)
		if added := laterPartitions(have, statement.ReadPartitioning(wanted[at].definition)); len(added) > 0 {
			have.Partitions = append(have.Partitions, added...)
			e.to = have.String()
			edits = append(edits, e)
		}
	}
	if len(edits) > 0 {
		return edits, nil
	}
	return slices.DeleteFunc(removals, func(e edit) bool {
		return !isAbout(refusal, e.Table)
	}), nil
}

// The names in MySQL's and MariaDB's errors.
var (
	failedCheck  = regexp.MustCompile("^Check constraint '(.*)' is violated|^CONSTRAINT `(.*)` failed for `.*`.`(.*)`$")
	duplicateKey = regexp.MustCompile(`(?s)^.* for key '(.*)'$`)
)

// culprit returns a test for the objects that may have caused a refusal, or nil if none can have.
func culprit(refusal error) func(key) bool {
	if server, ok := errors.AsType[*pgconn.PgError](refusal); ok && server.ConstraintName != "" {
		table := change.Name{Schema: server.SchemaName, Name: server.TableName}
		return func(k key) bool {
			return (k.Kind == kindCheck || k.Kind == kindIndex) && k.Table == table && k.Name == server.ConstraintName
		}
	}
	server, ok := errors.AsType[*gomysql.MyError](refusal)
	if !ok {
		return nil
	}
	if server.Code == gomysql.ER_NO_PARTITION_FOR_GIVEN_VALUE {
		return func(k key) bool { return k.Kind == kindPartitioning }
	}
	if match := failedCheck.FindStringSubmatch(server.Message); match != nil {
		return func(k key) bool {
			return k.Kind == kindCheck && k.Name == match[1]+match[2] && (match[3] == "" || strings.EqualFold(match[3], k.Table.Name))
		}
	}
	if match := duplicateKey.FindStringSubmatch(server.Message); match != nil && server.Code == gomysql.ER_DUP_ENTRY {
		return func(k key) bool {
			return k.Kind == kindIndex && (match[1] == k.String() || match[1] == k.Name && isAbout(refusal, k.Table))
		}
	}
	return nil
}

// isAbout goes by the words that the sink puts around a server's error which leaves the table out.
func isAbout(refusal error, table change.Name) bool {
	return strings.Contains(refusal.Error(), "."+table.Name+":")
}
