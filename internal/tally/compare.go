package tally

import (
	"context"
	"hash/maphash"
	"math"

	"github.com/baton-cdc/baton/internal/guard"
)

// A side hands over its marks when they are so many, or their keys so long.
const marksPerTurn, bytesPerTurn = 512, 1 << 20

// Identity stands for a row's key.
type Identity [2]uint64

// The seeds are new in each process, so no two rows are confused twice.
var seeds = [...]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// Digest stands for a row's values.
func Digest(data []byte) uint64 { return maphash.Bytes(seeds[0], data) }

// Identify returns a key's identity.
func Identify(key []byte) Identity { return Identity{Digest(key), maphash.Bytes(seeds[1], key)} }

// Rows calls add for each row of one side.
type Rows func(ctx context.Context, add Add) error

// Add takes one row. It copies the key.
type Add func(id Identity, digest uint64, key []byte) error

// Compare adds the source's rows and takes away the sink's. The side that has given fewer rows has the
// next turn, so that as far as their orders agree, rows cancel at once. After each turn it says how many rows each side gave.
func (t *Tally) Compare(ctx context.Context, source, sink Rows, turned func(fromSource, fromSink uint64)) error {
	group, ctx := guard.WithContext(ctx)
	turns := [...]chan []Mark{make(chan []Mark, 2), make(chan []Mark, 2)}
	group.Go(func() error { return source.send(ctx, 1, turns[0]) })
	group.Go(func() error { return sink.send(ctx, -1, turns[1]) })
	group.Go(func() error {
		const ended = math.MaxUint64
		var given [2]uint64
		for given[0] != ended || given[1] != ended {
			side := 0
			if given[1] < given[0] {
				side = 1
			}
			marks, open := <-turns[side]
			if !open {
				given[side] = ended
				continue
			}
			for _, m := range marks {
				if err := t.Add(m); err != nil {
					return err
				}
			}
			var rows [2]uint64
			rows[side] = uint64(len(marks))
			given[side] += rows[side]
			turned(rows[0], rows[1])
		}
		return nil
	})
	return group.Wait()
}

func (read Rows) send(ctx context.Context, sign int64, to chan<- []Mark) error {
	defer close(to)
	var marks []Mark
	var keys []byte
	flush := func() error {
		select {
		case to <- marks:
			marks, keys = make([]Mark, 0, marksPerTurn), make([]byte, 0, min(len(keys), bytesPerTurn))
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err := read(ctx, func(id Identity, digest uint64, key []byte) error {
		keys = append(keys, key...)
		if marks = append(marks, Mark{id, sign, uint64(sign) * digest, keys[len(keys)-len(key):]}); len(marks) < marksPerTurn && len(keys) < bytesPerTurn {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}
