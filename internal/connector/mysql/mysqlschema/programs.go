package mysqlschema

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
)

// reservedPrefix starts the names of Baton's own tables and triggers.
const reservedPrefix = "_baton_"

// program is a view, routine, trigger or event, or one of MariaDB's sequences.
type program struct {
	kind kind
	name string
	// table and order are a trigger's. Those of a table and an event fire in their order.
	table, order string
	// settings is the SET statement that it was created under, and create is empty if the user may not see it.
	settings, create string
	mode             statement.Mode
}

// definition has the two statements, with a line break between them. The definitions of triggers sort in their order.
func (p program) definition() string {
	if p.create == "" {
		return ""
	}
	return p.settings + "\n" + p.create
}

// listPrograms names those that the user can see.
func listPrograms(ctx context.Context, conn *mysqlconn.Conn) (programs []program, err error) {
	answers, err := conn.QueryAll(ctx, []string{
		"SELECT LOWER(TABLE_TYPE), TABLE_NAME, '', '' FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() AND TABLE_TYPE IN ('VIEW', 'SEQUENCE')",
		`SELECT LOWER(ROUTINE_TYPE), ROUTINE_NAME, '', '' FROM information_schema.ROUTINES
			WHERE ROUTINE_SCHEMA = DATABASE() AND ROUTINE_TYPE IN ('FUNCTION', 'PROCEDURE')`,
		"SELECT 'trigger', TRIGGER_NAME, EVENT_OBJECT_TABLE, LPAD(ACTION_ORDER, 4, '0') FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = DATABASE()",
		"SELECT 'event', EVENT_NAME, '', '' FROM information_schema.EVENTS WHERE EVENT_SCHEMA = DATABASE()",
	})
	if err != nil {
		return nil, err
	}
	for _, answer := range answers {
		if answer.Err != nil {
			return nil, fmt.Errorf("list the views and stored programs: %w", answer.Err)
		}
		for _, row := range answer.Rows {
			if !strings.HasPrefix(row[1], reservedPrefix) {
				programs = append(programs, program{kind: kind(row[0]), name: row[1], table: row[2], order: row[3]})
			}
		}
	}
	return programs, nil
}

// showPrograms reads the definitions that the user may see.
func showPrograms(ctx context.Context, conn *mysqlconn.Conn, programs []program) error {
	queries := make([]string, len(programs))
	for i, p := range programs {
		queries[i] = "SHOW CREATE " + strings.ToUpper(string(p.kind)) + " " + mysqlconn.Ident(p.name)
	}
	answers, err := conn.QueryAll(ctx, queries)
	if err != nil {
		return err
	}
	for i, answer := range answers {
		switch {
		case isDenied(answer.Err), isMissing(answer.Err), programs[i].kind == kindSequence:
		case answer.Err != nil:
			return fmt.Errorf("read the definition of %s %s: %w", programs[i].kind, programs[i].name, answer.Err)
		default:
			programs[i].read(answer.Rows[0])
		}
	}
	return nil
}

func (p *program) read(row []string) {
	mode, zone, collation := "", "", ""
	switch p.kind {
	case kindView:
		p.create, collation = row[1], row[3]
	case kindEvent:
		mode, zone, p.create, collation = row[1], row[2], row[3], row[5]
	default:
		mode, p.create, collation = row[1], row[2], row[4]
	}
	p.create = strings.TrimRight(p.create, "; \n") // the server keeps what ended the statement among several
	// MySQL does not know this mode of MariaDB's, and no statement of a program depends on it.
	modes := slices.DeleteFunc(strings.Split(mode, ","), func(m string) bool { return m == "NO_AUTO_CREATE_USER" })
	p.mode = statement.Mode{ANSIQuotes: slices.Contains(modes, "ANSI_QUOTES"), NoBackslashEscapes: slices.Contains(modes, "NO_BACKSLASH_ESCAPES")}
	p.settings = fmt.Sprintf("SET sql_mode = %s, collation_connection = %s", quoteMySQL(strings.Join(modes, ",")), quoteMySQL(collation))
	if zone != "" {
		p.settings += ", time_zone = " + quoteMySQL(zone)
	}
	if p.order != "" {
		p.settings = "/* " + p.order + " */ " + p.settings
	}
}

// enabledEvent matches up to an event's status, which is the first thing after its schedule.
var enabledEvent = regexp.MustCompile(` ON COMPLETION (?:NOT )?PRESERVE (ENABLE|DISABLE)\b`)

// isHeld reports whether an object would write by itself, and so is kept out of the sink until a cutover.
func isHeld(k kind, definition string) bool {
	if k == kindEvent {
		status := enabledEvent.FindStringSubmatch(definition)
		return status == nil || status[1] == "ENABLE"
	}
	return k == kindTrigger
}

var definerClause = regexp.MustCompile("DEFINER=((?:`[^`]*`|\"[^\"]*\")+(?:@(?:`[^`]*`|\"[^\"]*\")+)?)")

// definerOf returns the account of a program's definition, in SQL.
func definerOf(definition string) string {
	if match := definerClause.FindStringSubmatch(definition); match != nil {
		return strings.ReplaceAll(match[1], `"`, "`")
	}
	return ""
}

// relocation takes programs from the source's database to the sink's.
type relocation struct {
	from, to string
	// members has the names of all that the source's database holds, in lower case.
	members map[string]bool
	tables  map[string]*table
	// changed names the tables and columns that the sink has under other names or without their values.
	changed []string
}

func (c *carrier) newRelocation(ctx context.Context, conn *mysqlconn.Conn, tables []*table, programs []program) (*relocation, error) {
	r := &relocation{from: c.spec.From.Database(), to: c.spec.To.Database(), members: map[string]bool{}, tables: map[string]*table{}}
	for _, p := range programs {
		r.members[strings.ToLower(p.name)] = true
	}
	for _, t := range tables {
		r.tables[t.Source.Name.Name] = t
		if t.Source.Name.Name != t.place.Name {
			r.changed = append(r.changed, t.Source.Name.Name)
		}
		for _, column := range t.Source.Columns {
			// MySQL ignores the case of a column's name.
			if fate := t.Column(column.Name); fate.Omitted || !strings.EqualFold(fate.Name, column.Name) {
				r.changed = append(r.changed, column.Name)
			}
		}
	}
	all, err := conn.Query(ctx, "SHOW TABLES")
	for _, row := range all {
		r.members[strings.ToLower(row[0])] = true
	}
	return r, err
}

func (r *relocation) object(p program) object {
	o := object{key: key{Kind: p.kind, Name: p.name}}
	switch {
	case p.kind == kindSequence:
		o.leftOut = "Baton does not carry MariaDB's sequences"
	case p.create == "":
		o.leftOut = hiddenDefinition
	case mentions(p.create, p.mode, r.changed):
		o.leftOut = "it names a table or column that the job renames or leaves out"
	default:
		within := func(name change.Name) bool { return name.Schema == r.from && r.members[strings.ToLower(name.Name)] }
		if r.from != r.to {
			p.create = statement.Requalify(p.create, p.mode, within, mysqlconn.Ident(r.to))
		}
		o.definition = p.definition()
	}
	return o
}

const hiddenDefinition = "the source's user may not see its definition"
