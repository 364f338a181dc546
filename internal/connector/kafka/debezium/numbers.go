package debezium

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/big"
	"slices"
	"strconv"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/unfit"
)

func (p *Options) intCodec(t sqlType) codec {
	const unsignedBigintDigits = 20
	bits := t.Size
	if t.Unsigned {
		bits++
	}
	c := codec{put: putInt, zero: "0"}
	switch {
	case t.name == "year":
		c.schema = named(typeInt32, "io.debezium.time.Year")
	case bits > 64 && p.UnsignedBigint == Precise:
		return fixedDecimalCodec(unsignedBigintDigits, 0)
	case bits > 32 || bits == 0:
		c.of = typeInt64
	case bits > 16:
		c.of = typeInt32
	case bits > 8:
		c.of = typeInt16
	default:
		c.of = typeInt8
	}
	return c
}

func putInt(o *output, value []byte) error {
	number, err := strconv.ParseInt(string(value), 10, 64)
	if errors.Is(err, strconv.ErrRange) {
		return &unfitError{unfit.OutOfRange, "bigint.unsigned.handling.mode=precise", "it is too large for an int64"}
	}
	if err != nil {
		return errMalformed
	}
	o.int(number)
	return nil
}

func floatCodec(bits int) codec {
	c := codec{schema: schema{of: typeDouble}, zero: "0"}
	if bits == 32 {
		c.of = typeFloat
	}
	c.put = func(o *output, value []byte) error {
		number, err := strconv.ParseFloat(string(value), bits)
		if errors.Is(err, strconv.ErrRange) {
			return &unfitError{unfit.OutOfRange, "decimal.handling.mode=string", "it is too large for a double"}
		}
		if err != nil {
			return errMalformed
		}
		o.float(number, bits)
		return nil
	}
	return c
}

// decimalCodec is for a decimal of so many digits, or with zero for one whose values each have their own scale.
func (p *Options) decimalCodec(digits, scale int) codec {
	switch {
	case p.Decimals == Double:
		return floatCodec(64)
	case p.Decimals == String:
		return codec{schema{of: typeString}, func(o *output, value []byte) error {
			putDecimalString(o, value, scale)
			return nil
		}, "0"}
	case digits == 0:
		s := named(typeStruct, "io.debezium.data.VariableScaleDecimal")
		s.doc, s.fields = "Variable scaled decimal", []field{required("scale", typeInt32), required("value", typeBytes)}
		return codec{s, putVariableDecimal, "0"}
	default:
		return fixedDecimalCodec(digits, scale)
	}
}

var specialDecimals = map[string]string{"NaN": "NAN", "Infinity": "POSITIVE_INFINITY", "-Infinity": "NEGATIVE_INFINITY"}

// putDecimalString pads the fraction to the scale, which only a default can be short of.
func putDecimalString(o *output, value []byte, scale int) {
	if special, ok := specialDecimals[string(value)]; ok {
		o.string(special)
		return
	}
	o.scratch = append(o.scratch[:0], value...)
	_, fraction, hasPoint := bytes.Cut(value, []byte("."))
	if !hasPoint && scale > 0 {
		o.scratch = append(o.scratch, '.')
	}
	for range scale - len(fraction) {
		o.scratch = append(o.scratch, '0')
	}
	o.text(o.scratch)
}

func fixedDecimalCodec(digits, scale int) codec {
	s := named(typeBytes, connectDecimal, param{"scale", strconv.Itoa(scale)}, param{"connect.decimal.precision", strconv.Itoa(digits)})
	return codec{s, func(o *output, value []byte) error { return putUnscaled(o, value, scale) }, "0"}
}

func putVariableDecimal(o *output, value []byte) error {
	value = change.TrimFraction(value)
	_, fraction, _ := bytes.Cut(value, []byte("."))
	o.syntax(`{"scale":`)
	o.int(int64(len(fraction)))
	o.syntax(`,"value":`)
	err := putUnscaled(o, value, len(fraction))
	o.syntax("}")
	return err
}

// putUnscaled writes a decimal times ten to the scale, as the shortest big-endian two's complement.
func putUnscaled(o *output, value []byte, scale int) error {
	switch string(value) {
	case "NaN":
		return &unfitError{unfit.NaN, "decimal.handling.mode=string", "a decimal cannot be NaN"}
	case "Infinity", "-Infinity":
		return &unfitError{unfit.Infinity, "decimal.handling.mode=string", "a decimal cannot be infinite"}
	}
	whole, fraction, _ := bytes.Cut(value, []byte("."))
	digits := append(append(o.scratch[:0], whole...), fraction...)
	for range scale - len(fraction) {
		digits = append(digits, '0')
	}
	for surplus := len(fraction) - scale; surplus > 0 && len(digits) > 1; surplus-- {
		if digits[len(digits)-1] != '0' {
			return errMalformed
		}
		digits = digits[:len(digits)-1]
	}
	encoded, ok := twosComplement(digits)
	if !ok {
		return errMalformed
	}
	o.scratch = encoded
	for len(encoded) > 1 && int8(encoded[0]) == int8(encoded[1])>>7 { // the first byte only repeats the sign
		encoded = encoded[1:]
	}
	o.bytes(encoded)
	return nil
}

// twosComplement converts a whole number's digits, and reuses their memory.
func twosComplement(digits []byte) (encoded []byte, ok bool) {
	const fitsInt64 = 18
	if len(digits) <= fitsInt64 {
		number, err := strconv.ParseInt(string(digits), 10, 64)
		return binary.BigEndian.AppendUint64(digits[:0], uint64(number)), err == nil
	}
	number, ok := new(big.Int).SetString(string(digits), 10)
	if !ok {
		return nil, false
	}
	size := number.BitLen()/8 + 1
	if number.Sign() < 0 {
		number.Add(number, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	}
	return number.FillBytes(slices.Grow(digits[:0], size)[:size]), true
}
