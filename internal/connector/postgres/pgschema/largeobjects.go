package pgschema

import (
	"context"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
)

// chunkBytes is how much of a large object is held at a time.
const chunkBytes = 4 << 20

// largeObject is one of the source's. Its Version changes with its contents, and Settings are the statements for its owner, grants and comment.
type largeObject struct {
	OID               uint32
	Version, Settings string
}

func (o *largeObject) key() key { return largeObjectKey(o.OID) }

func largeObjectKey(oid uint32) key { return key{kindLargeObject, strconv.FormatUint(uint64(oid), 10)} }

func (o *largeObject) digest() string { return digest(o.Version + o.Settings) }

// largeObjects tells what has changed from the versions of their pages if the role may see those, and otherwise by hashing the contents.
func (e *end) largeObjects(ctx context.Context) ([]largeObject, error) {
	var exist, seesPages bool
	err := e.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_largeobject_metadata), has_table_privilege('pg_largeobject', 'SELECT')`).Scan(&exist, &seesPages)
	if err != nil || !exist {
		return nil, err
	}
	version := `md5(lo_get(m.oid))`
	if seesPages {
		version = `(SELECT concat(count(*), '/', sum(hashtextextended(concat(pageno, ' ', xmin), 0))) FROM pg_largeobject WHERE loid = m.oid)`
	}
	return pg.Collect[largeObject](ctx, e.Conn, `
		SELECT m.oid, `+version+`, concat_ws('; ',
			format('ALTER LARGE OBJECT %s OWNER TO %s', m.oid, lomowner::regrole),
			(SELECT format('COMMENT ON LARGE OBJECT %s IS %L', m.oid, description) FROM pg_description WHERE classoid = 'pg_largeobject'::regclass AND objoid = m.oid),
			(SELECT string_agg(format('GRANT %s ON LARGE OBJECT %s TO %s%s', privilege_type, m.oid, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
			                          CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END), '; ') FROM aclexplode(lomacl) WHERE grantee <> lomowner))
		FROM pg_largeobject_metadata m ORDER BY m.oid`)
}

// largeObjectGaps is what has to be done for the sink's large objects to be the source's.
type largeObjectGaps struct {
	records *records
	stale   []largeObject // missing or changed
	extra   []uint32
	inSink  map[uint32]bool
}

func (e *ends) compareLargeObjects(ctx context.Context) (gaps largeObjectGaps, err error) {
	wanted, err := e.from.largeObjects(ctx)
	if err != nil {
		return gaps, e.source.Explain(err, "reading large objects")
	}
	have, err := pg.Collect[struct{ OID uint32 }](ctx, e.to.Conn, `SELECT oid FROM pg_largeobject_metadata`)
	if err != nil || len(wanted)+len(have) == 0 {
		return gaps, err
	}
	if gaps.records, err = e.records(ctx); err != nil {
		return gaps, err
	}
	gaps.inSink = map[uint32]bool{}
	for _, o := range have {
		gaps.inSink[o.OID] = true
	}
	atSource := map[uint32]bool{}
	for _, o := range wanted {
		if atSource[o.OID] = true; !gaps.inSink[o.OID] || !gaps.records.copied(o.key(), o.digest()) {
			gaps.stale = append(gaps.stale, o)
		}
	}
	for _, o := range have {
		if !atSource[o.OID] && gaps.records.knows(largeObjectKey(o.OID)) {
			gaps.extra = append(gaps.extra, o.OID)
		}
	}
	return gaps, nil
}

// followLargeObjects copies those that have changed, as they were at one instant.
func (e *ends) followLargeObjects(ctx context.Context) error {
	return pgx.BeginTxFunc(ctx, e.from, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(pgx.Tx) error {
		gaps, err := e.compareLargeObjects(ctx)
		if err != nil || len(gaps.stale)+len(gaps.extra) == 0 {
			return err
		}
		err = e.to.exec(ctx, createRecords)
		for i := 0; i < len(gaps.extra) && err == nil; i++ {
			err = e.to.exec(ctx, script(fmt.Sprintf("SELECT lo_unlink(%d::oid)", gaps.extra[i]), gaps.records.forget(largeObjectKey(gaps.extra[i]))))
		}
		for i := 0; i < len(gaps.stale) && err == nil; i++ {
			err = pgx.BeginFunc(ctx, e.to, func(pgx.Tx) error { return e.copyLargeObject(ctx, &gaps, &gaps.stale[i]) })
		}
		return err
	})
}

// copyLargeObject runs in a transaction at each end.
func (e *ends) copyLargeObject(ctx context.Context, gaps *largeObjectGaps, o *largeObject) error {
	create := fmt.Sprintf("SELECT lo_create(%d::oid)", o.OID)
	if gaps.inSink[o.OID] {
		if !gaps.records.knows(o.key()) {
			if err := e.requireSameContents(ctx, o.OID); err != nil {
				return err
			}
		}
		create = script(fmt.Sprintf("SELECT lo_unlink(%d::oid)", o.OID), create)
	}
	if err := e.to.exec(ctx, create); err != nil {
		return err
	}
	for offset, more := int64(0), true; more; offset += chunkBytes {
		var chunk []byte
		if err := e.from.QueryRow(ctx, `SELECT lo_get($1, $2, $3)`, o.OID, offset, chunkBytes).Scan(&chunk); err != nil {
			return e.source.Explain(err, "reading large object %d", o.OID)
		}
		if _, err := e.to.Exec(ctx, `SELECT lo_put($1, $2, $3)`, o.OID, offset, chunk); err != nil {
			return err
		}
		more = len(chunk) == chunkBytes
	}
	return e.to.exec(ctx, script(o.Settings, gaps.records.write(o.key(), o.digest(), o.digest())))
}

// requireSameContents keeps a large object of the user's from being overwritten by one that only has its number.
func (e *ends) requireSameContents(ctx context.Context, oid uint32) error {
	const query = `SELECT md5(chunk), length(chunk) FROM lo_get($1, $2, $3) chunk`
	for offset, length := int64(0), chunkBytes; length == chunkBytes; offset += chunkBytes {
		var wanted, have string
		if err := e.from.QueryRow(ctx, query, oid, offset, chunkBytes).Scan(&wanted, &length); err != nil {
			return e.source.Explain(err, "reading large object %d", oid)
		}
		if err := e.to.QueryRow(ctx, query, oid, offset, chunkBytes).Scan(&have, &length); err != nil {
			return err
		}
		if wanted != have {
			return fault.Stopf(fault.Remedyf("if you do not need the sink's, remove it there with SELECT lo_unlink(%d)", oid),
				"the sink has a large object %d that Baton did not make, with other contents than the source's", oid)
		}
	}
	return nil
}
