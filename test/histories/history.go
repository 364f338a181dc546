package histories

import (
	"math/rand/v2"
	"slices"
	"strings"
)

// A history is what an application does to a few tables of its own. In its statements @ stands for a prefix of names,
// so that many histories, or many versions of one, can run side by side in one job.
type history struct {
	seed uint64
	// alone has a live job catch up after this history's steps, before those of the next. Otherwise the job falls behind, and
	// what it does about one history has it look at the tables of all, which hides the faults of a job that is idle.
	alone bool
	steps []step
	// lacks is for shrink: the number of the statement that was taken out to make this history.
	lacks int
}

// A step is one transaction. Those of round 0 run before the job exists.
type step struct {
	round      int
	statements []string
}

func (h history) size() (statements int) {
	for _, s := range h.steps {
		statements += len(s.statements)
	}
	return statements
}

// without returns the history less some statements, which are numbered from 0 through all its steps.
func (h history) without(unwanted ...int) history {
	smaller, number := history{seed: h.seed, alone: h.alone}, 0
	for _, s := range h.steps {
		kept := step{round: s.round}
		for _, statement := range s.statements {
			if !slices.Contains(unwanted, number) {
				kept.statements = append(kept.statements, statement)
			}
			number++
		}
		if len(kept.statements) > 0 {
			smaller.steps = append(smaller.steps, kept)
		}
	}
	return smaller
}

// condition is what becomes of the job while a round's steps run.
type condition string

const (
	live   condition = "live"
	paused condition = "paused"
	down   condition = "killed before these steps, and started after them"
	killed condition = "killed and started again among these steps"
)

type round struct {
	job condition
	// catchUp has the job catch up and the sink compared after the round, before a later copy can hide a difference.
	// Otherwise the next round meets the job in the middle of its work.
	catchUp bool
}

// publication says who publishes a PostgreSQL source's tables, and how.
type publication string

const (
	ownPublication publication = "Baton's own"
	forTable       publication = "FOR TABLE"
	forAllTables   publication = "FOR ALL TABLES"
	forSchemas     publication = "FOR TABLES IN SCHEMA"
)

// A plan is what the histories in one job have in common.
type plan struct {
	seed        uint64
	publication publication
	rounds      []round // the first is round 1
	// small allows changes that have every table of the job copied again, which would hide the faults of a large batch.
	small bool
}

// A batch is the histories that run in one job.
type batch struct {
	plan
	histories []history // without steps
}

// These sizes of batches repeat through the seeds. Large batches are cheap, and in small ones the job is close behind the
// source. Each schema change has the job read the catalog for all its tables, which takes MySQL far longer.
var (
	largeBatches = []uint64{12, 1, 20, 3, 24, 16, 24}
	smallBatches = []uint64{6, 1, 8, 3, 6}
)

// aloneInBatch is how many histories of each batch run alone.
const aloneInBatch = 4

// batches covers count seeds from first on. A seed has the same plan whichever others run with it.
func batches(sizes []uint64, first, count uint64) (all []batch) {
	start := uint64(0)
	for n := 0; start < first+count; n++ {
		size := sizes[n%len(sizes)]
		var histories []history
		for seed := max(start, first); seed < min(start+size, first+count); seed++ {
			histories = append(histories, history{seed: seed, alone: seed-start < aloneInBatch})
		}
		if len(histories) > 0 {
			all = append(all, batch{newPlan(uint64(n), size), histories})
		}
		start += size
	}
	return all
}

func newPlan(number, size uint64) plan {
	r := rand.New(rand.NewPCG(number, 1))
	publications := []publication{ownPublication, forAllTables, forTable, ownPublication, forSchemas}
	p := plan{seed: number, publication: publications[number%uint64(len(publications))], small: size <= 3}
	conditions := []condition{live, paused, killed, live, down}
	count := 2 + r.IntN(2)
	for i := range count {
		p.rounds = append(p.rounds, round{job: pick(r, conditions), catchUp: i == count-1 || r.IntN(4) > 0})
	}
	return p
}

// pick returns the zero value if there is no choice.
func pick[T any](r *rand.Rand, choices []T) (chosen T) {
	if len(choices) == 0 {
		return chosen
	}
	return choices[r.IntN(len(choices))]
}

func filter[T any](all []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(v T) bool { return !wanted(v) })
}

func list(items []string) string { return strings.Join(items, ", ") }
