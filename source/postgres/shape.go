package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/internal/pg"
)

// shape is the fingerprint of the job's part of the catalog. It is the checkpoint's memo, and shows
// the changes that leave no trace in pgoutput's messages.
type shape struct {
	// Origin identifies the database, and stays the same on its standbys.
	Origin      string              `json:"origin"`
	Publication string              `json:"publication"`
	Tables      []tableShape        `json:"tables"`
	Types       map[uint32][]string `json:"types,omitempty"` // the members of enums and composites
}

type tableShape struct {
	OID        uint32               `json:"oid"`
	Columns    []columnShape        `json:"columns"`
	Stamp      string               `json:"stamp"`
	Membership string               `json:"membership"`
	Leaves     map[uint32]leafShape `json:"leaves"`
}

type columnShape struct {
	Number    int16  `json:"n"`
	Type      uint32 `json:"type"`
	Typmod    int32  `json:"mod"`
	Generated string `json:"generated,omitempty"`
}

type leafShape struct {
	File uint32 `json:"file"`
	// Written is set unless the sink is known to hold no row of this partition.
	Written bool `json:"written,omitempty"`
}

func readOrigin(ctx context.Context, conn *pg.Conn) (origin string, err error) {
	err = conn.QueryRow(ctx, `SELECT system_identifier || '/' || d.oid FROM pg_control_system(), pg_database d WHERE datname = current_database()`).Scan(&origin)
	return origin, err
}

func newShape(ctx context.Context, conn *pg.Conn, now *catalog, oids []uint32) (*shape, error) {
	origin, err := readOrigin(ctx, conn)
	s := &shape{Origin: origin, Publication: now.publication.Version, Types: map[uint32][]string{}}
	for _, oid := range oids {
		r := now.relations[oid]
		table := tableShape{OID: oid, Columns: r.columnShapes(), Stamp: r.Stamp, Membership: r.Membership, Leaves: map[uint32]leafShape{}}
		for _, l := range r.leaves {
			table.Leaves[l.OID] = leafShape{File: l.File, Written: true}
		}
		s.Tables = append(s.Tables, table)
	}
	for oid, t := range now.types {
		s.Types[oid] = t.Members
	}
	return s, err
}

func (r *relation) columnShapes() []columnShape {
	shapes := make([]columnShape, len(r.columns))
	for i, c := range r.columns {
		shapes[i] = columnShape{Number: c.Number, Type: c.TypeOID, Typmod: c.Typmod, Generated: c.Generated}
	}
	return shapes
}

func (s *shape) encode() []byte {
	encoded, err := json.Marshal(s)
	if err != nil {
		panic(err) // it holds only strings and numbers
	}
	return encoded
}

// followTypes accepts new enum labels, and stops at changes that alter the meaning of stored values.
func (s *shape) followTypes(now *catalog) error {
	for oid, t := range now.types {
		before, known := s.Types[oid]
		grew := t.Class != pg.ClassComposite && !slices.ContainsFunc(before, func(m string) bool { return !slices.Contains(t.Members, m) })
		if known && !grew && !slices.Equal(before, t.Members) {
			return fault.Stopf(fault.Recopy, "Baton cannot follow a schema change to source type %s.%s: its labels or fields changed", t.Schema, t.Name)
		}
		s.Types[oid] = t.Members
	}
	return nil
}

// follow brings the fingerprint up to date, or stops at a change that leaves the sink different.
func (t *tableShape) follow(ctx context.Context, conn *pg.Conn, table *change.Table, r *relation) error {
	switch {
	case r == nil:
		return changed(table.Name, "it was dropped")
	case r.name() != table.Name:
		return changed(table.Name, "it was renamed to %s", r.name())
	case !r.describes(table) || !slices.Equal(t.Columns, r.columnShapes()):
		return changed(table.Name, "%s", t.difference(table, r))
	case r.Membership != t.Membership:
		return changed(table.Name, "it was taken out of the publication, so changes to it may be missing")
	}
	var findings fault.Findings
	if r.checkIdentity(&findings); len(findings) > 0 {
		return findings.Err()
	}
	leaves := map[uint32]leafShape{}
	for _, l := range r.leaves {
		before, known := t.Leaves[l.OID]
		// VACUUM FULL and TRUNCATE give a new file too, but leave the columns' catalog rows alone.
		if known && before.File != l.File && r.Stamp != t.Stamp {
			return changed(table.Name, "a column was altered and the table rewritten, as by ALTER COLUMN TYPE ... USING")
		}
		if !known {
			if filled, err := attachedWithRows(ctx, conn, r, l); err != nil {
				return err
			} else if filled {
				return changed(table.Name, "partition %s was attached with rows in it", l.Name)
			}
		}
		leaves[l.OID] = leafShape{File: l.File, Written: before.Written}
	}
	for oid, before := range t.Leaves {
		if _, kept := leaves[oid]; !kept && before.Written {
			return changed(table.Name, "one of its partitions was detached or dropped")
		}
	}
	t.Stamp, t.Leaves = r.Stamp, leaves
	return nil
}

func (t *tableShape) difference(table *change.Table, r *relation) string {
	now := r.columnShapes()
	for i, before := range t.Columns {
		name := table.Columns[i].Name
		switch at := slices.IndexFunc(now, func(c columnShape) bool { return c.Number == before.Number }); {
		case at < 0:
			return fmt.Sprintf("column %s was dropped", name)
		case r.columns[at].Name != name:
			return fmt.Sprintf("column %s was renamed to %s", name, r.columns[at].Name)
		case now[at] != before || r.columns[at].Type != table.Columns[i].Native.Type:
			return fmt.Sprintf("column %s was changed to %s", name, r.columns[at].Type)
		}
	}
	if len(now) > len(t.Columns) {
		return fmt.Sprintf("column %s was added", r.columns[len(t.Columns)].Name)
	}
	return "its key changed"
}

// attachedWithRows reports whether a new partition has rows from before it became one, which the log lacks.
func attachedWithRows(ctx context.Context, conn *pg.Conn, r *relation, l leaf) (filled bool, err error) {
	var (
		bornAttached, sameTransaction bool
		xid, bounds                   string
		command                       int64
	)
	// ATTACH updates the catalog rows of a table's own columns, but not those of its system columns.
	err = conn.QueryRow(ctx, `
		SELECT i.xmin = born.xmin AND EXISTS (
		           SELECT FROM pg_attribute a WHERE a.attrelid = $1 AND a.attnum > 0 AND a.xmin = born.xmin AND a.cmin::text = born.cmin::text),
		       i.xmin = born.xmin, i.xmin::text, i.cmin::text::int8, coalesce(pg_get_partition_constraintdef($1), 'true')
		FROM pg_inherits i, pg_attribute born WHERE i.inhrelid = $1 AND born.attrelid = $1 AND born.attnum = -1`, l.OID).
		Scan(&bornAttached, &sameTransaction, &xid, &command, &bounds)
	if err != nil || bornAttached {
		return false, err
	}
	err = conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM `+r.from()+` WHERE (`+bounds+`) AND tableoid = $1
		AND (NOT $4 AND age(xmin) > age($2::text::xid) OR xmin = $2::text::xid AND cmin::text::int8 < $3))`,
		l.OID, xid, command, sameTransaction).Scan(&filled)
	return filled, err
}

// covered reports whether truncating these leaves empties the table in the sink.
func (t *tableShape) covered(truncated []uint32) bool {
	for oid, l := range t.Leaves {
		if l.Written && !slices.Contains(truncated, oid) {
			return false
		}
	}
	return true
}
