package pgsink

import (
	"context"
	"fmt"
	"hash/crc32"
	"regexp"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

// Tables, indexes and sequences share the names of a schema. A table always gets the name that it
// needs. An index or sequence whose name is taken gets an alias, which has a stem that only that name
// gives, and the first number that is free.

var aliasPattern = regexp.MustCompile(`(?s)^(.*_baton[0-9a-f]{8}_)[0-9]+$`)

func aliasStem(name string) string {
	if alias := aliasPattern.FindStringSubmatch(name); alias != nil {
		return alias[1]
	}
	const roomForSuffix = 20
	return fmt.Sprintf("%s_baton%08x_", clip(name, longestName-roomForSuffix), crc32.ChecksumIEEE([]byte(name)))
}

// standsFor reports whether a name in the sink is the wanted one, or an alias of it.
func standsFor(name, wanted string) bool { return aliasStem(name) == aliasStem(wanted) }

func clip(name string, bytes int) string {
	return strings.ToValidUTF8(name[:min(len(name), bytes)], "")
}

// freeName returns the wanted name if none of the schemas has it, or else an alias.
func (w *writer) freeName(ctx context.Context, wanted string, schemas ...string) (string, error) {
	for n, name := 1, wanted; ; n++ {
		var taken bool
		err := w.conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE relname = $1 AND nspname = ANY($2))`,
			name, schemas).Scan(&taken)
		if err != nil || !taken {
			return name, err
		}
		name = fmt.Sprint(aliasStem(wanted), n)
	}
}

// giveAlias renames an index or sequence so that its name is free in all of the schemas.
func (w *writer) giveAlias(ctx context.Context, relation change.Name, schemas ...string) error {
	alias, err := w.freeName(ctx, relation.Name, schemas...)
	if err != nil {
		return err
	}
	return w.exec(ctx, "ALTER TABLE "+pg.Qualified(relation)+" RENAME TO "+pg.Ident(alias))
}

// tableParts pairs each index or owned sequence, as part, with its table, as whole.
const tableParts = `(
	SELECT indexrelid, indrelid FROM pg_index
	UNION ALL
	SELECT objid, refobjid FROM pg_depend JOIN pg_sequence ON seqrelid = objid
	WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND deptype IN ('a', 'i')) parts(part, whole)`

// makeWay frees a name that an index or sequence of a table that Baton made has.
func (w *writer) makeWay(ctx context.Context, name change.Name) error {
	// The name is nearly always free, which is far quicker to find out.
	if free, err := w.freeName(ctx, name.Name, name.Schema); err != nil || free == name.Name {
		return err
	}
	var ours bool
	err := w.conn.QueryRow(ctx, `SELECT EXISTS (
		SELECT FROM pg_class p JOIN pg_namespace n ON n.oid = p.relnamespace JOIN `+tableParts+` ON part = p.oid JOIN pg_class t ON t.oid = whole
		JOIN _baton.tables ON schema_name = nspname AND `+ownedName+` = t.relname AND made_by_baton
		WHERE nspname = $1 AND p.relname = $2)`, name.Schema, name.Name).Scan(&ours)
	if err != nil || !ours {
		return err
	}
	return w.giveAlias(ctx, name, name.Schema)
}

// move gives a table another name, another schema, or both.
func (w *writer) move(ctx context.Context, table uint32, from, to change.Name) error {
	if err := w.makeWay(ctx, to); err != nil {
		return err
	}
	if from.Schema == to.Schema {
		return w.exec(ctx, "ALTER TABLE "+pg.Qualified(from)+" RENAME TO "+pg.Ident(to.Name))
	}
	clashing, err := pg.Collect[change.Name](ctx, w.conn, `
		SELECT $2::text, p.relname FROM pg_class p JOIN `+tableParts+` ON part = p.oid
		WHERE whole = $1 AND (p.relname = $4 OR EXISTS (
			SELECT FROM pg_class other JOIN pg_namespace n ON n.oid = other.relnamespace WHERE other.relname = p.relname AND nspname = $3))`,
		table, from.Schema, to.Schema, to.Name)
	if err != nil {
		return err
	}
	for _, part := range clashing {
		if err := w.giveAlias(ctx, part, from.Schema, to.Schema); err != nil {
			return err
		}
	}
	if err := w.createSchema(ctx, to.Schema); err != nil {
		return err
	}
	// Either schema may have the other's name for the table, so it crosses under a third.
	passing := fmt.Sprint(shadowPrefix, "moving_", table)
	return w.exec(ctx,
		"ALTER TABLE "+pg.Qualified(from)+" RENAME TO "+passing,
		"ALTER TABLE "+pg.Ident(from.Schema)+"."+passing+" SET SCHEMA "+pg.Ident(to.Schema),
		"ALTER TABLE "+pg.Ident(to.Schema)+"."+passing+" RENAME TO "+pg.Ident(to.Name))
}
