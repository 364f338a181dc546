package doris

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"sync"

	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

const (
	ledgerFormat = 1
	// One write to the journal is one etcd transaction, and these keep it well within etcd's limits.
	maxWriteRecords = 64
	maxWriteBytes   = 512 << 10
	partBytes       = 256 << 10
	// unitsPerPage is how many units share all but the last two digits of their keys.
	unitsPerPage = 100
)

// journalLedger keeps each unit in the journal as a head, which changes with every commit, and a state,
// which can be large and rarely changes. A new state goes into the slot that the head does not
// point to, so that it takes effect with the head however many writes it needs.
type journalLedger struct{ journal task.Journal }

// head is a unit's record.
type head struct {
	Format     int             `json:"format"`
	Generation task.Generation `json:"generation"`
	// Begun is set before the unit does anything in Doris.
	Begun bool `json:"begun,omitempty"`
	// Plan is the generation of the job's first Create. Splits count only if they share the stream's.
	Plan task.Generation `json:"plan,omitempty"`
	// The job's splits are those after Removed, up to LastSplit. Up to Swept, nothing is left of any.
	Swept     task.Unit   `json:"swept,omitempty"`
	Removed   task.Unit   `json:"removed,omitempty"`
	LastSplit task.Unit   `json:"last_split,omitempty"`
	Entry     storedEntry `json:"entry"`
	// Loads is how many labels Generation had used when it wrote the head. Later ones are not recorded.
	Loads int `json:"loads,omitempty"`
	// Round is the loads that may have been committed since Entry was stored.
	Round *round `json:"round,omitempty"`
	// Finished is set from a split's commit until it writes again. Meanwhile it has nothing open.
	Finished bool `json:"finished,omitempty"`
}

type storedEntry struct {
	Position string `json:"position,omitempty"`
	Slot     int    `json:"slot,omitempty"`
	Parts    int    `json:"parts,omitempty"` // zero if there is no state
	Sum      uint32 `json:"sum,omitempty"`   // of the parts
}

// unit is all that the journal has on one unit, or on the page of units around it.
type unit struct {
	number  task.Unit
	head    head
	records map[string][]byte
}

func unitPrefix(number task.Unit) string { return fmt.Sprintf("doris/%010d/", number) }
func headKey(number task.Unit) string    { return unitPrefix(number) + "head" }

func partKey(number task.Unit, slot, part int) string {
	return fmt.Sprintf("%sstate/%d/%d", unitPrefix(number), slot, part)
}

func (l journalLedger) read(ctx context.Context, prefix string) (map[string][]byte, error) {
	records, err := l.journal.Read(ctx, prefix)
	if err != nil {
		return nil, fmt.Errorf("read the job's journal: %w", err)
	}
	byKey := make(map[string][]byte, len(records))
	for _, record := range records {
		byKey[record.Key] = record.Value
	}
	return byKey, nil
}

// findUnit returns a zero head for a unit that has none.
func findUnit(number task.Unit, records map[string][]byte) (unit, error) {
	u := unit{number: number, records: records}
	stored, exists := records[headKey(number)]
	if !exists {
		return u, nil
	}
	err := json.Unmarshal(stored, &u.head)
	if u.head.Format > ledgerFormat {
		return u, fault.Stopf("upgrade Baton", "the job's journal has format %d, and this version of Baton knows up to %d", u.head.Format, ledgerFormat)
	}
	return u, damaged(number, err)
}

func damaged(number task.Unit, err error) error {
	if err == nil {
		return nil
	}
	return fault.Stopf(fault.StartOver, "the journal's record of unit %d cannot be read: %w", number, err)
}

func (l journalLedger) lookUp(ctx context.Context, number task.Unit, prefix string) (unit, error) {
	records, err := l.read(ctx, prefix)
	if err != nil {
		return unit{}, err
	}
	return findUnit(number, records)
}

func (l journalLedger) unit(ctx context.Context, number task.Unit) (unit, error) {
	return l.lookUp(ctx, number, unitPrefix(number))
}

