package mysqlsource

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/binlog"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/offsets"
)

// fuzzedColumns has one column for each way in which the log stores a value.
var fuzzedColumns = []struct {
	native      string
	logged      byte
	meta, value string
}{
	{"int", gomysql.MYSQL_TYPE_LONG, "", "\x07\x00\x00\x00"},
	{"decimal(3,2)", gomysql.MYSQL_TYPE_NEWDECIMAL, "\x03\x02", "\x81\x32"},
	{"float", gomysql.MYSQL_TYPE_FLOAT, "\x04", "\x00\x00\xc0\x3f"},
	{"bit(3)", gomysql.MYSQL_TYPE_BIT, "\x03\x00", "\x05"},
	{"year", gomysql.MYSQL_TYPE_YEAR, "", "\x7c"},
	{"date", gomysql.MYSQL_TYPE_DATE, "", "\x22\xd0\x0f"},
	{"datetime(1)", gomysql.MYSQL_TYPE_DATETIME2, "\x01", "\x99\xb2\x44\x31\x05\x32"},
	{"timestamp", gomysql.MYSQL_TYPE_TIMESTAMP2, "\x00", "\x00\x00\x00\x01"},
	{"time", gomysql.MYSQL_TYPE_TIME2, "\x00", "\x80\x10\x83"},
	{"varchar(5)", gomysql.MYSQL_TYPE_VARCHAR, "\x14\x00", "\x02ab"},
	{"enum('x','y')", gomysql.MYSQL_TYPE_STRING, "\xf7\x01", "\x02"},
	{"set('x','y')", gomysql.MYSQL_TYPE_STRING, "\xf8\x01", "\x03"},
	{"binary(1)", gomysql.MYSQL_TYPE_STRING, "\xfe\x01", "\x01z"},
	{"blob", 140, "\x02", "\x02\x00\x00q"}, // MariaDB's COMPRESSED
	{"json", gomysql.MYSQL_TYPE_JSON, "\x04", "\x02\x00\x00\x00\x04\x01"},
}

// scripted spells an event as FuzzEvents takes it: its type, the size of its body, and the body. The fuzzer would
// otherwise spend its time on sizes that have to agree.
func scripted(kind replication.EventType, body string) string {
	return string([]byte{byte(kind), byte(len(body))}) + body
}

func scriptedQuery(sql string) string {
	return scripted(replication.QUERY_EVENT, strings.Repeat("\x00", 8)+"\x02\x00\x00\x09\x00"+"\x01"+strings.Repeat("\x00", 8)+"db\x00"+sql)
}

func scriptedGTID() string {
	return scripted(replication.GTID_EVENT, "\x01"+strings.Repeat("\x11", 16)+"\x01\x00\x00\x00\x00\x00\x00\x00")
}

// scriptedInsert is a table map, and an insert of one row.
func scriptedInsert() string {
	const tableID = "\x01\x00\x00\x00\x00\x00\x00\x00"
	var types []byte
	var metas, values string
	for _, c := range fuzzedColumns {
		types, metas, values = append(types, c.logged), metas+c.meta, values+c.value
	}
	count := string(rune(len(fuzzedColumns)))
	return scripted(replication.TABLE_MAP_EVENT, tableID+"\x02db\x00\x01t\x00"+count+string(types)+string(rune(len(metas)))+metas+"\x00\x00") +
		scripted(replication.WRITE_ROWS_EVENTv2, tableID+"\x02\x00"+count+"\xff\x7f"+"\x00\x00"+values)
}

func scriptedTransaction() string {
	return scriptedGTID() + scriptedQuery("BEGIN") + scriptedInsert() + scripted(replication.XID_EVENT, strings.Repeat("\x00", 8))
}

// frame turns a script into a dump without checksums.
func frame(script []byte) (dump []byte) {
	format := make([]byte, 57+42)
	copy(format[2:], "5.5.0")
	format[56] = replication.EventHeaderSize
	for i := 57; i < len(format); i++ {
		format[i] = 8 // the size of each type's fixed fields, of which only the table map's matters
	}
	opening := scripted(replication.FORMAT_DESCRIPTION_EVENT, string(format)) + scripted(replication.ROTATE_EVENT, "\x04\x00\x00\x00\x00\x00\x00\x00log.1")
	script = slices.Concat([]byte(opening), script)
	for len(script) >= 2 {
		body := script[2:min(len(script), 2+int(script[1]))]
		header := make([]byte, replication.EventHeaderSize)
		header[4] = script[0]
		binary.LittleEndian.PutUint32(header[9:], uint32(len(header)+len(body)))
		dump = binary.LittleEndian.AppendUint32(dump, uint32(1+len(header)+len(body)))
		dump, script = slices.Concat(dump, []byte{0}, header, body), script[2+len(body):]
	}
	return dump
}

// witness requires whole rows, and checkpoints that can be read again once they are stored.
type witness struct {
	*testing.T
	rows []string
}

func (*witness) Heard(bool) {}

func (w *witness) Change(c change.Change) error {
	if c.Op == change.Insert {
		var values []string
		for i := range fuzzedColumns {
			values = append(values, string(c.New.At(i).Data))
		}
		w.rows = append(w.rows, strings.Join(values, "|"))
	}
	return nil
}

func (w *witness) Commit(at offsets.Checkpoint) error {
	stored, err := offsets.Decode(offsets.Encode(at.Position))
	if err != nil || !stored.Covers(at.Position) {
		w.Errorf("the checkpoint %s is stored as %v: %v", at.Position, stored, err)
	}
	return nil
}

