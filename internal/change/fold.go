package change

import (
	"bytes"
	"iter"
	"unsafe"
)

// Folder reduces runs of changes to their net effect. All tables share its memory, so that what
// it keeps between batches does not grow with their number.
type Folder struct {
	tables []Table
	deltas []*Delta       // by table; nil if the batch has not touched it
	epochs []uint32       // by table; nets from before its last truncate have a lower one
	byKey  map[slot]int32 // index into nets
	nets   []net
	order  []ranked
	keys   Row
	batch  Batch
}

type slot struct {
	table, epoch uint32
	key          string
}

// net is what the batch has done so far to one key or, without a key, to one distinct row.
type net struct {
	table, epoch uint32
	key          Row
	row          Row  // nil if the key has no row now
	from         Row  // the key whose earlier row has the values that are Unchanged in row
	existed      bool // the key had a row before the batch
	// For a table without a key: equal rows removed from those before the batch, and added since.
	removed, added int32
}

// NewFolder returns a Folder for changes to these tables.
func NewFolder(tables []Table) *Folder {
	return &Folder{
		tables: tables,
		deltas: make([]*Delta, len(tables)),
		epochs: make([]uint32, len(tables)),
		byKey:  map[slot]int32{},
	}
}

// Fold returns the net effect of the changes. The batch points into their rows, and is valid
// until the next call.
func (f *Folder) Fold(changes iter.Seq[Change], replay bool) *Batch {
	f.reset(replay)
	for c := range changes {
		switch {
		case c.Op == Truncate:
			f.delta(c.Table).Truncate = true
			f.epochs[c.Table]++
		case len(f.tables[c.Table].Key) == 0:
			f.addKeyless(c)
		default:
			f.addKeyed(c)
		}
	}
	return f.inKeyOrder(replay)
}

// FoldInserts is a quicker Fold for a buffer of OnlyInserts outside a replay, where no change can affect another.
func (f *Folder) FoldInserts(inserts *Buffer) *Batch {
	f.reset(false)
	for c := range inserts.All() {
		n := net{table: uint32(c.Table), epoch: f.epochs[c.Table]}
		if table := &f.tables[c.Table]; len(table.Key) == 0 {
			n.key, n.added = c.New, 1
		} else {
			start := len(f.keys)
			f.keys = table.AppendKey(f.keys, c.New)
			n.key, n.row = f.keys[start:], c.New
		}
		f.nets = append(f.nets, n)
	}
	return f.inKeyOrder(false)
}

func (f *Folder) reset(replay bool) {
	for _, delta := range f.batch.Deltas {
		f.deltas[delta.Table] = nil
	}
	clear(f.byKey)
	clear(f.nets)
	f.nets, f.keys, f.batch = f.nets[:0], f.keys[:0], Batch{Replay: replay}
}

// inKeyOrder makes the batch of the nets.
func (f *Folder) inKeyOrder(replay bool) *Batch {
	f.order = f.order[:0]
	for i := range f.nets {
		if n := &f.nets[i]; n.epoch == f.epochs[n.table] {
			f.order = append(f.order, ranked{f.tables[n.table].rank(n.key), int32(i)})
		}
	}
	sortByRank(f.order)
	for _, next := range f.order {
		f.emit(&f.nets[next.net], replay)
	}
	return &f.batch
}

func (f *Folder) delta(table int) *Delta {
	if f.deltas[table] == nil {
		f.deltas[table] = &Delta{Table: table}
		f.batch.Deltas = append(f.batch.Deltas, f.deltas[table])
	}
	return f.deltas[table]
}

// find returns the net for a key, which must stay unmodified for the batch. The pointer is valid until the next call.
func (f *Folder) find(table int, key Row) (n *net, fresh bool) {
	at := slot{uint32(table), f.epochs[table], unsafe.String(unsafe.SliceData(key), len(key))}
	if i, known := f.byKey[at]; known {
		return &f.nets[i], false
	}
	f.byKey[at] = int32(len(f.nets))
	f.nets = append(f.nets, net{table: at.table, epoch: at.epoch, key: key})
	return &f.nets[len(f.nets)-1], true
}

// findRow is find by a row's key. If the batch has not met the key, existed says whether it had a row.
func (f *Folder) findRow(table int, row Row, existed bool) (n *net, fresh bool) {
	start := len(f.keys)
	f.keys = f.tables[table].AppendKey(f.keys, row)
	if n, fresh = f.find(table, f.keys[start:]); fresh {
		n.existed = existed
	} else {
		f.keys = f.keys[:start]
	}
	return n, fresh
}

func (f *Folder) addKeyed(c Change) {
	if c.Op == Insert {
		n, _ := f.findRow(c.Table, c.New, false)
		n.row, n.from = c.New, nil
		return
	}
	before := c.Old
	if before == nil {
		before = c.New
	}
	n, fresh := f.findRow(c.Table, before, true)
	row, from := c.New, Row(nil)
	switch {
	case row.Complete():
	case fresh:
		from = n.key
	case n.row == nil:
		// Only a replay updates a row that is gone, and a later change decides what that key holds.
		row = nil
	default:
		// Not in shared memory, where many small updates of one large row would each keep a copy of it.
		if row = make(Row, 0, len(row)+len(n.row)).AppendFilled(row, n.row); !row.Complete() {
			from = n.from
		}
	}
	if c.Op == Update && c.Old != nil {
		n.row, n.from = nil, nil
		n, _ = f.findRow(c.Table, c.New, false)
	}
	n.row, n.from = row, from
}

func (f *Folder) addKeyless(c Change) {
	if c.Op != Insert {
		// An insert never cancels an earlier delete: in a replay that delete may find nothing.
		if n, _ := f.find(c.Table, c.Old); n.added > 0 {
			n.added--
		} else {
			n.removed++
		}
	}
	if c.Op != Delete {
		n, _ := f.find(c.Table, c.New)
		n.added++
	}
}

func (f *Folder) emit(n *net, replay bool) {
	d := f.delta(int(n.table))
	if n.existed && f.tables[n.table].MayLackRows {
		replay, f.batch.Replay = true, true
	}
	switch {
	case len(f.tables[n.table].Key) == 0:
		for range n.removed {
			d.Deletes = append(d.Deletes, n.key)
		}
		for range n.added {
			d.Inserts = append(d.Inserts, n.key)
		}
	case n.row == nil || n.from != nil && !bytes.Equal(n.from, n.key):
		if n.existed || replay {
			d.Deletes = append(d.Deletes, n.key)
		}
		if n.row != nil {
			d.Moves = append(d.Moves, Move{From: n.from, Row: n.row})
		}
	case replay && n.from == nil:
		d.Upserts = append(d.Upserts, n.row)
	case n.existed:
		d.Updates = append(d.Updates, n.row)
	default:
		d.Inserts = append(d.Inserts, n.row)
	}
}
