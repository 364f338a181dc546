package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/internal/pg"
)

type sequence struct {
	Table     int
	Column    string
	OID       uint32
	Ascending bool
}

func (w *writer) AdvanceCounters(ctx context.Context, counters []change.Counter) error {
	oids := make([]uint32, len(w.targets))
	for i, t := range w.targets {
		oids[i] = t.OID
	}
	sequences, err := pg.Collect[sequence](ctx, w.conn, `
		SELECT place - 1, attname, seqrelid, seqincrement > 0
		FROM unnest($1::oid[]) WITH ORDINALITY t(oid, place) JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum > 0, LATERAL (`+pg.OwnedSequence+`) q
		WHERE has_sequence_privilege(seqrelid, 'UPDATE') AND has_sequence_privilege(seqrelid, 'SELECT, USAGE')`, oids)
	if err == nil && len(sequences) > 0 {
		err = w.fenced(ctx, func() error {
			for _, s := range sequences {
				if err := w.advance(ctx, s, counters); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return w.server.Explain(err, "advancing sequences")
}

func (w *writer) advance(ctx context.Context, s sequence, counters []change.Counter) error {
	t := w.targets[s.Table]
	column := t.source.ColumnIndex(s.Column)
	if column < 0 || t.source.Columns[column].Type.Kind != change.Int {
		return nil
	}
	furthest, beyond := "max", ">"
	if !s.Ascending {
		furthest, beyond = "min", "<"
	}
	last := fmt.Sprintf("SELECT %s(%s)::int8 FROM %s", furthest, pg.Ident(s.Column), t.only())
	if at := slices.IndexFunc(counters, func(c change.Counter) bool { return c.Table == s.Table && c.Column == column }); at >= 0 {
		last = fmt.Sprintf("SELECT '%d'::int8", counters[at].Last)
	}
	_, err := w.conn.Exec(ctx, fmt.Sprintf(`SELECT setval(seqrelid, last) FROM pg_sequence, (%s) s(last)
		WHERE seqrelid = %d AND last BETWEEN seqmin AND seqmax AND (last %s pg_sequence_last_value(seqrelid)) IS NOT FALSE`, last, s.OID, beyond))
	return err
}
