package clickhouse

import (
	"bytes"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"pgregory.net/rapid"

	"github.com/baton-cdc/baton/internal/change"
)

// encoded returns a value's bytes as the signed number that they spell.
func encoded(spelled, value string) (string, error) {
	t := parseType(spelled)
	var b proto.Buffer
	if err := t.put(&b, change.Value{Data: []byte(value)}); err != nil {
		return "", err
	}
	if len(b.Buf) != t.width() {
		return fmt.Sprint(len(b.Buf), " bytes"), nil
	}
	slices.Reverse(b.Buf)
	number := new(big.Int).SetBytes(b.Buf)
	if b.Buf[0] >= 0x80 && !t.Unsigned {
		number.Sub(number, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b.Buf))))
	}
	return number.String(), nil
}

func TestValuesAreKeptOrRefused(t *testing.T) {
	for spelled, values := range map[string]struct{ kept, refused string }{
		"Int8":          {"-128=-128|127=127", "-129|128||-|1x"},
		"UInt8":         {"255=255", "256|-1"},
		"Int64":         {"-9223372036854775808=-9223372036854775808", "9223372036854775808|-9223372036854775809"},
		"UInt64":        {"18446744073709551615=18446744073709551615", "18446744073709551616"},
		"Float32":       {"1=1065353216|-0=-2147483648|Infinity=2139095040", "1e39|x"},
		"Decimal(4, 2)": {"99.99=9999|-0.010=-1|0=0", "100|0.001|NaN|1e1"},
		"Date32":        {"0001-01-01=-719162|1969-12-31=-1|9999-12-31=2932896", "2023-02-29|0000-00-00|2024-13-01|infinity|10000-01-01|0044-03-15 BC"},
		"DateTime64(3, 'UTC')": {
			"1969-12-31 23:59:59.999=-1|1970-01-02 01:01:01.05+00=90061050",
			"2024-01-01 00:00:00.0001|infinity|2024-01-01 00:00:00.5 BC|2024-01-00 00:00:00",
		},
	} {
		for pair := range strings.SplitSeq(values.kept, "|") {
			value, want, _ := strings.Cut(pair, "=")
			if got, err := encoded(spelled, value); got != want || err != nil {
				t.Errorf("%s encodes %q as %s, %v", spelled, value, got, err)
			}
		}
		for value := range strings.SplitSeq(values.refused, "|") {
			if got, err := encoded(spelled, value); err == nil {
				t.Errorf("%s takes %q as %s", spelled, value, got)
			}
		}
	}
}

func TestDecimalsOfEverySizeAreExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, maxDecimalDigits).Draw(t, "size")
		scale := rapid.IntRange(0, size).Draw(t, "scale")
		value := rapid.StringMatching(fmt.Sprintf(`-?0[0-9]{0,%d}\.[0-9]{0,%d}0`, size-scale, scale)).Draw(t, "value")
		got, err := encoded(fmt.Sprintf("Decimal(%d, %d)", size, scale), value)
		if want, _ := new(big.Rat).SetString(fmt.Sprint(value, "e", scale)); got != want.RatString() || err != nil {
			t.Fatalf("got %s and %v, want %s", got, err, want)
		}
	})
}

func TestOnlyColumnsThatTakeEveryValueHold(t *testing.T) {
	integer, instant := change.Type{Kind: change.Int, Size: 32}, change.Type{Kind: change.Instant, Scale: 3}
	for _, c := range []struct {
		from          change.Column
		holds, alters string
	}{
		{change.Column{Type: integer, NotNull: true}, "Int32|Nullable(Int64)", "Int16|UInt64|Float64|String|Int128|Array(Int32)"},
		{change.Column{Type: integer}, "Nullable(Int32)", "Int32"},
		{change.Column{Type: change.Type{Kind: change.Int, Size: 24, Unsigned: true}, NotNull: true}, "UInt32|Int64", "Int32|UInt16"},
		{change.Column{Type: change.Type{Kind: change.Text}}, "LowCardinality(Nullable(String))", "LowCardinality(String)|Nullable(FixedString(3))|Nullable(Enum8('a' = 1))"},
		{change.Column{Type: change.Type{Kind: change.Decimal, Size: 5, Scale: 2}, NotNull: true}, "Decimal(5, 2)|Decimal(9, 3)", "Decimal(5, 3)|Decimal(9, 1)"},
		{change.Column{Type: instant, NotNull: true}, "DateTime64(3)|DateTime64(6, 'Asia/Tokyo')|DateTime64(3, 'UTC')", "DateTime|DateTime64(2, 'UTC')|DateTime64(9, 'UTC')"},
		{change.Column{Type: change.Type{Kind: change.Timestamp}, NotNull: true}, "DateTime64(0, 'UTC')", "DateTime64(0)|DateTime('UTC')|Date32"},
		{change.Column{Type: change.Type{Kind: change.Date}, NotNull: true}, "Date32", "Date"},
	} {
		source := &change.Table{Columns: []change.Column{c.from}}
		for want, types := range map[bool]string{true: c.holds + "|" + typeFor(source, 0).String(), false: c.alters} {
			for spelled := range strings.SplitSeq(types, "|") {
				if parseType(spelled).holds(source, 0) != want {
					t.Errorf("that %s holds %+v should be %t", spelled, c.from.Type, want)
				}
			}
		}
	}
}

func TestOlderServersKnowFewerYears(t *testing.T) {
	limit := fewerYears(change.Type{Kind: change.Date})
	for value, want := range map[string]string{
		"1900-01-01": "", "2299-12-31": "", "1899-12-31": "1900-01-01", "2300-01-01": "2299-12-31", "infinity": "2299-12-31", "2000-01-01 BC": "1900-01-01",
	} {
		if misfit := limit([]byte(value)); (misfit == nil) != (want == "") || misfit != nil && string(misfit.Nearest) != want {
			t.Errorf("%s gives %+v, want %q", value, misfit, want)
		}
	}
}

// BenchmarkEncode reports the bytes of RowBinary that a second of CPU makes, from rows of numbers, times and short texts.
func BenchmarkEncode(b *testing.B) {
	source := &change.Table{Key: []int{0}}
	for i, kind := range []change.Type{
		{Kind: change.Int, Size: 64}, {Kind: change.Int, Size: 32}, {Kind: change.Decimal, Size: 12, Scale: 2}, {Kind: change.Instant, Scale: 6},
		{Kind: change.Bool}, {Kind: change.UUID}, {Kind: change.Text}, {Kind: change.Text},
	} {
		source.Columns = append(source.Columns, change.Column{Name: fmt.Sprint("c", i), Type: kind})
	}
	t := newTarget(source, &table{columns: plannedColumns(source)})
	var delta change.Delta
	for i := range 10_000 {
		var row change.Row
		for value := range bytes.SplitSeq(fmt.Appendf(nil, "%d|%d|%d.%02d|2024-02-29 13:05:%02d.%06d+00|t|00112233-4455-6677-8899-%012x|user%[7]d@example.com|%s",
			1_000_000+i, i%5000, i, i%100, i%60, i*37, i, strings.Repeat("x", 60)), []byte("|")) {
			row = row.Append(value)
		}
		delta.Upserts = append(delta.Upserts, row)
	}
	start := cpuTime(b)
	for b.Loop() {
		t.pending = nil
		if err := t.add(&delta); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N*t.pendingBytes())/1e6/(cpuTime(b)-start).Seconds(), "MB/cpu-s")
}

// cpuTime is that of the whole process, and so includes the garbage collector's.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
