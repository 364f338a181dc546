package debezium

import (
	"regexp"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
)

// column is a column of a table, and a field of its events.
type column struct {
	codec
	index  int // in the table
	field  string
	label  string // the field's name and a colon, in JSON
	isKey  bool
	filler string // the value of a required field that is not known
	// marker stands for a value that the log lacks, as JSON. It is nil for a type that has no room for one.
	marker []byte
}

func (p *Options) newColumn(table *change.Table, index int) column {
	source := &table.Columns[index]
	c := column{codec: p.codecFor(typeOf(table, source)), index: index, field: p.FieldName(source.Name)}
	c.optional, c.filler = !source.NotNull, c.zero
	// A field that may be null has no default, since Kafka's converters would read its nulls as that.
	if value, ok := defaultOf(table.Engine, source, c.zero); ok && !c.optional && c.items == nil && c.fields == nil {
		var preset output
		if c.put(&preset, []byte(value)) == nil {
			c.preset, c.filler = preset.data, value
		}
	}
	var label, marker output
	label.string(c.field)
	c.label = string(label.data) + ":"
	if c.of == typeString || c.of == typeBytes || c.of == typeArray || c.of == typeStruct {
		c.writeMarker(&marker)
		c.marker = marker.data
	}
	return c
}

// FieldName returns the name that a column has in events.
func (p *Options) FieldName(column string) string {
	if p.Key == Avro || p.Value == Avro {
		return avroName(column)
	}
	return column
}

var (
	postgresConstant = regexp.MustCompile(`(?s)^DEFAULT \(\(*(?:'((?:[^']|'')*)'|(-?[\d.]+|true|false))(?:\)*::[\w ."]+(?:\([\d,]+\))?[\w ]*)*\)$`)
	mysqlConstant    = regexp.MustCompile(`(?s)^DEFAULT (?:'((?:[^'\\]|'')*)'|(-?[\d.]+)|b'([01]+)')(?: ON UPDATE .*)?$`)
)

// defaultOf returns a column's default if it is a constant, or zero where Debezium has that for a function.
func defaultOf(engine change.Engine, c *change.Column, zero string) (value string, ok bool) {
	constant := mysqlConstant
	if engine == change.Postgres {
		constant = postgresConstant
	}
	parts := constant.FindStringSubmatch(c.Native.Default)
	switch {
	case c.Type.Kind == change.Bytes:
		return "", false
	case parts != nil:
		return strings.ReplaceAll(strings.Join(parts[1:], ""), "''", "'"), true
	case engine == change.Postgres:
		return zero, c.HasDefault
	default:
		return zero, strings.HasPrefix(strings.ToUpper(c.Native.Default), "DEFAULT CURRENT_TIMESTAMP")
	}
}

// placeholder is Debezium's mark for a large value that an update left alone, and that the log therefore lacks.
const placeholder = "__debezium_unavailable_value"

// writeMarker spells the placeholder in the schema's type, as JSON.
func (s *schema) writeMarker(o *output) {
	switch s.of {
	case typeString:
		o.string(placeholder)
	case typeBytes:
		o.bytes([]byte(placeholder))
	case typeArray:
		o.syntax("[")
		s.items.writeMarkerItems(o)
		o.endArray()
	case typeStruct:
		o.syntax("{")
		for i, f := range s.fields {
			o.item(i)
			o.syntax(`"` + f.name + `":`)
			f.writeMarker(o)
		}
		o.syntax("}")
	case typeMap:
		o.null()
	default:
		s.writeNumber(o, 0)
	}
}

func (s *schema) writeMarkerItems(o *output) {
	const uuidMarker = "b68a35a7-17ad-35b3-af2a-ae46edb4545a" // the name-based UUID of the placeholder
	switch {
	case s.name == "io.debezium.data.Uuid":
		o.string(uuidMarker)
	case s.of == typeString || s.of == typeBytes || s.of == typeStruct:
		s.writeMarker(o)
	default:
		for i, code := range []byte(placeholder) {
			o.item(i)
			s.writeNumber(o, code)
		}
	}
}

func (s *schema) writeNumber(o *output, number byte) {
	switch {
	case s.isInteger():
		o.int(int64(number))
	case s.of == typeBoolean:
		o.bool(number%2 == 1)
	default:
		o.float(float64(number), 64)
	}
}
