package pipeline

import (
	"context"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/transform"
)

// revise stores what is to become of live tables that changed at the source. The sink is altered
// afterwards, so that a crash in between leaves the intention behind.
func (s *stream) revise(ctx context.Context, reshaped *source.Reshaped) error {
	before := slices.Clone(s.state.Live.Members)
	var altered []source.Revision
	for _, revision := range reshaped.Revisions {
		switch name := before[revision.Table].Source.Name; {
		case revision.Altered != nil:
			altered = append(altered, revision)
		case revision.Gone != "":
			s.state.sendAway(name, revision.Gone, true)
		default:
			s.state.sendAway(name, revision.Doubt, false)
		}
	}
	for _, revision := range namesFreedFirst(altered) {
		if err := s.planAlteration(&before[revision.Table], revision.Altered); err != nil {
			return err
		}
	}
	if reshaped.SourceState != nil {
		s.state.Live.SourceState = reshaped.SourceState
	}
	return s.save(ctx)
}

// namesFreedFirst orders alterations so that a table gives up its name before another takes it. Tables
// that exchange names in a circle have no such order, and are copied again.
func namesFreedFirst(revisions []source.Revision) (ordered []source.Revision) {
	waiting := map[change.Name]source.Revision{}
	for _, revision := range revisions {
		waiting[revision.Altered.Before.Name] = revision
	}
	var add func(name change.Name)
	add = func(name change.Name) {
		revision, waits := waiting[name]
		if !waits {
			return
		}
		delete(waiting, name)
		add(revision.Altered.After.Name)
		ordered = append(ordered, revision)
	}
	for _, revision := range revisions {
		add(revision.Altered.Before.Name)
	}
	return ordered
}

func (s *stream) planAlteration(m *member, altered *change.Alteration) error {
	name, next := m.Source.Name, transform.Of(&s.task.Spec, altered.After)
	inSink, revealed := m.Alter(next, altered.Origins)
	if revealed != "" {
		return revealedStop(name, next.Source.Name, revealed)
	}
	if !next.Valid() {
		s.state.sendAway(name, "it now needs an excluded column", false)
		return nil
	}
	if obstacle := inSink.Obstacle(); obstacle != "" {
		s.state.sendAway(name, obstacle, false)
		return nil
	}
	if next.Source.Name != name {
		// A table that takes another's name is copied under that name, once the other is gone.
		taken := slices.ContainsFunc(s.state.members(), func(other member) bool { return other.Source.Name == next.Source.Name }) ||
			slices.ContainsFunc(s.state.Away, func(a away) bool { return a.Name == next.Source.Name })
		if taken {
			s.state.sendAway(name, tookName(next.Source.Name), true)
			return nil
		}
	}
	s.state.Live.byName()[name].Table = next
	s.state.Altering = append(s.state.Altering, alteration{Alteration: inSink, Source: next.Source.Name})
	return nil
}
