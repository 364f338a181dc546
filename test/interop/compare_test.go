package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/baton-cdc/baton/test/rig"
)

// differences are all the fields that may differ, as "engine variant table op path". docs/debezium.md has each of them.
var differences = regexp.MustCompile(`^(` + strings.Join([]string{
	// What says who wrote an event, and when.
	`.* payload\.(ts_.s|source\.version|source\.thread|source\.sequence)`,
	// Each copies at its own time, and Baton does not say which row is the first or the last.
	`.* r payload\.source\.(ts_.s|snapshot|txId|lsn|pos|file)`,
	// A TRUNCATE in MySQL is at the start of its transaction, whose time is more precise.
	`mysql .* t payload\.source\.(pos|ts_.s)`,
	// A field that may be null has no default.
	`\w+ \w+ defaults . schema\.(before|after)\.(minus|short|twice|day|stamp|uid|doc)\.default`,
	// Debezium leaves the quote doubled.
	`mysql \w+ defaults . schema\.(before|after)\.words\.default`,
	// Debezium takes a scale of -2 for one of 2046.
	`postgresql \w+ numbers . (schema|payload)\.(before|after)\.hundreds.*`,
	// An array of an enum can hold NULL.
	`postgresql \w+ arrays . schema\.(before|after)\.feelings\.items\.optional`,
	// Debezium leaves out the types that it does not know, and makes a geometry of a box.
	`postgresql \w+ others . (schema|payload)\.(before|after)\.(twosome|many|lsn|periods|area).*`,
	// Debezium's stream has null for these.
	`postgresql \w+ strings c payload\.after\.ident`, `postgresql doubles large u payload\.after\.raw`,
	// Debezium writes 24:00:00 as the midnight before.
	`postgresql doubles times . payload\.(before|after)\.clock`,
	// Debezium's copy, unlike its stream, drops the zeros that end a fraction.
	`mysql \w+ times r payload\.after\.instant[36]`,
}, "|") + `)$`)

// comparison compares one table's events, field by field.
type comparison struct {
	*testing.T
	engine  string
	variant variant
	table   string
}

// decode reads a message with its schema. A struct's fields are found by their names, and their order is one more.
func (c comparison) decode(message []byte) map[string]any {
	var document map[string]any
	decoder := json.NewDecoder(bytes.NewReader(message))
	decoder.UseNumber()
	rig.Must(c, decoder.Decode(&document))
	var byName func(schema map[string]any)
	byName = func(schema map[string]any) {
		fields, _ := schema["fields"].([]any)
		delete(schema, "fields")
		for i, field := range fields {
			field := field.(map[string]any)
			byName(field)
			if c.table != "others" {
				field["position"] = i
			}
			schema["."+field["field"].(string)] = field
		}
		if items, ok := schema["items"].(map[string]any); ok {
			byName(items)
		}
	}
	byName(document["schema"].(map[string]any))
	return document
}

func (c comparison) compare(op, path string, theirs, ours any) {
	a, isObject := theirs.(map[string]any)
	b, alsoObject := ours.(map[string]any)
	if isObject && alsoObject {
		names := maps.Clone(a)
		maps.Copy(names, b)
		for _, name := range slices.Sorted(maps.Keys(names)) {
			c.compare(op, strings.TrimPrefix(path+"."+strings.TrimPrefix(name, "."), "."), a[name], b[name])
		}
		return
	}
	where := fmt.Sprint(c.engine, " ", c.variant.name, " ", c.table, " ", op, " ", path)
	if !reflect.DeepEqual(theirs, ours) && !sameValue(path, theirs, ours) && !differences.MatchString(where) {
		c.Errorf("%s: Debezium has %.200v, and Baton %.200v", where, theirs, ours)
	}
}

// sameValue allows for other spellings of one number or document.
func sameValue(path string, theirs, ours any) bool {
	if path == "payload.source.snapshot" { // the converter writes its default as null
		return theirs == nil && ours == "false"
	}
	var a, b any
	isDocument := strings.HasSuffix(path, ".doc") || strings.HasSuffix(path, ".tags")
	isFloat := strings.HasSuffix(path, ".twice")
	return (isDocument || isFloat) && json.Unmarshal([]byte(fmt.Sprint(theirs)), &a) == nil && json.Unmarshal([]byte(fmt.Sprint(ours)), &b) == nil && reflect.DeepEqual(a, b)
}

// byKey groups the records, leaving out those that only one side is meant to write.
func (c comparison) byKey(records []*kgo.Record) map[string][]rig.Event {
	groups := map[string][]rig.Event{}
	for _, record := range records {
		event := rig.ReadEvent(c, record)
		switch {
		case record.Key == nil && record.Value == nil: // Debezium's tombstone without a key
		case c.table == "emptied" && (event.Op == "d" || event.Op == ""): // Baton's deletes for a TRUNCATE
		case event.Op == "t" && c.variant.partitions > 1:
		default:
			groups[string(rig.Payload(record.Key))] = append(groups[string(rig.Payload(record.Key))], event)
		}
	}
	return groups
}

func operations(groups map[string][]rig.Event) string {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		text.WriteString(" " + key)
		for _, event := range groups[key] {
			text.WriteString((event.Op + "-")[:1])
		}
	}
	return text.String()
}

func keyHeaders(record *kgo.Record) (headers []string) {
	for _, header := range record.Headers {
		if !strings.HasPrefix(header.Key, "__debezium.context.") {
			headers = append(headers, header.Key+"="+string(header.Value))
		}
	}
	return headers
}

func (c comparison) compareTopics(debezium, baton []*kgo.Record) {
	theirs, ours := c.byKey(debezium), c.byKey(baton)
	if operations(theirs) != operations(ours) || len(ours) == 0 {
		c.Errorf("%s: Debezium has the events%s\nand Baton%s", c.table, operations(theirs), operations(ours))
		return
	}
	for key, events := range theirs {
		for i, a := range events {
			b := ours[key][i]
			c.compare(a.Op, "headers", keyHeaders(a.Record), keyHeaders(b.Record))
			if a.Key != nil && c.variant.avro {
				c.compare(a.Op, "key", c.decode(a.Key), c.decode(b.Key))
			} else if a.Key != nil {
				c.compare(a.Op, "key", string(a.Key), string(b.Key))
				c.compare(a.Op, "partition", a.Partition, b.Partition)
			}
			if a.Value != nil {
				c.compare(a.Op, "", c.decode(a.Value), c.decode(b.Value))
			}
		}
	}
}

// compareSchemaChanges requires the same key and schema. The payloads tell of the change in different detail.
func (c comparison) compareSchemaChanges(theirs *kgo.Record, ours []*kgo.Record) {
	if len(ours) != 1 {
		c.Fatalf("Baton has announced %d schema changes, want 1", len(ours))
	}
	c.compare("alter", "key", c.decode(theirs.Key), c.decode(ours[0].Key))
	c.compare("alter", "schema", c.decode(theirs.Value)["schema"], c.decode(ours[0].Value)["schema"])
}
