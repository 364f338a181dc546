package mysqlsource_test

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlsource"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func TestMain(m *testing.M) { os.Exit(servers.Main(m)) }

// Tests that share these servers run one at a time, so each may purge logs and change settings.
var (
	withGTIDs = servers.Config{Engine: servers.MySQL}
	withFiles = servers.Config{Engine: servers.MySQL, Settings: map[string]string{"gtid_mode": "OFF", "enforce_gtid_consistency": "OFF"}}
	mariaDB   = servers.Config{Engine: servers.MariaDB}
)

func onEach(t *testing.T, configs []servers.Config, test func(*testing.T, servers.Config)) {
	for _, config := range configs {
		name := string(config.Engine)
		if config.Settings["gtid_mode"] == "OFF" {
			name += "-without-gtids"
		}
		t.Run(name, func(t *testing.T) { test(t, config) })
	}
}

func onEveryKindOfLog(t *testing.T, test func(*testing.T, servers.Config)) {
	onEach(t, []servers.Config{withGTIDs, withFiles, mariaDB}, test)
}

func onBothEngines(t *testing.T, test func(*testing.T, servers.Config)) {
	onEach(t, []servers.Config{withGTIDs, mariaDB}, test)
}

// fixture is a source that is driven as the pipeline would drive it, by a user with the documented grants.
type fixture struct {
	rig.MySQL
	t          *testing.T
	spec       job.Spec
	id         task.ID
	tables     []change.Table
	checkpoint offsets.Checkpoint
	boundaries map[int]source.Boundary
	onArrival  func()
}

func newFixture(t *testing.T, config servers.Config, setup string) *fixture {
	t.Helper()
	f := &fixture{MySQL: rig.NewMySQL(t, servers.SharedWith(t, config)), t: t, id: task.ID{Job: uuid.New()}}
	f.exec(setup)
	f.Grant(t, rig.SourceSide)
	f.through(f.Addr())
	f.spec.To, f.spec.Mode = f.spec.From, job.Initial
	return f
}

func (f *fixture) through(addr string) {
	var err error
	f.spec.From, err = job.ParseURL(f.JobURL(addr))
	rig.Must(f.t, err)
}

func (f *fixture) source() source.Source { return mysqlsource.New(&f.spec, sink.Needs{Cascades: true}) }

func (f *fixture) exec(sql string) servers.Rows {
	f.t.Helper()
	return f.Exec(f.t, sql)
}

// setGlobal lasts until the test ends.
func (f *fixture) setGlobal(name, value string) {
	keeper := rig.Connect(f.t, f)
	keeper.Exec("SET @was = @@GLOBAL." + name + ", GLOBAL " + name + " = " + value)
	was := keeper.Exec("SELECT IF(@was REGEXP '^[0-9]+$', @was, QUOTE(@was))")[0][0]
	f.t.Cleanup(func() { f.exec("SET GLOBAL " + name + " = " + was) })
}

func (f *fixture) inspect() fault.Findings {
	f.t.Helper()
	found, err := f.source().Inspect(f.t.Context(), f.id)
	rig.Must(f.t, err)
	f.tables = found.Tables
	return found.Findings
}

func (f *fixture) pin(ctx context.Context) (err error) {
	f.checkpoint, err = f.source().Pin(ctx, f.id, f.tables, func(context.Context) error { return nil })
	return err
}

func (f *fixture) start() *fixture {
	f.t.Helper()
	rig.Must(f.t, f.inspect().Err())
	rig.Must(f.t, f.pin(f.t.Context()))
	return f
}

func (f *fixture) copyRanges(ranges []change.Range, exact bool) (rows []change.Row, boundary source.Boundary, err error) {
	boundary, err = f.source().Copy(f.t.Context(), f.id, ranges, exact, func(_ int, row change.Row) error {
		rows = append(rows, append(change.Row(nil), row...))
		return nil
	})
	return rows, boundary, err
}

func (f *fixture) copy(table int) []change.Row {
	f.t.Helper()
	rows, _, err := f.copyRanges([]change.Range{{Table: f.tables[table]}}, false)
	rig.Must(f.t, err)
	return rows
}

// follow starts the next generation.
func (f *fixture) follow() (source.Log, error) {
	f.id.Generation++
	return f.source().Follow(f.t.Context(), f.id, f.tables, f.checkpoint)
}

var errCaughtUp = errors.New("caught up")

// receiver keeps the fixture's checkpoint, and ends the read at a position.
type receiver struct {
	*fixture
	until offsets.Position
	each  func(change.Change)
}

func (r receiver) Heard(searching bool) {
	if !searching && r.onArrival != nil {
		r.onArrival()
	}
}

func (r receiver) Change(c change.Change) error {
	r.each(c)
	return nil
}

func (r receiver) Commit(at offsets.Checkpoint) error {
	if !at.Position.Covers(r.checkpoint.Position) {
		return errors.New("the position went back")
	}
	var err error
	if at.Position, err = offsets.Decode(offsets.Encode(at.Position)); err != nil {
		return err
	}
	if r.checkpoint = at; r.until != nil && at.Position.Covers(r.until) {
		return errCaughtUp
	}
	return nil
}

// catchUp has a new generation read from the checkpoint to the end of the log.
func (f *fixture) catchUp(each func(change.Change)) error {
	log, err := f.follow()
	if err != nil {
		return err
	}
	defer log.Close()
	ctx, cancel := context.WithTimeout(f.t.Context(), rig.Patience)
	defer cancel()
	head, err := log.Head(ctx)
	if err != nil || f.checkpoint.Position.Covers(head) {
		return err
	}
	if err := log.Read(ctx, source.ReadOptions{Boundaries: f.boundaries}, receiver{f, head, each}); !errors.Is(err, errCaughtUp) {
		return err
	}
	return nil
}

// inserted catches up, and returns the rows that were inserted.
func (f *fixture) inserted() (rows []change.Row) {
	f.t.Helper()
	rig.Must(f.t, f.catchUp(func(c change.Change) {
		if c.Op == change.Insert {
			rows = append(rows, append(change.Row(nil), c.New...))
		}
	}))
	return rows
}

func format(rows []change.Row) string {
	text := make(servers.Rows, len(rows))
	for i, row := range rows {
		for _, value := range row.Values(nil) {
			if value.State == change.Null {
				value.Data = []byte(servers.Null)
			}
			text[i] = append(text[i], string(value.Data))
		}
	}
	return rig.Format(text)
}

func expect(t *testing.T, rows []change.Row, want string) {
	t.Helper()
	if got := format(rows); got != want {
		t.Errorf("got:\n%.2000q\nwant:\n%.2000q", got, want)
	}
}

func expectStop(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if !fault.NeedsPerson(err) {
		t.Fatalf("want a stop with %q, got %v", phrases, err)
	}
	rig.Must(t, rig.Mentions(err.Error(), phrases...))
}
