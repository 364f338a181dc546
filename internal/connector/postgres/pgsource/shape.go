package pgsource

import (
	"encoding/json"
	"maps"
	"strconv"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
)

// shape is the fingerprint of the job's part of the catalog. It is the checkpoint's source state, and shows
// the changes that leave no trace in pgoutput's messages.
type shape struct {
	// Origin identifies the database, and stays the same on its standbys.
	Origin string `json:"origin"`
	// Timeline is zero while the job reads a standby.
	Timeline int32                  `json:"timeline"`
	Tables   map[string]*tableShape `json:"tables"` // by shapeKey
}

// tableShape records the identities and versions of the catalog's rows for one table, and not only
// what they say, so that it also differs after a change that has been undone.
type tableShape struct {
	OID uint32 `json:"oid"`
	// These three go with the stored description of the table, and change only with it.
	Columns  []columnShape     `json:"columns"`
	Numbered int16             `json:"numbered"`
	Uniques  map[string]string `json:"uniques,omitempty"`

	// The rest is as the last audit found it. The fields are those of relationRow.
	Version    string               `json:"version,omitempty"`
	Stamp      string               `json:"stamp"`
	Membership string               `json:"membership"`
	Exceptions string               `json:"exceptions,omitempty"`
	KeyID      uint32               `json:"key_id,omitempty"`
	Leaves     map[uint32]leafShape `json:"leaves"`
	// Branches holds the attachment of each partition that is itself partitioned.
	Branches map[uint32]string `json:"branches,omitempty"`
	// Types holds the facts about each type that the table uses.
	Types map[uint32][]string `json:"types,omitempty"`

	// RecentlyAltered is set from when an audit finds a change until the sink has passed that moment. The
	// log may meanwhile hold rows from states of the table that no audit has seen.
	RecentlyAltered bool `json:"unsettled,omitempty"` // its name in stored states
	// Rekeyed means that the table may have had no key in one of those states.
	Rekeyed bool `json:"rekeyed,omitempty"`
}

type columnShape struct {
	Number     int16  `json:"n"`
	Type       uint32 `json:"type"`
	Typmod     int32  `json:"mod"`
	Generated  string `json:"generated,omitempty"`
	Collation  uint32 `json:"collation,omitempty"`
	Expression uint32 `json:"expression,omitempty"`
}

type leafShape struct {
	// File is the last file whose rows are all accounted for, or zero if there has been none.
	File     uint32 `json:"file"`
	Toast    uint32 `json:"toast,omitempty"`
	Attached string `json:"attached,omitempty"`
	// Order holds the table's column numbers in the partition's order, if that is another.
	Order []int16 `json:"order,omitempty"`
	// Written is set unless the sink is known to hold no row of this partition.
	Written bool `json:"written,omitempty"`
}

// shapeKey is a table's OID, since its name can pass to another. Only the tables that the first
// release described have none.
func shapeKey(table *change.Table) string {
	if table.OID == 0 {
		return pg.Qualified(table.Name)
	}
	return strconv.FormatUint(uint64(table.OID), 10)
}

// newShape is the fingerprint of tables that are about to be copied.
func newShape(now *catalog, oids []uint32) *shape {
	s := &shape{Tables: map[string]*tableShape{}}
	for _, oid := range oids {
		r := now.relations[oid]
		t := now.shapeOf(r)
		for _, l := range r.leaves {
			copied := t.Leaves[l.OID]
			copied.Written = true
			t.Leaves[l.OID] = copied
		}
		s.Tables[shapeKey(&change.Table{OID: oid})] = t
	}
	return s
}

func (c *catalog) shapeOf(r *relation) *tableShape {
	t := &tableShape{
		OID: r.OID, Columns: r.columnShapes(), Numbered: r.Numbered,
		Version: r.Version, Stamp: r.Stamp, Membership: c.publication.Version + " " + r.Membership,
		Exceptions: r.Exceptions, KeyID: r.KeyID, Uniques: r.Uniques,
		Leaves: map[uint32]leafShape{}, Branches: map[uint32]string{}, Types: map[uint32][]string{},
	}
	for _, l := range r.leaves {
		t.Leaves[l.OID] = leafShape{File: l.File, Toast: l.Toast, Attached: l.Attached, Order: r.orderOf(l)}
	}
	for oid, branch := range r.branches {
		t.Branches[oid] = branch.Attached
	}
	for _, column := range r.columns {
		for _, oid := range c.typesIn(column.TypeOID) {
			t.Types[oid] = c.facts(oid)
		}
	}
	return t
}

// sameVersion reports whether two audits found the same rows in the catalog.
func (t *tableShape) sameVersion(other *tableShape) bool {
	sameLeaf := func(a, b leafShape) bool { return a.File == b.File && a.Attached == b.Attached }
	sameFacts := func(a, b []string) bool { return containsAll(a, b) && containsAll(b, a) }
	return t.Version == other.Version && t.Stamp == other.Stamp &&
		t.Membership == other.Membership && t.Exceptions == other.Exceptions &&
		maps.Equal(t.Branches, other.Branches) &&
		maps.EqualFunc(t.Leaves, other.Leaves, sameLeaf) &&
		maps.EqualFunc(t.Types, other.Types, sameFacts)
}

func (r *relation) columnShapes() []columnShape {
	shapes := make([]columnShape, len(r.columns))
	for i, c := range r.columns {
		extra := r.extras[c.Number]
		shapes[i] = columnShape{
			Number: c.Number, Type: c.TypeOID, Typmod: c.Typmod, Generated: c.Generated,
			Collation: extra.Collation, Expression: extra.Expression,
		}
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

func decodeShape(sourceState []byte) (*shape, error) {
	s := &shape{Tables: map[string]*tableShape{}}
	if err := json.Unmarshal(sourceState, s); err != nil {
		return nil, fault.Stopf(fault.Resync, "the job's checkpoint in the sink's ledger is damaged: %w", err)
	}
	return s, nil
}
