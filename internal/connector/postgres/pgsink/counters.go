package pgsink

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/sink"
)

// advance is a sequence of the sink, and what it has to reach.
type advance struct {
	pg.Sequence
	goal   pg.SequenceValue
	source *change.Sequence // nil unless the goal is a sequence's
}

func (w *writer) AdvanceCounters(ctx context.Context, counters []change.Counter) error {
	// The call comes regularly, and before each answer to `baton wait`.
	if err := w.recheckAll(ctx); err != nil {
		return err
	}
	return w.server.Explain(w.advanceCounters(ctx, counters), "advancing sequences")
}

func (w *writer) advanceCounters(ctx context.Context, counters []change.Counter) error {
	named, err := w.standaloneAdvances(ctx, counters)
	if err != nil {
		return err
	}
	advances, err := w.columnAdvances(ctx, counters)
	if err != nil {
		return err
	}
	advances = slices.DeleteFunc(append(advances, named...), func(a advance) bool { return !a.Updates || !a.Uses })
	sequences := make([]pg.Sequence, len(advances))
	for i, a := range advances {
		sequences[i] = a.Sequence
	}
	values, err := w.conn.SequenceValues(ctx, sequences)
	if err != nil {
		return err
	}
	var blocked error
	var moves []string
	for _, a := range advances {
		now, known := values[a.OID]
		switch {
		case a.outgrown():
			err = w.yielding(ctx, a.FullName(), func() error { return w.adopt(ctx, a) })
		case a.goal.Value < a.Min || a.goal.Value > a.Max, known && !a.ahead(now):
			continue
		default:
			moves = append(moves, a.setValue())
		}
		if values[a.OID] = a.goal; errors.As(err, new(*sink.Blocked)) {
			blocked, err = err, nil
		}
		if err != nil {
			return err
		}
	}
	for some := range slices.Chunk(moves, tablesPerTransaction) {
		if err := w.yielding(ctx, change.Name{}, func() error { return w.exec(ctx, some...) }); err != nil {
			return err
		}
	}
	return blocked
}

// ahead reports whether the goal is further on than a value.
func (a *advance) ahead(now pg.SequenceValue) bool {
	if a.goal.Value == now.Value {
		return a.goal.Called && !now.Called
	}
	return a.goal.Value > now.Value == (a.Increment > 0)
}

// outgrown reports whether the source has altered its sequence so that the sink's cannot follow as it is.
func (a *advance) outgrown() bool {
	return a.Owned && a.source != nil && (a.goal.Value < a.Min || a.goal.Value > a.Max || a.source.Increment > 0 != (a.Increment > 0))
}

func (a *advance) setValue() string {
	return fmt.Sprintf("SELECT setval(%d::oid, '%d', %t)", a.OID, a.goal.Value, a.goal.Called)
}

// adopt gives a sequence the source's options and value. One that cannot take them stays as it is.
func (w *writer) adopt(ctx context.Context, a advance) error {
	alter := fmt.Sprintf("ALTER SEQUENCE %s %s RESTART %d", pg.Qualified(a.FullName()), pg.SequenceOptions(a.source), a.goal.Value)
	_, err := w.attempt(ctx, alter, a.setValue())
	return err
}

func towards(sequence pg.Sequence, counter change.Counter) advance {
	if source := counter.Sequence; source != nil {
		return advance{Sequence: sequence, source: source, goal: pg.SequenceValue{Value: source.Value, Called: source.Called}}
	}
	return advance{Sequence: sequence, goal: pg.SequenceValue{Value: counter.Last, Called: true}}
}

// standaloneAdvances pairs the source's standalone sequences with the sink's of the same names. It
// makes those that are missing, as for a table that was copied before its default came to use one.
func (w *writer) standaloneAdvances(ctx context.Context, counters []change.Counter) (advances []advance, err error) {
	byName := map[change.Name]change.Counter{}
	var names []change.Name
	for _, counter := range counters {
		if source := counter.Sequence; source != nil && source.Standalone {
			byName[source.Name], names = counter, append(names, source.Name)
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	found, err := w.conn.NamedSequences(ctx, names)
	if err != nil {
		return nil, err
	}
	if len(found) < len(byName) {
		for name, counter := range byName {
			if slices.ContainsFunc(found, func(s pg.Sequence) bool { return s.FullName() == name }) {
				continue
			}
			need := pg.SequenceDefinition(counter.Sequence)
			if err := w.yielding(ctx, name, func() error { return w.provide(ctx, nil, need) }); err != nil {
				return nil, err
			}
		}
		found, err = w.conn.NamedSequences(ctx, names)
	}
	for _, sequence := range found {
		advances = append(advances, towards(sequence, byName[sequence.FullName()]))
	}
	return advances, err
}

// columnAdvances finds the goals of the sequences that the sink's columns use, whatever their names.
func (w *writer) columnAdvances(ctx context.Context, counters []change.Counter) (advances []advance, err error) {
	oids, places := make([]uint32, len(w.targets)), map[uint32]int{}
	for i, t := range w.targets {
		oids[i], places[t.OID] = t.OID, i
	}
	// standalone has the columns that use each such sequence at the source.
	byColumn, standalone := map[[2]int]change.Counter{}, map[change.Name][][2]int{}
	for _, counter := range counters {
		place := [2]int{counter.Table, counter.Column}
		byColumn[place] = counter
		if source := counter.Sequence; source != nil && source.Standalone {
			standalone[source.Name] = append(standalone[source.Name], place)
		}
	}
	sequences, err := w.conn.ColumnSequences(ctx, oids)
	if err != nil {
		return nil, err
	}
	for _, s := range sequences {
		t := w.targets[places[s.Table]]
		column := t.source.ColumnIndex(s.Column)
		place := [2]int{places[s.Table], column}
		counter, given := byColumn[place]
		// After a rename, the source's sequence of this name may number other columns than the sink's does.
		users := standalone[s.FullName()]
		followedByName := slices.Contains(users, place) || len(users) > 0 && !given
		switch {
		case column < 0, followedByName, !s.Updates:
		case given:
			advances = append(advances, towards(s.Sequence, counter))
		case s.Direct && t.source.Columns[column].Type.Kind == change.Int:
			furthest, err := w.furthest(ctx, t, s)
			if err != nil {
				return nil, err
			}
			if furthest != nil {
				advances = append(advances, towards(s.Sequence, change.Counter{Last: *furthest}))
			}
		}
	}
	return advances, nil
}

// furthest returns the last of a column's values that its sequence could have given out, or nil.
func (w *writer) furthest(ctx context.Context, t *target, s pg.ColumnSequence) (value *int64, err error) {
	aggregate := "max"
	if s.Increment < 0 {
		aggregate = "min"
	}
	query := fmt.Sprintf("SELECT %s(%s)::int8 FROM %s WHERE %[2]s BETWEEN '%[4]d'::int8 AND '%[5]d'::int8", aggregate, pg.Ident(s.Column), t.only(), s.Min, s.Max)
	err = w.yielding(ctx, t.source.Name, func() error { return w.conn.QueryRow(ctx, query).Scan(&value) })
	return value, err
}
