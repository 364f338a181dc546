package pipeline

import (
	"slices"

	"github.com/baton-cdc/baton/internal/change"
)

// recoverSwapped mends a state that the first release stored when a table took another's name. It then
// went on writing the one table's changes over the other's rows. Only that release gave this reason.
func (s *streamState) recoverSwapped() (changed bool) {
	for _, m := range s.members() {
		name := m.Source.Name
		at := slices.IndexFunc(s.Away, func(a away) bool { return a.Reason == "it was renamed to "+name.String() })
		// A table with an OID was described by a later release, and so has been copied or proven since.
		if at < 0 || m.Source.Engine != change.Postgres || m.Source.OID != 0 {
			continue
		}
		s.Away[at].Reason = tookName(name)
		s.sendAway(name, "another table took its name", false)
		changed = true
	}
	return changed
}

func tookName(name change.Name) string {
	return "it was renamed, and took the place of " + name.String()
}
