package pgschema

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

// record says that an object of the sink is Baton's: it made the object, or found it as the source has
// it. The two digests are of its definitions at either end, which then count as equal however they are spelled.
type record struct {
	Job        uuid.UUID
	Kind, Name string
	// OID finds a part again after its table or one of its columns has been renamed.
	OID uint32
	// Sink is empty from when Baton begins to make the object until it has read the result.
	Source, Sink string
}

func digest(definition string) string {
	sum := sha256.Sum256([]byte(definition))
	return hex.EncodeToString(sum[:12])
}

// createRecords gives the table to all who may write the ledger, since their jobs need it too.
const createRecords = `DO $$ DECLARE role regrole; BEGIN
	IF to_regclass('_baton.objects') IS NOT NULL THEN RETURN; END IF;
	PERFORM pg_advisory_xact_lock(hashtext('_baton.objects'));
	IF EXISTS (SELECT FROM pg_tables WHERE schemaname = '_baton' AND tablename = 'objects') THEN RETURN; END IF;
	CREATE TABLE _baton.objects (
		job uuid, id text, kind text NOT NULL, name text NOT NULL, oid oid NOT NULL, source text NOT NULL, sink text NOT NULL, PRIMARY KEY (job, id));
	FOR role IN SELECT grantee FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
	            WHERE oid = '_baton.ledger'::regclass AND privilege_type = 'UPDATE' AND grantee <> 0 LOOP
		EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON _baton.objects TO %s', role);
	END LOOP;
END $$`

// id stands for a key in the table's index, for which a grant's name may be too long.
func (k key) id() string { return digest(k.kind + " " + k.name) }

// records is what the sink remembers.
type records struct {
	job   uuid.UUID
	own   map[key]record
	parts map[uint32]bool
	// others are those of the sink's other jobs. Inherited are those that the source has from a job in the
	// other direction, which the job has taken over in a cutover.
	others, inherited map[key][]record
}

func (e *end) readRecords(ctx context.Context) ([]record, error) {
	var readable bool
	err := e.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE nspname = '_baton' AND relname = 'objects' AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'))`).Scan(&readable)
	if err != nil || !readable {
		return nil, err
	}
	return pg.Collect[record](ctx, e.Conn, `SELECT job, kind, name, oid, source, sink FROM _baton.objects`)
}

func (e *ends) records(ctx context.Context) (*records, error) {
	r := &records{job: e.id.Job, own: map[key]record{}, parts: map[uint32]bool{}, others: map[key][]record{}, inherited: map[key][]record{}}
	inSink, err := e.to.readRecords(ctx)
	if err != nil {
		return nil, err
	}
	for _, found := range inSink {
		if k := (key{found.Kind, found.Name}); found.Job == r.job {
			r.note(found)
		} else {
			r.others[k] = append(r.others[k], found)
		}
	}
	if !e.all() {
		return r, nil
	}
	atSource, err := e.from.readRecords(ctx)
	for _, found := range atSource {
		k := key{found.Kind, found.Name}
		r.inherited[k] = append(r.inherited[k], record{Source: found.Sink, Sink: found.Source})
	}
	return r, e.source.Explain(err, "reading _baton.objects")
}

func (r *records) note(found record) {
	r.own[key{found.Kind, found.Name}] = found
	if found.OID != 0 {
		r.parts[found.OID] = true
	}
}

// equal reports whether the sink's object is known to be the wanted one.
func (r *records) equal(wanted, have *object) bool {
	if wanted.definition == have.definition {
		return true
	}
	source, sink := digest(wanted.definition), digest(have.definition)
	pairs := func(found record) bool { return found.Source == source && found.Sink == sink }
	return pairs(r.own[have.key]) || slices.ContainsFunc(r.others[have.key], pairs) || slices.ContainsFunc(r.inherited[have.key], pairs)
}

// has reports whether an object of the sink is the job's, and has not been replaced by one of the user's.
func (r *records) has(have *object) bool {
	sink := digest(have.definition)
	if found, known := r.own[have.key]; known && (found.Sink == "" || found.Sink == sink) {
		return true
	}
	// A default keeps its OID for no longer than its expression.
	return have.isPart() && r.parts[have.oid] || slices.ContainsFunc(r.inherited[have.key], func(found record) bool { return found.Sink == sink })
}

// copied reports whether the job has given the sink this version of a large object.
func (r *records) copied(k key, version string) bool { return r.own[k].Source == version }

// knows reports whether the job has ever had an object under that key.
func (r *records) knows(k key) bool {
	_, known := r.own[k]
	return known || len(r.inherited[k]) > 0
}

const onRecordConflict = ` ON CONFLICT (job, id) DO UPDATE SET oid = excluded.oid, source = excluded.source, sink = excluded.sink`

// write is the statement that stores one record.
func (r *records) write(k key, source, sink string) string {
	return fmt.Sprintf(`INSERT INTO _baton.objects VALUES ('%s', '%s', %s, %s, 0, '%s', '%s')`,
		r.job, k.id(), pg.Literal(k.kind), pg.Literal(k.name), source, sink) + onRecordConflict
}

// forget is the statement that removes one.
func (r *records) forget(k key) string {
	return fmt.Sprintf(`DELETE FROM _baton.objects WHERE job = '%s' AND id = '%s'`, r.job, k.id())
}

// store writes those of the records that are new.
func (r *records) store(ctx context.Context, to *end, all []record) error {
	var ids, kinds, names, sources, sinks []string
	var oids []uint32
	for _, next := range all {
		if k := (key{next.Kind, next.Name}); r.own[k] != next {
			r.note(next)
			ids, kinds, names = append(ids, k.id()), append(kinds, k.kind), append(names, k.name)
			oids, sources, sinks = append(oids, next.OID), append(sources, next.Source), append(sinks, next.Sink)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	if err := to.exec(ctx, createRecords); err != nil {
		return err
	}
	_, err := to.Exec(ctx, `INSERT INTO _baton.objects SELECT $1, * FROM unnest($2::text[], $3::text[], $4::text[], $5::oid[], $6::text[], $7::text[])`+onRecordConflict,
		r.job, ids, kinds, names, oids, sources, sinks)
	return err
}
