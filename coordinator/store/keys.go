package store

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/task"
)

// Every key of a job continues with its UUID, so that dropping it is a few range deletes.
const (
	issuedKey      = "/baton/issued"
	readersPrefix  = "/baton/readers/"  // name
	jobsPrefix     = "/baton/jobs/"     // job
	splitsPrefix   = "/baton/splits/"   // job, unit
	copiesPrefix   = "/baton/copies/"   // job, table
	ownersPrefix   = "/baton/owners/"   // job, unit, generation: tasks that own a unit
	orphansPrefix  = "/baton/orphans/"  // job, unit, generation: tasks that the reaper has yet to evict
	pathsPrefix    = "/baton/paths/"    // job, path, generation: every task
	familiesPrefix = "/baton/families/" // job, root, generation: every task again
	journalPrefix  = "/baton/journal/"  // job, key

	// These are used only in an external etcd.
	electionPrefix = "/baton/leader"
	saveStamp      = "/baton/stamp/save"
	pruneStamp     = "/baton/stamp/prune"
	stampsPrefix   = "/baton/stamps/" // job, unit: the stamp of its writes to the journal
)

var jobPrefixes = []string{jobsPrefix, splitsPrefix, copiesPrefix, ownersPrefix, orphansPrefix, pathsPrefix, familiesPrefix, journalPrefix, stampsPrefix}

func under(prefix string, job uuid.UUID) string { return prefix + job.String() + "/" }

// number spells a number so that keys sort by it.
func number[N task.Unit | task.Generation](n N) string { return fmt.Sprintf("%016x", uint64(n)) }

func taskKey(prefix string, id task.ID) string {
	return under(prefix, id.Job) + number(id.Unit) + "/" + number(id.Generation)
}

func stampKey(job uuid.UUID, unit task.Unit) string { return under(stampsPrefix, job) + number(unit) }

// pathPrefix takes the part of a path that follows the job's name.
func pathPrefix(job uuid.UUID, path []string) string {
	var key strings.Builder
	key.WriteString(under(pathsPrefix, job))
	for _, part := range path {
		key.WriteString(url.PathEscape(part) + "/")
	}
	return key.String()
}

func familyPrefix(job uuid.UUID, root task.Generation) string {
	return under(familiesPrefix, job) + number(root) + "/"
}

// pathKey marks the generation with a character that no escaped part contains.
func pathKey(t scheduler.Task) string {
	return pathPrefix(t.ID.Job, t.Path[1:]) + "#" + number(t.ID.Generation)
}

func familyKey(t scheduler.Task) string {
	return familyPrefix(t.ID.Job, t.Root) + number(t.ID.Generation)
}
