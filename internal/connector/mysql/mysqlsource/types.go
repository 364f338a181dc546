package mysqlsource

import (
	"fmt"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/change"
)

// family is a set of column types whose values are read in the same way.
type family uint8

const (
	integers family = iota + 1
	years
	decimals
	floats
	bits
	dates
	datetimes
	timestamps
	times
	texts
	enums
	sets
	blobs
	paddedBytes // the log leaves out trailing zeros
	documents
	uuids
	addresses
)

type columnType struct {
	family family
	logged byte // the type that a table map gives
	kind   change.Kind
	size   int // if the type's name fixes it
}

var columnTypes = map[string]columnType{
	"tinyint":    {integers, gomysql.MYSQL_TYPE_TINY, change.Int, 8},
	"smallint":   {integers, gomysql.MYSQL_TYPE_SHORT, change.Int, 16},
	"mediumint":  {integers, gomysql.MYSQL_TYPE_INT24, change.Int, 24},
	"int":        {integers, gomysql.MYSQL_TYPE_LONG, change.Int, 32},
	"bigint":     {integers, gomysql.MYSQL_TYPE_LONGLONG, change.Int, 64},
	"year":       {years, gomysql.MYSQL_TYPE_YEAR, change.Int, 16},
	"decimal":    {decimals, gomysql.MYSQL_TYPE_NEWDECIMAL, change.Decimal, 0},
	"float":      {floats, gomysql.MYSQL_TYPE_FLOAT, change.Float, 32},
	"double":     {floats, gomysql.MYSQL_TYPE_DOUBLE, change.Float, 64},
	"bit":        {bits, gomysql.MYSQL_TYPE_BIT, change.Bits, 0},
	"date":       {dates, gomysql.MYSQL_TYPE_DATE, change.Date, 0},
	"datetime":   {datetimes, gomysql.MYSQL_TYPE_DATETIME2, change.Timestamp, 0},
	"timestamp":  {timestamps, gomysql.MYSQL_TYPE_TIMESTAMP2, change.Instant, 0},
	"time":       {times, gomysql.MYSQL_TYPE_TIME2, change.Duration, 0},
	"char":       {texts, gomysql.MYSQL_TYPE_STRING, change.Text, 0},
	"varchar":    {texts, gomysql.MYSQL_TYPE_VARCHAR, change.Text, 0},
	"tinytext":   {texts, gomysql.MYSQL_TYPE_BLOB, change.Text, 0},
	"text":       {texts, gomysql.MYSQL_TYPE_BLOB, change.Text, 0},
	"mediumtext": {texts, gomysql.MYSQL_TYPE_BLOB, change.Text, 0},
	"longtext":   {texts, gomysql.MYSQL_TYPE_BLOB, change.Text, 0},
	"enum":       {enums, gomysql.MYSQL_TYPE_ENUM, change.Text, 0},
	"set":        {sets, gomysql.MYSQL_TYPE_SET, change.Text, 0},
	"binary":     {paddedBytes, gomysql.MYSQL_TYPE_STRING, change.Bytes, 0},
	"varbinary":  {blobs, gomysql.MYSQL_TYPE_VARCHAR, change.Bytes, 0},
	"tinyblob":   {blobs, gomysql.MYSQL_TYPE_BLOB, change.Bytes, 0},
	"blob":       {blobs, gomysql.MYSQL_TYPE_BLOB, change.Bytes, 0},
	"mediumblob": {blobs, gomysql.MYSQL_TYPE_BLOB, change.Bytes, 0},
	"longblob":   {blobs, gomysql.MYSQL_TYPE_BLOB, change.Bytes, 0},
	"json":       {documents, gomysql.MYSQL_TYPE_JSON, change.JSON, 0},
	"vector":     {blobs, gomysql.MYSQL_TYPE_VECTOR, change.Bytes, 0},
	"uuid":       {uuids, gomysql.MYSQL_TYPE_STRING, change.UUID, 0},
	"inet4":      {addresses, gomysql.MYSQL_TYPE_STRING, change.Other, 0},
	"inet6":      {addresses, gomysql.MYSQL_TYPE_STRING, change.Other, 0},

	"geometry": geometry, "point": geometry, "linestring": geometry, "polygon": geometry, "multipoint": geometry,
	"multilinestring": geometry, "multipolygon": geometry, "geomcollection": geometry, "geometrycollection": geometry,
}

// geometry is carried as the server stores it: four bytes of SRID, then well-known binary.
var geometry = columnType{blobs, gomysql.MYSQL_TYPE_GEOMETRY, change.Bytes, 0}

// typeOf looks up a type such as "decimal(10,2) unsigned". Its family is 0 if Baton cannot read it.
func typeOf(native string) columnType {
	// Times in the formats of 2012 have no size in the log, and YEAR(2) reads differently there.
	if strings.HasSuffix(native, "5.3 */") || strings.HasSuffix(native, "binary format */") || native == "year(2)" {
		return columnType{}
	}
	return columnTypes[typeName(native)]
}

// logicalType needs the length in characters that information_schema gives for an ENUM or SET.
func logicalType(native string, length int) change.Type {
	known := typeOf(native)
	logical := change.Type{Kind: known.kind, Size: known.size}
	var first, second int
	if _, arguments, found := strings.Cut(native, "("); found {
		_, _ = fmt.Sscanf(arguments, "%d,%d", &first, &second) // either may be missing
	}
	switch known.family {
	case integers:
		logical.Unsigned = strings.Contains(native, "unsigned")
	case decimals:
		logical.Size, logical.Scale = first, second
	case datetimes, timestamps, times:
		logical.Scale = first
	case enums, sets:
		logical.Size = max(length, 1)
	case bits, texts, blobs, paddedBytes:
		if known.logged != gomysql.MYSQL_TYPE_VECTOR {
			logical.Size = first
		}
	}
	return logical
}
