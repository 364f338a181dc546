package dashboard

import (
	"testing"
	"time"

	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

func TestHistoryKeepsOnlyRecentSamplesOfLiveJobs(t *testing.T) {
	var h history
	h.add([]*batonv1.JobStatus{{Id: "dropped"}}, time.UnixMilli(0))
	for i := range int64(3 * keptSamples) {
		h.add([]*batonv1.JobStatus{{Id: "live"}}, time.UnixMilli(i))
	}
	kept := h.last("live", 10*keptSamples)
	if len(h.jobs) != 1 || len(kept) != keptSamples || kept[0].At != int64(2*keptSamples) {
		t.Errorf("kept %d jobs, and %d samples from %d", len(h.jobs), len(kept), kept[0].At)
	}
}
