package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/offsets"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// littleLog is the most that a stream in a script replays by itself while other tables are live.
const littleLog = 100

// script drives a planner with a ledger of its own, and checks the commands that it gives.
type script struct {
	testing.TB
	*Planner
	job    Job
	ledger map[task.Unit]ledger.Entry
	// written is the number of definitions that the last store wrote for the stream.
	written int
	// rangesOf is how many ranges a table is divided into, if not one.
	rangesOf map[string]int
}

func newScript(tb testing.TB, edits ...func(*Job)) *script {
	s := &script{TB: tb, ledger: map[task.Unit]ledger.Entry{task.Stream: {}}, rangesOf: map[string]int{}}
	s.job = Job{
		Spec: s.spec(func(*batonv1.JobSpec) {}), Needs: sink.Needs{Cascades: true},
		Shadow: func(run int, table change.Name) change.Name { return public(fmt.Sprint(table.Name, "~", run)) },
	}
	for _, edit := range edits {
		edit(&s.job)
	}
	s.restart()
	return s
}

// streaming returns the script of a job whose tables are live at position 10.
func streaming(tb testing.TB, tables ...change.Table) *script {
	s := newScript(tb)
	s.copyAll(tables...)
	return s
}

func (s *script) copyAll(tables ...change.Table) {
	s.Helper()
	s.begin(10, s.fresh(tables...)...)
	s.complete(10)
}

func inMode(mode job.Mode) func(*Job) { return func(j *Job) { j.Spec.Mode = mode } }

func needing(needs sink.Needs) func(*Job) { return func(j *Job) { j.Needs = needs } }

func (s *script) spec(edit func(*batonv1.JobSpec)) *job.Spec {
	wire := &batonv1.JobSpec{Name: "shop", From: "postgres://db1/shop", To: "postgres://db2/replica"}
	edit(wire)
	spec, err := job.FromProto(wire)
	s.ok(err)
	return &spec
}

func (s *script) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// restart gives the ledger to a new task.
func (s *script) restart() {
	s.Helper()
	if s.Planner != nil {
		s.flush()
	}
	var err error
	s.Planner, err = Open(s.job, s.ledger[task.Stream])
	s.ok(err)
}

func (s *script) apply(edit func(*batonv1.JobSpec)) {
	s.job.Spec = s.spec(edit)
	s.restart()
}

func (s *script) request(r task.Resync) {
	r.Serial = uint64(len(s.job.Resyncs) + 1)
	s.job.Resyncs = append(s.job.Resyncs, r)
	s.restart()
}

func (s *script) resync(table string) { s.request(task.Resync{Table: public(table)}) }

func (s *script) store(entry ledger.Entry) {
	definitions := map[ledger.Version][]byte{}
	maps.Copy(definitions, s.ledger[entry.Unit].Definitions)
	maps.Copy(definitions, entry.Definitions)
	maps.DeleteFunc(definitions, func(_ ledger.Version, content []byte) bool { return content == nil })
	if entry.Unit == task.Stream {
		s.written = len(entry.Definitions)
		s.Stored(entry)
	}
	entry.Definitions = definitions
	s.ledger[entry.Unit] = entry
}

// flush reports whether there was anything to store.
func (s *script) flush() bool {
	s.Helper()
	save, err := s.Flush()
	s.ok(err)
	if save.Plan {
		maps.DeleteFunc(s.ledger, func(unit task.Unit, _ ledger.Entry) bool { return unit != task.Stream })
	}
	for _, entry := range save.Entries {
		s.store(entry)
	}
	return len(save.Entries) > 0
}

// move commits a position for some of the stream's tables, as a session does.
func (s *script) move(set *Set, to offsets.LSN) {
	s.flush()
	set.MoveTo(offsets.Checkpoint{Position: to, SourceState: set.SourceState})
	entry, err := s.Entry()
	s.ok(err)
	s.store(entry)
}

// expect stores the state, and checks the next command.
func (s *script) expect(want string) Command {
	s.Helper()
	s.flush()
	command := s.Next()
	s.same(describe(command), want)
	return command
}

func (s *script) same(got, want string) {
	s.Helper()
	if got != want {
		s.Fatalf("got  %q\nwant %q", got, want)
	}
}

