package pg

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// PostgreSQL wants a generated column's expression to be immutable, but that only means that one server
// gives the same result each time, and not always that. So what another server must have in common with
// it is worked out from the parts of the expression, and a part that is not known to be safe asks for more.

// GeneratedColumn is a generated column, with the parts of its expression.
type GeneratedColumn struct {
	Table      uint32
	Name       string
	Expression string
	// Inputs has the type and collation of each column that the expression reads, by name.
	Inputs map[string]string
	// Nodes are the kinds of node in the parsed expression, and Types those of all its values.
	Nodes, Types []string
	// Functions are the built-in ones that it calls, also through operators, each with its argument types.
	Functions []string
	// Extensions supply its other functions. One that belongs to none gives "".
	Extensions []string
	// Collations are those that it uses besides C and POSIX. Loose means that one is not deterministic.
	Collations []string
	Loose      bool
	// Uniform means that each partition has the same expression.
	Uniform bool
}

// GeneratedColumns describes the generated columns of some tables.
func (c *Conn) GeneratedColumns(ctx context.Context, tables []uint32) ([]GeneratedColumn, error) {
	// The parsed expression is in text in which a constant is only a list of its bytes.
	found := func(pattern string) string {
		return `(SELECT (regexp_matches(d.adbin::text, '` + pattern + `', 'g'))[1])`
	}
	numbers := func(fields string) string {
		return `(SELECT n::oid FROM ` + found(`:`+fields+` (\d+)`) + ` m(n))`
	}
	functions := `pg_proc p WHERE p.oid IN ` + numbers(`(?:op)?funcid`)
	collations := `pg_collation k WHERE k.oid IN ` + numbers(`\w*coll(?:id|Oid)`) + ` AND k.collname NOT IN ('C', 'POSIX')`
	return Collect[GeneratedColumn](ctx, c, `
		WITH RECURSIVE tree(root, oid) AS (
			SELECT oid, oid FROM unnest($1::oid[]) oid
			UNION ALL
			SELECT root, c.oid FROM tree JOIN pg_inherits ON inhparent = tree.oid JOIN pg_class c ON c.oid = inhrelid AND c.relispartition)
		SELECT a.attrelid, a.attname, coalesce(pg_get_expr(d.adbin, d.adrelid), ''),
		       (SELECT jsonb_object_agg(i.attname, concat_ws(' ', format_type(i.atttypid, i.atttypmod), nullif(i.attcollation, 0)::regcollation))
		        FROM pg_attribute i WHERE i.attrelid = a.attrelid AND i.attnum::oid IN `+numbers(`varattno`)+`),
		       ARRAY`+found(`\{([A-Z_]+)`)+`,
		       ARRAY(SELECT typname::text FROM pg_type WHERE oid IN `+numbers(`\w*type`)+`),
		       ARRAY(SELECT p.oid::regprocedure::text FROM `+functions+` AND p.oid < `+FirstUserOID+`),
		       ARRAY(SELECT coalesce((SELECT extname::text FROM `+DependenciesOf(Functions, "p.oid")+` member
		                              JOIN pg_extension x ON x.oid = refobjid WHERE deptype = 'e'), '')
		             FROM `+functions+` AND p.oid >= `+FirstUserOID+`),
		       ARRAY(SELECT k.oid::regcollation::text FROM `+collations+`),
		       EXISTS (SELECT FROM `+collations+` AND NOT k.collisdeterministic),
		       NOT EXISTS (SELECT FROM tree JOIN pg_attribute pa ON pa.attrelid = tree.oid AND pa.attname = a.attname
		                   LEFT JOIN pg_attrdef pd ON pd.adrelid = pa.attrelid AND pd.adnum = pa.attnum
		                   WHERE tree.root = a.attrelid AND pg_get_expr(pd.adbin, pd.adrelid) IS DISTINCT FROM pg_get_expr(d.adbin, d.adrelid))
		FROM pg_attribute a JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
		WHERE a.attrelid = ANY($1) AND a.attgenerated <> '' AND NOT a.attisdropped ORDER BY a.attrelid, a.attnum`, tables)
}

// Clause defines a stored column with the same expression.
func (g *GeneratedColumn) Clause() string { return "GENERATED ALWAYS AS (" + g.Expression + ") STORED" }

