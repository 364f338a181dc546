package pgsource

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
)

// A large object is in no table and its changes are in no publication, so the sink would get only its
// number. Nothing marks a column as holding such numbers. So every value that is an oid, or has one in
// it, is looked up: for each range of a copy, and for each transaction of the log.

const (
	// objectSearchTimeout bounds a search of a whole table, which only finds sooner what those would.
	objectSearchTimeout = `SET LOCAL statement_timeout = '5s'`
	// objectsPerLookup is how many of a transaction's numbers are looked up at a time.
	objectsPerLookup = 10_000
)

func largeObjectStop(table change.Name, column string) error {
	remedy := fault.Remedyf("add the column to the job's `exclude_columns`, or %s, and apply the job again; or, into PostgreSQL, use `schema: all`; "+
		"or keep the contents in a bytea column instead, which lo_get() can fill", fault.Exclude(table))
	return fault.Stopf(remedy, "column %s of source table %s refers to a large object, whose contents Baton cannot carry", column, table)
}

// carriesAll reports whether the job brings over what is in no log by other means: large objects and unlogged tables.
func (s *Source) carriesAll() bool {
	return s.spec.Schema == job.SchemaAll && s.spec.To.Engine() == change.Postgres
}

// holdsOIDs reports whether a type is oid or is made of it, as the lo extension's is.
func (c *catalog) holdsOIDs(typeOID uint32) bool {
	return typeOID == pgtype.OIDOID || typeOID == pgtype.OIDArrayOID || slices.ContainsFunc(c.types[typeOID].Parts, c.holdsOIDs)
}

func (c *catalog) findOIDColumns() {
	for _, r := range c.relations {
		r.oidColumns = map[int16]bool{}
		for _, column := range r.columns {
			if c.holdsOIDs(column.TypeOID) {
				r.oidColumns[column.Number] = true
			}
		}
	}
}

// findLargeObject returns a fault.Stop if a row of the range refers to a large object. The relation must be as the range's table describes it.
func (s *Source) findLargeObject(ctx context.Context, conn *pg.Conn, r *relation, keys *change.Range) error {
	if s.server.Side != "source" || s.carriesAll() {
		return nil
	}
	for i, column := range r.columns {
		if !r.oidColumns[column.Number] || keys.Table.Columns[i].Excluded() {
			continue
		}
		name := pg.Ident(column.Name)
		refers := name + `::oid IN (SELECT oid FROM pg_largeobject_metadata)`
		if column.BaseOID != pgtype.OIDOID {
			refers = `EXISTS (SELECT FROM regexp_matches(` + name + `::text, '` + numberPattern + `', 'g') m(digits)
				JOIN pg_largeobject_metadata o ON o.oid = least(m.digits[1]::int8, 4294967295)::oid)`
		}
		var found bool
		sql := `SELECT EXISTS (SELECT FROM pg_largeobject_metadata) AND EXISTS (` + selectRange("", r, keys) + ` AND ` + refers + `)`
		if err := conn.QueryRow(ctx, sql, pgx.QueryExecModeExec).Scan(&found); err != nil {
			return err
		}
		if found {
			return largeObjectStop(keys.Table.Name, column.Name)
		}
	}
	return nil
}

// searchBriefly is findLargeObject for a whole table, in a transaction that is open. It gives up if
// that takes long, or the role may not read the table.
func (s *Source) searchBriefly(ctx context.Context, conn *pg.Conn, r *relation, table *change.Table) (stop *fault.Stop, err error) {
	if len(r.oidColumns) == 0 {
		return nil, nil
	}
	if _, err := conn.Exec(ctx, `SAVEPOINT search; `+objectSearchTimeout); err != nil {
		return nil, err
	}
	stop, _ = errors.AsType[*fault.Stop](s.findLargeObject(ctx, conn, r, &change.Range{Table: *table}))
	_, err = conn.Exec(ctx, `ROLLBACK TO search; RELEASE search`)
	return stop, err
}

// objectSearch is what a log remembers of its last search.
type objectSearch struct {
	objects string // stands for the large objects that there were
	next    time.Time
}

// searchForObjects finds a large object that was made after a row had its number, or that an earlier
// release let pass. It keeps to a small part of the server's time, and needs the log's lock.
func (l *log) searchForObjects(ctx context.Context) error {
	began := time.Now()
	if l.beside() || began.Before(l.objectSearch.next) || !slices.ContainsFunc(l.oidColumns, func(columns []int) bool { return len(columns) > 0 }) {
		return nil
	}
	const restPerSearch = 20
	defer func() { l.objectSearch.next = began.Add(restPerSearch * time.Since(began)) }()
	return inSnapshot(ctx, l.conn, func() error {
		var objects string
		err := l.conn.QueryRow(ctx, `SELECT coalesce(sum(oid::int8)::text, '') FROM pg_largeobject_metadata`).Scan(&objects)
		if err != nil || objects == l.objectSearch.objects {
			return err
		}
		for i, r := range l.relations {
			if r == nil {
				continue
			}
			stop, err := l.searchBriefly(ctx, l.conn, r, &l.tables[i])
			if stop != nil {
				return stop
			}
			if err != nil {
				return err
			}
		}
		l.objectSearch.objects = objects
		return nil
	})
}

// noteOIDColumns records which of a table's columns the decoder has to look at.
func (l *log) noteOIDColumns(now *catalog, table int) {
	l.oidColumns[table] = nil
	for i, column := range l.shapes[table].Columns {
		if !l.carriesAll() && now.holdsOIDs(column.Type) && !l.tables[table].Columns[i].Excluded() {
			l.oidColumns[table] = append(l.oidColumns[table], i)
		}
	}
}

const numberPattern = `\d{1,10}`

var numbers = regexp.MustCompile(numberPattern)

// place is a column of one of the job's tables.
type place struct{ table, column int }

// noteOIDs collects the numbers in a new row that may be those of large objects.
func (d *decoder) noteOIDs(ctx context.Context, layout *layout, row change.Row) error {
	for _, column := range layout.oidColumns {
		for _, digits := range numbers.FindAll(row.At(column).Data, -1) {
			if oid, err := strconv.ParseUint(string(digits), 10, 32); err == nil {
				d.oids[uint32(oid)] = place{layout.table, column}
			}
		}
	}
	if len(d.oids) < objectsPerLookup {
		return nil
	}
	return d.lookUpOIDs(ctx)
}

// lookUpOIDs stops the job if one of the collected numbers is that of a large object.
func (d *decoder) lookUpOIDs(ctx context.Context) error {
	if len(d.oids) == 0 {
		return nil
	}
	defer clear(d.oids)
	l := d.log
	return l.use("looking for large objects", func() error {
		if err := l.awaitVisible(ctx, d.xid); err != nil {
			return err
		}
		var found uint32
		err := l.conn.QueryRow(ctx, `SELECT coalesce(min(oid), 0) FROM pg_largeobject_metadata WHERE oid = ANY($1)`, slices.Collect(maps.Keys(d.oids))).Scan(&found)
		if err != nil || found == 0 {
			return err
		}
		table := &l.tables[d.oids[found].table]
		return largeObjectStop(table.Name, table.Columns[d.oids[found].column].Name)
	})
}
