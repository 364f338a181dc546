package pipeline

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
)

// problemInterval is how often a table that cannot be replicated is looked at again.
const problemInterval = 10 * time.Second

// surveyor finds the tables that need a copy.
type surveyor struct {
	// problems holds what the last survey found wrong with tables that the job has never had.
	problems map[change.Name]string
	at       time.Time
	// calls are the calls of Sync that have been taken and not yet answered.
	calls []syncAnswer
}

// survey runs preflight on the job's tables that are not live, and returns those that can be copied.
// It only reads the state, so it may run while the live tables stream.
func (s *stream) survey(ctx context.Context) (engine.Preflight, error) {
	live := s.state.followed()
	found := s.ends.Inspect(ctx, s.task.ID, func(name change.Name) bool { return live[name] == nil })
	if s.state.Runs == 0 {
		found.Errors = append(found.Errors, found.Findings.Err())
	}
	if err := errors.Join(found.Errors...); err != nil {
		return found, err
	}
	s.holdBackLookalikes(&found)
	byTable := map[change.Name]fault.Findings{}
	for _, finding := range found.Findings {
		byTable[finding.Table] = append(byTable[finding.Table], finding)
	}
	problems := map[change.Name]string{}
	var stops []error
	// A source need not describe a table that it finds fault with.
	for name, findings := range byTable {
		err := findings.Err()
		wanted := live[name] == nil || slices.ContainsFunc(found.Tables, func(t engine.Candidate) bool { return t.Source.Name == name })
		if err == nil || !wanted || name == (change.Name{}) {
			continue
		}
		// The sink is expected to keep up with a table that it once had.
		if live[name] != nil || slices.ContainsFunc(s.state.Away, func(a away) bool { return a.Name == name && !a.Left }) {
			stops = append(stops, findings.Then(fault.Resume).Err())
		}
		problems[name] = s.task.Spec.ForRemedies().Explain(err).Error()
	}
	found.Tables = slices.DeleteFunc(found.Tables, func(t engine.Candidate) bool { return problems[t.Source.Name] != "" })
	s.surveyor.problems, s.surveyor.at = problems, time.Now()
	return found, errors.Join(append(stops, s.checkExclusions(found))...)
}

// due reports whether these tables, which the job selects and does not have, call for a survey.
func (v *surveyor) due(missing []change.Name) bool {
	unexplained := slices.ContainsFunc(missing, func(name change.Name) bool { return v.problems[name] == "" })
	return unexplained || len(missing) != len(v.problems) || len(missing) > 0 && (len(v.calls) > 0 || time.Since(v.at) >= problemInterval)
}

// notes describes the tables that are not simply streaming.
func (v *surveyor) notes(state *streamState) []task.TableNote {
	notes := map[change.Name]task.TableNote{}
	for i := range state.Live.Members {
		if note, lacksAny := state.Live.Members[i].indexNote(); lacksAny {
			notes[note.Table] = note
		}
	}
	for _, a := range state.Away {
		note := task.TableNote{Table: a.Name, State: task.TableCopying, Reason: a.Reason}
		if a.Left {
			note.State = task.TableLeft
		}
		notes[a.Name] = note
	}
	for name, problem := range v.problems {
		notes[name] = task.TableNote{Table: name, State: task.TableProblem, Reason: problem}
	}
	for _, u := range state.Suspended {
		for _, m := range u.Members {
			notes[m.Source.Name] = task.TableNote{Table: m.Source.Name, State: task.TableBlocked, Reason: u.Reason}
		}
	}
	if state.Run != nil {
		for _, m := range state.Run.Members {
			if m.Reason != "" {
				notes[m.Source.Name] = task.TableNote{Table: m.Source.Name, State: task.TableCopying, Reason: m.Reason}
			}
		}
	}
	return slices.SortedFunc(maps.Values(notes), func(a, b task.TableNote) int {
		return cmp.Or(cmp.Compare(a.Table.Schema, b.Table.Schema), cmp.Compare(a.Table.Name, b.Table.Name))
	})
}
