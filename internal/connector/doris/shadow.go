package doris

import (
	"context"
	"fmt"
	"regexp"
	"strconv"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/task"
)

// shadow is a table that is filled out of sight, and then takes another's place in one step.
//
// That is how a statement is fenced. A shadow is named for its task and made once, before the
// task's round is recorded; it is swapped in only after. A successor drops its predecessors'
// shadows before it loads, so that a swap that comes later finds nothing to swap in.
type shadow struct {
	name     string
	replaces string
}

func newShadow(id task.ID, n int, replaces string) *shadow {
	return &shadow{name: fmt.Sprintf("%s_%d", id.Session(), n), replaces: replaces}
}

func (s *shadow) create(ctx context.Context, db *catalog) error {
	return db.define(ctx, s.replaces, "CREATE TABLE "+mysqlconn.Ident(s.name)+" LIKE "+mysqlconn.Ident(s.replaces))
}

func (s *shadow) swapIn(ctx context.Context, db *catalog) error {
	return db.exec(ctx, fmt.Sprintf("ALTER TABLE %s REPLACE WITH TABLE %s PROPERTIES ('swap' = 'false')",
		mysqlconn.Ident(s.replaces), mysqlconn.Ident(s.name)))
}

// drop needs FORCE for a table whose loads are still being published.
func (db *catalog) drop(ctx context.Context, table string) error {
	return db.exec(ctx, "DROP TABLE IF EXISTS "+mysqlconn.Ident(table)+" FORCE")
}

// dropShadows drops those of id's unit, up to and including its generation.
func (c *cluster) dropShadows(ctx context.Context, id task.ID) error {
	format := regexp.MustCompile(`^` + id.SessionPrefix() + `(\d+)_\d+$`)
	return c.withCatalog(ctx, func(db *catalog) error {
		tables, err := db.query(ctx, "SHOW TABLES")
		if err != nil {
			return err
		}
		for _, table := range tables {
			parts := format.FindStringSubmatch(table[0])
			if parts == nil {
				continue
			}
			if generation, _ := strconv.ParseUint(parts[1], 10, 64); task.Generation(generation) <= id.Generation {
				if err := db.drop(ctx, table[0]); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
