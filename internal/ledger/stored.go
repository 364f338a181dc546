package ledger

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// partBytes keeps each record well within etcd's limits.
const partBytes = 256 << 10

// Stored is an entry as a head in the journal has it. What is large is kept in records of its own.
type Stored struct {
	Position string `json:"position,omitempty"`
	blob            // the state
	// Index lists the blobs of the definitions, except that of WrapperVersion, which is in Wrapper.
	Index   blob   `json:"definitions,omitzero"`
	Wrapper []byte `json:"wrapper,omitzero"`

	definitions map[Version]blob // what Index holds
}

// blob points to a value that is compressed and cut into records. Each value has two slots, and a new one
// goes into the slot that is not in use, so that it takes effect with the head however many writes it needs.
type blob struct {
	Slot  int    `json:"slot,omitempty"`
	Parts int    `json:"parts,omitempty"` // zero if there is no value
	Sum   uint32 `json:"sum,omitempty"`   // of the parts
}

func stateName(unitPrefix string) string { return unitPrefix + "state" }
func indexName(unitPrefix string) string { return unitPrefix + "index" }

func definitionName(unitPrefix string, version Version) string {
	return fmt.Sprintf("%stable/%d", unitPrefix, version)
}

func (b blob) keys(name string) []string {
	keys := make([]string, b.Parts)
	for part := range keys {
		keys[part] = fmt.Sprintf("%s/%d/%d", name, b.Slot, part)
	}
	return keys
}

// A compressor is too large to make one for each of thousands of splits.
var packers = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// replace makes b point to a new value, and returns the records to write.
func (b *blob) replace(name string, value []byte) []task.Record {
	var packed bytes.Buffer
	packer, _ := packers.Get().(*gzip.Writer)
	defer packers.Put(packer)
	packer.Reset(&packed)
	_, _ = packer.Write(value) // writing to memory cannot fail
	_ = packer.Close()

	parts := slices.Collect(slices.Chunk(packed.Bytes(), partBytes))
	*b = blob{Slot: 1 - b.Slot, Parts: len(parts), Sum: crc32.ChecksumIEEE(packed.Bytes())}
	records := make([]task.Record, len(parts))
	for i, key := range b.keys(name) {
		records[i] = task.Record{Key: key, Value: parts[i]}
	}
	return records
}

// follow returns the stored form of an entry that comes after s, and the records to write before it.
func (s Stored) follow(unitPrefix string, entry Entry) (Stored, []task.Record) {
	var records []task.Record
	s.Position = offsets.Encode(entry.Position)
	if entry.State != nil {
		records = s.replace(stateName(unitPrefix), entry.State)
	}
	changed := maps.Clone(entry.Definitions)
	if wrapper, given := changed[WrapperVersion]; given {
		s.Wrapper = bytes.Clone(wrapper)
		delete(changed, WrapperVersion)
	}
	if len(changed) == 0 {
		return s, records
	}
	definitions := map[Version]blob{}
	maps.Copy(definitions, s.definitions)
	for version, definition := range changed {
		if definition == nil {
			delete(definitions, version)
			continue
		}
		b := definitions[version]
		records = append(records, b.replace(definitionName(unitPrefix, version), definition)...)
		definitions[version] = b
	}
	s.definitions = definitions
	index, _ := json.Marshal(definitions) // it has only numbers
	return s, append(records, s.Index.replace(indexName(unitPrefix), index)...)
}

// keys lists the records that s points to.
func (s Stored) keys(unitPrefix string) []string {
	keys := append(s.blob.keys(stateName(unitPrefix)), s.Index.keys(indexName(unitPrefix))...)
	for version, b := range s.definitions {
		keys = append(keys, b.keys(definitionName(unitPrefix, version))...)
	}
	return keys
}

// unpacker reads values from a unit's records, and keeps the first thing that went wrong.
type unpacker struct {
	prefix  string
	records map[string][]byte
	// mismatched is set if some records are not those that their head was written with.
	mismatched bool
	err        error
}

func (u *unpacker) value(name string, b blob) []byte {
	if b.Parts == 0 || u.err != nil {
		return nil
	}
	var packed []byte
	for _, key := range b.keys(name) {
		packed = append(packed, u.records[key]...)
	}
	u.mismatched = u.mismatched || crc32.ChecksumIEEE(packed) != b.Sum
	var value []byte
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		value, err = io.ReadAll(reader)
	}
	u.err = err
	return value
}

// entry returns an entry without its definitions.
func (u *unpacker) entry(unit task.Unit, s Stored) Entry {
	entry := Entry{Unit: unit}
	entry.Position, u.err = offsets.Decode(s.Position)
	entry.State = u.value(stateName(u.prefix), s.blob)
	return entry
}

// definitions returns an entry's definitions, and completes s with its index.
func (u *unpacker) definitions(s *Stored) map[Version][]byte {
	if index := u.value(indexName(u.prefix), s.Index); index != nil && u.err == nil {
		u.err = json.Unmarshal(index, &s.definitions)
	}
	definitions := map[Version][]byte{}
	for version, b := range s.definitions {
		definitions[version] = u.value(definitionName(u.prefix, version), b)
	}
	if s.Wrapper != nil {
		definitions[WrapperVersion] = bytes.Clone(s.Wrapper)
	}
	return definitions
}
