package wire

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/task"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

func TestNotesAreBoundedAndKeepProblems(t *testing.T) {
	notes := make([]task.TableNote, 10_000)
	for i := range notes {
		notes[i] = task.TableNote{Table: change.Name{Schema: "s", Name: fmt.Sprint(i)}, State: task.TableCopying}
	}
	notes[9999].State, notes[9999].Reason = task.TableProblem, "x"+strings.Repeat("é", 1<<20)
	encoded := Notes(notes, 5)
	bytes, err := proto.Marshal(encoded)
	kept := ParseNotes(encoded)
	if err != nil || len(bytes) > maxNotesBytes || len(kept)+int(encoded.GetOmitted()) != 10_005 ||
		kept[0] != notes[0] || kept[len(kept)-1].State != task.TableProblem {
		t.Errorf("kept %d and omitted %d in %d bytes: %v", len(kept), encoded.GetOmitted(), len(bytes), err)
	}
}

func TestOnlyChangedNotesTravel(t *testing.T) {
	var sender, receiver SentNotes
	for i, beat := range []struct {
		generation task.Generation
		notes      int
		travels    bool
	}{{1, 1, true}, {1, 1, false}, {1, 1, false}, {1, 0, true}, {1, 0, false}, {2, 1, true}, {1, 1, true}} {
		report := Report(task.Report{
			ID: task.ID{Generation: beat.generation}, Result: task.Result{Progress: task.Progress{Tables: make([]task.TableNote, beat.notes)}},
		})
		sender.Strip([]*batonv1.TaskReport{report})
		travels := report.GetTables() != nil
		receiver.Restore([]*batonv1.TaskReport{report})
		if arrived := len(report.GetTables().GetNotes()); travels != beat.travels || arrived != beat.notes {
			t.Errorf("heartbeat %d: notes travelled: %t, and %d arrived", i, travels, arrived)
		}
	}
}
