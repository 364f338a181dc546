package source

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/offsets"
)

// A sink that keeps every change cannot have the log replayed over splits that were read at different
// times, since a key would go back in time. Each split has its own snapshot boundary instead, and a
// change is left out if the split with its key holds it already.

// Split is one of the ranges in which a table was copied. It ends where the next begins.
type Split struct {
	Lower    change.Row `json:"lower,omitempty"` // as in change.Range
	Boundary Boundary   `json:"snapshot_boundary"`
}

// SplitJudge is what a source has to know for SkipCopied.
type SplitJudge interface {
	// Holds reports whether the snapshot with a boundary holds the transaction that is being delivered.
	Holds(Boundary) (bool, error)
	// Reached counts the bounds that a row's key is not below, in the server's order. There are at most MostBounds.
	Reached(table int, row change.Row, bounds []change.Row) (int, error)
}

// MostBounds lets two questions to the server find a key among 4,096 splits.
const MostBounds = 64

// SkipCopied returns a receiver that applies ReadOptions.Splits.
func SkipCopied(to Receiver, tables []change.Table, options ReadOptions, judge SplitJudge) Receiver {
	if len(options.Splits) == 0 {
		return to
	}
	return &splitFilter{Receiver: to, tables: tables, splits: options.Splits, until: options.ReplayUntil, judge: judge}
}

type splitFilter struct {
	Receiver
	tables []change.Table
	splits map[int][]Split // nil once the log is past every snapshot
	until  offsets.Position
	judge  SplitJudge
}

func (f *splitFilter) Commit(at offsets.Checkpoint) error {
	if at.Position.Covers(f.until) {
		f.splits = nil
	}
	return f.Receiver.Commit(at)
}

func (f *splitFilter) Change(c change.Change) error {
	switch {
	case f.splits[c.Table] == nil:
		return f.Receiver.Change(c)
	case c.Op == change.Truncate, c.Op == change.Cascade:
		return f.changeAll(c)
	case f.tables[c.Table].Rekeys(c):
		return f.changeKey(c)
	}
	row := c.New
	if c.Op == change.Delete {
		row = c.Old
	}
	copied, err := f.copied(c.Table, row)
	if err != nil || copied {
		f.Heard(false)
		return err
	}
	return f.Receiver.Change(c)
}

// changeAll is for a change that may reach any row.
func (f *splitFilter) changeAll(c change.Change) error {
	holding := 0
	for _, split := range f.splits[c.Table] {
		holds, err := f.judge.Holds(split.Boundary)
		if err != nil {
			return err
		}
		if holds {
			holding++
		}
	}
	switch holding {
	case 0:
		return f.Receiver.Change(c)
	case len(f.splits[c.Table]):
		return nil
	default:
		return Doubt(c.Table, "it was truncated, or reached by a cascade, in the middle of its copy")
	}
}

// changeKey is for an update that may move a row from one split to another.
func (f *splitFilter) changeKey(c change.Change) error {
	left, err := f.copied(c.Table, c.Old)
	if err != nil {
		return err
	}
	arrived, err := f.copied(c.Table, c.New)
	switch {
	case err != nil, left && arrived:
		return err
	case arrived:
		c.Op, c.New = change.Delete, nil
	case left && !c.New.Complete():
		return Doubt(c.Table, "a row with a large value that the log omits changed its key in the middle of the copy")
	case left:
		c.Op, c.Old = change.Insert, nil
	}
	return f.Receiver.Change(c)
}

// copied reports whether the split with a row's key holds the open transaction.
func (f *splitFilter) copied(table int, row change.Row) (bool, error) {
	splits := f.splits[table]
	for len(splits) > 1 {
		stride := (len(splits) + MostBounds - 1) / MostBounds
		var bounds []change.Row
		for at := stride; at < len(splits); at += stride {
			bounds = append(bounds, splits[at].Lower)
		}
		reached, err := f.reached(table, row, bounds)
		if err != nil {
			return false, err
		}
		splits = splits[reached*stride : min((reached+1)*stride, len(splits))]
	}
	return f.judge.Holds(splits[0].Boundary)
}

// reached asks the server, unless the key is integers, which every server orders alike.
func (f *splitFilter) reached(index int, row change.Row, bounds []change.Row) (int, error) {
	table := &f.tables[index]
	if slices.ContainsFunc(table.Key, func(column int) bool { return table.Columns[column].Type.Kind != change.Int }) {
		return f.judge.Reached(index, row, bounds)
	}
	key := table.AppendKey(nil, row)
	reached, equal := slices.BinarySearchFunc(bounds, key, compareIntegers)
	for ; equal; equal = reached < len(bounds) && compareIntegers(bounds[reached], key) == 0 {
		reached++
	}
	return reached, nil
}

// compareIntegers compares a bound with as many columns of a key as it has.
func compareIntegers(bound, key change.Row) int {
	for len(bound) > 0 {
		var a, b change.Value
		a, bound = bound.Next()
		b, key = key.Next()
		if order := compareInteger(a.Data, b.Data); order != 0 {
			return order
		}
	}
	return 0
}

func compareInteger(a, b []byte) int {
	sign := 1
	switch negativeA, negativeB := a[0] == '-', b[0] == '-'; {
	case negativeA && negativeB:
		sign, a, b = -1, a[1:], b[1:]
	case negativeA:
		return -1
	case negativeB:
		return 1
	}
	a, b = bytes.TrimLeft(a, "0"), bytes.TrimLeft(b, "0") // MySQL pads a ZEROFILL bound
	return sign * cmp.Or(cmp.Compare(len(a), len(b)), bytes.Compare(a, b))
}
