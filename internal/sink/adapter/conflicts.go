package adapter

import (
	"hash/maphash"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
)

// conflicts finds the changes of a segment that must wait for the segments before it. Two changes conflict
// if they concern the same key, if they write the same value of a unique index, or if one concerns all of the
// other's table. A change waits if it conflicts with one of an earlier segment, or with one that waits.
//
// That is exact for keys. For a unique index it is only most of the truth, since the log omits the value that
// a row gives up, and the sink may take two spellings for one. The sink finds the rest: it refuses the row
// or has a session wait, and the later segment then gives way.
type conflicts struct {
	tables []tableRule
	seed   maphash.Seed
	values map[uint64]holder // by the hash of a key or of a unique value
	groups []groupHolders    // by tableRule.group
	hashes []uint64
}

// tableRule is how the changes to one table can conflict.
type tableRule struct {
	*change.Table
	// group is the same for the tables through which one cascade can pass.
	group  int
	unique [][]int
	// spellings is set if the sink may take different bytes for the same key.
	spellings bool
}

// groupHolders says who has changed anything in a group of tables, and who has changed it as a whole.
type groupHolders struct{ part, whole holder }

// holder is the number, from 1, of the one segment that has touched something.
type holder uint8

const (
	nobody holder = 0
	// everybody holds what a waiting change or several segments have touched, so that all later changes to it wait.
	everybody holder = 255
)

func (h holder) blocks(segment holder) bool { return h != nobody && h != segment }

func (h holder) with(segment holder) holder {
	if h.blocks(segment) {
		return everybody
	}
	return segment
}

func newConflicts(tables []change.Table, uniqueIndexes func(table int) [][]int) *conflicts {
	c := &conflicts{seed: maphash.MakeSeed(), values: map[uint64]holder{}, groups: make([]groupHolders, len(tables))}
	for i, cascadeGroup := range change.CascadeGroups(tables) {
		table := &tables[i]
		rule := tableRule{Table: table, group: i}
		if cascadeGroup != 0 {
			rule.group = cascadeGroup - 1
		}
		for _, columns := range uniqueIndexes(i) {
			// Baton's own columns follow the source's, and no change has them yet.
			rule.unique = append(rule.unique, slices.DeleteFunc(columns, func(column int) bool { return column >= len(table.Columns) }))
		}
		rule.spellings = slices.ContainsFunc(table.Key, func(column int) bool {
			kind := table.Columns[column].Type.Kind
			return kind != change.Int && kind != change.UUID && kind != change.Bytes
		})
		c.tables = append(c.tables, rule)
	}
	return c
}

// separate divides each segment's changes into those that it can write early and those that wait.
// It returns how many wait.
func (c *conflicts) separate(segments []*segment, replay bool) (waiting int) {
	// One table that may lack rows makes a replay of the batch that holds it.
	replay = replay || slices.ContainsFunc(c.tables, func(t tableRule) bool { return t.MayLackRows })
	clear(c.values)
	clear(c.groups)
	for i, s := range segments {
		var late []int
		place := 0
		for next := range s.all.All() {
			if c.mustWait(next, holder(i+1), replay) {
				late = append(late, place)
				s.late.Add(next)
			}
			place++
		}
		s.early = s.all.Without(late)
		waiting += len(late)
	}
	return waiting
}

// mustWait is called for every change in order, and notes what it touches.
func (c *conflicts) mustWait(next change.Change, segment holder, replay bool) bool {
	table := &c.tables[next.Table]
	group, whole := &c.groups[table.group], table.concernsAll(next, replay)
	waits := group.whole.blocks(segment) || whole && group.part.blocks(segment)
	c.hashes = c.hashes[:0]
	if !whole {
		c.addHash(next.Table, next.Old, table.Key)
		c.addHash(next.Table, next.New, table.Key)
		for _, columns := range table.unique {
			c.addHash(next.Table, next.New, columns)
		}
	}
	for _, hash := range c.hashes {
		waits = waits || c.values[hash].blocks(segment)
	}
	if waits {
		segment = everybody
	}
	for _, hash := range c.hashes {
		c.values[hash] = segment
	}
	group.part = group.part.with(segment)
	if whole {
		group.whole = group.whole.with(segment)
	}
	return waits
}

// concernsAll reports whether a change may reach rows that its key's bytes do not name.
func (t *tableRule) concernsAll(next change.Change, replay bool) bool {
	switch {
	case next.Op == change.Truncate, next.Op == change.Cascade:
		return true
	case len(t.Key) == 0:
		return next.Op != change.Insert
	default:
		// Outside a replay the sink refuses a key that it holds under another spelling. A replay replaces that row.
		return t.spellings && replay
	}
}

// addHash adds the hash of some of a row's values, unless one is NULL or not known. Equal hashes of
// different values only make a change wait.
func (c *conflicts) addHash(table int, row change.Row, columns []int) {
	if len(row) == 0 || len(columns) == 0 {
		return
	}
	const oddMultiplier = 0x9e3779b97f4a7c15
	hash := uint64(table) << 16
	for _, column := range columns {
		value := row.At(column)
		if value.State != change.Present {
			return
		}
		hash = (hash+uint64(column))*oddMultiplier ^ maphash.Bytes(c.seed, value.Data)
	}
	c.hashes = append(c.hashes, hash)
}
