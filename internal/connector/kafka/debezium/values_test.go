package debezium

import (
	"encoding/json"
	"math/big"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/unfit"
)

// written returns the field that a consumer reads for one value.
func written(t *testing.T, options Options, column change.Column, value change.Value) (string, error) {
	t.Helper()
	options.Engine, options.Prefix, column.Name = change.Postgres, "shop", "c"
	table, err := NewTable(&options, &change.Table{Name: change.Name{Schema: "s", Name: "t"}, Engine: change.Postgres, Columns: []change.Column{column}}, "topic")
	if err != nil {
		t.Fatal(err)
	}
	var registered string
	_ = table.Register(func(_, schema string) (int, error) { // it fails only if this does
		registered = schema
		return 1, nil
	})
	message, err := table.AppendValue(nil, Create, nil, change.Row(nil).AppendValue(value), &Origin{Txn: &change.Txn{Time: time.Now()}})
	if err != nil {
		return "", err
	}
	event, err := (&Decoder{Schema: func(int) (string, error) { return registered, nil }}).Decode(message)
	if err != nil {
		t.Fatalf("%v: %q", err, message)
	}
	return string(event.After["c"]), nil
}

func of(kind change.Kind, size, scale int) change.Column {
	return change.Column{Type: change.Type{Kind: kind, Size: size, Scale: scale}}
}

func native(name string) change.Column {
	return change.Column{Type: change.Type{Kind: change.Other}, Native: change.Native{Type: name}}
}

// The expected values are those that Debezium 3.7.1 wrote, but for the last three, where it has none or a wrong one.
func TestValuesInEveryFormat(t *testing.T) {
	for _, c := range []struct {
		column      change.Column
		modes       Encoding
		value, want string
	}{
		{of(change.Text, 0, 0), Encoding{}, "a\"\\\n\x01é😀", `"a\"\\\n\u0001é\uD83D\uDE00"`},
		{of(change.Float, 32, 0), Encoding{}, "-3.4e+38", "-3.4E38"},
		{of(change.Float, 64, 0), Encoding{}, "123456789", "1.23456789E8"},
		{of(change.Float, 64, 0), Encoding{}, "-Infinity", `"-Infinity"`},
		{of(change.Decimal, 30, 4), Encoding{}, "12345678901234567890.1234", `"GiSbHxCgbJav8g=="`},
		{of(change.Decimal, 10, 0), Encoding{}, "128", `"AIA="`},
		{of(change.Decimal, 0, 0), Encoding{}, "1.50", `{"scale":1,"value":"Dw=="}`},
		{of(change.Decimal, 10, 0), Encoding{Decimals: Double}, "128", "128.0"},
		{of(change.Bits, 10, 0), Encoding{}, "1000000011", `"AwI="`},
		{of(change.Bytes, 0, 0), Encoding{Binary: Base64URL}, "\x00\xff\x10\xfb\xff", `"AP8Q-_8="`},
		{of(change.Date, 0, 0), Encoding{}, "0044-03-15 BC", "-735160"},
		{of(change.Time, 0, 3), Encoding{Times: Adaptive}, "13:05:09.25", "47109250"},
		{of(change.Duration, 0, 3), Encoding{Times: Adaptive}, "-13:05:09.250", "-47109250000"},
		{of(change.Timestamp, 0, 6), Encoding{}, "1969-12-31 23:59:59.999999", "-1"},
		{of(change.Timestamp, 0, 6), Encoding{Times: ISOString}, "12345-01-01 00:00:00", `"+12345-01-01T00:00:00Z"`},
		{of(change.Instant, 0, 6), Encoding{}, "0044-03-15 12:00:00+00 BC", `"-0043-03-15T12:00:00.000000Z"`},
		{native("time with time zone"), Encoding{}, "00:30:00+05:30", `"19:00:00Z"`},
		{native("interval"), Encoding{}, "1 year 2 mons 3 days 04:05:06.789", "37091106789000"},
		{native("interval"), Encoding{Intervals: String}, "-1 mons +2 days -00:00:01.5", `"P0Y-1M2DT0H0M-1.5S"`},
		{native("money"), Encoding{}, "$1,234.56", `"AeJA"`},
		{native("point"), Encoding{}, "(1.5,-2)", `{"x":1.5,"y":-2.0,"wkb":"AQEAAAAAAAAAAAD4PwAAAAAAAADA","srid":null}`},
		{native("text[]"), Encoding{}, `{"a,b","NULL",NULL,"","q\"\\"}`, `["a,b","NULL",null,"","q\"\\"]`},
		{native("numeric(6,2)[]"), Encoding{}, "[2:3]={1.50,-0.01}", `["AJY=","/w=="]`},
		{of(change.Decimal, 5, -2), Encoding{}, "12300", `"ew=="`},
		{native("pg_lsn"), Encoding{}, "0/1", `"0/1"`},
		{native("interval[]"), Encoding{}, `{"1 day"}`, "[86400000000]"},
	} {
		for _, c.modes.Value = range []Format{JSON, Schemaless, Avro} {
			if got, err := written(t, Options{Encoding: c.modes}, c.column, change.Value{Data: []byte(c.value)}); got != c.want {
				t.Errorf("%q in %s is %s (%v), want %s", c.value, c.modes.Value, got, err, c.want)
			}
		}
	}
}

