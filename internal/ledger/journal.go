package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/baton-cdc/baton/internal/task"
)

const (
	// One write to the journal is one etcd transaction, and these keep it well within etcd's limits.
	maxWriteRecords = 64
	maxWriteBytes   = 512 << 10
	// unitsPerPage is how many units share all but the last two digits of their keys.
	unitsPerPage = 100
)

// Journal keeps a job's ledger in the coordinator's journal, for a sink that has no transactions. Only
// a unit's owner can write to the journal, so each write is also a check of the fence.
//
// W is a struct in which the sink notes what a task has under way, so that a successor can end it. It is
// stored as JSON among the fields of the unit's head. A sink with nothing to note uses struct{}.
type Journal[W any] struct {
	journal task.Journal
	prefix  string
}

// InJournal returns the ledger whose keys start with a prefix such as "doris/".
func InJournal[W any](journal task.Journal, prefix string) Journal[W] {
	return Journal[W]{journal: journal, prefix: prefix}
}

// Head is the one record of a unit that changes with every commit.
type Head[W any] struct {
	Unit task.Unit `json:"-"`
	Work W         `json:"-"`

	Format int `json:"format"`
	// Generation is that of the last task to claim the unit, or zero.
	Generation task.Generation `json:"generation"`
	// Begun is set before the unit does anything in the sink.
	Begun bool `json:"begun,omitempty"`
	// Plan is the generation of the job's first plan. Splits count only if they share the stream's.
	Plan task.Generation `json:"plan,omitempty"`
	// The job's splits are those after Removed, up to LastSplit. Up to Swept, nothing is left of any.
	Swept     task.Unit `json:"swept,omitempty"`
	Removed   task.Unit `json:"removed,omitempty"`
	LastSplit task.Unit `json:"last_split,omitempty"`
	Entry     Stored    `json:"entry"`
}

// lists reports whether a split is among those of the stream's last plan.
func (h Head[W]) lists(split task.Unit) bool { return split > h.Removed && split <= h.LastSplit }

func (j Journal[W]) unitPrefix(unit task.Unit) string { return fmt.Sprintf("%s%010d/", j.prefix, unit) }
func (j Journal[W]) headKey(unit task.Unit) string    { return j.unitPrefix(unit) + "head" }

func (j Journal[W]) record(h Head[W]) (task.Record, error) {
	h.Format = Format
	fields := map[string]json.RawMessage{}
	for _, part := range []any{h.Work, h} {
		encoded, err := json.Marshal(part)
		if err == nil {
			err = json.Unmarshal(encoded, &fields)
		}
		if err != nil {
			return task.Record{}, err
		}
	}
	encoded, err := json.Marshal(fields)
	return task.Record{Key: j.headKey(h.Unit), Value: encoded}, err
}

// findHead returns a zero head for a unit that has none.
func (j Journal[W]) findHead(unit task.Unit, records map[string][]byte) (Head[W], error) {
	h := Head[W]{Unit: unit}
	stored, exists := records[j.headKey(unit)]
	if !exists {
		return h, nil
	}
	err := json.Unmarshal(stored, &h)
	if err := CheckFormat(h.Format); err != nil {
		return h, err
	}
	if err == nil {
		err = json.Unmarshal(stored, &h.Work)
	}
	return h, Damaged(unit, err)
}

// Head returns a unit's head, which is zero if it has none.
func (j Journal[W]) Head(ctx context.Context, unit task.Unit) (Head[W], error) {
	records, err := j.Read(ctx, j.headKey(unit))
	if err != nil {
		return Head[W]{}, err
	}
	return j.findHead(unit, records)
}

// Heads returns the stream's head, and then those of all splits that may have left something in the sink.
func (j Journal[W]) Heads(ctx context.Context) ([]Head[W], error) {
	stream, err := j.Head(ctx, task.Stream)
	if err != nil {
		return nil, err
	}
	heads := []Head[W]{stream}
	err = j.eachSplit(ctx, stream, stream.Swept+1, stream.LastSplit, func(split Head[W], _ *unpacker) error {
		heads = append(heads, split)
		return nil
	})
	return heads, err
}

// eachSplit visits a range of the splits of the stream's plan, and reads them a page at a time.
func (j Journal[W]) eachSplit(ctx context.Context, stream Head[W], first, last task.Unit, visit func(Head[W], *unpacker) error) (err error) {
	var page map[string][]byte
	for unit := first; unit <= last; unit++ {
		prefix := j.unitPrefix(unit)
		if page == nil || unit%unitsPerPage == 0 {
			if page, err = j.Read(ctx, prefix[:len(prefix)-len("00/")]); err != nil {
				return err
			}
		}
		split, err := j.findHead(unit, page)
		if err == nil && split.Plan == stream.Plan {
			err = visit(split, &unpacker{prefix: prefix, records: page})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// keys lists the unit's records other than its head.
func (u *unpacker) keys() (keys []string) {
	for key := range u.records {
		if strings.HasPrefix(key, u.prefix) && key != u.prefix+"head" {
			keys = append(keys, key)
		}
	}
	return keys
}

// Read returns the journal's records whose keys start with a prefix. A sink may keep records of its own
// there, under keys in which no digit follows the ledger's prefix.
func (j Journal[W]) Read(ctx context.Context, prefix string) (map[string][]byte, error) {
	records, err := j.journal.Read(ctx, prefix)
	if err != nil {
		return nil, fmt.Errorf("read the job's journal: %w", err)
	}
	byKey := make(map[string][]byte, len(records))
	for _, record := range records {
		byKey[record.Key] = record.Value
	}
	return byKey, nil
}

// Write stores records in order, in as many steps as it takes.
func (j Journal[W]) Write(ctx context.Context, id task.ID, records []task.Record) error {
	for len(records) > 0 {
		count, size := 1, len(records[0].Value)
		for count < min(len(records), maxWriteRecords) && size+len(records[count].Value) <= maxWriteBytes {
			size += len(records[count].Value)
			count++
		}
		if err := j.journal.Write(ctx, id, records[:count]...); err != nil {
			return fmt.Errorf("write the job's journal: %w", err)
		}
		records = records[count:]
	}
	return nil
}
