package pgsource

import "strings"

// migrate completes a fingerprint that the first release stored. What it did not record is taken to
// have been as it is now, as that release assumed too.
func (t *tableShape) migrate(now *tableShape, r *relation) {
	if t.Version != "" {
		return
	}
	// It has no version that the catalog could have, so the table counts as recently altered at first.
	t.Version, t.Exceptions, t.KeyID = "unknown", now.Exceptions, now.KeyID
	for i, column := range t.Columns {
		extra := r.extras[column.Number]
		t.Columns[i].Collation, t.Columns[i].Expression = extra.Collation, extra.Expression
	}
	for name, older := range t.Uniques {
		if strings.HasPrefix(now.Uniques[name], older) {
			t.Uniques[name] = now.Uniques[name]
		}
	}
	t.Branches = map[uint32]string{}
	for _, l := range r.leaves {
		known, isKnown := t.Leaves[l.OID]
		if !isKnown {
			continue
		}
		if known.File == l.File {
			known.Toast = l.Toast
		}
		known.Order = r.orderOf(l)
		t.Leaves[l.OID] = known
		for _, branch := range r.branchesAbove(l) {
			t.Branches[branch.OID] = branch.Attached
		}
	}
	// It recorded only enums and composites, and fewer facts about them. Those still have to hold.
	older := t.Types
	t.Types = map[uint32][]string{}
	for oid, facts := range now.Types {
		t.Types[oid] = append(digests(older[oid]), facts...)
	}
}
