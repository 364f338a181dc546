package pgsink

import (
	"context"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
)

// explainBadCharacter adds the column to the server's refusal of a character in a batch. It has another
// session try each column's text, since the writer's transaction has failed.
func (w *writer) explainBadCharacter(ctx context.Context, batch *change.Batch, refusal error) error {
	conn, err := w.server.Connect(ctx, w.id.Session())
	if err != nil {
		return refusal
	}
	defer conn.Close()
	for _, delta := range batch.Deltas {
		t := w.targets[delta.Table]
		rows := slices.Concat(delta.Inserts, delta.Updates, delta.Upserts)
		for _, move := range delta.Moves {
			rows = append(rows, move.Row)
		}
		for _, i := range t.written {
			column := &t.source.Columns[i]
			if column.Type.Kind == change.Bytes {
				continue
			}
			text := []byte{}
			for _, row := range rows {
				text = append(append(text, row.At(i).Data...), ' ')
			}
			_, err := conn.PgConn().ExecParams(ctx, "SELECT $1::text IS NULL", [][]byte{text}, nil, nil, nil).Close()
			if pg.IsBadCharacter(err) {
				return fault.Stopf(fault.CorrectValue(t.source.Name), "the sink's encoding cannot hold a value in column %s of %s: %w", column.Name, t.source.Name, err)
			}
		}
	}
	return refusal
}
