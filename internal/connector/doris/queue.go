package doris

import (
	"bytes"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
)

// queueBytes is how much encoded text is gathered before it is sent. One row can exceed it.
const queueBytes = 8 << 20

// queue holds encoded rows that have yet to be sent, as the bodies of loads.
type queue struct {
	text   []byte
	bodies []body

	// Scratch space for finding the keys that a delta both deletes and writes.
	deletes   []change.Row
	rewritten []bool
	key       change.Row
}

// body is one load's part of the text.
type body struct {
	target     *target
	start, end int
	rows       int
	signed     bool
}

func (q *queue) reset() {
	if cap(q.text) > 2*queueBytes {
		q.text = nil // grown for a huge row
	}
	q.text, q.bodies = q.text[:0], q.bodies[:0]
}

// add encodes a delta's rows. Whenever the queue is full it calls send, which must empty it.
func (q *queue) add(t *target, delta *change.Delta, send func() error) error {
	signed := len(delta.Deletes) > 0
	addRow := func(row change.Row, encode func(*target, []byte, change.Row, bool) ([]byte, error)) (err error) {
		if len(q.text) >= queueBytes || len(q.bodies) >= maxRoundLoads {
			if err := send(); err != nil {
				return err
			}
		}
		if n := len(q.bodies); n == 0 || q.bodies[n-1].target != t {
			q.bodies = append(q.bodies, body{target: t, start: len(q.text), signed: signed})
		}
		q.text, err = encode(t, q.text, row, signed)
		last := &q.bodies[len(q.bodies)-1]
		last.end, last.rows = len(q.text), last.rows+1
		return err
	}
	defer func() { clear(q.deletes) }() // they point into the batch
	for _, key := range q.netDeletes(t.source, delta) {
		if err := addRow(key, (*target).appendDelete); err != nil {
			return err
		}
	}
	for _, rows := range [...][]change.Row{delta.Inserts, delta.Upserts} {
		for _, row := range rows {
			if err := addRow(row, (*target).appendRow); err != nil {
				return err
			}
		}
	}
	return nil
}

// netDeletes leaves out the keys that the delta writes again, as a load must have each key once.
func (q *queue) netDeletes(table *change.Table, delta *change.Delta) []change.Row {
	if len(delta.Deletes) == 0 || len(delta.Inserts)+len(delta.Upserts) == 0 {
		return delta.Deletes
	}
	compare := func(a, b change.Row) int { return bytes.Compare(a, b) }
	q.deletes = append(q.deletes[:0], delta.Deletes...)
	slices.SortFunc(q.deletes, compare)
	q.rewritten = slices.Grow(q.rewritten[:0], len(q.deletes))[:len(q.deletes)]
	clear(q.rewritten)
	for _, rows := range [...][]change.Row{delta.Inserts, delta.Upserts} {
		for _, row := range rows {
			q.key = table.AppendKey(q.key[:0], row)
			if i, found := slices.BinarySearchFunc(q.deletes, q.key, compare); found {
				q.rewritten[i] = true
			}
		}
	}
	net := q.deletes[:0]
	for i, key := range q.deletes {
		if !q.rewritten[i] {
			net = append(net, key)
		}
	}
	return net
}
