package fakedoris

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The names that Doris 2.1 takes with its default settings.
var (
	tableName  = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_-]{0,63}$`)
	columnName = regexp.MustCompile(`^[_a-zA-Z@0-9][.a-zA-Z0-9_+,\-/><?@#$%^&*]{0,255}$`)
)

var knownProperties = []string{
	"replication_num", "enable_unique_key_merge_on_write", "light_schema_change", "compression",
	"function_column.sequence_col", "group_commit_mode", "store_row_column",
}

func (s *session) createTable(t *tokens) error {
	tolerant, name := t.accept("IF NOT EXISTS"), t.name()
	made, err := s.definition(t)
	switch {
	case err != nil:
		return err
	case !tableName.MatchString(name):
		return fmt.Errorf("incorrect table name '%s'. Table name regex is '%s'", name, tableName)
	case s.db.tables[name] == nil:
		s.db.tables[name] = made
	case !tolerant:
		return fmt.Errorf("table '%s' already exists", name)
	}
	return nil
}

func (s *session) definition(t *tokens) (*table, error) {
	if t.accept("LIKE") {
		model, err := s.table(t.name())
		if err != nil {
			return nil, err
		}
		twin := *model
		twin.rows = map[string]row{}
		return &twin, t.end()
	}
	made := &table{rows: map[string]row{}}
	t.list(func() { made.columns = append(made.columns, parseColumn(t)) })
	made.model = strings.ToUpper(t.next())
	t.expect("KEY")
	keys := t.names()
	t.expect("DISTRIBUTED BY HASH")
	hashed := t.names()
	if t.expect("BUCKETS"); !t.accept("AUTO") {
		t.number()
	}
	made.keys, made.properties = len(keys), t.properties()
	return made, cmp.Or(t.end(), made.validateColumns(keys, hashed), s.validateProperties(made.properties))
}

func parseColumn(t *tokens) column {
	c := column{name: t.name(), kind: strings.ToLower(t.next())}
	if c.kind == "string" {
		c.kind = "text"
	}
	if t.accept("(") {
		if c.size = t.number(); t.accept(",") {
			c.scale = t.number()
		}
		t.expect(")")
	}
	if c.notNull = t.accept("NOT NULL"); !c.notNull {
		t.accept("NULL")
	}
	if t.accept("DEFAULT") {
		c.fallback = new(t.literal())
	}
	return c
}

func (t *table) validateColumns(keys, hashed []string) error {
	for i, c := range t.columns {
		switch {
		case !columnName.MatchString(c.name):
			return fmt.Errorf("incorrect column name '%s'. Column name regex is '%s'", c.name, columnName)
		case t.columnIndex(c.name) != i:
			return fmt.Errorf("duplicate column name '%s'", c.name)
		}
		if err := c.validate(i < len(keys)); err != nil {
			return err
		}
	}
	for i, key := range keys {
		if t.columnIndex(key) != i {
			return errors.New("key columns should be a ordered prefix of the schema")
		}
	}
	for _, name := range hashed {
		if i := t.columnIndex(name); i < 0 || i >= len(keys) && t.model != "DUPLICATE" {
			return fmt.Errorf("distribution column[%s] is not key column", name)
		}
	}
	return nil
}

func (s *session) validateProperties(properties map[string]string) error {
	for key := range properties {
		if !slices.Contains(knownProperties, key) {
			return fmt.Errorf("unknown properties: {%s=%s}", key, properties[key])
		}
	}
	replicas, err := strconv.Atoi(cmp.Or(properties["replication_num"], "3"))
	if backends := max(s.cluster.options.Backends, 1); replicas > backends {
		return fmt.Errorf("replication num should be less than the number of available backends. "+
			"replication num is %d, available backend num is %d", replicas, backends)
	}
	return err
}

func (s *session) alterTable(t *tokens) error {
	name := t.name()
	old, err := s.table(name)
	if err != nil {
		return err
	}
	if t.accept("RENAME COLUMN") {
		i, renamed := old.columnIndex(t.name()), t.name()
		if i < 0 {
			return errors.New("column does not exists")
		}
		old.columns = slices.Clone(old.columns)
		old.columns[i].name = renamed
		return t.end()
	}
	t.expect("REPLACE WITH TABLE")
	other, properties := t.name(), t.properties()
	replacement, err := s.table(other)
	if err := cmp.Or(t.end(), err); err != nil {
		return err
	}
	s.db.tables[name], s.db.tables[other] = replacement, old
	if properties["swap"] == "false" {
		old.dropped = true
		delete(s.db.tables, other)
	}
	return nil
}

func (s *session) dropTable(t *tokens) error {
	tolerant, name, force := t.accept("IF EXISTS"), t.name(), t.accept("FORCE")
	doomed, err := s.table(name)
	switch {
	case t.end() != nil, err != nil && tolerant:
		return t.end()
	case err != nil:
		return err
	case !force && slices.ContainsFunc(s.db.unpublished, func(x *txn) bool { return x.table == doomed }):
		return errors.New("there are still some transactions in the COMMITTED state waiting to be completed")
	}
	doomed.dropped = true
	delete(s.db.tables, name)
	return nil
}

func (s *session) describe(t *tokens) (result, error) {
	found, err := s.table(t.name())
	if err != nil {
		return result{}, err
	}
	res := result{names: []string{"Field", "Type", "Null", "Key", "Default", "Extra"}}
	for i, c := range found.columns {
		res.add(c.name, c.typeName(), map[bool]string{false: "Yes", true: "No"}[c.notNull], strconv.FormatBool(i < found.keys), "", "")
		res.rows[i][4] = c.fallback
	}
	return res, t.end()
}

func (s *session) showCreate(t *tokens) (result, error) {
	name := t.name()
	found, err := s.table(name)
	if err != nil {
		return result{}, err
	}
	var columns, keys, properties []string
	for i, c := range found.columns {
		columns = append(columns, fmt.Sprintf("  `%s` %s %s", c.name, c.typeName(), map[bool]string{false: "NULL", true: "NOT NULL"}[c.notNull]))
		if i < found.keys {
			keys = append(keys, "`"+c.name+"`")
		}
	}
	all := maps.Clone(found.properties)
	if found.model == "UNIQUE" {
		all["enable_unique_key_merge_on_write"] = strconv.FormatBool(found.mergeOnWrite())
	}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		properties = append(properties, fmt.Sprintf("%q = %q", key, all[key]))
	}
	res := result{names: []string{"Table", "Create Table"}}
	res.add(name, fmt.Sprintf("CREATE TABLE `%s` (\n%s\n) ENGINE=OLAP\n%s KEY(%s)\nDISTRIBUTED BY HASH(%s) BUCKETS AUTO\nPROPERTIES (\n%s\n);",
		name, strings.Join(columns, ",\n"), found.model, strings.Join(keys, ", "), keys[0], strings.Join(properties, ",\n")))
	return res, t.end()
}