func describe(command Command) string {
	switch c := command.(type) {
	case nil:
		return "nothing"
	case Survey:
		return strings.TrimSpace("survey" + list(", discarding", c.Discard, func(n change.Name) string { return n.Name }))
	case RunTasks:
		return "run " + string(c.Stage)
	case AwaitCatchUp:
		return "await " + string(c.Stage)
	case CatchUp:
		text := fmt.Sprintf("catch up from %d to %d", c.Set.Position.Position, c.Options.Until)
		for _, i := range slices.Sorted(maps.Keys(c.Options.Boundaries)) {
			text += fmt.Sprintf(", skipping %s up to %s", c.Set.Tables[i].Name.Name, c.Options.Boundaries[i])
		}
		return text
	case Alter:
		return fmt.Sprintf("alter %s to %s", columns(c.Before), columns(c.After))
	case Swap:
		return fmt.Sprintf("swap %s for %s", c.Shadow.Name, columns(c.Before))
	default:
		return strings.TrimPrefix(fmt.Sprintf("%T", c), "plan.")
	}
}

func list[T any](prefix string, items []T, name func(T) string) (text string) {
	for _, item := range items {
		text += " " + name(item)
	}
	if text == "" {
		return ""
	}
	return prefix + text
}

func columns(t change.Table) string {
	return t.Name.Name + "(" + strings.TrimSpace(list("", t.Columns, func(c change.Column) string { return c.Name })) + ")"
}

// expectNotes checks what the job's status says of its tables.
func (s *script) expectNotes(want ...string) {
	s.Helper()
	var got []string
	for _, note := range s.Notes() {
		got = append(got, fmt.Sprintf("%s %s: %s", note.Table.Name, note.State, note.Reason))
	}
	s.same(strings.Join(got, "; "), strings.Join(want, "; "))
}

// expectKept checks the position after which the source keeps its log during the next command.
func (s *script) expectKept(want offsets.Position) {
	s.Helper()
	if got := s.Beside(s.Next()).Options.Keep; got != want {
		s.Fatalf("the source keeps its log after %v, want %v", got, want)
	}
}

func (s *script) fresh(tables ...change.Table) (candidates []engine.Candidate) {
	for _, table := range tables {
		candidates = append(candidates, engine.Candidate{Table: transform.Of(s.job.Spec, transform.Redact(s.job.Spec, table))})
	}
	return candidates
}

// held is for tables that the sink has already.
func (s *script) held(tables ...change.Table) []engine.Candidate {
	candidates := s.fresh(tables...)
	for i := range candidates {
		candidates[i].Held = true
	}
	return candidates
}

// begin has a survey find the tables, and starts their run. It returns the tables that are to be made.
func (s *script) begin(at offsets.LSN, tables ...engine.Candidate) string {
	s.Helper()
	s.flush()
	found, err := s.Judge(engine.Preflight{Tables: tables}, time.Time{})
	s.ok(err)
	prepare, needed := s.Surveyed(found)
	if !needed {
		s.Fatal("no run is needed")
	}
	division := Division{SplitBytes: 100 * TypicalRowBytes}
	if prepare.Pin {
		division.Start = offsets.Checkpoint{Position: at, SourceState: []byte(fmt.Sprint("run", s.Runs+1))}
	}
	for i, table := range prepare.Sources() {
		bounds := make([]change.Row, max(s.rangesOf[table.Name.Name]-1, 0))
		for n := range bounds {
			bounds[n] = change.Row(nil).AppendString(fmt.Sprint(n + 1))
		}
		if prepare.Whole[i] {
			bounds = nil
		}
		if prepare.Divide {
			division.Ranges = append(division.Ranges, change.Ranges(table, bounds, 10))
		}
	}
	create := s.Prepared(prepare, division)
	return strings.TrimSpace(list("", create.Tables, func(t change.Table) string { return t.Name.Name }))
}

// splits returns the tasks' entries as ledger.Ledger.Splits does.
func (s *script) splits() (entries []ledger.Entry) {
	s.flush()
	for _, unit := range slices.Sorted(maps.Keys(s.ledger))[1:] {
		entries = append(entries, ledger.Entry{Unit: unit, State: s.ledger[unit].State})
	}
	return entries
}

