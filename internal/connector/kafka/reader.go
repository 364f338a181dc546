package kafka

import (
	"bytes"
	"context"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/kafka/debezium"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

// topicReader reads a table as a consumer has it after applying its topic in order.
type topicReader struct {
	sink   *Sink
	tables []change.Name
}

var _ source.Encoded = (*topicReader)(nil)

// Inspect implements source.Reader.
func (r *topicReader) Inspect(ctx context.Context, id task.ID) (found source.Inspection, err error) {
	c, err := r.sink.connect(id)
	if err != nil {
		return found, err
	}
	defer c.Close()
	tables := make([]change.Table, len(r.tables))
	for i, name := range r.tables {
		tables[i].Name = name
	}
	names := r.sink.topicsOf(tables)
	topics, err := c.find(ctx, names...)
	if err != nil {
		return found, err
	}
	found.Instance = string(engine)
	for i, name := range names {
		if topics[name].exists() {
			found.Tables = append(found.Tables, tables[i])
		}
	}
	return found, nil
}

// Encoder implements source.Encoded.
func (r *topicReader) Encoder(table change.Table) (func(change.Row) change.Row, error) {
	events, err := debezium.NewTable(&r.sink.events, &table, r.sink.topicOf(table.Name))
	var image debezium.Image
	var encoded change.Row
	return func(row change.Row) change.Row {
		image = events.AppendSpelled(image[:0], row)
		encoded = appendColumns(encoded[:0], events, len(table.Columns), image)
		return encoded
	}, err
}

// appendColumns gives each of an image's values its place in the table, and takes the quotes off strings for the report.
func appendColumns(dst change.Row, events *debezium.Table, columns int, image debezium.Image) change.Row {
	for column, field := 0, 0; column < columns; column++ {
		if len(image) == 0 || events.Column(field) != column {
			dst = dst.AppendNull()
			continue
		}
		var value change.Value
		value, image = image.Next()
		if text, quoted := bytes.CutPrefix(value.Data, []byte(`"`)); quoted {
			value.Data = text[:len(text)-1]
		}
		dst, field = dst.AppendValue(value), field+1
	}
	return dst
}

// Divide implements source.Reader. A topic can only be read whole.
func (*topicReader) Divide(_ context.Context, _ task.ID, tables []change.Table, _ []bool, _ int64) (ranges [][]change.Range, _ error) {
	for _, table := range tables {
		ranges = append(ranges, change.Ranges(table, nil, 0))
	}
	return ranges, nil
}

// Copy implements source.Reader.
func (r *topicReader) Copy(ctx context.Context, id task.ID, ranges []change.Range, _ bool, emit func(int, change.Row) error) (source.Boundary, error) {
	return nil, r.sink.withLedger(ctx, id, func(c *client, view *ledgerView) error {
		for part := range ranges {
			if err := r.read(ctx, c, view, &ranges[part].Table, func(row change.Row) error { return emit(part, row) }); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *topicReader) read(ctx context.Context, c *client, view *ledgerView, table *change.Table, emit func(change.Row) error) error {
	name := r.sink.topicOf(table.Name)
	topics, err := c.find(ctx, name)
	if err != nil || !topics[name].exists() {
		return err
	}
	t := &target{table: table, topic: topics[name]}
	if t.Table, err = debezium.NewTable(&r.sink.events, table, name); err != nil {
		return err
	}
	for _, owner := range view.owners()[name] {
		if t.owned, err = decode[ownership](view, topicKey(owner, name)); err != nil {
			return err
		}
	}
	schemas := r.sink.newRegistry()
	defer schemas.close()
	events := &replay{client: c, target: t, decoder: schemas.decoder(ctx)}
	if err := events.measure(ctx); err != nil {
		return err
	}
	var row change.Row
	return events.rows(ctx, func(held *heldRow) error {
		row = appendColumns(row[:0], t.Table, len(table.Columns), held.image)
		return emit(row)
	})
}

// Seek implements source.Reader.
func (*topicReader) Seek(context.Context, task.ID) (source.Seeker, error) {
	return nil, source.ErrCannotSeek
}