// readScript runs a stream that has no server. Its context has ended, so whatever would need one fails at once.
func readScript(t *testing.T, from offsets.Position, script []byte) (rows []string, err error) {
	table := change.Table{Name: change.Name{Schema: "db", Name: "t"}, Key: []int{0}}
	for i, c := range fuzzedColumns {
		table.Columns = append(table.Columns, change.Column{Name: fmt.Sprint("c", i), Type: logicalType(c.native, 3),
			Native: change.Native{Type: c.native, Collation: "utf8mb4_bin"}})
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	l := &session{source: &Source{spec: new(job.Spec), schema: "db"}, tables: []change.Table{table}, from: from}
	to := &witness{T: t}
	s := &stream{session: l, to: to, checkpoint: offsets.Checkpoint{Position: from}, reread: from, arrived: true}
	_, s.mariaDB = from.(offsets.MariaDBPosition)
	s.dump = &dump{Reader: binlog.NewReader(bytes.NewReader(frame(script)))}
	defer s.dump.Close()
	err = s.watch(ctx, nil, l.tables, nil)
	for err == nil {
		err = s.step(ctx)
	}
	return to.rows, err
}

func TestScriptedTransactionIsRead(t *testing.T) {
	rows, err := readScript(t, offsets.GTIDSet{}, []byte(scriptedTransaction()))
	const want = "7|1.50|1.5|101|2024|2024-01-02|2024-01-02 03:04:05.5|1970-01-01 00:00:01+00|01:02:03|ab|y|x,y|z|q|true"
	if len(rows) != 1 || rows[0] != want {
		t.Fatalf("got %q, and then %v", rows, err)
	}
}

// FuzzEvents takes any events for a source's log.
func FuzzEvents(f *testing.F) {
	mariaDBGTID := scripted(replication.MARIADB_GTID_EVENT, "\x01"+strings.Repeat("\x00", 18))
	prepare := scripted(replication.XA_PREPARE_LOG_EVENT, "\x00\x01\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00a")
	for _, script := range []string{
		scriptedTransaction(),
		mariaDBGTID + scriptedQuery("SAVEPOINT `s`") + scriptedInsert() + scriptedQuery("ROLLBACK TO `s`") + scriptedQuery("COMMIT"),
		scriptedGTID() + scriptedQuery("XA START x'61',x'',1") + scriptedInsert() + prepare + scriptedGTID() + scriptedQuery("XA COMMIT x'61',x'',1"),
		scriptedGTID() + scriptedQuery("RENAME TABLE t TO u"),
		scripted(replication.GTID_EVENT, strings.Repeat("\x00", 25)) + scriptedQuery("COMMIT"),
		scripted(replication.GTID_TAGGED_LOG_EVENT, "\x02\x76\x00\x00\x02\x02") + scripted(replication.PREVIOUS_GTIDS_EVENT, strings.Repeat("\x00", 8)),
		scripted(replication.TABLE_MAP_EVENT, strings.Repeat("\x00", 8)+"\x02db\x00\x01t\x00\xfe\x00\x00\x00\x01\x00\x00\x00\x00"),
		strings.Replace(scriptedTransaction(), "\x02\x00\x00q", "\x06\x00\x8c\x7f\xff\xff\xff\x00", 1),
	} {
		for kind := range uint8(3) {
			f.Add(kind, []byte(script))
		}
	}
	starts := []offsets.Position{offsets.GTIDSet{}, offsets.MariaDBPosition{}, offsets.FilePosition{File: "log.1"}}
	f.Fuzz(func(t *testing.T, kind uint8, script []byte) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _ = readScript(t, starts[int(kind)%len(starts)], script) // every dump ends in an error
		runtime.ReadMemStats(&after)
		// Only a zstd frame may ask for much, and the tests of package binlog bound that.
		allocated := after.TotalAlloc - before.TotalAlloc
		if allocated > 32<<20+uint64(len(script))<<14 && !bytes.Contains(script, []byte("\x28\xb5\x2f\xfd")) {
			t.Fatalf("%d bytes of input took %d of memory", len(script), allocated)
		}
	})
}

// FuzzColumnDefinitions takes any text for a new column. A value that is certain has to stay the same when it is the default.
func FuzzColumnDefinitions(f *testing.F) {
	for _, definition := range []string{
		"int unsigned DEFAULT 5", "decimal(6,3) DEFAULT -1.5", "float DEFAULT '0.1'", "bit(5) DEFAULT b'101'", "enum('a ','b') NOT NULL", "enum",
		"set('p','q') DEFAULT 'p,q'", "datetime(3) DEFAULT '2020-01-02 03:04:05.6'", "time(1)", "year", "char(4) DEFAULT 'a '", "binary(3) DEFAULT 'a'",
		"binary(99999999999999)",
	} {
		f.Add(definition)
	}
	f.Fuzz(func(t *testing.T, definition string) {
		for _, clause := range statement.Read("ALTER TABLE t ADD c "+definition, "db", statement.Mode{}).Columns {
			if clause.Definition == nil || clause.Definition.Obscure {
				continue
			}
			native, length := spellType(clause.Definition)
			if native == "" {
				continue
			}
			column := change.Column{Type: logicalType(native, length), Native: change.Native{Type: native}}
			value, certain := constant(column, cmp.Or(clause.Definition.Default, implicitDefault(column)))
			again, stillCertain := constant(column, statement.Default{Form: statement.String, Text: value})
			if certain && stillCertain && again != value {
				t.Fatalf("%s gives %q, and that gives %q", native, value, again)
			}
		}
	})
}
