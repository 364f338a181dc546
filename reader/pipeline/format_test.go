package pipeline

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/baton-cdc/baton/test/golden"
)

func reopen[T streamState | splitState](t *testing.T, name string) T {
	t.Helper()
	stored, err := os.ReadFile("testdata/format1/" + name + ".json")
	if err != nil {
		t.Fatal(err)
	}
	state, err := decodeState[T](stored)
	if err != nil {
		t.Fatal(err)
	}
	rewritten, err := json.Marshal(state)
	if err != nil {
		t.Fatal(err)
	}
	golden.RequireKept(t, stored, rewritten)
	return state
}

// Ledgers hold records like these, so the files must never change.
func TestLedgerStatesOfFormat1StayReadable(t *testing.T) {
	stream := reopen[streamState](t, "stream")
	if stream.Run.Stage != replaying || string(stream.Altering[0].Origins[1].Fill.At(0).Data) != "7" {
		t.Errorf("the stream's state means something else now: %+v", stream)
	}
	split := reopen[splitState](t, "split-copying")
	if split.Stage != copying || string(split.Ranges[0].Upper.At(0).Data) != "200" {
		t.Errorf("the split's state means something else now: %+v", split)
	}
	if split = reopen[splitState](t, "split-settling"); split.Stage != settling || split.Settling.Tables[0].Outcome != settled {
		t.Errorf("the settling split's state means something else now: %+v", split)
	}
}
