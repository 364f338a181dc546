package pipeline

import (
	"bufio"
	"context"
	"io"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/reader/plan"
)

const passageBytes = 256 << 10

// passage takes a split's rows from source to sink without looking at them.
type passage struct {
	*Pipeline
	from    source.RawCopier
	to      sink.RawLoader
	keys    change.Range
	columns []string
}

// rawPassage reports whether both ends agree on the form of every value.
func (p *Pipeline) rawPassage(writer *output, ranges []change.Range) (passage, bool) {
	from, to := p.ends.Source, writer.extras.Raw
	if to == nil || len(ranges) != 1 || !from.CopiesRaw(ranges[0].Table) {
		return passage{}, false
	}
	columns := to.RawColumns(0)
	return passage{p, from, to, ranges[0], columns}, len(columns) > 0
}

func (p passage) copy(ctx context.Context, split *plan.Task) error {
	group, ctx := guard.WithContext(ctx)
	exit, entrance := io.Pipe()
	// A failure ends ctx before it breaks the pipe, so the other end's error does not hide it.
	defer context.AfterFunc(ctx, func() { _ = entrance.CloseWithError(ctx.Err()) })()
	read := func(emit emitRow) (err error) {
		p.pacer.rows-- // the trailer will be counted as a row
		split.Tables[0].Boundary, err = p.from.CopyRaw(ctx, p.task.ID, p.keys, p.columns, split.Exact, func(row []byte) error { return emit(0, row) })
		return err
	}
	group.Go(func() error {
		rows, first := bufio.NewWriterSize(entrance, passageBytes), true
		err := p.pacer.pass(ctx, read, func(_ int, row []byte) (err error) {
			if first {
				// No sooner, for if the table has changed, the sink's transaction must still be able to say so.
				group.Go(func() (err error) {
					split.Rows, err = p.to.LoadRaw(ctx, 0, exit)
					return err
				})
			}
			first = false
			_, err = rows.Write(row)
			return err
		})
		if err == nil {
			err = rows.Flush()
		}
		if err != nil {
			return err
		}
		return entrance.Close()
	})
	return group.Wait()
}