func (l journalLedger) head(ctx context.Context, number task.Unit) (head, error) {
	u, err := l.lookUp(ctx, number, headKey(number))
	return u.head, err
}

// lists reports whether a split is among those of the stream's last Create.
func (h head) lists(split task.Unit) bool { return split > h.Removed && split <= h.LastSplit }

func (l journalLedger) splits(ctx context.Context, stream head) ([]unit, error) {
	return l.units(ctx, stream, stream.Removed+1, stream.LastSplit)
}

// units reads a range of the splits of the stream's plan, a page at a time.
func (l journalLedger) units(ctx context.Context, stream head, first, last task.Unit) (splits []unit, err error) {
	var page map[string][]byte
	for number := first; number <= last; number++ {
		if page == nil || number%unitsPerPage == 0 {
			prefix := unitPrefix(number)
			if page, err = l.read(ctx, prefix[:len(prefix)-len("00/")]); err != nil {
				return nil, err
			}
		}
		split, err := findUnit(number, page)
		if err != nil {
			return nil, err
		}
		if split.head.Plan == stream.Plan {
			splits = append(splits, split)
		}
	}
	return splits, nil
}

func (u unit) packed(stored storedEntry) (packed []byte) {
	for part := range stored.Parts {
		packed = append(packed, u.records[partKey(u.number, stored.Slot, part)]...)
	}
	return packed
}

func (u unit) entry(stored storedEntry) (entry ledger.Entry, err error) {
	entry.Unit = u.number
	if entry.Position, err = offsets.Decode(stored.Position); err != nil || stored.Parts == 0 {
		return entry, damaged(u.number, err)
	}
	unpacker, err := gzip.NewReader(bytes.NewReader(u.packed(stored)))
	if err == nil {
		entry.State, err = io.ReadAll(unpacker)
	}
	return entry, damaged(u.number, err)
}

// A compressor is too large to make one for each of thousands of splits.
var packers = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// stage returns the stored form of an entry that follows current, and the records of its state.
func stage(number task.Unit, current storedEntry, entry ledger.Entry) (storedEntry, []task.Record, error) {
	next := current
	if next.Position = offsets.Encode(entry.Position); entry.State == nil {
		return next, nil, nil
	}
	var packed bytes.Buffer
	packer, _ := packers.Get().(*gzip.Writer)
	defer packers.Put(packer)
	packer.Reset(&packed)
	_, err := packer.Write(entry.State)
	err = cmp.Or(err, packer.Close())
	var records []task.Record
	next.Slot = 1 - current.Slot
	for part := range slices.Chunk(packed.Bytes(), partBytes) {
		records = append(records, task.Record{Key: partKey(number, next.Slot, len(records)), Value: part})
	}
	next.Parts, next.Sum = len(records), crc32.ChecksumIEEE(packed.Bytes())
	return next, records, err
}

func (h head) record(number task.Unit) task.Record {
	h.Format = ledgerFormat
	encoded, _ := json.Marshal(h) // it has only numbers and strings
	return task.Record{Key: headKey(number), Value: encoded}
}

// replace stores a head, after the records that it points to and before deleting the state that it gives up.
func (l journalLedger) replace(ctx context.Context, id task.ID, old, next head, first []task.Record) error {
	records := append(slices.Clip(first), next.record(id.Unit))
	if next.Entry.Slot != old.Entry.Slot {
		for part := range old.Entry.Parts {
			records = append(records, task.Record{Key: partKey(id.Unit, old.Entry.Slot, part)})
		}
	}
	return l.write(ctx, id, records)
}

// write stores records in order, in as many steps as it takes.
func (l journalLedger) write(ctx context.Context, id task.ID, records []task.Record) error {
	for len(records) > 0 {
		count, size := 1, len(records[0].Value)
		for ; count < min(len(records), maxWriteRecords) && size+len(records[count].Value) <= maxWriteBytes; count++ {
			size += len(records[count].Value)
		}
		if err := l.journal.Write(ctx, id, records[:count]...); err != nil {
			return fmt.Errorf("write the job's journal: %w", err)
		}
		records = records[count:]
	}
	return nil
}
