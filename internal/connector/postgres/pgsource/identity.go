package pgsource

import (
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
)

// checkIdentity finds leaves whose updates and deletes the log could not tie to a row of the table.
func (r *relation) checkIdentity(findings *fault.Findings) {
	for _, l := range r.leaves {
		switch {
		case r.identifies(l):
		case !l.Logged:
			fix := fault.Remedyf("%s; or, if it is unlogged, make it logged with ALTER TABLE, which locks it while it is rewritten", fault.Exclude(r.name()))
			findings.Problem(fix, "source table %s is unlogged or foreign, so its changes are not in the log", l.Name).
				Among("these source tables are unlogged or foreign, so their changes are not in the log", l.Name)
		case l.Full:
			findings.Problem(r.identityFix(l), "source table %s has REPLICA IDENTITY FULL and the virtual generated column %s, so publishing it would make its UPDATEs fail",
				l.Name, strings.Join(r.generated("v"), ", ")).
				Among("these source tables have REPLICA IDENTITY FULL and a virtual generated column, so publishing them would make their UPDATEs fail", l.Name)
		case len(l.Identity) == 0:
			findings.Problem(r.identityFix(l), "source table %s has no replica identity, so publishing it would make its UPDATEs and DELETEs fail", l.Name).
				Among("these source tables have no replica identity, so publishing them would make their UPDATEs and DELETEs fail", l.Name)
		default:
			findings.Problem(r.identityFix(l), "the replica identity of partition %s is not the key of source table %s", l.Name, r.name()).
				Among("the replica identity of these partitions is not the key of their source table", l.Name)
		}
	}
}

// identifies reports whether the log ties each change of the leaf to a row of the table.
func (r *relation) identifies(l leaf) bool {
	if l.Full {
		return l.Logged && r.generated("v") == nil
	}
	return l.Logged && len(l.Identity) > 0 && sameSet(l.Identity, r.Key)
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// identityStatement gives a leaf an identity without reading its rows. It is empty if that cannot be done.
func (r *relation) identityStatement(l leaf) string {
	switch {
	case !l.Logged:
		return ""
	case !r.Partitioned && len(r.Key) > 0: // it has a primary key, and does not use it
		return "ALTER TABLE " + l.Name + " REPLICA IDENTITY DEFAULT"
	case r.generated("v") != nil:
		return ""
	case r.generated("s") != nil && len(l.Identity) > 0: // under FULL, a publication that lacks the column would make its updates fail
		return ""
	default:
		return "ALTER TABLE " + l.Name + " REPLICA IDENTITY FULL"
	}
}

func (r *relation) identityFix(l leaf) fault.Remedy {
	statement := r.identityStatement(l)
	switch {
	case statement == "":
		return fault.Remedyf("give %s a primary key, from an index that is built concurrently, and it and its partitions REPLICA IDENTITY DEFAULT; or %s",
			r.name(), fault.Exclude(r.name()))
	case len(r.Key) == 0:
		return sourceFix(pg.BriefLock, statement).Notef("or add a primary key that is not deferrable, under which less is logged")
	default:
		return sourceFix(pg.BriefLock, statement)
	}
}

// publishFix adds the table to a publication. It gives the table the identities that it lacks in the
// same transaction, or else the application's updates would fail from then on.
func (r *relation) publishFix(publication string, first ...string) fault.Remedy {
	var steps []string
	for _, l := range r.leaves {
		if r.identifies(l) {
			continue
		}
		statement := r.identityStatement(l)
		if statement == "" {
			return fault.Remedyf("mend the other problem of %s, and run `baton check` again", r.name())
		}
		steps = append(steps, statement)
	}
	add := "ALTER PUBLICATION " + pg.Ident(publication) + " ADD TABLE ONLY " + pg.Qualified(r.name())
	if len(steps) > 0 {
		add = transaction(append(steps, add)...)
	}
	return sourceFix(slices.Concat(first, []string{pg.BriefLock, add})...)
}

func transaction(statements ...string) string {
	return "BEGIN; " + strings.Join(statements, "; ") + "; COMMIT"
}
