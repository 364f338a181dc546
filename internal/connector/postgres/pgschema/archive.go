package pgschema

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
)

// entry is one object in the table of contents of an archive in pg_dump's custom format. Unlike a
// script, that has each object's statements apart, with what it depends on.
type entry struct {
	id                  int
	oid                 uint32
	tag, kind           string
	postData            bool
	create, drop        string
	schema              string
	accessMethod, owner string
	dependencies        []int
}

// The minor versions of the archive format that pg_dump 14 to 18 write.
const (
	oldestArchive          = 14
	archiveWithCompression = 15
	archiveWithRelkind     = 16
	newestArchive          = 16
)

var errArchiveFormat = errors.New("pg_dump wrote an archive in a format that Baton does not know")

// archiveReader yields zeros once it has failed.
type archiveReader struct {
	rest     []byte
	intBytes int
	failed   bool
}

func (r *archiveReader) take(n int) []byte {
	if n > len(r.rest) {
		r.failed, r.rest = true, nil
		return make([]byte, min(n, 1<<8))
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

// number reads a sign, and then the magnitude with its lowest byte first.
func (r *archiveReader) number() (n int) {
	data := r.take(1 + r.intBytes)
	for i, b := range data[1:] {
		n |= int(b) << (8 * i)
	}
	if data[0] != 0 {
		return -n
	}
	return n
}

// text is empty for a null string too.
func (r *archiveReader) text() string { return string(r.take(max(r.number(), 0))) }

func readArchive(archive []byte) ([]*entry, error) {
	const magic, customFormat, intBytes, postDataSection = "PGDMP\x01", 1, 4, 4
	rest, known := bytes.CutPrefix(archive, []byte(magic))
	r := &archiveReader{rest: rest, intBytes: intBytes}
	header := r.take(5)
	version, offsetBytes := header[0], int(header[3])
	if !known || version < oldestArchive || version > newestArchive || header[2] != intBytes || header[4] != customFormat {
		return nil, errArchiveFormat
	}
	if version >= archiveWithCompression {
		r.take(1)
	} else {
		r.number()
	}
	const dateFields, namesAndVersions = 7, 3
	for range dateFields {
		r.number()
	}
	for range namesAndVersions {
		r.text()
	}
	var entries []*entry
	for count := r.number(); count > 0 && !r.failed; count-- {
		e := &entry{id: r.number()}
		r.number() // whether it has data
		r.text()   // its catalog
		oid, err := strconv.ParseUint(r.text(), 10, 32)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errArchiveFormat, err)
		}
		e.oid, e.tag, e.kind, e.postData = uint32(oid), r.text(), r.text(), r.number() == postDataSection
		e.create, e.drop = r.text(), r.text()
		r.text() // the COPY statement
		e.schema = r.text()
		r.text() // the tablespace
		e.accessMethod = r.text()
		if version >= archiveWithRelkind {
			r.number()
		}
		e.owner = r.text()
		r.text() // whether it has OIDs
		for text := r.text(); text != ""; text = r.text() {
			id, err := strconv.Atoi(text)
			if err != nil {
				return nil, fmt.Errorf("%w: %w", errArchiveFormat, err)
			}
			e.dependencies = append(e.dependencies, id)
		}
		r.take(1 + offsetBytes)
		entries = append(entries, e)
	}
	if r.failed {
		return nil, errArchiveFormat
	}
	return entries, nil
}
