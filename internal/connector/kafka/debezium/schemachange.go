package debezium

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/baton-cdc/baton/internal/change"
)

func schemaChangeSchemas(engine change.Engine) (key, value schema) {
	names := schema{of: typeArray, optional: true, items: &schema{of: typeString}}
	column := named(typeStruct, "io.debezium.connector.schema.Column")
	column.fields = []field{
		required("name", typeString), required("jdbcType", typeInt32), optional("nativeType", typeInt32), required("typeName", typeString),
		optional("typeExpression", typeString), optional("charsetName", typeString), optional("length", typeInt32), optional("scale", typeInt32),
		required("position", typeInt32), optional("optional", typeBoolean), optional("autoIncremented", typeBoolean), optional("generated", typeBoolean),
		optional("comment", typeString), optional("defaultValueExpression", typeString), {"enumValues", names},
	}
	table := named(typeStruct, "io.debezium.connector.schema.Table").orNull()
	table.fields = []field{
		optional("defaultCharsetName", typeString), {"primaryKeyColumnNames", names}, {"columns", schema{of: typeArray, items: &column}}, optional("comment", typeString),
	}
	tableChange := named(typeStruct, "io.debezium.connector.schema.Change")
	tableChange.fields = []field{required("type", typeString), required("id", typeString), {"table", table}}

	name := "io.debezium.connector." + connectorName(engine) + ".SchemaChange"
	key, value = named(typeStruct, name+"Key"), named(typeStruct, name+"Value")
	key.fields = []field{required("databaseName", typeString)}
	value.fields = []field{
		{"source", sourceSchema(engine)}, required("ts_ms", typeInt64), optional("databaseName", typeString), optional("schemaName", typeString),
		optional("ddl", typeString), {"tableChanges", schema{of: typeArray, items: &tableChange}},
	}
	return key, value
}

// jdbcTypes are the constants of java.sql.Types.
var jdbcTypes = map[change.Kind]int{
	change.Bool: 16, change.Int: 4, change.Decimal: 3, change.Float: 8, change.Text: 12, change.Bytes: -3, change.Bits: -7, change.JSON: 1111,
	change.UUID: 1111, change.Date: 91, change.Timestamp: 93, change.Instant: 2014, change.Time: 92, change.Duration: 92, change.Other: 1111,
}

// object is a JSON object on its way to putDecoded.
type object = map[string]any

func jsonInt[T int | int64](n T) json.Number { return json.Number(strconv.FormatInt(int64(n), 10)) }

// SchemaChange returns the record that tells of the alteration which has led to the table.
func (t *Table) SchemaChange(a *change.Alteration, register Register, now time.Time) (key, value []byte, err error) {
	p, name := t.options, t.table.Name
	keySchema, valueSchema := schemaChangeSchemas(p.Engine)
	keys, values := newMessage(keySchema, p.Key, p.Prefix+"-key"), newMessage(valueSchema, p.Value, p.Prefix+"-value")
	for _, m := range []*message{&keys, &values} {
		if err := m.register(register); err != nil {
			return nil, nil, err
		}
	}
	event := object{"ts_ms": jsonInt(now.UnixMilli()), "databaseName": name.Schema, "ddl": t.statement(a)}
	if p.Engine == change.Postgres {
		event["databaseName"], event["schemaName"] = p.Database, name.Schema
	}
	event["tableChanges"] = []any{object{"type": "ALTER", "id": fmt.Sprintf("%q.%q", name.Schema, name.Name), "table": t.describeColumns()}}

	var o output
	keys.begin(&o, nil)
	keySchema.putDecoded(&o, event)
	key = keys.end(&o)
	values.begin(&o, nil)
	o.syntax(`{"source":`)
	t.source.write(&o, &Origin{Txn: &change.Txn{Time: now}})
	o.syntax(",")
	putMembers(&o, valueSchema.fields[1:], event)
	o.syntax("}")
	return key, values.end(&o), nil
}

func (t *Table) describeColumns() object {
	columns, keys := []any{}, []any{}
	for _, c := range t.keys {
		keys = append(keys, t.table.Columns[c.index].Name)
	}
	for i, c := range t.columns {
		source := &t.table.Columns[c.index]
		described := object{
			"name": source.Name, "jdbcType": jsonInt(jdbcTypes[source.Type.Kind]), "position": jsonInt(i + 1),
			"typeName": strings.ToUpper(typeModifier.ReplaceAllString(source.Native.Type, "")), "typeExpression": source.Native.Type,
			"optional": c.optional, "autoIncremented": source.Native.Counter, "generated": source.Native.Generated != "",
		}
		if value, ok := defaultOf(t.table.Engine, source, ""); ok && value != "" {
			described["defaultValueExpression"] = value
		}
		columns = append(columns, described)
	}
	return object{"primaryKeyColumnNames": keys, "columns": columns}
}

// statement spells what an alteration has done to the rows. The source's own statement is not known.
func (t *Table) statement(a *change.Alteration) any {
	mark, escapes := `"`, strings.NewReplacer("'", "''")
	if t.table.Engine == change.MySQL {
		mark, escapes = "`", strings.NewReplacer("'", "''", `\`, `\\`)
	}
	quote := func(name string) string { return mark + strings.ReplaceAll(name, mark, mark+mark) + mark }
	var statements []string
	add := func(clause string) {
		statements = append(statements, "ALTER TABLE "+quote(t.table.Name.Schema)+"."+quote(t.table.Name.Name)+" "+clause)
	}
	for _, dropped := range a.Dropped() {
		add("DROP COLUMN " + quote(dropped.Name))
	}
	for _, c := range t.columns {
		now, origin := &t.table.Columns[c.index], a.Origins[c.index]
		if origin.Column >= 0 {
			if was := a.Before.Columns[origin.Column].Name; was != now.Name {
				add("RENAME COLUMN " + quote(was) + " TO " + quote(now.Name))
			}
			continue
		}
		clause := "ADD COLUMN " + quote(now.Name) + " " + now.Native.Type
		switch fill := origin.Fill.At(0); {
		case fill.State != change.Present:
		case now.Type.Kind == change.Bytes && t.table.Engine == change.MySQL:
			clause += fmt.Sprintf(" DEFAULT x'%x'", fill.Data)
		case now.Type.Kind == change.Bytes:
			clause += fmt.Sprintf(` DEFAULT '\x%x'`, fill.Data)
		default:
			clause += " DEFAULT '" + escapes.Replace(string(fill.Data)) + "'"
		}
		add(clause)
	}
	if len(statements) == 0 {
		return nil
	}
	return strings.Join(statements, "; ")
}