// pending reads the tasks, and opens those that are ordered.
func (s *script) pending() (tasks []*Task) {
	s.Helper()
	order, err := s.TasksRead(s.splits())
	if s.ok(err); order == nil {
		return nil
	}
	for _, ref := range order.Pending {
		t, err := OpenTask(s.ledger[ref.Unit])
		s.ok(err)
		tasks = append(tasks, t)
	}
	return tasks
}

// expectTasks checks the tasks that are ordered, and returns them.
func (s *script) expectTasks(want ...string) []*Task {
	s.Helper()
	tasks := s.pending()
	var got []string
	for _, t := range tasks {
		text := strings.Join(t.Path, "/") + list(":", t.Written(), func(t transform.Table) string { return t.Into.Name })
		if t.Exact {
			text += ", exact"
		}
		got = append(got, text)
	}
	s.same(strings.Join(got, "; "), strings.Join(want, "; "))
	return tasks
}

func (s *script) commit(t *Task) {
	entry, err := t.Entry()
	s.ok(err)
	s.store(entry)
	t.Stored(entry)
}

// finish marks tasks done, and lets the planner read that.
func (s *script) finish(tasks ...*Task) {
	s.Helper()
	for _, t := range tasks {
		t.Done = true
		s.commit(t)
	}
	s.pending()
}

// complete takes the run to its end without incident, in a log that ends at a position.
func (s *script) complete(end offsets.LSN) {
	s.Helper()
	for s.flush(); s.Run != nil; s.flush() {
		s.obey(s.Next(), end)
	}
}

// reach is complete, but stops at a stage.
func (s *script) reach(stage Stage, end offsets.LSN) {
	s.Helper()
	for s.flush(); s.Run.Stage != stage; s.flush() {
		s.obey(s.Next(), end)
	}
}

func (s *script) obey(command Command, end offsets.LSN) {
	s.Helper()
	switch c := command.(type) {
	case RunTasks, AwaitCatchUp:
		if tasks := s.pending(); len(tasks) > 0 {
			s.finish(tasks...)
		}
	case FindEnd:
		s.EndFound(end, littleLog)
	case Overtake:
		s.move(&s.Live, end)
		s.ok(s.Overtaken(end))
	case CatchUp:
		s.move(c.Set, c.Options.Until.(offsets.LSN))
		s.CaughtUp()
	case Alter:
		s.Altered(c)
	case Swap:
		s.Swapped(c)
	case Join:
		s.ok(s.Joined(func(live, copied []byte) ([]byte, error) { return slices.Concat(live, copied), nil }))
	default:
		s.Fatalf("a run does not expect %s", describe(command))
	}
}

// revise reports changes to the live tables, each of which has a name before and a definition after.
func (s *script) revise(changes map[string]change.Table) {
	s.Helper()
	reshaped := new(source.Reshaped)
	for i, t := range s.Live.Tables {
		if after, changed := changes[t.Name.Name]; changed {
			reshaped.Revisions = append(reshaped.Revisions, source.Revision{Table: i, Altered: new(change.ByName(t.Source, after))})
		}
	}
	s.ok(s.Revised(reshaped))
}

func doubt(table int) *source.Reshaped {
	return &source.Reshaped{Revisions: []source.Revision{{Table: table, Doubt: "it was rewritten"}}}
}

func public(name string) change.Name { return change.Name{Schema: "public", Name: name} }

// keyless has the column id, and any others.
func keyless(name string, others ...string) change.Table {
	t := change.Table{Name: public(name), Engine: change.Postgres}
	for _, column := range append([]string{"id"}, others...) {
		t.Columns = append(t.Columns, change.Column{Name: column, Type: change.Type{Kind: change.Int}})
	}
	return t
}

func table(name string, others ...string) change.Table {
	t := keyless(name, others...)
	t.Key = []int{0}
	return t
}

func indexed(name string) change.Table {
	t := table(name, "v")
	t.Indexes = []change.Index{{Name: name + "_v", Columns: []int{1}}}
	return t
}

// child has a foreign key whose cascades are not in the log.
func child(name, parent string) change.Table {
	t := table(name, "parent")
	t.References = []change.Reference{{Name: "fk", Columns: []int{1}, Parent: public(parent), ParentColumns: []string{"id"}, OnDelete: change.Follow}}
	return t
}
