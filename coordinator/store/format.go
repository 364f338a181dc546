package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"

	"google.golang.org/protobuf/proto"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/job"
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
// A store with specFiles has the name of a file instead.
type storedJob struct {
	scheduler.Job
	Spec     []byte `json:"spec"`
	SpecFile string `json:"spec_file,omitempty"`
}

func (s *Store) storeJob(record scheduler.Job) (stored storedJob, err error) {
	stored.Job = record
	if s.specs == nil {
		stored.Spec, err = encodeSpec(&record.Spec)
	} else {
		stored.SpecFile, err = s.specs.write(record.ID, &record.Spec)
	}
	return stored, err
}

func (s *Store) restoreJob(stored storedJob) (record scheduler.Job, err error) {
	record = stored.Job
	switch {
	case stored.SpecFile == "":
		record.Spec, err = decodeSpec(stored.Spec)
	case s.specs == nil:
		err = errors.New("its settings are in a data directory's folder " + path.Join(etcdDir, specsDir) + ", which is not here")
	default:
		record.Spec, err = s.specs.read(record.ID, stored.SpecFile)
	}
	return record, err
}

func encodeSpec(spec *job.Spec) ([]byte, error) {
	return proto.MarshalOptions{Deterministic: true}.Marshal(spec.Proto())
}

func decodeSpec(encoded []byte) (job.Spec, error) {
	var wire batonv1.JobSpec
	if err := proto.Unmarshal(encoded, &wire); err != nil {
		return job.Spec{}, err
	}
	return job.FromProto(&wire)
}
