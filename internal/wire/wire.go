// Package wire converts the task vocabulary to and from its protobuf form.
package wire

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

const (
	outcomePrefix = "OUTCOME_"
	maxTextBytes  = 64 << 10
)

// Text makes a message fit to send. It may quote a database's bytes, and protobuf refuses a whole
// message for one string that is not UTF-8.
func Text(message string) string {
	return strings.ToValidUTF8(message[:min(len(message), maxTextBytes)], "\uFFFD")
}

// Position gives a position in the source's notation, or nothing for nil.
func Position(position offsets.Position) string {
	if position == nil {
		return ""
	}
	return position.String()
}

// ID encodes a task's identity.
func ID(id task.ID) *batonv1.TaskID {
	return &batonv1.TaskID{JobId: id.Job.String(), Unit: uint32(id.Unit), Generation: uint64(id.Generation)}
}

// ParseID is the inverse of ID.
func ParseID(id *batonv1.TaskID) (task.ID, error) {
	job, err := uuid.Parse(id.GetJobId())
	if err != nil {
		return task.ID{}, fmt.Errorf("job id: %w", err)
	}
	return task.ID{Job: job, Unit: task.Unit(id.GetUnit()), Generation: task.Generation(id.GetGeneration())}, nil
}

// Outcome encodes how a task ended.
func Outcome(outcome task.Outcome) batonv1.Outcome {
	return batonv1.Outcome(batonv1.Outcome_value[outcomePrefix+strings.ToUpper(string(outcome))])
}

// Report encodes a task's progress or result.
func Report(report task.Report) *batonv1.TaskReport {
	progress := report.Progress
	encoded := &batonv1.TaskReport{
		Task:          ID(report.ID),
		Phase:         batonv1.Phase(progress.Phase),
		Detail:        Text(progress.Detail),
		Position:      offsets.Encode(progress.Position),
		Rows:          progress.Rows,
		Advanced:      progress.Advanced,
		LagBytes:      progress.LagBytes,
		RetainedBytes: progress.RetainedBytes,
		MappedValues:  progress.MappedValues,
		Lag:           reportedLag(report.Result),
		Tables:        Notes(progress.Tables, progress.TablesOmitted),
		Outcome:       Outcome(report.Outcome),
		SessionsLeft:  report.SessionsLeft,
	}
	if report.Err != nil {
		encoded.Error = Text(report.Err.Error())
	}
	return encoded
}

// reportedLag allows for a result that has waited to be sent, as it does while no coordinator leads.
func reportedLag(result task.Result) *durationpb.Duration {
	switch {
	case result.Progress.LagUnknown:
		return nil
	case result.EndedAt.IsZero():
		return durationpb.New(result.Progress.Lag)
	}
	return durationpb.New(result.Progress.Lag + time.Since(result.EndedAt))
}

// ParseReport is the inverse of Report.
func ParseReport(encoded *batonv1.TaskReport) (task.Report, error) {
	id, idErr := ParseID(encoded.GetTask())
	position, positionErr := offsets.Decode(encoded.GetPosition())
	report := task.Report{ID: id, Result: task.Result{
		SessionsLeft: encoded.GetSessionsLeft(),
		Progress: task.Progress{
			Phase:         task.Phase(encoded.GetPhase()),
			Detail:        encoded.GetDetail(),
			Position:      position,
			Rows:          encoded.GetRows(),
			Advanced:      encoded.GetAdvanced(),
			LagBytes:      encoded.GetLagBytes(),
			RetainedBytes: encoded.GetRetainedBytes(),
			MappedValues:  encoded.GetMappedValues(),
			Lag:           encoded.GetLag().AsDuration(),
			LagUnknown:    encoded.GetLag() == nil,
			Tables:        ParseNotes(encoded.GetTables()),
			TablesOmitted: int(encoded.GetTables().GetOmitted()),
		},
	}}
	if outcome := encoded.GetOutcome(); outcome != batonv1.Outcome_OUTCOME_UNSPECIFIED {
		report.Outcome = task.Outcome(strings.ToLower(strings.TrimPrefix(outcome.String(), outcomePrefix)))
	}
	if encoded.GetError() != "" {
		report.Err = errors.New(encoded.GetError())
	}
	return report, errors.Join(idErr, positionErr)
}

// Records encodes entries of a journal.
func Records(records []task.Record) []*batonv1.JournalRecord {
	encoded := make([]*batonv1.JournalRecord, len(records))
	for i, record := range records {
		encoded[i] = &batonv1.JournalRecord{Key: []byte(record.Key), Value: record.Value}
	}
	return encoded
}

// ParseRecords is the inverse of Records.
func ParseRecords(encoded []*batonv1.JournalRecord) []task.Record {
	records := make([]task.Record, len(encoded))
	for i, record := range encoded {
		records[i] = task.Record{Key: string(record.GetKey()), Value: record.GetValue()}
	}
	return records
}

// All decodes each element of a repeated field.
func All[Encoded, Decoded any](encoded []Encoded, parse func(Encoded) (Decoded, error)) ([]Decoded, error) {
	decoded := make([]Decoded, len(encoded))
	for i, element := range encoded {
		var err error
		if decoded[i], err = parse(element); err != nil {
			return nil, err
		}
	}
	return decoded, nil
}
