package postgres

import (
	"bytes"
	"encoding/hex"

	"github.com/baton-cdc/baton/change"
)

// rowBuilder packs values in PostgreSQL's text form into a row whose memory it reuses.
type rowBuilder struct {
	row     change.Row
	decoded []byte
	err     error
}

func (b *rowBuilder) reset() { b.row = b.row[:0] }

// add appends one value; nil is NULL.
func (b *rowBuilder) add(kind change.Kind, text []byte) {
	switch {
	case text == nil:
		b.row = b.row.AppendNull()
	case kind == change.Bytes:
		var err error
		if b.decoded, err = hex.AppendDecode(b.decoded[:0], bytes.TrimPrefix(text, []byte(`\x`))); err != nil {
			b.err = err
		}
		b.row = b.row.Append(b.decoded)
	default:
		b.row = b.row.Append(text)
	}
}