// Assumes picks from its server's Needs those on which the column's values depend. It reports false if
// they may depend on more: on a function of the user's, a session's settings or the rules of a time zone.
func (g *GeneratedColumn) Assumes(needs map[string]string) (assumed map[string]string, known bool) {
	if !g.Uniform || slices.Contains(g.Extensions, "") || g.printsBySetting() || g.usesZoneRules() {
		return nil, false
	}
	var names []string
	if len(g.Collations) > 0 || containsAny(g.Types, "text", "varchar", "bpchar", "name") {
		names = append(names, traitEncoding)
	}
	if !g.portable() {
		names = append(names, traitVersion, traitPlatform, traitEncoding, traitLocale)
		for _, collation := range g.Collations {
			names = append(names, traitCollation+collation)
		}
		for _, extension := range g.Extensions {
			names = append(names, traitExtension+extension)
		}
	}
	assumed = maps.Clone(needs)
	maps.DeleteFunc(assumed, func(name, _ string) bool { return !slices.Contains(names, name) })
	return assumed, true
}

// printsAnything matches the functions that give the text of a value of any type.
var printsAnything = regexp.MustCompile(`^(textanycat|anytextcat|quote_literal|quote_nullable)\(`)

// printsBySetting reports whether the expression may turn a value into text as extra_float_digits or bytea_output says.
func (g *GeneratedColumn) printsBySetting() bool {
	prints := slices.Contains(g.Nodes, "COERCEVIAIO") || slices.ContainsFunc(g.Functions, printsAnything.MatchString)
	return prints && containsAny(g.Types, "float4", "float8", "bytea", "point", "box", "circle", "line", "lseg", "path", "polygon")
}

var (
	inUTC = regexp.MustCompile(`(?i)AT TIME ZONE 'UTC'::text\)|timezone"?\('UTC'::text,`)
	// inZone finds what is left of the conversions to or from a zone.
	inZone = regexp.MustCompile(`AT TIME ZONE|timezone"?\(`)
	// zoneLast matches functions such as the date_trunc that takes the name of a zone.
	zoneLast = regexp.MustCompile(`timestamp with time zone.*,text\)$`)
)

// usesZoneRules reports whether the expression may name a time zone other than UTC.
func (g *GeneratedColumn) usesZoneRules() bool {
	return inZone.MatchString(inUTC.ReplaceAllString(g.Expression, "")) || slices.ContainsFunc(g.Functions, zoneLast.MatchString)
}

// portableNodes are the kinds of node that compare or convert nothing by themselves. A conversion
// through text is among them because portableTypes says what can be converted.
var portableNodes = strings.Fields(`VAR CONST FUNCEXPR OPEXPR SCALARARRAYOPEXPR DISTINCTEXPR NULLIFEXPR BOOLEXPR NULLTEST BOOLEANTEST
	RELABELTYPE CASE CASEEXPR WHEN CASEWHEN CASETESTEXPR COALESCE COALESCEEXPR ARRAY ARRAYEXPR COERCEVIAIO`)

// portableTypes have the same text in every version.
var portableTypes = strings.Fields(`bool int2 int4 int8 numeric float4 float8 text varchar bpchar bytea uuid json jsonb
	date timestamp timestamptz interval _text _int4 _int8 _varchar`)

// portableFunctions matches those whose results are the same in every version and locale: exact or
// IEEE arithmetic, comparisons of numbers and times, cutting and joining text, and taking JSON apart.
var portableFunctions = regexp.MustCompile(`^"?(` + strings.Join([]string{
	`(int[248]{1,2}|float[48]{1,2})(pl|mi|mul|div|mod|um|abs|and|or|eq|ne|lt|le|gt|ge)?`,
	`numeric(_(add|sub|mul|div|mod|uminus|abs|eq|ne|lt|le|gt|ge))?`,
	`(date|timestamp|timestamptz)_(eq|ne|lt|le|gt|ge|mi|pli|mii)`,
	`abs|round|trunc|floor|ceil|ceiling|mod|sign|bool(eq|ne)?|date`,
	`text(cat|eq|ne|anycat)?|anytextcat|varchar|bpchar(eq|ne)?|(char_|character_|octet_)?length`,
	`substr|left|right|[blr]trim|[lr]pad|replace|repeat|split_part|strpos|md5|sha(224|256|384|512)`,
	`jsonb?_(object_field|array_element|extract_path)(_text)?`,
}, "|") + `)"?\(`)

