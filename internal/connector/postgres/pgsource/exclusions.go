package pgsource

import (
	"context"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

// exclusions has, by table and column number, the entry of the job that keeps a column's values from the sink.
type exclusions map[uint32]map[int16]string

// readExclusions finds the columns that the job excludes or masks, and those that hold their values: the same
// column in an heir or in the table above a partition, a column of such a table's row type, and a
// column that is generated from any of these.
func (s *Source) readExclusions(ctx context.Context, conn *pg.Conn, now *catalog, oids []uint32) (exclusions, error) {
	if len(s.spec.Hidings()) == 0 {
		return nil, nil
	}
	found := exclusions{}
	add := func(table uint32, column int16, entry string) {
		if found[table] == nil {
			found[table] = map[int16]string{}
		}
		if entry != "" && found[table][column] == "" {
			found[table][column] = entry
		}
	}
	relatives, err := s.readRelatives(ctx, conn, oids)
	if err != nil {
		return nil, err
	}
	for _, r := range relatives {
		add(r.Root, r.Number, s.spec.HidingOf(change.Name{Schema: r.Schema, Name: r.Table}, r.Column))
	}
	for oid, r := range now.relations {
		for _, column := range r.columns {
			add(oid, column.Number, s.exclusionInType(now, column.TypeOID))
		}
	}
	inputs, err := readInputs(ctx, conn, oids)
	for _, input := range inputs {
		add(input.Root, input.Generated, found[input.Root][input.Input])
	}
	return found, err
}

// relative is a column of a table, or the same column of one of its ancestors or partitions.
type relative struct {
	Root                  uint32
	Number                int16 // in the root
	Schema, Table, Column string
}

// readRelatives returns only the columns with a name that some entry has.
func (s *Source) readRelatives(ctx context.Context, conn *pg.Conn, oids []uint32) ([]relative, error) {
	var names []string
	for _, pattern := range s.spec.Hidings() {
		names = append(names, pattern.Column)
	}
	return pg.Collect[relative](ctx, conn, partitionTree+`,
		ancestors(root, oid) AS (
			SELECT inhrelid, inhparent FROM pg_inherits WHERE inhrelid = ANY($1)
			UNION
			SELECT root, inhparent FROM ancestors JOIN pg_inherits ON inhrelid = ancestors.oid)
		SELECT root, own.attnum, n.nspname, c.relname, a.attname
		FROM (SELECT root, oid FROM tree UNION TABLE ancestors) family
		JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace
		JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = ANY($2::name[]) AND a.attnum > 0
		JOIN pg_attribute own ON own.attrelid = root AND own.attname = a.attname
		ORDER BY n.nspname, c.relname`, oids, names)
}

// exclusionInType returns an entry that names a field of a table's row type within the type, or "".
func (s *Source) exclusionInType(now *catalog, typeOID uint32) string {
	for _, oid := range now.typesIn(typeOID) {
		t := now.types[oid]
		for _, field := range t.Fields {
			if entry := s.spec.HidingOf(change.Name{Schema: t.Schema, Name: t.Name}, field.Name); t.OfTable && entry != "" {
				return entry
			}
		}
	}
	return ""
}

// input says that one column is generated from another, in a table or in one of its partitions.
type input struct {
	Root             uint32
	Generated, Input int16 // by their numbers in the root
}

func readInputs(ctx context.Context, conn *pg.Conn, oids []uint32) ([]input, error) {
	// PostgreSQL 14 records the dependency of the column, and later versions that of its expression.
	return pg.Collect[input](ctx, conn, partitionTree+`
		SELECT DISTINCT root, own.attnum, own_input.attnum
		FROM tree JOIN pg_attribute g ON g.attrelid = tree.oid AND g.attgenerated <> ''
		JOIN pg_attrdef d ON d.adrelid = g.attrelid AND d.adnum = g.attnum
		JOIN LATERAL `+pg.DependentsOn(pg.Relations, "g.attrelid")+` p
		     ON (p.classid, p.objid, p.objsubid) IN (('pg_attrdef'::regclass, d.oid, 0), ('pg_class'::regclass, g.attrelid, g.attnum))
		JOIN pg_attribute i ON i.attrelid = g.attrelid AND i.attnum = p.refobjsubid
		JOIN pg_attribute own ON own.attrelid = root AND own.attname = g.attname
		JOIN pg_attribute own_input ON own_input.attrelid = root AND own_input.attname = i.attname
		ORDER BY 1, 2, 3`, oids)
}

// mark notes the exclusions in the relation's description. transform.Redact then finds those that the job names itself.
func (e exclusions) mark(r *relation, table *change.Table) {
	for i, column := range r.columns {
		if entry := e[r.OID][column.Number]; entry != "" {
			table.Columns[i].Exclusion = change.Exclusion{Entry: entry, Implied: true}
		}
	}
}

// unfit says why a table must not be read as it is described, whatever else has happened to it, or returns "".
func (l *log) unfit(now *catalog, excluded exclusions, index int) string {
	table, shape := &l.tables[index], l.shapes[index]
	r := now.relations[shape.OID]
	if r == nil || r.Partition || !l.selects(r.name()) {
		return "" // it is leaving the job
	}
	if what := now.illegible(r, table); what != "" {
		return what + " is not UTF-8"
	}
	for i, column := range shape.Columns {
		current := r.numbered(column.Number)
		// A column that was only renamed to an excluded name is followed in place.
		hidden := table.Columns[i].Excluded() || table.Columns[i].Secret
		if current != nil && excluded[r.OID][column.Number] != "" && !hidden && !l.spec.Hides(r.name(), current.Name) {
			return "its column " + current.Name + " holds the values of an excluded column, or of a masked one"
		}
	}
	return ""
}
