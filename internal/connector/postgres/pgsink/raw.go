package pgsink

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/sink"
)

var _ sink.RawLoader = (*writer)(nil)

// portableTypes, and arrays of them, have one binary form in all supported versions and databases.
// That of a user's type holds object numbers, and an infinite interval is a finite one before 17.
var portableTypes = []string{
	"boolean", "smallint", "integer", "bigint", "real", "double precision", "numeric",
	"text", "character varying", "bpchar", "bytea", "uuid", "json", "jsonb", "inet", "cidr", "macaddr",
	"date", "time without time zone", "time with time zone", "timestamp without time zone", "timestamp with time zone",
}

// RawColumns implements sink.RawLoader.
func (w *writer) RawColumns(table int) (names []string) {
	t := w.targets[table]
	for _, column := range t.written {
		from, to := t.source.Columns[column], t.bound[column]
		// Domains of one name can have different bases.
		portable := to.TypeOID == to.BaseOID && slices.Contains(portableTypes, strings.TrimSuffix(to.BaseType, "[]"))
		if t.source.Engine != change.Postgres || !portable || from.Native.Type != to.Type {
			return nil
		}
		names = append(names, from.Name)
	}
	return names
}

// LoadRaw implements sink.RawLoader.
func (w *writer) LoadRaw(ctx context.Context, table int, rows io.Reader) (uint64, error) {
	t, trip := w.targets[table], w.newTrip(ctx)
	w.begin(trip, []*change.Delta{{Table: table}})
	if err := trip.send(); err != nil {
		return 0, err
	}
	if err := w.noteLoad(ctx, t); err != nil {
		return 0, err
	}
	tag, err := w.conn.PgConn().CopyFrom(ctx, rows, t.statements().copy+" (FORMAT binary)")
	return uint64(tag.RowsAffected()), w.explain(err, t)
}