func TestValuesThatDoNotFitStopOrAreNull(t *testing.T) {
	unsigned := of(change.Int, 64, 0)
	unsigned.Type.Unsigned = true
	for _, c := range []struct {
		column change.Column
		value  string
		class  unfit.Class
	}{
		{of(change.Date, 0, 0), "0000-00-00", unfit.ZeroDate},
		{of(change.Timestamp, 0, 0), "2023-02-30 00:00:00", unfit.ZeroDate},
		{of(change.Decimal, 0, 0), "NaN", unfit.NaN},
		{of(change.Decimal, 9, 2), "-Infinity", unfit.Infinity},
		{of(change.Timestamp, 0, 6), "294276-01-01 00:00:00", unfit.OutOfRange},
		{native("interval"), "178000000 years", unfit.OutOfRange},
		{unsigned, "9223372036854775808", unfit.OutOfRange},
		{native("integer[]"), "{{1},{2}}", ""},
		{of(change.Text, 0, 0), "\xff", ""},
	} {
		options, value := Options{Encoding: Encoding{Value: Avro}}, change.Value{Data: []byte(c.value)}
		_, err := written(t, options, c.column, value)
		if !fault.NeedsPerson(err) || !strings.Contains(err.Error(), "table s.t, column c") || !strings.Contains(err.Error(), string(c.class)) {
			t.Errorf("%q gave %v, want a stop that names the column and %q", c.value, err, c.class)
		}
		options.Unfit = unfit.Policy{c.class: unfit.ToNull}
		if got, _ := written(t, options, c.column, value); (got == "null") != (c.class != "") {
			t.Errorf("%q is %s under to_null", c.value, got)
		}
	}
}

func TestValueThatTheLogLacksIsNeverNull(t *testing.T) {
	columns := []change.Column{of(change.Text, 0, 0), of(change.Bytes, 0, 0), of(change.JSON, 0, 0), of(change.Decimal, 0, 0)}
	for _, element := range []string{"text", "uuid", "boolean", "smallint", "real", "numeric", "bytea", "point"} {
		columns = append(columns, native(element+"[]"))
	}
	for _, column := range columns {
		inJSON, _ := written(t, Options{Encoding: Encoding{Value: JSON}}, column, change.Value{State: change.Unchanged})
		inAvro, _ := written(t, Options{Encoding: Encoding{Value: Avro}}, column, change.Value{State: change.Unchanged})
		if len(inJSON) < len(placeholder) || inJSON != inAvro {
			t.Errorf("a value of %v that the log lacks is %s in JSON and %s in Avro", column, inJSON, inAvro)
		}
	}
}

func TestDecimalsAndTextsComeBack(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		digits := rapid.StringMatching(`-?[1-9][0-9]{0,40}`).Draw(r, "digits")
		field, _ := written(t, Options{}, of(change.Decimal, 50, 0), change.Value{Data: []byte(digits)})
		var encoded []byte
		if err := json.Unmarshal([]byte(field), &encoded); err != nil {
			r.Fatal(err)
		}
		number := new(big.Int).SetBytes(encoded)
		if encoded[0] >= 0x80 {
			number.Sub(number, new(big.Int).Lsh(big.NewInt(1), uint(8*len(encoded))))
		}
		if number.String() != digits {
			r.Fatalf("%s comes back as %s", digits, number)
		}

		text, back := rapid.String().Draw(r, "text"), ""
		field, _ = written(t, Options{}, of(change.Text, 0, 0), change.Value{Data: []byte(text)})
		if err := json.Unmarshal([]byte(field), &back); err != nil || back != text {
			r.Fatalf("%q comes back as %q (%v)", text, back, err)
		}
	})
}
