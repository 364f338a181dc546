package debezium

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
)

var spatialTypes = map[string]bool{
	"geometry": true, "point": true, "linestring": true, "polygon": true, "multipoint": true,
	"multilinestring": true, "multipolygon": true, "geomcollection": true, "geometrycollection": true,
}

var (
	pointSchema = schema{of: typeStruct, name: "io.debezium.data.geometry.Point", version: 1, doc: "Geometry (POINT)", fields: []field{
		required("x", typeDouble), required("y", typeDouble), optional("wkb", typeBytes), optional("srid", typeInt32),
	}}
	geometrySchema = schema{of: typeStruct, name: "io.debezium.data.geometry.Geometry", version: 2, doc: "Geometry", fields: []field{
		required("wkb", typeBytes), optional("srid", typeInt32), {"extensions", schema{of: typeMap, optional: true, items: &schema{of: typeString}}},
	}}
)

const (
	// pointHeader starts a point in well-known binary: it is little-endian, and of type 1.
	pointHeader = "\x01\x01\x00\x00\x00"
	pointBytes  = len(pointHeader) + 16
	sridBytes   = 4
)

func putSRID(o *output, srid uint32) {
	o.syntax(`,"srid":`)
	if srid == 0 {
		o.null()
		return
	}
	o.present()
	o.int(int64(int32(srid)))
}

func putPoint(o *output, wkb []byte, srid uint32) error {
	if len(wkb) != pointBytes || !bytes.HasPrefix(wkb, []byte(pointHeader)) {
		return errMalformed
	}
	o.syntax(`{"x":`)
	o.float(math.Float64frombits(binary.LittleEndian.Uint64(wkb[len(pointHeader):])), 64)
	o.syntax(`,"y":`)
	o.float(math.Float64frombits(binary.LittleEndian.Uint64(wkb[len(pointHeader)+8:])), 64)
	o.syntax(`,"wkb":`)
	o.present()
	o.bytes(wkb)
	putSRID(o, srid)
	o.syntax("}")
	return nil
}

func putPostgresPoint(o *output, value []byte) error {
	wkb := []byte(pointHeader)
	for text := range bytes.SplitSeq(bytes.Trim(value, "()"), []byte(",")) {
		coordinate, err := strconv.ParseFloat(string(text), 64)
		if err != nil {
			return errMalformed
		}
		wkb = binary.LittleEndian.AppendUint64(wkb, math.Float64bits(coordinate))
	}
	return putPoint(o, wkb, 0)
}

// mysqlGeometryCodec reads values as MySQL stores them: an SRID, and then well-known binary.
func mysqlGeometryCodec(point bool) codec {
	c := codec{schema: geometrySchema, zero: string(make([]byte, sridBytes)) + pointHeader + string(make([]byte, 16))}
	if point {
		c.schema = pointSchema
	}
	c.put = func(o *output, value []byte) error {
		if len(value) < sridBytes {
			return errMalformed
		}
		srid, wkb := binary.LittleEndian.Uint32(value), value[sridBytes:]
		if point {
			return putPoint(o, wkb, srid)
		}
		o.syntax(`{"wkb":`)
		o.bytes(wkb)
		putSRID(o, srid)
		o.syntax(`,"extensions":`)
		o.null()
		o.syntax("}")
		return nil
	}
	return c
}
