package compare

import (
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/transform"
)

// pairEncoded is pair for a sink whose rows are compared in its own encoding. A key in that
// encoding means nothing to the source, so neither side is read by key.
func pairEncoded(mapped []transform.Table, sink source.Encoded, found []change.Table) (tables []*Table, err error) {
	for i := range mapped {
		described := mapped[i].Sink()
		var candidates []change.Table
		if slices.ContainsFunc(found, func(t change.Table) bool { return t.Name == described.Name }) {
			candidates = append(candidates, described)
		}
		t := pair(&mapped[i], candidates, described.Engine, change.Scope{}, Written)
		if tables = append(tables, t); t.MissingTable {
			continue
		}
		for _, side := range Sides {
			clear(t.views[side].forms)
			t.views[side].key = nil
		}
		compared := t.Compared
		compared.Needs = described.Needs
		if t.views[Source].encode, err = sink.Encoder(compared); err != nil {
			return nil, err
		}
	}
	return tables, nil
}
