package histories

import (
	"context"
	"math/rand/v2"
	"regexp"
	"strings"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// A pair names the engines of source and sink.
type pair struct{ source, sink string }

// A failure is a history that left the sink different, or with which the job stopped.
type failure struct {
	history    history
	transcript []string
	problem    string
	stopped    bool
}

func (f failure) String() string {
	return strings.ReplaceAll(strings.Join(f.transcript, "\n")+"\n\n"+f.problem, "@", "")
}

// A player takes one history through a job. It writes the history if that has no steps yet.
type player struct {
	source, sink *session
	author       *author
	history      history
	difference   error
}

func (p *player) play(round int) {
	if p.author == nil {
		p.source.replay(p.history, round)
		return
	}
	p.author.compose(round)
	p.history = p.author.history
}

// A trial is one job, with the histories that run in it.
type trial struct {
	pair
	plan    plan
	players []*player
	// stop is why the job did not get to the end, or empty.
	stop string

	t      rig.T
	job    *rig.Job
	reader *rig.Node
	abort  context.CancelFunc
}

// runTrial does not fail the test, since shrinking has to go on after a failure.
func runTrial(ctx context.Context, engines pair, p plan, histories []history) *trial {
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	tr := &trial{pair: engines, plan: p, abort: abort}
	var log strings.Builder
	if !servers.Try(ctx, &log, func(t rig.T) { tr.run(t, histories) }) {
		tr.stop = log.String()
	}
	return tr
}

func (tr *trial) run(t rig.T, histories []history) {
	tr.t, tr.job = t, rig.NewJob(t, rig.Source(t, tr.source), rig.Sink(t, tr.sink))
	tr.job.Grant()
	tr.job.Options = prepare(t, tr.source, tr.job.Source, tr.plan)
	source, sink := connect(t, tr.job.Source, dialectOf(tr.source)), connect(t, tr.job.Sink, dialectOf(tr.sink))
	for _, h := range histories {
		p := &player{source: newSession(t, source, dialectOf(tr.source), tr.plan), history: h}
		p.sink = &session{t: t, conn: sink, dialect: dialectOf(tr.sink), prefix: p.source.prefix}
		if len(h.steps) == 0 {
			p.author = newAuthor(p.source, h)
		}
		tr.players = append(tr.players, p)
		p.play(0)
	}
	cluster := rig.NewCluster(t, rig.Options{})
	tr.reader = cluster.Readers[0]
	tr.watchReader()
	if tr.source == "postgresql" {
		tr.note("the publication is " + string(tr.plan.publication))
	}
	tr.note("the job starts")
	tr.job.Submit(cluster)
	tr.catchUp(tr.players...)
	timing := rand.New(rand.NewPCG(tr.plan.seed, 2))
	for i, r := range tr.plan.rounds {
		tr.playRound(i+1, r.job, timing)
		if r.catchUp {
			tr.catchUp(tr.remaining()...)
		}
	}
}

// watchReader ends the trial if the reader exits by itself, as it does in a panic.
func (tr *trial) watchReader() {
	process := tr.reader.Process
	go func() {
		if process.State().Exited() {
			tr.abort()
		}
	}()
}

func (tr *trial) restartReader() {
	tr.reader.Restart()
	tr.watchReader()
}

// remaining lists the histories that have shown no difference yet.
func (tr *trial) remaining() []*player {
	return filter(tr.players, func(p *player) bool { return p.difference == nil })
}

func (tr *trial) note(event string) {
	for _, p := range tr.remaining() {
		p.source.transcript = append(p.source.transcript, "-- "+event)
	}
}

func (tr *trial) playRound(number int, job condition, timing *rand.Rand) {
	tr.note("the job is " + string(job))
	switch job {
	case paused:
		tr.job.Do("pause")
	case down:
		tr.reader.Kill()
	}
	players := tr.remaining()
	killAfter := timing.IntN(max(len(players), 1))
	for i, p := range players {
		p.play(number)
		if job == live && p.history.alone {
			tr.catchUp(p)
		}
		if job == killed && i == killAfter {
			// The delay decides at which point of its work the reader dies.
			rig.Sleep(tr.t, time.Duration(timing.IntN(400))*time.Millisecond)
			tr.restartReader()
		}
	}
	switch job {
	case paused:
		tr.job.Do("resume")
	case down:
		tr.restartReader()
	}
}

func (tr *trial) catchUp(players ...*player) {
	tr.job.Wait()
	for _, p := range players {
		p.source.transcript = append(p.source.transcript, "-- baton wait")
		p.difference = p.source.compare(p.sink)
	}
}

func (tr *trial) differences() (found []failure) {
	for _, p := range tr.players {
		if p.difference != nil {
			found = append(found, failure{history: p.history, transcript: p.source.transcript, problem: p.difference.Error()})
		}
	}
	return found
}

// blame finds a history that stops the job by itself, or returns nil. It first tries one that the error names, and then
// halves the batch.
func (tr *trial) blame(ctx context.Context) *failure {
	if len(tr.players) == 1 {
		p := tr.players[0]
		return &failure{history: p.history, transcript: p.source.transcript, problem: tr.stop, stopped: true}
	}
	message, _, _ := strings.Cut(tr.stop, "output of ")
	named := filter(tr.players, func(p *player) bool { return strings.Contains(message, p.source.prefix) })
	half := len(tr.players) / 2
	for _, suspects := range [][]*player{named[:min(len(named), 1)], tr.players[:half], tr.players[half:]} {
		if len(suspects) == 0 {
			continue
		}
		var histories []history
		for _, p := range suspects {
			histories = append(histories, p.history)
		}
		if again := runTrial(ctx, tr.pair, tr.plan, histories); again.stop != "" {
			return again.blame(ctx)
		}
	}
	return nil
}

// stillFail runs histories side by side, and returns some that fail as an earlier one did.
func stillFail(ctx context.Context, engines pair, p plan, earlier failure, candidates []history) []failure {
	if len(candidates) == 0 {
		return nil
	}
	tr := runTrial(ctx, engines, p, candidates)
	if found := tr.differences(); !earlier.stopped && len(found) > 0 {
		return found
	}
	if tr.stop == "" {
		return nil
	}
	if len(candidates) == 1 {
		if !earlier.stopped || kindOfStop.FindString(tr.stop) != kindOfStop.FindString(earlier.problem) {
			return nil
		}
		return []failure{*tr.blame(ctx)}
	}
	// A stop hides what the other candidates would have done.
	half := len(candidates) / 2
	return append(stillFail(ctx, engines, p, earlier, candidates[:half]), stillFail(ctx, engines, p, earlier, candidates[half:])...)
}

// kindOfStop keeps a history from shrinking into one that shows another fault.
var kindOfStop = regexp.MustCompile(`panic|SQLSTATE \w+|ERROR \d+`)
