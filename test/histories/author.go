package histories

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// The flags of the package's tests set these.
var (
	onlyThemes string
	refusals   bool
)

// A change is one kind of DDL. Its function chooses what to apply it to, and returns no statements if nothing fits.
type change struct {
	name string
	make func(*author) edit
}

// An edit is a change, spelled out.
type edit struct {
	do, undo []string
	// atomic needs one transaction.
	atomic bool
	// transient leaves a table that cannot be replicated, so it is undone in the same transaction.
	transient bool
}

func do(statements ...string) edit { return edit{do: statements} }

func (e edit) undoneBy(statements ...string) edit {
	e.undo = statements
	return e
}

// An author makes up a history as it runs, choosing each statement from what the source's catalog then shows.
type author struct {
	*session
	*rand.Rand
	history history
	changes []change
	// shape is the column definitions that the history's tables start from.
	shape []string
	// spans remembers PostgreSQL's tables by OID.
	spans map[int64]span

	round         int
	counter       int
	inTransaction bool
	// made counts the edits that committed, by the name of their change.
	made map[string]int
}

func newAuthor(s *session, h history) *author {
	return &author{session: s, Rand: rand.New(rand.NewPCG(h.seed, 0)), history: h,
		spans: map[int64]span{}, made: map[string]int{}}
}

// compose writes and runs the steps of a round.
func (a *author) compose(round int) {
	a.round = round
	if round == 0 {
		a.changes = a.dialect.setUp(a)
		for _, t := range a.tables() {
			if !t.Partitioned {
				a.run(a.insert(t, a.idsOf(t)))
			}
		}
		return
	}
	// Many changes find nothing to apply to, or are refused.
	wanted := 1 + a.IntN(3)/2
	for attempt := 0; wanted > 0 && attempt < 12; attempt++ {
		if a.episode(0) {
			wanted--
		}
	}
}

func (a *author) percent(n int) bool { return a.IntN(100) < n }

// next returns a number that the history has not used.
func (a *author) next() int {
	a.counter++
	return a.counter
}

func (a *author) fresh(stem string) string { return stem + strconv.Itoa(a.next()) }

// run makes each statement a step, unless a transaction is open. It reports whether the server took them all.
func (a *author) run(statements ...string) bool {
	for _, statement := range statements {
		if !a.transaction(func() { a.exec(statement) }) {
			return false
		}
	}
	return true
}

func (a *author) transaction(body func()) bool {
	if a.inTransaction {
		body()
		return a.refusal == nil
	}
	a.inTransaction = true
	body()
	a.inTransaction = false
	statements, err := a.commit()
	if err != nil && refusals {
		a.t.Logf("refused: %v", err)
	}
	if len(statements) > 0 {
		a.history.steps = append(a.history.steps, step{a.round, statements})
	}
	return err == nil
}

// episode makes one edit among writes, perhaps with another inside it, and perhaps undoes it.
func (a *author) episode(depth int) bool {
	c := pick(a.Rand, a.changes)
	e := c.make(a)
	if len(e.do) == 0 {
		return false
	}
	transactional := !slices.ContainsFunc(e.do, func(statement string) bool { return !a.dialect.transactional(statement) })
	if a.inTransaction && !transactional {
		return false
	}
	done := false
	body := func() {
		a.write(20)
		if done = a.run(e.do...); !done {
			return
		}
		a.write(65)
		if depth < 2 && a.percent(20) {
			a.episode(depth + 1)
		}
		if e.transient || len(e.undo) > 0 && a.percent(50) {
			a.run(e.undo...)
			a.write(40)
		}
	}
	if transactional && (e.atomic || e.transient || a.percent(35)) {
		committed := a.transaction(func() { a.perhapsInSavepoint(body) })
		done = done && committed
	} else {
		body()
	}
	if done {
		a.made[c.name]++
	}
	return done
}

func (a *author) perhapsInSavepoint(body func()) {
	if a.percent(75) {
		body()
		return
	}
	name := a.fresh("s")
	a.exec("SAVEPOINT " + name)
	body()
	a.exec(pick(a.Rand, []string{"RELEASE SAVEPOINT ", "RELEASE SAVEPOINT ", "ROLLBACK TO SAVEPOINT "}) + name)
}

// table picks a table or partition, or returns nil.
func (a *author) table(wanted func(*table) bool) *table {
	return pick(a.Rand, filter(a.tables(), wanted))
}

// column picks a column, other than an id, of a table that is no partition. The table is nil if there is none.
func (a *author) column(wanted func(*table, column) bool) (*table, column) {
	candidates := func(t *table) []column {
		return filter(t.Columns, func(c column) bool { return c.Name != t.id() && wanted(t, c) })
	}
	t := a.table(func(t *table) bool { return t.isRoot() && len(candidates(t)) > 0 })
	if t == nil {
		return nil, column{}
	}
	return t, pick(a.Rand, candidates(t))
}

