package postgres

import (
	"context"
	"encoding/json"

	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/internal/pg"
)

// shape is the fingerprint of the job's part of the catalog. It is the checkpoint's memo, and shows
// the changes that leave no trace in pgoutput's messages.
type shape struct {
	// Origin identifies the database, and stays the same on its standbys.
	Origin   string                 `json:"origin"`
	Timeline int32                  `json:"timeline"`
	Tables   map[string]*tableShape `json:"tables"` // by quoted name
}

type tableShape struct {
	OID        uint32               `json:"oid"`
	Columns    []columnShape        `json:"columns"`
	Numbered   int16                `json:"numbered"`
	Stamp      string               `json:"stamp"`
	Membership string               `json:"membership"`
	Leaves     map[uint32]leafShape `json:"leaves"`
	Uniques    map[string]string    `json:"uniques,omitempty"`
	Types      map[uint32][]string  `json:"types,omitempty"` // the members of its enums and composites
}

type columnShape struct {
	Number    int16  `json:"n"`
	Type      uint32 `json:"type"`
	Typmod    int32  `json:"mod"`
	Generated string `json:"generated,omitempty"`
}

type leafShape struct {
	File     uint32 `json:"file"`
	Attached string `json:"attached,omitempty"`
	// Written is set unless the sink is known to hold no row of this partition.
	Written bool `json:"written,omitempty"`
}

func newShape(ctx context.Context, conn *pg.Conn, now *catalog, oids []uint32) (*shape, error) {
	server, err := readServer(ctx, conn)
	s := &shape{Origin: server.Origin, Timeline: server.Timeline, Tables: map[string]*tableShape{}}
	for _, oid := range oids {
		r := now.relations[oid]
		leaves := map[uint32]leafShape{}
		for _, l := range r.leaves {
			leaves[l.OID] = leafShape{File: l.File, Attached: l.Attached, Written: true}
		}
		s.Tables[pg.Qualified(r.name())] = now.shapeOf(r, leaves)
	}
	return s, err
}

func (c *catalog) shapeOf(r *relation, leaves map[uint32]leafShape) *tableShape {
	t := &tableShape{
		OID: r.OID, Columns: r.columnShapes(), Numbered: r.Numbered, Stamp: r.Stamp, Membership: c.membership(r),
		Leaves: leaves, Uniques: r.Uniques, Types: map[uint32][]string{},
	}
	var add func(oid uint32)
	add = func(oid uint32) {
		if members := c.types[oid].Members; len(members) > 0 {
			t.Types[oid] = members
		}
		for _, part := range c.types[oid].Parts {
			add(part)
		}
	}
	for _, column := range r.columns {
		add(column.TypeOID)
	}
	return t
}

// membership changes if the table was ever out of the publication, or that left out some of its changes.
func (c *catalog) membership(r *relation) string { return c.publication.Version + " " + r.Membership }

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

func decodeShape(memo []byte) (*shape, error) {
	s := &shape{Tables: map[string]*tableShape{}}
	if err := json.Unmarshal(memo, s); err != nil {
		return nil, fault.Stopf(fault.Recopy, "the job's checkpoint in the sink's ledger is damaged: %w", err)
	}
	return s, nil
}
