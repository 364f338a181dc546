// Package debezium writes changes as Debezium's connectors and Kafka Connect's converters do, and reads
// them back. It does no I/O.
package debezium

import (
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/unfit"
)

// Format is what a converter of Kafka Connect makes of a key or a value.
type Format string

// The formats.
const (
	JSON       Format = "json"            // a payload with its schema
	Schemaless Format = "json-schemaless" // the payload alone
	Avro       Format = "avro"            // the id of a schema in a registry, and Avro's binary encoding
)

// Mode is a value of one of Debezium's settings for how to write a type.
type Mode string

// The modes.
const (
	Precise       Mode = "precise"
	Double        Mode = "double"
	String        Mode = "string"
	Long          Mode = "long"
	Numeric       Mode = "numeric"
	Adaptive      Mode = "adaptive"
	AdaptiveMicro Mode = "adaptive_time_microseconds"
	Connect       Mode = "connect"
	ISOString     Mode = "isostring"
	Bytes         Mode = "bytes"
	Base64        Mode = "base64"
	Base64URL     Mode = "base64-url-safe"
	Hex           Mode = "hex"
)

// Encoding is the choices that decide the bytes of a row. A topic's records must all have the same.
type Encoding struct {
	Key            Format `json:"key"`
	Value          Format `json:"value"`
	Decimals       Mode   `json:"decimals"`
	Times          Mode   `json:"times"`
	Binary         Mode   `json:"binary"`
	Intervals      Mode   `json:"intervals"`
	UnsignedBigint Mode   `json:"unsigned_bigint"`
}

// Options is all that the events of a job have in common.
type Options struct {
	Encoding
	Prefix   string // Debezium's topic.prefix
	Engine   change.Engine
	Database string // the source's
	Unfit    unfit.Policy
}

// Register returns the id that a schema registry has for an Avro schema of a subject.
type Register func(subject, schema string) (id int, err error)
