package pipeline

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/scratch"
	"github.com/baton-cdc/baton/internal/task"
)

const (
	// rowsPerReport is how often a split that is reading reports its rows.
	rowsPerReport = 1000
	// paceInterval is how often a split that is waiting looks at its share of the rate again.
	paceInterval = 50 * time.Millisecond
	// spoolMemory is how much of a spool is in memory, and spoolBytes how much it holds in all.
	spoolMemory, spoolBytes = splitBatchBytes, 1 << 30
)

// pacer counts a split's rows, and holds it to its share of the job's copy rate. It never waits while
// the split has a transaction open at either end, since that would hold locks and a snapshot for longer.
// The rows are read at full speed, wait in a spool until they are due, and are written at full speed.
type pacer struct {
	pipeline *Pipeline
	rows     int64     // read so far
	due      float64   // the rows that the rate has allowed so far
	counted  time.Time // up to which due is counted
}

// share is the split's rows per second: the job's, divided among its running splits on all readers.
func (p *pacer) share() float64 {
	return float64(p.pipeline.task.Spec.CopyRowsPerSecond) / float64(max(p.pipeline.host.RunningSplits(), 1))
}

func (p *pacer) limited() bool { return p.pipeline.task.Spec.CopyRowsPerSecond > 0 }

// row counts a row that has been read.
func (p *pacer) row() {
	p.pipeline.watchdog.beat()
	p.rows++
	if p.rows%rowsPerReport == 0 {
		p.report()
	}
}

// report shows the rows that have been read and are due.
func (p *pacer) report() {
	rows := max(p.rows, 0)
	if p.limited() {
		now := time.Now()
		p.due += p.share() * now.Sub(p.counted).Seconds()
		p.counted = now
		rows = min(rows, int64(p.due))
	}
	p.pipeline.report(func(progress *task.Progress) { progress.Rows = uint64(rows) })
}

// wait returns so long before all the rows that have been read are due.
func (p *pacer) wait(ctx context.Context, early time.Duration) error {
	for p.limited() {
		p.pipeline.watchdog.beat()
		p.report()
		secondsLeft := (float64(p.rows)-p.due)/p.share() - early.Seconds()
		if secondsLeft <= 0 {
			break
		}
		pause := time.Duration(min(secondsLeft, paceInterval.Seconds()) * float64(time.Second))
		if err := await.Sleep(ctx, pause+time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// emitRow takes a row of one of a split's tables. The row is valid until it returns.
type emitRow func(table int, row []byte) error

// pass hands the rows of a read to emit when they are due. If the spool cannot hold them all they go on
// at once, and the split waits after its commit instead.
func (p *pacer) pass(ctx context.Context, read func(emitRow) error, emit emitRow) error {
	spool := scratch.Records{Memory: spoolMemory}
	defer spool.Close()
	var index [4]byte // of the table, before each row
	release := func(record []byte) error {
		p.pipeline.watchdog.beat()
		return emit(int(binary.LittleEndian.Uint32(record)), record[len(index):])
	}
	holding, began := p.limited(), time.Now()
	err := read(func(table int, row []byte) error {
		p.row()
		if holding {
			binary.LittleEndian.PutUint32(index[:], uint32(table))
			if spool.Size()+int64(len(row)) <= spoolBytes && spool.Add(index[:], row) == nil {
				return nil
			}
			holding = false
			if err := spool.Each(release); err != nil {
				return err
			}
			spool.Close()
		}
		return emit(table, row)
	})
	if err != nil || !holding {
		return err
	}
	// Writing the rows will take about as long as reading them did.
	if err := p.wait(ctx, time.Since(began)); err != nil {
		return err
	}
	return spool.Each(release)
}
