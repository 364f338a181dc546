package pgsource

import (
	"bytes"
	"encoding/hex"

	"github.com/baton-cdc/baton/internal/change"
)

// rowBuilder packs values in PostgreSQL's text form into a row whose memory it reuses.
type rowBuilder struct {
	row change.Row
	err error
}

// reset lets go of the memory that a large row has taken.
func (b *rowBuilder) reset() {
	if cap(b.row) > change.LargeBytes {
		b.row = nil
	}
	b.row = b.row[:0]
}

// add appends one value; nil is NULL.
func (b *rowBuilder) add(kind change.Kind, text []byte) {
	switch {
	case text == nil:
		b.row = b.row.AppendNull()
	case kind == change.Bytes:
		digits := bytes.TrimPrefix(text, []byte(`\x`))
		size := hex.DecodedLen(len(digits))
		var data []byte
		b.row, data = b.row.Reserve(size).Extend(size)
		if _, err := hex.Decode(data, digits); err != nil {
			b.err = err
		}
	default:
		b.row = b.row.Reserve(len(text)).Append(text)
	}
}
