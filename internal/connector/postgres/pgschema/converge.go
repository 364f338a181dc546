package pgschema

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
)

const (
	// longestHold is about how long the stream waits at a time, unless one statement takes longer.
	longestHold = 200 * time.Millisecond
	// longestGathering is how long builds go on before their last steps are done. To hold the stream once for
	// each would be slow, since it checks all its tables afterwards.
	longestGathering = 2 * time.Second
	// briefLocks keeps the stream, and the queries that queue behind a lock, from waiting for long.
	briefLocks = "SET LOCAL lock_timeout = '100ms'"
	// mostReadings bounds how often a convergence compares anew. To make one object can remove or reveal others.
	mostReadings = 5

	dependentObjects = "2BP01"
)

type holdFunc func(context.Context, func() error) error

// convergence closes gaps until none is left that it can close.
type convergence struct {
	*ends
	comparison
	readSink func(context.Context) (objects, error)
	// ready reports whether a wanted object's tables are in the sink, and concerns whether a gap is to be closed now.
	ready    func(*object) bool
	concerns func(gap) bool
	// caughtUp and hold are as in schema.Stream, and are nil while nothing streams.
	caughtUp func(context.Context) error
	hold     holdFunc
	// refilled has the tables whose rows are about to be copied or repaired.
	refilled map[change.Name]bool
	// building is told of each index before it is built.
	building func(*object)

	made     map[key]bool
	failures map[key]error
	// hopeless marks what failed on the table's rows, which takes long to find out again.
	hopeless map[key]bool
	// progressed means that some gap has been closed.
	progressed bool
}

// run returns the gaps that are left.
func (c *convergence) run(ctx context.Context) (left []gap, err error) {
	c.made, c.failures, c.hopeless = map[key]bool{}, map[key]error{}, map[key]bool{}
	if left, err = c.compare(ctx); err != nil || len(left) == 0 {
		return nil, err
	}
	if c.caughtUp != nil {
		// The sink may lack only what is still in the log, or get rows from there that break a new constraint.
		if err := c.caughtUp(ctx); err != nil {
			return nil, err
		}
		if left, err = c.compare(ctx); err != nil {
			return nil, err
		}
	}
	if err := c.to.exec(ctx, createRecords); err != nil {
		return nil, err
	}
	for range mostReadings {
		pending := slices.DeleteFunc(slices.Clone(left), func(g gap) bool { return c.hopeless[g.subject().key] })
		// A new partition gets its parent's indexes and checks by itself, so those are compared afterwards.
		if slices.ContainsFunc(pending, func(g gap) bool { return g.subject().kind == kindPartition && c.failures[g.subject().key] == nil }) {
			pending = slices.DeleteFunc(pending, func(g gap) bool { return g.subject().isPart() && g.subject().kind != kindPartition })
		}
		tried := len(c.failures)
		progress, err := c.closeAll(ctx, pending)
		c.progressed = c.progressed || progress
		if err != nil || !progress && len(c.failures) == tried {
			return left, err
		}
		if left, err = c.compare(ctx); err != nil {
			return nil, err
		}
	}
	return left, nil
}

// compare reads the sink, and remembers what is level.
func (c *convergence) compare(ctx context.Context) (gaps []gap, err error) {
	if c.have, err = c.readSink(ctx); err != nil {
		return nil, err
	}
	if c.comparison.records, err = c.ends.records(ctx); err != nil {
		return nil, err
	}
	if err := c.comparison.records.store(ctx, c.to, c.levelRecords(c.ready, c.made)); err != nil {
		return nil, err
	}
	clear(c.made)
	return slices.DeleteFunc(c.gaps(), func(g gap) bool {
		wanted := g.wanted
		return wanted != nil && (wanted.omitted != "" || wanted.streamed || !c.ready(wanted)) || c.isUsers(g) || !c.concerns(g)
	}), nil
}

// work is a gap that is being closed.
type work struct {
	gap
	steps steps
}

// closeAll goes over the gaps again while that helps, since one object may need a later one.
func (c *convergence) closeAll(ctx context.Context, pending []gap) (progress bool, err error) {
	for firstPass := true; len(pending) > 0; firstPass = false {
		var begun []work
		var failed []gap
		blocked := map[change.Name]bool{}
		err := whileHeld(ctx, c.hold, pending, func(g gap) error {
			way, err := c.begin(ctx, g, blocked)
			if c.failures[g.subject().key] != nil {
				failed = append(failed, g)
			} else if err == nil {
				begun = append(begun, work{g, way})
			}
			return err
		})
		for rest := begun; len(rest) > 0 && err == nil; {
			rest, err = c.completeSome(ctx, rest)
		}
		progress = progress || slices.ContainsFunc(begun, func(w work) bool { return c.failures[w.subject().key] == nil })
		if err != nil || len(begun) == 0 && (len(blocked) == 0 || !firstPass) {
			return progress, err
		}
		for table := range blocked {
			// Autovacuum gives way only to a session that waits for a second, and this lock lets queries and writes pass meanwhile.
			if _, err := c.attempt(ctx, block("BEGIN LOCK TABLE "+pg.Qualified(table)+" IN SHARE UPDATE EXCLUSIVE MODE; END")); err != nil {
				return progress, err
			}
		}
		pending = failed
	}
	return progress, nil
}