// onTable makes a change that applies to one table or partition.
func onTable(name string, wanted func(*table) bool, build func(*author, *table) edit) change {
	return change{name, func(a *author) edit {
		if t := a.table(wanted); t != nil {
			return build(a, t)
		}
		return edit{}
	}}
}

// onColumn makes a change that applies to one column.
func onColumn(name string, wanted func(*table, column) bool, build func(*author, *table, column) edit) change {
	return change{name, func(a *author) edit {
		if t, c := a.column(wanted); t != nil {
			return build(a, t, c)
		}
		return edit{}
	}}
}

func anyTable(*table) bool                { return true }
func anyColumn(*table, column) bool       { return true }
func isWritable(_ *table, c column) bool  { return c.Generated == "" }
func isGenerated(_ *table, c column) bool { return c.Generated != "" }
func isEnum(_ *table, c column) bool      { return c.Class == enum }

// isLoose accepts a column that can take any one value in all rows.
func isLoose(t *table, c column) bool { return c.Generated == "" && !t.distinct(c) }

func isLooseNumber(t *table, c column) bool { return isLoose(t, c) && c.Class == number }

// chooseThemes draws a few groups of changes. A history that keeps to them goes deeper than one that draws from all.
func (a *author) chooseThemes(themes []theme) (chosen []string, changes []change) {
	if onlyThemes != "" {
		themes = filter(themes, func(t theme) bool { return slices.Contains(strings.Split(onlyThemes, ","), t.name) })
	}
	if len(themes) == 0 {
		a.t.Fatalf("-themes %s names none of this engine's", onlyThemes)
	}
	count := min(1+a.IntN(3), len(themes))
	for _, at := range a.Perm(len(themes))[:count] {
		chosen, changes = append(chosen, themes[at].name), append(changes, themes[at].changes...)
	}
	return chosen, changes
}

type theme struct {
	name    string
	changes []change
}

// write gives each table that many chances in a hundred of a write.
func (a *author) write(percent int) {
	for _, root := range filter(a.tables(), (*table).isRoot) {
		leaf := pick(a.Rand, root.leaves())
		if leaf == nil || !a.percent(percent) {
			continue
		}
		target := pick(a.Rand, []*table{root, root, leaf})
		a.run(a.dml(target, a.idsOf(leaf)))
	}
}

func (a *author) dml(t *table, ids span) string {
	c := pick(a.Rand, filter(t.Columns, func(c column) bool { return isLoose(t, c) }))
	switch kind := a.IntN(10); {
	case kind < 2 && c.Name != "":
		return fmt.Sprintf("UPDATE %s SET %s = %s %s", t, c.Name, a.valueFor(t, c, ids), a.dialect.firstRow(t))
	case kind == 2 && c.Name != "":
		return fmt.Sprintf("UPDATE %s SET %s = %s", t, c.Name, a.valueFor(t, c, ids))
	case kind == 3:
		return fmt.Sprintf("UPDATE %s SET %s = %d %s", t, t.id(), a.newID(ids), a.dialect.firstRow(t))
	case kind == 4:
		return fmt.Sprintf("DELETE FROM %s %s", t, a.dialect.firstRow(t))
	}
	return a.insert(t, ids)
}

func (a *author) insert(t *table, ids span) string { return a.insertLike(t.String(), t, ids) }

// insertLike adds two rows to a table that has the columns of like.
func (a *author) insertLike(name string, like *table, ids span) string {
	var rows []string
	for range 2 {
		var values []string
		for _, c := range like.writable() {
			values = append(values, a.valueFor(like, c, ids))
		}
		rows = append(rows, "("+list(values)+")")
	}
	return fmt.Sprintf("INSERT INTO %s (%s) VALUES %s", name, list(names(like.writable())), list(rows))
}

func (a *author) valueFor(t *table, c column, ids span) string {
	switch {
	case t.distinct(c):
		return fmt.Sprintf("'%d'", a.newID(ids))
	case !c.NotNull && a.percent(10):
		return "NULL"
	}
	return a.dialect.value(a, c)
}

func (a *author) newID(ids span) int { return ids.low + a.next()%(ids.high-ids.low) }

const (
	leafSpan = 200
	rootSpan = 10 * leafSpan
)

// idsOf returns a partition's bounds. Any other table keeps those that it last had, or gets its own.
func (a *author) idsOf(t *table) span {
	if t.ids != (span{}) {
		a.spans[t.OID] = t.ids
	}
	if _, known := a.spans[t.OID]; !known {
		low := len(a.spans) * rootSpan
		a.spans[t.OID] = span{low, low + rootSpan}
	}
	return a.spans[t.OID]
}
