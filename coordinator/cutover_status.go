package coordinator

import (
	"cmp"

	"github.com/baton-cdc/baton/internal/cutover"
	"github.com/baton-cdc/baton/internal/wire"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

func describeCutover(record cutover.Record) *batonv1.CutoverStatus {
	return &batonv1.CutoverStatus{
		Stage: string(record.Stage), Cause: wire.Text(record.Cause), Error: wire.Text(record.Error), Note: wire.Text(record.Note),
		ReverseJob: record.Reverse.Name, Unblock: record.Unblock, Switched: record.Switched,
	}
}

// addCutover puts a job's latest cutover into its status.
func addCutover(described *batonv1.JobStatus, record cutover.Record) {
	if record.Stage == "" {
		return
	}
	described.Cutover = describeCutover(record)
	switch {
	case !record.Over():
		described.Detail = "cutover: " + record.Stage.Activity()
		described.Error = cmp.Or(wire.Text(record.Error), described.GetError())
	case record.Stage == cutover.Done:
		described.Detail, described.Lag = "the sink is the primary", nil
		if record.Reverse.Wanted() {
			described.Detail += "; its reverse job is " + record.Reverse.Name
		}
	}
}
