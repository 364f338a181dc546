package wire

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/task"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// The bounds on one job's notes, which the coordinator stores with the job.
const (
	maxNotesBytes  = 64 << 10
	maxReasonBytes = 2 << 10
	noteOverhead   = 64
)

var tableStates = []task.TableState{
	batonv1.TableState_TABLE_STATE_COPYING:      task.TableCopying,
	batonv1.TableState_TABLE_STATE_PROBLEM:      task.TableProblem,
	batonv1.TableState_TABLE_STATE_LEFT:         task.TableLeft,
	batonv1.TableState_TABLE_STATE_LACKS_INDEX:  task.TableLacksIndex,
	batonv1.TableState_TABLE_STATE_LACKS_OBJECT: task.TableLacksObject,
	batonv1.TableState_TABLE_STATE_BLOCKED:      task.TableBlocked,
}

// TableName encodes a name. The zero name becomes nil.
func TableName(table change.Name) *batonv1.TableName {
	if table == (change.Name{}) {
		return nil
	}
	return &batonv1.TableName{Schema: Text(table.Schema), Name: Text(table.Name)}
}

// ParseTableName is the inverse of TableName.
func ParseTableName(encoded *batonv1.TableName) change.Name {
	return change.Name{Schema: encoded.GetSchema(), Name: encoded.GetName()}
}

// Notes encodes as many notes as fit, giving problems the first claim to the room. Omitted counts
// those that were left out before.
func Notes(notes []task.TableNote, omitted int) *batonv1.TableNotes {
	kept, room := make([]*batonv1.TableNote, len(notes)), maxNotesBytes
	for _, problems := range []bool{true, false} {
		for i, note := range notes {
			if (note.State == task.TableProblem) != problems {
				continue
			}
			reason := note.Reason[:min(len(note.Reason), maxReasonBytes)]
			if room -= noteOverhead + len(note.Table.Schema) + len(note.Table.Name) + len(reason); room < 0 {
				omitted++
				continue
			}
			state := batonv1.TableState(max(slices.Index(tableStates, note.State), 0))
			kept[i] = &batonv1.TableNote{Table: TableName(note.Table), State: state, Reason: Text(reason)}
		}
	}
	return &batonv1.TableNotes{Notes: slices.DeleteFunc(kept, func(note *batonv1.TableNote) bool { return note == nil }), Omitted: uint32(omitted)}
}

// ParseNotes is the inverse of Notes.
func ParseNotes(encoded *batonv1.TableNotes) (notes []task.TableNote) {
	for _, note := range encoded.GetNotes() {
		parsed := task.TableNote{Table: ParseTableName(note.GetTable()), Reason: note.GetReason()}
		if state := uint(note.GetState()); state < uint(len(tableStates)) {
			parsed.State = tableStates[state]
		}
		notes = append(notes, parsed)
	}
	return notes
}

// SentNotes remembers, at one end of a heartbeat stream, each task's notes in the last heartbeat,
// so that only changes travel. The zero value suits a new stream.
type SentNotes struct {
	byGeneration map[uint64]*batonv1.TableNotes
}

// Strip takes the notes that have not changed out of the next heartbeat's reports.
func (s *SentNotes) Strip(reports []*batonv1.TaskReport) {
	last := s.byGeneration
	s.remember(reports)
	for _, report := range reports {
		if proto.Equal(report.GetTables(), last[report.GetTask().GetGeneration()]) {
			report.Tables = nil
		}
	}
}

// Restore is the inverse of Strip.
func (s *SentNotes) Restore(reports []*batonv1.TaskReport) {
	for _, report := range reports {
		if report.GetTables() == nil {
			report.Tables = s.byGeneration[report.GetTask().GetGeneration()]
		}
	}
	s.remember(reports)
}

func (s *SentNotes) remember(reports []*batonv1.TaskReport) {
	s.byGeneration = make(map[uint64]*batonv1.TableNotes, len(reports))
	for _, report := range reports {
		s.byGeneration[report.GetTask().GetGeneration()] = report.GetTables()
	}
}

// Resyncs encodes requests to copy again.
func Resyncs(resyncs []task.Resync) (encoded []*batonv1.Resync) {
	for _, resync := range resyncs {
		encoded = append(encoded, &batonv1.Resync{Serial: resync.Serial, Table: TableName(resync.Table), Repair: resync.Repair})
	}
	return encoded
}

// ParseResyncs is the inverse of Resyncs.
func ParseResyncs(encoded []*batonv1.Resync) (resyncs []task.Resync) {
	for _, resync := range encoded {
		resyncs = append(resyncs, task.Resync{Serial: resync.GetSerial(), Table: ParseTableName(resync.GetTable()), Repair: resync.GetRepair()})
	}
	return resyncs
}

// Repairs encodes what repairs have written.
func Repairs(repairs map[change.Name]task.Repair) (encoded []*batonv1.TableRepair) {
	for table, r := range repairs {
		repair := &batonv1.TableRepair{Table: Text(table.String()), Updated: r.Updated, Inserted: r.Inserted, Deleted: r.Deleted}
		if c := r.Confirmed; c.Subject != "" {
			repair.Confirmed = &batonv1.Confirmation{Subject: c.Subject, Rows: c.Rows, Generation: uint64(c.Generation)}
		}
		encoded = append(encoded, repair)
	}
	slices.SortFunc(encoded, func(a, b *batonv1.TableRepair) int { return strings.Compare(a.GetTable(), b.GetTable()) })
	return encoded
}

// TableCopies encodes the progress of each table's copy.
func TableCopies(tables []task.TableCopy) (encoded []*batonv1.TableCopy) {
	for _, table := range tables {
		encoded = append(encoded, &batonv1.TableCopy{
			Table: Text(table.Table), Rows: table.Rows, EstimatedRows: table.EstimatedRows,
			Splits: uint32(table.Splits), SplitsDone: uint32(table.SplitsDone),
		})
	}
	return encoded
}

// ParseTableCopies is the inverse of TableCopies.
func ParseTableCopies(encoded []*batonv1.TableCopy) (tables []task.TableCopy) {
	for _, table := range encoded {
		tables = append(tables, task.TableCopy{
			Table: table.GetTable(), Rows: table.GetRows(), EstimatedRows: table.GetEstimatedRows(),
			Splits: int(table.GetSplits()), SplitsDone: int(table.GetSplitsDone()),
		})
	}
	return tables
}
