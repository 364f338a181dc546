package plan

import (
	"fmt"

	"github.com/baton-cdc/baton/internal/change"
)

const (
	// mostPacked is the tables of all splits that run at once. It keeps them well within a server's table of locks.
	mostPacked = 400
	// smallShare is the part of a split's size below which a table costs less than a task of its own.
	smallShare = 8
)

// pack lets small tables share splits, since each split costs two sessions and several commits. It
// leaves at least two splits for each that may run at once. A sink that commits its tables one by
// one, or that takes events, gains too little by it.
func (p *Planner) pack(splits []Task, division Division) []Task {
	if p.job.Needs.AlwaysReplay || p.job.Needs.Events {
		return splits
	}
	small := division.smallTables()
	most := min(len(small)/2, mostPacked) / p.job.Spec.CopyParallelism
	// The tables that need a boundary go together, and so do those that do not.
	type openPack struct {
		index int
		bytes int64
	}
	open := map[bool]*openPack{}
	var packed []Task
	for _, split := range splits {
		bytes, isSmall := small[split.Tables[0].Name]
		if !isSmall || len(split.Tables) > 1 {
			packed = append(packed, split)
			continue
		}
		last := open[split.Exact]
		if last == nil || len(packed[last.index].Tables) >= most || last.bytes+bytes > division.SplitBytes {
			open[split.Exact] = &openPack{len(packed), bytes}
			packed = append(packed, split)
			continue
		}
		last.bytes += bytes
		into := &packed[last.index]
		into.Packed, into.Tables, into.Ranges = true, append(into.Tables, split.Tables[0]), append(into.Ranges, split.Ranges[0])
		into.Path[1] = fmt.Sprintf("%s and %d more", into.Tables[0].Name, len(into.Tables)-1)
	}
	return packed
}

// smallTables gives the sizes of the tables that are known to be small. One with partitions takes a lock for each.
func (d Division) smallTables() map[change.Name]int64 {
	small := map[change.Name]int64{}
	for _, ranges := range d.Ranges {
		table := &ranges[0].Table
		if len(ranges) == 1 && len(table.Partitions) == 0 && table.EstimatedBytes > 0 && table.EstimatedBytes <= d.SplitBytes/smallShare {
			small[table.Name] = table.EstimatedBytes
		}
	}
	return small
}
