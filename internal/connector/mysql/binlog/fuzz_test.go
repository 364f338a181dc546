package binlog

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"math"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"
)

var order = binary.LittleEndian

// spellEvent gives an event its header, and a checksum if asked.
func spellEvent(kind replication.EventType, body []byte, checksum bool) []byte {
	event := append(make([]byte, headerSize), body...)
	event[4] = byte(kind)
	if !checksum {
		order.PutUint32(event[9:], uint32(len(event)))
		return event
	}
	order.PutUint32(event[9:], uint32(len(event)+checksumSize))
	return order.AppendUint32(event, crc32.ChecksumIEEE(event))
}

func spellDump(events ...[]byte) (dump []byte) {
	for _, event := range events {
		dump = append(append(order.AppendUint32(dump, uint32(1+len(event))), 0), event...)
	}
	return dump
}

func formatWithChecksums() []byte {
	body := make([]byte, 57+42)
	copy(body[2:], "8.4.0")
	body[56], body[len(body)-1] = headerSize, byte(replication.BINLOG_CHECKSUM_ALG_CRC32)
	return spellEvent(replication.FORMAT_DESCRIPTION_EVENT, body, true)
}

func compressedTransaction(events ...[]byte) []byte {
	encoder, _ := zstd.NewWriter(nil) // it has no option to refuse
	fields := []byte{replication.OTW_PAYLOAD_COMPRESSION_TYPE_FIELD, 1, replication.ZSTD, replication.OTW_PAYLOAD_HEADER_END_MARK}
	return spellEvent(replication.TRANSACTION_PAYLOAD_EVENT, encoder.EncodeAll(slices.Concat(events...), fields), true)
}

func readAll(dump []byte) (bodies [][]byte, err error) {
	r := NewReader(bytes.NewReader(dump))
	defer r.Close()
	for {
		event, err := r.Next()
		if err != nil {
			return bodies, err
		}
		bodies = append(bodies, slices.Clone(event.Body))
	}
}

