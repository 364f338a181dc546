package debezium

import (
	"strconv"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/version"
	"github.com/baton-cdc/baton/offsets"
)

// Op is what an event says has happened.
type Op string

// The operations.
const (
	Read     Op = "r"
	Create   Op = "c"
	Update   Op = "u"
	Delete   Op = "d"
	Truncate Op = "t"
)

// The headers that tie together the delete and the create of a key change.
const (
	NewKeyHeader = "__debezium.newkey"
	OldKeyHeader = "__debezium.oldkey"
)

// Origin is where and when an event comes from.
type Origin struct {
	Txn    *change.Txn
	Place  change.Place
	Copied bool
	Now    time.Time // when it is written
}

func envelopeSchema(name string, row schema, engine change.Engine) schema {
	transaction := named(typeStruct, "event.block").orNull()
	transaction.fields = []field{required("id", typeString), required("total_order", typeInt64), required("data_collection_order", typeInt64)}
	return schema{of: typeStruct, name: name + ".Envelope", version: 2, fields: []field{
		{"before", row}, {"after", row}, {"source", sourceSchema(engine)}, {"transaction", transaction}, required("op", typeString),
		optional("ts_ms", typeInt64), optional("ts_us", typeInt64), optional("ts_ns", typeInt64),
	}}
}

func connectorName(engine change.Engine) string {
	if engine == change.Postgres {
		return "postgresql"
	}
	return "mysql"
}

func sourceSchema(engine change.Engine) schema {
	const phases = "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"
	snapshot := named(typeString, "io.debezium.data.Enum", param{"allowed", phases}).orNull()
	snapshot.preset = []byte(`"false"`)
	s := named(typeStruct, "io.debezium.connector."+connectorName(engine)+".Source")
	s.fields = []field{
		required("version", typeString), required("connector", typeString), required("name", typeString), required("ts_ms", typeInt64),
		{"snapshot", snapshot}, required("db", typeString), optional("sequence", typeString), optional("ts_us", typeInt64), optional("ts_ns", typeInt64),
	}
	if engine == change.Postgres {
		s.fields = append(s.fields, required("schema", typeString), required("table", typeString), optional("txId", typeInt64),
			optional("lsn", typeInt64), optional("xmin", typeInt64), optional("origin", typeString), optional("origin_lsn", typeInt64))
	} else {
		s.fields = append(s.fields, optional("table", typeString), required("server_id", typeInt64), optional("gtid", typeString),
			required("file", typeString), required("pos", typeInt64), required("row", typeInt32), optional("thread", typeInt64), optional("query", typeString))
	}
	return s
}

// sourceBlock writes the source field of a table's events. It holds the parts that never change, encoded.
type sourceBlock struct {
	postgres              bool
	head, database, table []byte
}

func newSourceBlock(options *Options, table change.Name) sourceBlock {
	head := output{avro: options.Value == Avro}
	database, names := head, head
	head.syntax(`{"version":`)
	head.string("baton-" + version.String())
	head.syntax(`,"connector":`)
	head.string(connectorName(options.Engine))
	head.syntax(`,"name":`)
	head.string(options.Prefix)
	head.syntax(`,"ts_ms":`)

	postgres := options.Engine == change.Postgres
	database.syntax(`,"db":`)
	if postgres {
		database.string(options.Database)
		names.syntax(`,"schema":`)
		names.string(table.Schema)
	} else {
		database.string(table.Schema)
	}
	names.syntax(`,"table":`)
	if !postgres {
		names.present()
	}
	names.string(table.Name)
	return sourceBlock{postgres: postgres, head: head.data, database: database.data, table: names.data}
}

func (o *output) optionalInt(label string, value int64, present bool) {
	o.syntax(label)
	if present {
		o.present()
		o.int(value)
	} else {
		o.null()
	}
}

func (o *output) nulls(labels ...string) {
	for _, label := range labels {
		o.syntax(label)
		o.null()
	}
}

