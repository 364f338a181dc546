package postgres

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/internal/pg"
)

// sortInMemory raises the server's default of 64 MB for an index build, and lowers no setting.
const sortInMemory = `SELECT set_config('maintenance_work_mem', '256MB', true) WHERE pg_size_bytes(current_setting('maintenance_work_mem')) = 64 << 20`

func (w *writer) execFenced(ctx context.Context, statement string) error {
	return w.fenced(ctx, func() error { return w.exec(ctx, sortInMemory, statement) })
}

func (w *writer) BuildKeys(ctx context.Context, tables []change.Table) error {
	targets, err := w.madeTargets(ctx, tables)
	if err != nil {
		return w.server.Explain(err, "building keys")
	}
	for _, t := range targets {
		if len(t.source.Key) > 0 && !t.hasKey() {
			if err := w.execFenced(ctx, t.addKey()); err != nil {
				return w.server.Explain(err, "building the key of %s", t.source.Name)
			}
		}
	}
	return nil
}

func (t *target) addKey() string {
	table := t.source
	// A replica identity other than the primary key is among the source's indexes.
	if at := slices.IndexFunc(table.Indexes, func(i change.Index) bool { return i.Unique && slices.Equal(i.Columns, table.Key) }); at >= 0 &&
		table.Engine == change.Postgres && slices.ContainsFunc(table.Indexes, isPrimary) {
		_, create := t.indexStatement(table.Indexes[at])
		return create
	}
	kind := "PRIMARY KEY"
	if table.Engine == change.Postgres && slices.ContainsFunc(table.Indexes, isPrimary) {
		kind = "UNIQUE"
	}
	return fmt.Sprintf("ALTER TABLE %s ADD %s (%s)", t.quoted(), kind, pg.ColumnList(table, table.Key))
}

func isPrimary(index change.Index) bool { return strings.HasPrefix(index.Native, "PRIMARY KEY") }

func (w *writer) BuildIndexes(ctx context.Context, tables []change.Table) (advice fault.Findings, err error) {
	targets, err := w.madeTargets(ctx, tables)
	if err != nil {
		return nil, w.server.Explain(err, "building indexes")
	}
	for _, t := range targets {
		for _, index := range t.source.Indexes {
			if err := w.buildIndex(ctx, t, index, &advice); err != nil {
				return nil, w.server.Explain(err, "building index %s of %s", index.Name, t.source.Name)
			}
		}
	}
	return advice, nil
}

func (w *writer) buildIndex(ctx context.Context, t *target, index change.Index, advice *fault.Findings) error {
	name, create := t.indexStatement(index)
	if create == "" {
		advice.Advisef("create an equivalent in the sink if you need it", "index %s of %s has no counterpart in the sink", index.Name, t.source.Name)
		return nil
	}
	var exists bool
	err := w.conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = $1 AND relname = $2)`, t.OID, name).Scan(&exists)
	if err != nil || exists {
		return err
	}
	err = w.execFenced(ctx, create)
	// The rows are right without an index that needs a function or operator class of the user's, or
	// that is past one of the sink's limits.
	if code := pg.Code(err); strings.HasPrefix(code, "42") || strings.HasPrefix(code, "54") || code == "3F000" {
		advice.Advisef("create what it needs in the sink, then: "+create+";", "index %s of %s was left out: %v", index.Name, t.source.Name, err)
		return nil
	}
	return err
}

// indexStatement returns the index's name in the sink, and the statement that makes it, if one can.
func (t *target) indexStatement(index change.Index) (name, create string) {
	name, definition := index.Name, index.Native
	if t.source.Engine != change.Postgres {
		if len(index.Columns) == 0 {
			return "", ""
		}
		// Other engines name indexes within a table, and PostgreSQL within a schema.
		name, definition = shortName(t.source.Name.Name+"_"+index.Name), "USING btree ("+pg.ColumnList(t.source, index.Columns)+")"
	}
	switch {
	case !strings.HasPrefix(definition, "USING "):
		return name, fmt.Sprintf("ALTER TABLE %s ADD CONSTRAINT %s %s", t.quoted(), pg.Ident(name), definition)
	case index.Unique:
		return name, fmt.Sprintf("CREATE UNIQUE INDEX %s ON %s %s", pg.Ident(name), t.quoted(), definition)
	default:
		return name, fmt.Sprintf("CREATE INDEX %s ON %s %s", pg.Ident(name), t.quoted(), definition)
	}
}

// shortName fits a name into the server's limit, and keeps different names different.
func shortName(name string) string {
	if len(name) <= longestName {
		return name
	}
	suffix := fmt.Sprintf("_%08x", crc32.ChecksumIEEE([]byte(name)))
	return strings.ToValidUTF8(name[:longestName-len(suffix)], "") + suffix
}
