package transform

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
)

// redacted is what the mask redact gives for every value.
const redacted = "REDACTED"

// maskLength is the characters of a masked value.
func maskLength(mask job.Mask) int {
	switch mask {
	case job.Hash:
		return hex.EncodedLen(sha256.Size)
	case job.Redact:
		return len(redacted)
	default:
		return 0
	}
}

func redact(dst, _ []byte) ([]byte, error) { return append(dst, redacted...), nil }

// hasher gives the HMAC-SHA-256 of a value in hexadecimal. Nothing of its table or column goes in, so that joins work.
func hasher(key job.Secret, column *change.Column) Convert {
	mac, neutral := hmac.New(sha256.New, []byte(key.Reveal())), neutralForm(column)
	sum := make([]byte, 0, sha256.Size)
	return func(dst, value []byte) ([]byte, error) {
		mac.Reset()
		mac.Write(neutral(value))
		return hex.AppendEncode(dst, mac.Sum(sum)), nil
	}
}

// neutralForm returns what removes the differences in how engines and types spell one value.
func neutralForm(column *change.Column) func(value []byte) []byte {
	switch kind := column.Type.Kind; {
	case isPadded(column.Native.Type):
		return func(value []byte) []byte { return bytes.TrimRight(value, " ") }
	case kind == change.Bool:
		return boolDigit
	case kind == change.Decimal, isTime(kind):
		return func(value []byte) []byte { return change.TrimFraction(bytes.TrimSuffix(value, []byte("+00"))) }
	case kind == change.Float:
		return func(value []byte) []byte {
			number, err := strconv.ParseFloat(string(value), 64)
			if err != nil || math.IsInf(number, 0) {
				return value
			}
			return strconv.AppendFloat(nil, number, 'f', -1, 64)
		}
	default:
		return func(value []byte) []byte { return value }
	}
}

// derive makes a key for one purpose. It is no hash of any value, so no row can give it away.
func derive(key job.Secret, purpose string, size int) []byte {
	derived, err := hkdf.Key(sha256.New, []byte(key.Reveal()), nil, purpose, size)
	if err != nil {
		panic(err) // only for a size of thousands of bytes
	}
	return derived
}

func keyID(key job.Secret) string { return hex.EncodeToString(derive(key, "baton key id", 8)) }

// sealer encrypts the bounds of ranges, which are stored in the ledger, where the key has a masked column.
type sealer struct{ cipher.AEAD }

func newSealer(key job.Secret) (sealer, error) {
	block, err := aes.NewCipher(derive(key, "baton bounds", 32))
	if err != nil {
		return sealer{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return sealer{aead}, err
}

func (s sealer) seal(bound change.Row) (change.Row, error) {
	return change.Row(nil).Append(s.Seal(nil, nil, bound, nil)), nil
}

func (s sealer) open(sealed change.Row) (change.Row, error) {
	bound, err := s.Open(nil, nil, sealed.At(0).Data, nil)
	if err != nil {
		return nil, fmt.Errorf("the bounds of a split were stored under another mask_key: %w", err)
	}
	return bound, nil
}
