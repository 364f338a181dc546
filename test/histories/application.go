// Package histories makes up DDL histories from seeds. Its tests run them under a job that is live, paused or killed,
// require the sink to end equal, and shrink a history that fails to a few statements.
package histories

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/test/rig"
)

// Application keeps changing the schema of a source that has other tables too. Each call has sessions of its own, so
// the servers may restart between calls.
type Application struct {
	// Options holds lines that the job file needs.
	Options string

	t            rig.T
	source, sink rig.Database
	dialect      dialect
	plan         plan
	nextSeed     uint64
	authors      []*author
}

const (
	liveHistories    = 2
	roundsPerHistory = 5
)

// NewApplication readies a job's source. Its sink must be of the same engine.
func NewApplication(t rig.T, engine string, job *rig.Job, seed uint64) *Application {
	// The other publications would leave out the tables that no history makes.
	p := plan{publication: []publication{forAllTables, ownPublication}[seed%2]}
	return &Application{Options: prepare(t, engine, job.Source, p),
		t: t, source: job.Source, sink: job.Sink, dialect: dialectOf(engine), plan: p, nextSeed: seed << 16}
}

// Change takes one history a round further. One that has ended has its tables dropped, and a new one takes its place.
func (app *Application) Change() {
	conn := dial(app.t, app.source, app.dialect)
	defer conn.Close()
	var a *author
	if len(app.authors) < liveHistories {
		a = newAuthor(newSession(app.t, conn, app.dialect, app.plan), history{seed: app.nextSeed})
		app.nextSeed++
		a.round = -1
	} else {
		a, app.authors = app.authors[0], app.authors[1:]
		a.conn = conn
	}
	logged := len(a.transcript)
	if a.round < roundsPerHistory {
		a.compose(a.round + 1)
		app.authors = append(app.authors, a)
	} else {
		a.dropTables()
	}
	app.t.Logf("%s", strings.ReplaceAll(strings.Join(a.transcript[logged:], "\n"), "@", a.prefix))
}

func (a *author) dropTables() {
	names := map[string]bool{}
	for _, t := range filter(a.tables(), (*table).isRoot) {
		names[t.String()] = true
	}
	a.run("DROP TABLE " + list(slices.Sorted(maps.Keys(names))) + " CASCADE")
}

// Compare says how the histories' tables differ in the sink, or returns nil.
func (app *Application) Compare() error {
	source, sink := dial(app.t, app.source, app.dialect), dial(app.t, app.sink, app.dialect)
	defer source.Close()
	defer sink.Close()
	for _, a := range app.authors {
		a.conn = source
		if err := a.compare(&session{t: app.t, conn: sink, dialect: app.dialect, prefix: a.prefix}); err != nil {
			return fmt.Errorf("history %s: %w", a.prefix, err)
		}
	}
	return nil
}

// Tamper adds a column to the sink's copies of the histories' tables, so that Compare has to object.
func (app *Application) Tamper() {
	sink := dial(app.t, app.sink, app.dialect)
	defer sink.Close()
	for _, a := range app.authors {
		s := &session{t: app.t, conn: sink, dialect: app.dialect, prefix: a.prefix}
		for _, t := range filter(s.tables(), (*table).isRoot) {
			s.query("ALTER TABLE " + t.String() + " ADD tampered int")
		}
	}
}