// FuzzDump takes any bytes for what a server sends.
func FuzzDump(f *testing.F) {
	commit := spellEvent(replication.XID_EVENT, make([]byte, 8), false)
	overlong := slices.Clone(commit)
	order.PutUint32(overlong[9:], 1<<30)
	f.Add(spellDump(commit))
	f.Add(spellDump(overlong))
	f.Add(spellDump(formatWithChecksums(), compressedTransaction(commit, commit)))
	f.Add(spellDump(spellEvent(replication.FORMAT_DESCRIPTION_EVENT, nil, false)))
	f.Add([]byte("\x0c\x00\x00\x01\xff\xd4\x04#HY000why"))
	f.Add([]byte("\x00\x00\x00\x01\x00"))
	f.Fuzz(func(t *testing.T, dump []byte) {
		limit := uint64(4<<20 + 16*len(dump))
		if bytes.Contains(dump, []byte("\x28\xb5\x2f\xfd")) { // a zstd frame may ask for its window
			limit += 3 * largestWindow
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _ = readAll(dump) // every dump ends in an error
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > limit {
			t.Fatalf("%d bytes of input took %d of memory", len(dump), allocated)
		}
	})
}

// FuzzFraming requires a body to arrive whole, plain or compressed, and not at all once a bit of its event has flipped.
func FuzzFraming(f *testing.F) {
	f.Add([]byte("rows"), uint(200))
	f.Add(bytes.Repeat([]byte{7}, socketBuffer+1), uint(160))
	f.Fuzz(func(t *testing.T, body []byte, bit uint) {
		plain := spellEvent(replication.WRITE_ROWS_EVENTv2, body, true)
		compressed := compressedTransaction(spellEvent(replication.WRITE_ROWS_EVENTv2, body, false))
		bodies, err := readAll(spellDump(formatWithChecksums(), plain, compressed))
		if len(bodies) != 3 || !bytes.Equal(bodies[1], body) || !bytes.Equal(bodies[2], body) {
			t.Fatalf("got %q, and then %v", bodies, err)
		}
		// A flip in the type may make another kind of event, with rules of its own.
		if at := bit / 8 % uint(len(plain)); at != 4 {
			plain[at] ^= 1 << (bit % 8)
			if bodies, _ := readAll(spellDump(formatWithChecksums(), plain)); len(bodies) != 1 {
				t.Fatalf("a damaged event was read as %q", bodies[1:])
			}
		}
	})
}

// FuzzBinaryJSON takes any bytes for a document. What comes out has to be JSON, and in proportion.
func FuzzBinaryJSON(f *testing.F) {
	for _, value := range []any{nil, "a\x01\"", 1.5e300, []any{true, 0.1, map[string]any{"k": []any{}}}} {
		f.Add(spellJSON(value))
	}
	f.Add([]byte("\x02\x01\x00\x07\x00\x02\x00\x00"))                                                 // an array that holds itself
	f.Add([]byte("\x0b\x00\x00\x00\x00\x00\x00\xf8\x7f"))                                             // NaN
	f.Add([]byte("\x0f\xf6\x04\x03\x02\x81\x32"))                                                     // the decimal 1.50
	f.Add([]byte("\x0f\x0c\x08\x00\x00\x00\x19\x76\x1f\x95\x19"))                                     // a datetime
	f.Add([]byte("\x0f\xfc\x02\xca\xfe"))                                                             // a blob
	f.Add(append([]byte{2}, bytes.Repeat([]byte("\x02\x00\x00\x00\x02\x0a\x00\x02\x0a\x00"), 60)...)) // arrays that hold the next one twice
	f.Fuzz(func(t *testing.T, value []byte) {
		text, err := AppendJSON(nil, slices.Clip(value))
		if len(text) > 16*len(value)+len("null") {
			t.Fatalf("%d bytes became %d", len(value), len(text))
		}
		if err == nil && !json.Valid(text) {
			t.Fatalf("%q is not JSON", text)
		}
	})
}

func TestJSONThatHoldsItself(t *testing.T) {
	if text, err := AppendJSON(nil, []byte("\x02\x01\x00\x07\x00\x02\x00\x00")); !errors.Is(err, ErrMalformed) {
		t.Fatalf("got %q, %v", text, err)
	}
}

// FuzzJSONRoundTrip stores a document as MySQL does, and requires the same one back.
func FuzzJSONRoundTrip(f *testing.F) {
	f.Add([]byte(`{"a": [1, -0.5, 1e15, 1e-16, 123456789012345678, "\u0000\t\\é"], "": {"b": null, "c": false}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var want, got any
		if !utf8.Valid(text) || len(text) > 1<<15 || bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > 100 || json.Unmarshal(text, &want) != nil {
			t.Skip("no server would store it")
		}
		back, err := AppendJSON(nil, spellJSON(want))
		if err = errors.Join(err, json.Unmarshal(back, &got)); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %s, %v", back, err)
		}
	})
}

// spellJSON gives a value's type and its binary form, with containers in the large format.
func spellJSON(value any) []byte {
	switch value := value.(type) {
	case bool:
		if value {
			return []byte{replication.JSONB_LITERAL, 1}
		}
		return []byte{replication.JSONB_LITERAL, 2}
	case float64:
		return order.AppendUint64([]byte{replication.JSONB_DOUBLE}, math.Float64bits(value))
	case string:
		return append(binary.AppendUvarint([]byte{replication.JSONB_STRING}, uint64(len(value))), value...)
	case []any:
		return spellContainer(replication.JSONB_LARGE_ARRAY, nil, value)
	case map[string]any:
		var keys []string
		var values []any
		for key, member := range value {
			keys, values = append(keys, key), append(values, member)
		}
		return spellContainer(replication.JSONB_LARGE_OBJECT, keys, values)
	}
	return []byte{replication.JSONB_LITERAL, 0}
}

func spellContainer(kind byte, keys []string, values []any) []byte {
	var entries, data []byte
	start := 8 + 6*len(keys) + 5*len(values)
	for _, key := range keys {
		entries = order.AppendUint16(order.AppendUint32(entries, uint32(start+len(data))), uint16(len(key)))
		data = append(data, key...)
	}
	for _, value := range values {
		spelled := spellJSON(value)
		entries = append(entries, spelled[0])
		if spelled[0] == replication.JSONB_LITERAL {
			entries = order.AppendUint32(entries, uint32(spelled[1]))
			continue
		}
		entries = order.AppendUint32(entries, uint32(start+len(data)))
		data = append(data, spelled[1:]...)
	}
	head := order.AppendUint32(order.AppendUint32([]byte{kind}, uint32(len(values))), uint32(start+len(data)))
	return slices.Concat(head, entries, data)
}