// portable reports whether every version computes the same, in any locale.
func (g *GeneratedColumn) portable() bool {
	return len(g.Extensions) == 0 && !g.Loose &&
		!slices.ContainsFunc(g.Nodes, func(node string) bool { return !slices.Contains(portableNodes, node) }) &&
		!slices.ContainsFunc(g.Types, func(name string) bool { return !slices.Contains(portableTypes, name) }) &&
		!slices.ContainsFunc(g.Functions, func(function string) bool { return !portableFunctions.MatchString(function) })
}

func containsAny(all []string, wanted ...string) bool {
	return slices.ContainsFunc(all, func(one string) bool { return slices.Contains(wanted, one) })
}

// The names of needs. The last two are followed by the name of the collation or extension.
const (
	traitVersion   = "major version"
	traitPlatform  = "platform"
	traitEncoding  = "encoding"
	traitLocale    = "locale"
	traitCollation = "collation "
	traitExtension = "extension "
)

// Needs returns what can make one database compute another value than another does. Of the collations,
// it has only those that are named.
func (c *Conn) Needs(ctx context.Context, collations []string) (needs map[string]string, err error) {
	const databaseCollationVersions = 150000
	// One locale can be spelled en_US.UTF-8 and en_US.utf8.
	plain := func(locale string) string { return `replace(replace(` + locale + `, 'UTF-8', 'utf8'), 'UTF8', 'utf8')` }
	library := `(SELECT pg_collation_actual_version(oid) FROM pg_collation WHERE collprovider = 'c' AND ` + plain("collcollate") + ` = ` + plain("datcollate") + ` LIMIT 1)`
	if c.Version >= databaseCollationVersions {
		library = `pg_database_collation_actual_version(d.oid)`
	}
	err = c.QueryRow(ctx, `
		SELECT jsonb_object_agg(name, value) FROM pg_database d, to_jsonb(d) dj, LATERAL (
			VALUES ('`+traitVersion+`', (current_setting('server_version_num')::int / 10000)::text),
			       ('`+traitPlatform+`', coalesce(substring(version() FROM ' on ([^,]+)'), version())),
			       ('`+traitEncoding+`', pg_encoding_to_char(d.encoding)::text),
			       ('`+traitLocale+`', concat_ws(' ', `+plain("datcollate")+`, `+plain("datctype")+`, nullif(dj ->> 'datlocprovider', 'c'),
			            dj ->> 'datlocale', dj ->> 'daticulocale', dj ->> 'daticurules', `+library+`))
			UNION ALL
			SELECT '`+traitExtension+`' || extname, extversion FROM pg_extension
			UNION ALL
			SELECT '`+traitCollation+`' || k.oid::regcollation::text, concat_ws(' ', k.collprovider, k.collcollate, k.collctype, kj ->> 'colllocale',
			            kj ->> 'colliculocale', kj ->> 'collicurules', k.collisdeterministic, pg_collation_actual_version(k.oid))
			FROM unnest($1::text[]) wanted JOIN pg_collation k ON k.oid = to_regcollation(wanted), to_jsonb(k) kj WHERE k.collprovider <> 'd') t(name, value)
		WHERE datname = current_database()`, collations).Scan(&needs)
	return needs, err
}

// Differences says, for each assumed trait that the database does not have, what it has instead.
func (c *Conn) Differences(ctx context.Context, assumed map[string]string) (map[string]string, error) {
	if len(assumed) == 0 {
		return nil, nil
	}
	var collations []string
	for name := range assumed {
		if collation, ok := strings.CutPrefix(name, traitCollation); ok {
			collations = append(collations, collation)
		}
	}
	needs, err := c.Needs(ctx, collations)
	differences := map[string]string{}
	for name, value := range assumed {
		if needs[name] != value {
			differences[name] = needs[name]
		}
	}
	return differences, err
}

// CarryGenerated is the remedy for a generated column that the log lacks and the sink cannot compute.
const CarryGenerated = "add the column to the job's `exclude_columns`; a sink table that you make may then compute it as a column of its own. " +
	"From PostgreSQL 18 on, a stored column is in the log if the publication has publish_generated_columns = stored"
