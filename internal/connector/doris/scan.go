package doris

import (
	"context"
	"encoding/base64"
	"strconv"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
)

// publish commits what was applied, without the unit's entry: Doris shows no load before that.
func (w *writer) publish(ctx context.Context) error {
	err := w.send(ctx)
	if err == nil && w.roundSize > 0 {
		err = w.commitRound(ctx, nil, nil)
	}
	return w.explain(ctx, err)
}

// Count implements sink.TableWriter.
func (w *writer) Count(ctx context.Context, table int) (rows uint64, err error) {
	if err := w.publish(ctx); err != nil {
		return 0, err
	}
	err = w.cluster.withCatalog(ctx, func(db *catalog) error {
		found, err := db.query(ctx, "SELECT COUNT(*) FROM "+mysqlconn.Ident(w.targets[table].name))
		if err == nil {
			rows, err = strconv.ParseUint(found[0][0], 10, 64)
		}
		return err
	})
	return rows, err
}

// Scan implements sink.TableWriter.
func (w *writer) Scan(ctx context.Context, table int, columns []int, emit func(change.Row) error) error {
	if err := w.publish(ctx); err != nil {
		return err
	}
	t := w.targets[table]
	narrow := t.source.Narrowed(columns)
	return w.cluster.withCatalog(ctx, func(db *catalog) error {
		var row change.Row
		return db.selectRows(ctx, &narrow, nil, func(stored change.Row) (err error) {
			row = row[:0]
			for _, column := range columns {
				var value change.Value
				if value, stored = stored.Next(); value.State == change.Present {
					if value.Data, err = t.fields[column].decode(value.Data); err != nil {
						return t.failed(err)
					}
				}
				row = row.AppendValue(value)
			}
			return emit(row)
		})
	})
}

// decode undoes what append does to a value.
func (f *field) decode(stored []byte) ([]byte, error) {
	switch {
	case f.from == change.Bytes:
		return base64.StdEncoding.AppendDecode(nil, stored)
	case f.to.Kind == change.Text:
		return stored, nil
	case f.from == change.Bool && string(stored) == "0":
		return []byte("f"), nil
	case f.from == change.Bool:
		return []byte("t"), nil
	case f.from == change.Instant:
		return []byte(string(stored) + "+00"), nil
	default:
		return stored, nil
	}
}
