package store

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/test/golden"
)

const specOfFormat1 = `name: "shop" from: "postgres://cdc:example@db1/shop" to: "doris://cdc@fe/replica"
	tables: "public.*" exclude: "public.audit" publication: "pub" mode: MODE_LATEST
	task_timeout {seconds: 90} setup_timeout {seconds: 20} unfit_values {key: "nan" value: "to_null"}
	rename {key: "public.orders" value: "sales"} exclude_columns: "*.ssn" copy_parallelism: 2 copy_rows_per_second: 500
	table_properties {key: "replication_num" value: "1"}`

// Coordinators hold records like those in the file, a key and a value to a line, so it must never change.
func TestRecordsOfFormat1StayReadable(t *testing.T) {
	file, err := os.ReadFile("testdata/format1.txt")
	check(t, err)
	s, stored := open(t), map[string]string{}
	for line := range strings.Lines(string(file)) {
		key, value, _ := strings.Cut(line, " ")
		stored[key] = value
		_, err := s.kv.Put(t.Context(), key, "\x01"+value)
		check(t, err)
	}
	records, err := s.Load(t.Context())
	check(t, err)
	var spec batonv1.JobSpec
	check(t, prototext.Unmarshal([]byte(specOfFormat1), &spec))
	if got := records.Jobs[0].Spec.Proto(); !proto.Equal(got, &spec) {
		t.Errorf("the job's spec is now %v", got)
	}

	_, err = s.kv.Delete(t.Context(), "/", clientv3.WithPrefix())
	check(t, err)
	check(t, s.Save(t.Context(), records))
	encodedSpec := regexp.MustCompile(`,"spec":"[^"]*"`) // protobuf's bytes are not stable
	for key, value := range stored {
		saved, err := loadAll[json.RawMessage](t.Context(), s.kv, key)
		if check(t, err); len(saved) != 1 {
			t.Fatalf("%s was saved again as %d records", key, len(saved))
		}
		golden.RequireKept(t, []byte(encodedSpec.ReplaceAllString(value, "")), saved[0])
	}
}
