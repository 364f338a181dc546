package job

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

const defaultTaskTimeout = time.Minute

var modes = map[batonv1.Mode]Mode{
	batonv1.Mode_MODE_INITIAL: Initial, batonv1.Mode_MODE_SNAPSHOT: Snapshot, batonv1.Mode_MODE_LATEST: Latest,
}

// FromProto validates a job that arrived over gRPC, and fills in its defaults.
func FromProto(wire *batonv1.JobSpec) (Spec, error) {
	var problems []error
	note := func(key string, err error) {
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", key, err))
		}
	}
	patterns := func(key string, texts []string) (parsed []Pattern) {
		for _, text := range texts {
			pattern, err := ParsePattern(text)
			note(key, err)
			parsed = append(parsed, pattern)
		}
		return parsed
	}
	spec := Spec{
		Name:        wire.GetName(),
		Tables:      patterns("tables", wire.GetTables()),
		Exclude:     patterns("exclude", wire.GetExclude()),
		Publication: wire.GetPublication(),
		Mode:        cmp.Or(modes[wire.GetMode()], Initial),
		TaskTimeout: cmp.Or(wire.GetTaskTimeout().AsDuration(), defaultTaskTimeout),
	}
	spec.SetupTimeout = cmp.Or(wire.GetSetupTimeout().AsDuration(), spec.TaskTimeout/2)
	var err error
	spec.From, err = ParseURL(wire.GetFrom())
	note("from", err)
	spec.To, err = ParseURL(wire.GetTo())
	note("to", err)
	return spec, errors.Join(problems...)
}

// Proto gives the form in which the job travels and is stored, credentials included.
func (s *Spec) Proto() *batonv1.JobSpec {
	wire := &batonv1.JobSpec{
		Name:         s.Name,
		From:         s.From.Reveal().String(),
		To:           s.To.Reveal().String(),
		Publication:  s.Publication,
		TaskTimeout:  durationpb.New(s.TaskTimeout),
		SetupTimeout: durationpb.New(s.SetupTimeout),
	}
	for number, mode := range modes {
		if mode == s.Mode {
			wire.Mode = number
		}
	}
	for _, pattern := range s.Tables {
		wire.Tables = append(wire.Tables, pattern.String())
	}
	for _, pattern := range s.Exclude {
		wire.Exclude = append(wire.Exclude, pattern.String())
	}
	return wire
}
