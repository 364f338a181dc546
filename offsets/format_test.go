package offsets

import (
	"reflect"
	"testing"
)

// Ledgers and coordinators hold positions like these, so the strings must never change.
func TestPositionsOfFormat1StayReadable(t *testing.T) {
	for stored, kind := range map[string]Position{
		"":                       nil,
		"lsn:1/16B3748":          LSN(0),
		"file:binlog.000042:157": FilePosition{},
		"mariadb:0-1-100,2-7-5":  MariaDBPosition{},
		"gtid:":                  GTIDSet{},
		"gtid:3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5:9,4e11fa47-71ca-11e1-9e33-c80aa9429562:tag:3": GTIDSet{},
	} {
		got, err := Decode(stored)
		if err != nil || reflect.TypeOf(got) != reflect.TypeOf(kind) || Encode(got) != stored {
			t.Errorf("%q is read as the %T %q, with error %v", stored, got, Encode(got), err)
		}
	}
}
