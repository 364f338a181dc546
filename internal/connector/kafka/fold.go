package kafka

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/maphash"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/kafka/debezium"
	"github.com/baton-cdc/baton/internal/scratch"
)

// step is what one record does to one row.
type step struct {
	op        debezium.Op
	partition int32
	key       []byte // empty in a table without one
	image     debezium.Image
	// move names the key change of which the step is a half.
	move string
}

// identity is the key or, without one, the whole row.
func (s *step) identity(dst []byte) []byte {
	dst = binary.LittleEndian.AppendUint32(dst, uint32(s.partition))
	if len(s.key) > 0 {
		return append(dst, s.key...)
	}
	return append(dst, s.image...)
}

// heldRow is a row that a topic holds.
type heldRow struct {
	step
	copies int
}

// stepFile holds steps in order. The zero value is empty.
type stepFile struct {
	scratch.Records
	packed change.Row
}

func (f *stepFile) add(s step) error {
	f.packed = binary.LittleEndian.AppendUint32(f.packed[:0], uint32(s.partition))
	f.packed = f.packed.AppendString(string(s.op)).Append(s.key).Append(s.image).AppendString(s.move)
	return f.Add(f.packed)
}

// each passes on the steps between two offsets. They are valid until it returns.
func (f *stepFile) each(from, until int64, use func(step) error) error {
	var values []change.Value
	return f.Between(from, until, func(data []byte) error {
		values = change.Row(data[4:]).Values(values)
		return use(step{debezium.Op(values[0].Data), int32(binary.LittleEndian.Uint32(data)), values[1].Data, values[2].Data, string(values[3].Data)})
	})
}

// foldBytes is the memory for rows. It is a variable for tests.
var foldBytes = 16 << 20

// folder reduces steps to rows in bounded memory: it divides them among files by their rows until each file's rows fit.
type folder struct {
	table   *debezium.Table
	working func()
	steps   stepFile
	// partitionStart is where the steps of the present partition begin.
	partitionStart int64

	// A key change may mark values that only the row under the old key has, which may be in another file.
	// Such rows are set aside as they depart, and so are the rows that need them, until all files are done.
	departed   map[string][2]int64 // by key change, the offsets in departures
	departures stepFile
	unfinished stepFile
}

func newFolder(table *debezium.Table, working func()) *folder {
	if working == nil {
		working = func() {}
	}
	return &folder{table: table, working: working, departed: map[string][2]int64{}}
}

func (f *folder) close() {
	f.steps.Close()
	f.departures.Close()
	f.unfinished.Close()
}

func (f *folder) beginPartition() { f.partitionStart = f.steps.Size() }

// clearPartition forgets the steps of the present partition.
func (f *folder) clearPartition() { f.steps.Truncate(f.partitionStart) }

func (f *folder) add(s step) error {
	f.working()
	if s.move != "" && s.op == debezium.Create {
		if f.hasMarks(s.image) {
			f.departed[s.move] = [2]int64{}
		} else {
			s.move = ""
		}
	}
	return f.steps.add(s)
}

func (f *folder) hasMarks(image debezium.Image) bool {
	for i := 0; len(image) > 0; i++ {
		var value change.Value
		if value, image = image.Next(); f.table.Marked(i, value) {
			return true
		}
	}
	return false
}

// filled returns a copy of an image that has an earlier one's values in place of its marks.
func (f *folder) filled(image, earlier debezium.Image) debezium.Image {
	result := make(debezium.Image, 0, len(image))
	for i := 0; len(image) > 0; i++ {
		var value, was change.Value
		value, image = image.Next()
		if was, earlier = earlier.Next(); f.table.Marked(i, value) {
			value = was
		}
		result = result.AppendValue(value)
	}
	return result
}

func (f *folder) fold(ctx context.Context, each func(*heldRow) error) error {
	if err := f.foldFile(ctx, &f.steps, each); err != nil {
		return err
	}
	return f.unfinished.each(0, f.unfinished.Size(), func(s step) error {
		// Each departed row is older than the one before it, so the chain ends.
		for range len(f.departed) {
			at := f.departed[s.move]
			if s.move = ""; at[1] == 0 {
				break
			}
			f.working()
			err := f.departures.each(at[0], at[1], func(earlier step) error {
				s.image, s.move = f.filled(s.image, earlier.image), earlier.move
				return nil
			})
			if err != nil {
				return err
			}
		}
		return each(&heldRow{step: s})
	})
}

var errTooManyRows = errors.New("the rows do not fit in memory")

func (f *folder) foldFile(ctx context.Context, steps *stepFile, each func(*heldRow) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	rows, err := f.apply(steps)
	if errors.Is(err, errTooManyRows) {
		return f.divide(ctx, steps, each)
	}
	for _, row := range rows {
		for ; row.copies > 0 && err == nil; row.copies-- {
			if f.working(); row.move != "" {
				err = f.unfinished.add(row.step)
			} else {
				err = each(row)
			}
		}
	}
	return err
}

func (f *folder) apply(steps *stepFile) (map[string]*heldRow, error) {
	const bookkeeping = 200
	rows, size := map[string]*heldRow{}, 0
	var identity []byte
	return rows, steps.each(0, steps.Size(), func(s step) (err error) {
		f.working()
		identity = s.identity(identity[:0])
		row := rows[string(identity)]
		if row == nil && s.op == debezium.Delete {
			return nil
		}
		if row == nil {
			row = &heldRow{step: step{partition: s.partition, key: bytes.Clone(s.key)}}
			rows[string(identity)] = row
		} else {
			size -= 2*len(identity) + len(row.image) + bookkeeping
		}
		err = f.applyTo(row, s)
		if row.copies == 0 {
			delete(rows, string(identity))
		} else if size += 2*len(identity) + len(row.image) + bookkeeping; size > foldBytes && len(rows) > 1 {
			return errTooManyRows
		}
		return err
	})
}

func (f *folder) applyTo(row *heldRow, s step) error {
	switch {
	case s.op == debezium.Delete:
		row.copies--
		if _, needed := f.departed[s.move]; needed {
			start := f.departures.Size()
			err := f.departures.add(row.step)
			f.departed[s.move] = [2]int64{start, f.departures.Size()}
			return err
		}
	case s.op == debezium.Update && row.copies > 0:
		row.image = f.filled(s.image, row.image)
	case len(s.key) == 0:
		row.image, row.copies = bytes.Clone(s.image), row.copies+1
	default:
		row.image, row.move, row.copies = bytes.Clone(s.image), s.move, 1
	}
	return nil
}

func (f *folder) divide(ctx context.Context, steps *stepFile, each func(*heldRow) error) (err error) {
	var parts [32]stepFile
	for i := range parts {
		defer parts[i].Close()
	}
	seed := maphash.MakeSeed()
	var identity []byte
	err = steps.each(0, steps.Size(), func(s step) error {
		f.working()
		identity = s.identity(identity[:0])
		return parts[maphash.Bytes(seed, identity)%uint64(len(parts))].add(s)
	})
	for i := 0; i < len(parts) && err == nil; i++ {
		err = f.foldFile(ctx, &parts[i], each)
	}
	return err
}
