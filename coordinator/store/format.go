package store

import (
	"encoding/json"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/job"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// format is the first byte of every stored value. What follows is JSON, or a journal's own bytes.
const format = 1

func seal(body []byte) string { return string(rune(format)) + string(body) }

func unseal(key, value []byte) ([]byte, error) {
	if len(value) == 0 || value[0] != format {
		return nil, fmt.Errorf("record %s is not in format %d, so a newer version of Baton wrote it: run that version", key, format)
	}
	return value[1:], nil
}

func decode[Record any](key, value []byte) (record Record, err error) {
	body, err := unseal(key, value)
	if err != nil {
		return record, err
	}
	if err := json.Unmarshal(body, &record); err != nil {
		return record, fmt.Errorf("record %s: %w", key, err)
	}
	return record, nil
}

// storedJob adds the spec, credentials included, which a scheduler.Job leaves out of its JSON.
type storedJob struct {
	scheduler.Job
	Spec storedSpec `json:"spec"`
}

type storedSpec job.Spec

func (s storedSpec) MarshalJSON() ([]byte, error) {
	encoded, err := proto.Marshal((*job.Spec)(&s).Proto())
	if err != nil {
		return nil, err
	}
	return json.Marshal(encoded)
}

func (s *storedSpec) UnmarshalJSON(text []byte) error {
	var encoded []byte
	if err := json.Unmarshal(text, &encoded); err != nil {
		return err
	}
	var wire batonv1.JobSpec
	if err := proto.Unmarshal(encoded, &wire); err != nil {
		return err
	}
	spec, err := job.FromProto(&wire)
	*s = storedSpec(spec)
	return err
}
