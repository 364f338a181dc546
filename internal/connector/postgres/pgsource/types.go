package pgsource

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

// typeVersion is what it takes, besides pg.UserType, to tell that a type has not changed.
type typeVersion struct {
	OID  uint32
	Name string
	// Facts are statements about it that stop being true with any change but a new label or check.
	Facts []string
	// Labels has, for each of an enum's labels, the transaction that gave it its name, or zero
	// if it has had that name since the type was created.
	Labels map[string]uint32
	// Inner is a domain's base type or an array's element type.
	Inner uint32
	Array bool
}

func readTypeVersions(ctx context.Context, conn *pg.Conn, types map[uint32]pg.UserType) (map[uint32]typeVersion, error) {
	if len(types) == 0 {
		return nil, nil
	}
	rows, err := pg.Collect[typeVersion](ctx, conn, `
		SELECT t.oid, n.nspname || '.' || t.typname,
		       ARRAY(SELECT format('name %I.%I', n.nspname, t.typname) WHERE t.typinput <> 'array_in'::regproc
		             UNION ALL SELECT 'not null' WHERE t.typnotnull
		             UNION ALL SELECT 'check ' || oid FROM pg_constraint WHERE contypid = t.oid
		             UNION ALL SELECT 'label ' || oid || '/' || xmin FROM pg_enum WHERE enumtypid = t.oid
		             UNION ALL SELECT 'fields ' || sum(xmin::text::int8) FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 HAVING count(*) > 0
		             ORDER BY 1),
		       (SELECT jsonb_object_agg(enumlabel, CASE WHEN e.xmin = t.xmin AND e.cmin = t.cmin THEN 0 ELSE e.xmin::text::int8 END)
		        FROM pg_enum e WHERE enumtypid = t.oid),
		       CASE WHEN t.typtype = 'd' THEN t.typbasetype ELSE t.typelem END, t.typinput = 'array_in'::regproc
		FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace WHERE t.oid = ANY($1)`, slices.Collect(maps.Keys(types)))
	versions := map[uint32]typeVersion{}
	for _, row := range rows {
		versions[row.OID] = row
	}
	return versions, err
}

// typesIn lists a type and all that it is made of, without those that are built in.
func (c *catalog) typesIn(oid uint32) []uint32 {
	t, isUserType := c.types[oid]
	if !isUserType {
		return nil
	}
	oids := []uint32{oid}
	for _, part := range t.Parts {
		oids = append(oids, c.typesIn(part)...)
	}
	return oids
}

func (c *catalog) facts(oid uint32) []string {
	return digests(slices.Concat(c.types[oid].Members, c.versions[oid].Facts))
}

// digests keeps the labels of enums, which may be an excluded column's values, out of the ledger.
func digests(facts []string) []string {
	digested := make([]string, len(facts))
	for i, fact := range facts {
		digested[i] = fmt.Sprintf("%.8x", sha256.Sum256([]byte(fact)))
	}
	return digested
}

func (c *catalog) typeName(oid uint32) string { return c.versions[oid].Name }