// whileHeld lets the stream go on now and then.
func whileHeld[T any](ctx context.Context, hold holdFunc, items []T, do func(T) error) error {
	for len(items) > 0 {
		some := func() error {
			for began := time.Now(); len(items) > 0 && time.Since(began) < longestHold; items = items[1:] {
				if err := do(items[0]); err != nil {
					return err
				}
			}
			return nil
		}
		var err error
		if hold == nil {
			err = some()
		} else {
			err = hold(ctx, some)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// attempt runs statements, and tells a refusal or a lock that was not to be had from an error that ends the convergence.
func (e *ends) attempt(ctx context.Context, statements ...string) (failure, err error) {
	err = e.to.exec(ctx, script(statements...))
	if code := pg.Code(err); code == pg.LockNotAvailable || code != "" && fault.NeedsPerson(e.sink.Explain(err, "changing the schema")) {
		return err, nil
	}
	return nil, err
}

func (c *convergence) briefly(ctx context.Context, statements ...string) (failure, err error) {
	if c.hold == nil {
		return c.attempt(ctx, statements...)
	}
	// Whatever a crash of the sink loses is made again.
	return c.attempt(ctx, slices.Concat([]string{briefLocks, "SET LOCAL synchronous_commit = off"}, statements)...)
}

var (
	errBlocked   = &pgconn.PgError{Code: pg.LockNotAvailable}
	errNotBatons = errors.New("the sink's is not of Baton's making, and cannot be changed in place")
)

// begin runs the first transaction of the first way that the sink takes, and otherwise notes the failure.
func (c *convergence) begin(ctx context.Context, g gap, blocked map[change.Name]bool) (way steps, err error) {
	subject := g.subject()
	if subject.isPart() && blocked[subject.relation] {
		c.failures[subject.key] = errBlocked
		return way, nil
	}
	for _, need := range subject.needs {
		if _, err := c.attempt(ctx, need); err != nil {
			return way, err
		}
	}
	var drop string
	if c.mayDrop(g.have) {
		if drop = g.have.drop; g.have.kind == kindPartition && !c.refilled[g.have.home()] {
			drop = script(requireEmpty(g.have.relation), drop)
		}
	}
	way, failure, err := c.beginAnyWay(ctx, g, drop)
	if pg.Code(failure) == dependentObjects && drop != "" {
		// What goes with it is missing at the next reading, and is made again.
		var safe bool
		if safe, err = c.mayCascade(ctx, c.to, g.have); safe {
			way, failure, err = c.beginAnyWay(ctx, g, drop+" CASCADE")
		}
	}
	if delete(c.failures, subject.key); failure != nil {
		c.failures[subject.key] = failure
	}
	if pg.Code(failure) == pg.LockNotAvailable && subject.isPart() {
		blocked[subject.relation] = true
	}
	return way, err
}

func (c *convergence) beginAnyWay(ctx context.Context, g gap, drop string) (way steps, failure, err error) {
	var bookkeeping []string
	if g.have != nil {
		bookkeeping = append(bookkeeping, c.comparison.records.forget(g.have.key))
	}
	if g.wanted != nil {
		bookkeeping = append(bookkeeping, c.comparison.records.write(g.wanted.key, digest(g.wanted.definition), ""))
	}
	failure = errNotBatons
	for _, way = range c.ways(g, drop) {
		if c.hold == nil && way.direct != "" {
			way = way.atOnce()
		}
		failure, err = c.briefly(ctx, slices.Concat(way.first, bookkeeping)...)
		if failure == nil || pg.Code(failure) == pg.LockNotAvailable {
			break
		}
	}
	return way, failure, err
}

// mayCascade reports whether all that depends on an object of the sink is Baton's, and holds no rows.
func (c *comparison) mayCascade(ctx context.Context, to *end, have *object) (bool, error) {
	if have.oid == 0 {
		return false, nil
	}
	// What is an internal part of another object, as a view's rule is, stands for that one.
	dependents, err := pg.Collect[struct{ OID uint32 }](ctx, to.Conn, `
		WITH RECURSIVE gone(oid, counts) AS (
			SELECT $1::oid, false
			UNION
			SELECT coalesce((SELECT min(refobjid) FROM pg_depend WHERE (classid, objid, objsubid, deptype) = (d.classid, d.objid, 0, 'i') AND d.deptype <> 'i'), d.objid),
			       d.deptype = 'n' OR d.deptype = 'a' AND gone.oid <> $1
			FROM gone JOIN pg_depend d ON d.refobjid = gone.oid)
		SELECT DISTINCT oid FROM gone WHERE counts AND oid <> $1`, have.oid)
	dispensable := map[uint32]bool{}
	for _, other := range c.have.list {
		if other.kind != kindTable && other.kind != kindPartition && c.isBatons(other) {
			dispensable[other.oid] = true
		}
	}
	return err == nil && !slices.ContainsFunc(dependents, func(d struct{ OID uint32 }) bool { return !dispensable[d.OID] }), err
}

// buildSettings let a build wait for the sink's older transactions, and sort in memory.
const buildSettings = `SET lock_timeout = 0;
	SELECT set_config('maintenance_work_mem', '256MB', false) WHERE pg_size_bytes(current_setting('maintenance_work_mem')) = 64 << 20`

// completeSome does the steps after the first for some of the work, and returns the rest.
func (c *convergence) completeSome(ctx context.Context, begun []work) (rest []work, err error) {
	var unfinished []work
	rest = begun
	for began := time.Now(); len(rest) > 0 && time.Since(began) < longestGathering; rest = rest[1:] {
		w := rest[0]
		// Until its last step a deferrable constraint refuses rows that the source took, so that step waits for no long build.
		if len(unfinished) > 0 && w.steps.build != "" && !c.isSmall(ctx, w.subject().relation) {
			break
		}
		failure, err := c.build(ctx, w)
		if err != nil {
			return nil, err
		}
		subject := w.subject()
		if failure != nil {
			c.failures[subject.key] = failure
			c.hopeless[subject.key] = subject.kind != kindRows
			// What the build has left can refuse rows, so it goes at once.
			w.steps.last = []string{abandon(subject), c.comparison.records.forget(subject.key)}
			unfinished, rest = append(unfinished, w), rest[1:]
			break
		}
		if len(w.steps.last) > 0 {
			unfinished = append(unfinished, w)
		} else {
			c.made[subject.key] = true
		}
	}
	return rest, whileHeld(ctx, c.hold, unfinished, func(w work) error { return c.finish(ctx, w) })
}

// isSmall reports whether a build on the sink's table is known to take only a moment.
func (c *convergence) isSmall(ctx context.Context, table change.Name) (small bool) {
	const mostBytes = 8 << 20
	err := c.to.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_class WHERE oid = to_regclass($1) AND relkind = 'r' AND pg_relation_size(oid) <= $2)`,
		pg.Qualified(table), mostBytes).Scan(&small)
	return err == nil && small
}

// finish does the last step. The failure of a build comes before its own.
func (c *convergence) finish(ctx context.Context, w work) error {
	key := w.subject().key
	late, err := c.briefly(ctx, w.steps.last...)
	if c.failures[key] == nil && late != nil {
		c.failures[key] = late
	}
	c.made[key] = c.failures[key] == nil
	return err
}

func (c *convergence) build(ctx context.Context, w work) (failure, err error) {
	if w.steps.build == "" {
		return nil, nil
	}
	if c.building != nil {
		c.building(w.wanted)
	}
	if err := c.to.exec(ctx, buildSettings); err != nil {
		return nil, err
	}
	if failure, err = c.attempt(ctx, w.steps.build); err != nil {
		return nil, err
	}
	return failure, c.to.exec(ctx, "SET lock_timeout = '"+lockPatience+"'")
}

// abandon removes what a build that failed has left. An index of that name may also be another table's.
func abandon(o *object) string {
	if o.kind != kindIndex {
		return o.drop
	}
	index := pg.Qualified(change.Name{Schema: o.relation.Schema, Name: o.member})
	return block(fmt.Sprintf(`BEGIN IF EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass(%s) AND indrelid = to_regclass(%s) AND NOT indisvalid)
		THEN DROP INDEX %s; END IF; END`, pg.Literal(index), pg.Literal(pg.Qualified(o.relation)), index))
}

// reason leaves out the server's detail, which can quote a row.
func reason(failure error) string {
	if server, ok := errors.AsType[*pgconn.PgError](failure); ok {
		return "the sink says: " + strings.TrimSpace(server.Message)
	}
	if failure == nil {
		return "the sink took its statement, and still does not have it as the source does"
	}
	return failure.Error()
}
