package pipeline

import (
	"bufio"
	"context"
	"io"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/reader/plan"
)

const rawBufferBytes = 256 << 10

// rawColumns names the columns for copyRaw, or none unless both ends agree on the form of every value.
func (p *Pipeline) rawColumns(writer *output, ranges []change.Range) []string {
	if writer.extras.Raw == nil || len(ranges) != 1 || !p.ends.Source.CopiesRaw(ranges[0].Table) {
		return nil
	}
	return writer.extras.Raw.RawColumns(0)
}

// copyRaw takes a split's rows from source to sink without looking at them.
func (p *Pipeline) copyRaw(ctx context.Context, to sink.RawLoader, split *plan.Task, keys change.Range, columns []string) error {
	group, ctx := guard.WithContext(ctx)
	exit, entrance := io.Pipe()
	// A failure ends ctx before it breaks the pipe, so the other end's error does not hide it.
	defer context.AfterFunc(ctx, func() { _ = entrance.CloseWithError(ctx.Err()) })()
	read := func(emit emitRow) (err error) {
		p.pacer.rows-- // the trailer will be counted as a row
		split.Tables[0].Boundary, err = p.ends.Source.CopyRaw(ctx, p.task.ID, keys, columns, split.Exact, func(row []byte) error { return emit(0, row) })
		return err
	}
	group.Go(func() error {
		rows, first := bufio.NewWriterSize(entrance, rawBufferBytes), true
		err := p.pacer.pass(ctx, read, func(_ int, row []byte) (err error) {
			if first {
				// No sooner, for if the table has changed, the sink's transaction must still be able to say so.
				group.Go(func() (err error) {
					split.Rows, err = to.LoadRaw(ctx, 0, exit)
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
