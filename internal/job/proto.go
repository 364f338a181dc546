package job

import (
	"fmt"

	"google.golang.org/protobuf/types/known/durationpb"

	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

var modes = map[batonv1.Mode]Mode{
	batonv1.Mode_MODE_INITIAL: Initial, batonv1.Mode_MODE_SNAPSHOT: Snapshot, batonv1.Mode_MODE_LATEST: Latest,
	batonv1.Mode_MODE_EXISTING: Existing,
}

func (m Mode) number() batonv1.Mode {
	for number, mode := range modes {
		if mode == m {
			return number
		}
	}
	return batonv1.Mode_MODE_UNSPECIFIED
}

// FromProto validates a job that arrived over gRPC, and fills in its defaults. Its error is Problems.
func FromProto(wire *batonv1.JobSpec) (Spec, error) {
	spec, problems := validate(wire)
	if len(problems) > 0 {
		return Spec{}, problems
	}
	return spec, nil
}

// Proto gives the form in which the job travels and is stored, credentials included.
func (s *Spec) Proto() *batonv1.JobSpec {
	wire := &batonv1.JobSpec{
		Name:         s.Name,
		From:         s.From.Reveal().String(),
		To:           s.To.Reveal().String(),
		Publication:  s.Publication,
		Mode:         s.Mode.number(),
		TaskTimeout:  durationpb.New(s.TaskTimeout),
		SetupTimeout: durationpb.New(s.SetupTimeout),
		Schema:       unlessDefault(s.Schema, SchemaTables),
		Write:        unlessDefault(s.Write, Mirror),
		SourceId:     s.SourceID,
		UnfitValues:  s.UnfitValues.Words(),

		Tables:            texts(s.Tables),
		Exclude:           texts(s.Exclude),
		ExcludeColumns:    texts(s.ExcludeColumns),
		Rename:            map[string]string{},
		CopyParallelism:   uint32(s.CopyParallelism),
		CopyRowsPerSecond: uint32(s.CopyRowsPerSecond),
		TableProperties:   s.TableProperties,
	}
	for _, entry := range s.renames {
		wire.Rename[entry.key] = entry.value
	}
	s.addShape(wire)
	return wire
}

func texts[P fmt.Stringer](patterns []P) (texts []string) {
	for _, pattern := range patterns {
		texts = append(texts, pattern.String())
	}
	return texts
}