func (b *sourceBlock) write(o *output, from *Origin) {
	txn := from.Txn
	o.raw(b.head)
	o.int(txn.Time.UnixMilli())
	o.syntax(`,"snapshot":`)
	if o.avro {
		o.int(0) // the branch of a union that has a default
	}
	o.string(strconv.FormatBool(from.Copied))
	o.raw(b.database)

	commit, hasLSN := txn.At.(offsets.LSN)
	lsn := from.Place.Offset
	if lsn == 0 {
		lsn = uint64(commit)
	}
	o.syntax(`,"sequence":`)
	if hasLSN {
		o.scratch = strconv.AppendUint(append(o.scratch[:0], `["`...), uint64(commit), 10)
		o.scratch = append(strconv.AppendUint(append(o.scratch, `","`...), lsn, 10), `"]`...)
		o.present()
		o.text(o.scratch)
	} else {
		o.null()
	}
	o.optionalInt(`,"ts_us":`, txn.Time.UnixMicro(), true)
	o.optionalInt(`,"ts_ns":`, txn.Time.UnixMicro()*1000, true)
	o.raw(b.table)
	if b.postgres {
		xid, _ := number([]byte(txn.ID))
		o.optionalInt(`,"txId":`, xid, txn.ID != "")
		o.optionalInt(`,"lsn":`, int64(lsn), hasLSN)
		o.nulls(`,"xmin":`, `,"origin":`, `,"origin_lsn":`)
	} else {
		writeBinlogPlace(o, from)
	}
	o.syntax("}")
}

func writeBinlogPlace(o *output, from *Origin) {
	at, _ := from.Txn.At.(offsets.FilePosition)
	if from.Place.Offset != 0 {
		at.Offset = from.Place.Offset
	}
	o.syntax(`,"server_id":`)
	o.int(int64(from.Txn.Server))
	o.syntax(`,"gtid":`)
	if from.Txn.ID == "" {
		o.null()
	} else {
		o.present()
		o.string(from.Txn.ID)
	}
	o.syntax(`,"file":`)
	o.string(at.File)
	o.syntax(`,"pos":`)
	o.int(int64(at.Offset))
	o.syntax(`,"row":`)
	o.int(int64(from.Place.Row))
	o.nulls(`,"thread":`, `,"query":`)
}

// AppendValue appends an event. Either row may be nil.
func (t *Table) AppendValue(dst []byte, op Op, before, after change.Row, from *Origin) ([]byte, error) {
	o := &t.out
	t.value.begin(o, dst)
	o.syntax(`{"before":`)
	if err := t.putImage(o, before, true); err != nil {
		return nil, err
	}
	o.syntax(`,"after":`)
	if err := t.putImage(o, after, false); err != nil {
		return nil, err
	}
	return t.endValue(o, op, from), nil
}

func (t *Table) putImage(o *output, row change.Row, old bool) error {
	if row == nil {
		o.null()
		return nil
	}
	o.present()
	return t.putRow(o, t.columns, row, old)
}

func (t *Table) endValue(o *output, op Op, from *Origin) []byte {
	o.syntax(`,"source":`)
	t.source.write(o, from)
	o.nulls(`,"transaction":`)
	o.syntax(`,"op":`)
	o.string(string(op))
	o.optionalInt(`,"ts_ms":`, from.Now.UnixMilli(), true)
	o.optionalInt(`,"ts_us":`, from.Now.UnixMicro(), true)
	o.optionalInt(`,"ts_ns":`, from.Now.UnixNano(), true)
	o.syntax("}")
	return t.value.end(o)
}

// AppendDelete appends the delete of a row that was read from the topic.
func (t *Table) AppendDelete(dst []byte, before Image, from *Origin) []byte {
	o := &t.out
	t.value.begin(o, dst)
	o.syntax(`{"before":`)
	o.present()
	o.syntax("{")
	for i := range t.columns {
		c := &t.columns[i]
		if i > 0 {
			o.syntax(",")
		}
		o.syntax(c.label)
		if value := before.At(i); value.State != change.Present || !c.putJSON(o, value.Data) {
			c.putUnknown(o)
		}
	}
	o.syntax("}")
	o.nulls(`,"after":`)
	return t.endValue(o, Delete, from)
}
