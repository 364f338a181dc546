package pipeline

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/job"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// The first release stored the whole definition of an excluded column.
const unredacted = `{"format":1,"runs":1,"units":0,"live":{"members":[{"into":{"schema":"public","name":"users"},"omit":["ssn"],"source":{
	"name":{"schema":"public","name":"users"},"engine":"postgres","key":[0],
	"columns":[
		{"name":"id","type":{"kind":"text"},"native":{"type":"public.\"Tier\"","default":"DEFAULT ('gold'::public.\"Tier\")"}},
		{"name":"ssn","type":{"kind":"text"},"native":{"type":"public.codes","default":"DEFAULT ('{s3cret}'::public.code[])"}}],
	"indexes":[{"name":"i","native":"USING btree (id) WHERE (ssn <> '{s3cret}'::public.code[])"}],
	"needs":[
		{"class":"type","name":{"schema":"public","name":"Tier"},"create":"CREATE TYPE public.\"Tier\" AS ENUM ('gold')","labels":["gold"]},
		{"class":"type","name":{"schema":"public","name":"code"},"create":"CREATE TYPE public.code AS ENUM ('s3cret')","labels":["s3cret"]},
		{"class":"type","name":{"schema":"public","name":"codes"},"create":"CREATE DOMAIN public.codes AS public.code[] "}]}}]}}`

func TestStoredTableLosesWhatItHeldOfAnExcludedColumn(t *testing.T) {
	spec, err := job.FromProto(&batonv1.JobSpec{Name: "shop", From: "postgres://db1/shop", To: "postgres://db2/replica", ExcludeColumns: []string{"*.ssn"}})
	must(t, err)
	s := &stream{Pipeline: &Pipeline{task: Task{Spec: spec}}}
	s.state, err = decodeState[streamState]([]byte(unredacted))
	must(t, err)
	if !s.takeOrders() || len(s.state.Live.Members) != 1 {
		t.Fatalf("want the table stored again, and not copied again: %+v", s.state)
	}
	stored, err := json.Marshal(s.state)
	must(t, err)
	if strings.Contains(string(stored), "s3cret") || strings.Count(string(stored), "gold") != 3 {
		t.Errorf("the ledger holds %s", stored)
	}
	s.state, err = decodeState[streamState](stored)
	must(t, err)
	if s.takeOrders() {
		t.Error("the next task would store it once more")
	}
}
