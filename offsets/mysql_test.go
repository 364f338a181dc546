package offsets_test

import (
	"testing"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/baton-cdc/baton/offsets"
)

const (
	serverA = "3e11fa47-71ca-11e1-9e33-c80aa9429562"
	serverB = "8e11fa47-71ca-11e1-9e33-c80aa9429562"
)

func decoded(t *testing.T, stored string) offsets.Position {
	t.Helper()
	p, err := offsets.Decode(stored)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestMySQLPositionsPrintInNormalForm(t *testing.T) {
	for stored, want := range map[string]string{
		"gtid:": "gtid:",
		"gtid:" + serverB + ":x:2,\n" + serverA + ":Tag:1-2," + serverA + ":7:1-3:4": "gtid:" + serverA + ":1-4:7:tag:1-2," + serverB + ":x:2",
		"mariadb:":                       "mariadb:",
		"mariadb:7-2-5, 0-1-100":         "mariadb:0-1-100,7-2-5",
		"file:a:b.bin.000042:5000000000": "file:a:b.bin.000042:5000000000",
	} {
		if got := offsets.Encode(decoded(t, stored)); got != want {
			t.Errorf("%q prints as %q, want %q", stored, got, want)
		}
	}
}

func TestMalformedMySQLPositionsAreRefused(t *testing.T) {
	for _, stored := range []string{
		"gtid:" + serverA, "gtid:" + serverA + ":0", "gtid:" + serverA + ":5-4", "gtid:" + serverA + ":1:tag", "gtid:x:1",
		"mariadb:0-1", "mariadb:0-1-2-3", "mariadb:0-1-2,0-2-3", "file:binlog:4", "file:binlog.000001", "file:",
	} {
		if p, err := offsets.Decode(stored); err == nil {
			t.Errorf("%q was read as %v", stored, p)
		}
	}
}

func TestMySQLPositionsArePartlyOrdered(t *testing.T) {
	for _, c := range []struct {
		a, b             string
		aCovers, bCovers bool
	}{
		{"gtid:" + serverA + ":1-9", "gtid:" + serverA + ":1-3:5", true, false},
		{"gtid:" + serverA + ":1-9", "gtid:" + serverA + ":tag:1", false, false},
		{"mariadb:0-2-10,1-1-3", "mariadb:0-1-9", true, false},
		{"mariadb:0-1-10,1-1-3", "mariadb:0-1-9,1-1-4", false, false},
		{"file:b.1000000:4", "file:b.999999:900", true, false},
		{"file:b.000001:4", "file:b.000001:4", true, true},
		{"file:b.000002:4", "file:c.000001:4", false, false},
		{"gtid:", "mariadb:", false, false},
	} {
		a, b := decoded(t, c.a), decoded(t, c.b)
		if a.Covers(b) != c.aCovers || b.Covers(a) != c.bCovers {
			t.Errorf("%s covers %s: %v; the reverse: %v", a, b, a.Covers(b), b.Covers(a))
		}
	}
}

func TestGTIDSetBehavesAsASet(t *testing.T) {
	ids := rapid.Custom(func(t *rapid.T) offsets.GTID {
		return offsets.GTID{
			Origin: offsets.Origin{
				Server: uuid.MustParse(rapid.SampledFrom([]string{serverA, serverB}).Draw(t, "server")),
				Tag:    rapid.SampledFrom([]string{"", "t"}).Draw(t, "tag"),
			},
			Number: rapid.Uint64Range(1, 8).Draw(t, "number"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		var set offsets.GTIDSet
		model := map[offsets.GTID]bool{}
		for _, id := range rapid.SliceOf(ids).Draw(t, "ids") {
			next := set.With(id)
			if set.Has(id) != model[id] || set.Covers(next) != model[id] || !next.Covers(set) || !next.Has(id) {
				t.Fatalf("%v with %v is %v", set, id, next)
			}
			set, model[id] = next, true
		}
		if again, err := offsets.ParseGTIDSet(set.String()); err != nil || !again.Covers(set) || !set.Covers(again) {
			t.Fatalf("%v is read back as %v, %v", set, again, err)
		}
	})
}
