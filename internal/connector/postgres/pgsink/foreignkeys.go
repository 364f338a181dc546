package pgsink

import (
	"context"
	"log/slog"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
)

// The server checks a foreign key again when one of its columns changes type, which in a refill is
// while the table is empty. So the key is dropped, and made again once the table is full. If the
// table at its other end has yet to be swapped too, the key waits for that in _baton.foreign_keys.

type foreignKey struct {
	Schema, Table, Name string
	Definition          string
}

func (k foreignKey) alter() string {
	return "ALTER TABLE " + pg.Qualified(change.Name{Schema: k.Schema, Name: k.Table})
}

// suspendForeignKeys drops the foreign keys from or to some of a table's columns, in the open transaction.
func (w *writer) suspendForeignKeys(ctx context.Context, t *target, columns []string) error {
	if len(columns) == 0 {
		return nil
	}
	keys, err := pg.Collect[foreignKey](ctx, w.conn, `
		SELECT nspname, relname, conname, pg_get_constraintdef(k.oid)
		FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace n ON n.oid = relnamespace
		WHERE contype = 'f' AND conparentid = 0 AND EXISTS (
			SELECT FROM pg_attribute WHERE attrelid = ANY($1) AND attname = ANY($2)
			AND (attrelid = conrelid AND attnum = ANY(conkey) OR attrelid = confrelid AND attnum = ANY(confkey)))`, t.Tree, columns)
	if err != nil || len(keys) == 0 {
		return err
	}
	err = w.exec(ctx, `CREATE TABLE IF NOT EXISTS _baton.foreign_keys (
		schema_name text, table_name text, key_name text, definition text NOT NULL, job uuid NOT NULL, PRIMARY KEY (schema_name, table_name, key_name))`)
	if err != nil {
		return err
	}
	for _, key := range keys {
		drop := key.alter() + " DROP CONSTRAINT " + pg.Ident(key.Name)
		refusal, err := w.attempt(ctx, drop)
		if err != nil {
			return err
		}
		if refusal != nil {
			return fault.Stopf(fault.Remedyf("run in the sink: %s; then %s and, once the copy is done: %s ADD CONSTRAINT %s %s;",
				drop, fault.Resume, key.alter(), pg.Ident(key.Name), key.Definition),
				"foreign key %s of sink table %s.%s has to be made anew for the new columns of %s: %w", key.Name, key.Schema, key.Table, t.source.Name, refusal)
		}
		_, err = w.conn.Exec(ctx, `INSERT INTO _baton.foreign_keys VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING`,
			key.Schema, key.Table, key.Name, key.Definition, w.id.Job)
		if err != nil {
			return err
		}
	}
	return nil
}

// restoreForeignKeys makes those of the job's suspended keys that can be made, in the open transaction.
func (w *writer) restoreForeignKeys(ctx context.Context) error {
	var exists bool
	err := w.conn.QueryRow(ctx, `SELECT has_table_privilege(to_regclass('_baton.foreign_keys'), 'DELETE') IS TRUE`).Scan(&exists)
	if err != nil || !exists {
		return err
	}
	keys, err := pg.Collect[foreignKey](ctx, w.conn, `SELECT schema_name, table_name, key_name, definition FROM _baton.foreign_keys WHERE job = $1`, w.id.Job)
	for i := 0; i < len(keys) && err == nil; i++ {
		err = w.restoreForeignKey(ctx, keys[i])
	}
	return err
}

func (w *writer) restoreForeignKey(ctx context.Context, key foreignKey) error {
	const duplicateObject = "42710"
	definition, neverValid := strings.CutSuffix(key.Definition, " NOT VALID")
	add := key.alter() + " ADD CONSTRAINT " + pg.Ident(key.Name) + " " + definition
	refusal, err := w.attempt(ctx, add+" NOT VALID")
	if pg.Code(refusal) == duplicateObject {
		refusal = nil
	}
	switch {
	case err != nil, neverValid:
	case refusal == nil:
		refusal, err = w.attempt(ctx, key.alter()+" VALIDATE CONSTRAINT "+pg.Ident(key.Name))
	default: // before 18, a partitioned table takes no key that is NOT VALID
		refusal, err = w.attempt(ctx, add)
	}
	if err != nil {
		return err
	}
	if code := pg.Code(refusal); refusal != nil && code != pg.UndefinedColumn && code != pg.UndefinedTable {
		slog.WarnContext(ctx, "a foreign key in the sink is missing or not valid until the table at its other end is copied too",
			"job", w.spec.Name, "key", add, "cause", pg.Code(refusal))
		return nil
	}
	_, err = w.conn.Exec(ctx, `DELETE FROM _baton.foreign_keys WHERE (schema_name, table_name, key_name) = ($1, $2, $3)`, key.Schema, key.Table, key.Name)
	return err
}
