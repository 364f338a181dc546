package plan

import (
	"errors"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/fault"
)

// A survey is preflight for the job's tables that are not being written. The methods here leave the
// State as it is, so they may be called while the live tables stream.

// problemInterval is how often a table that cannot be replicated is looked at again.
const problemInterval = 10 * time.Second

// Missing returns a function that tells the tables which a survey is about.
func (p *Planner) Missing() func(change.Name) bool {
	written := map[change.Name]bool{}
	for _, t := range p.Tables() {
		written[t.Name] = true
	}
	return func(name change.Name) bool { return !written[name] }
}

// SurveyDue takes the tables that the job selects at the source. Asked means that someone waits for the job.
func (p *Planner) SurveyDue(selected []change.Name, asked bool, now time.Time) bool {
	isMissing, missing := p.Missing(), 0
	for _, name := range selected {
		if !isMissing(name) {
			continue
		}
		if missing++; p.problems[name] == "" {
			return true
		}
	}
	return p.Awaits() || missing != len(p.problems) || missing > 0 && (asked || now.Sub(p.surveyedAt) >= problemInterval)
}

// Judge returns a survey without the tables that cannot be copied, or an error if one of them must stop the job.
func (p *Planner) Judge(found engine.Preflight, now time.Time) (engine.Preflight, error) {
	if p.Runs == 0 {
		found.Errors = append(found.Errors, found.Findings.Err())
	}
	if err := errors.Join(found.Errors...); err != nil {
		return found, err
	}
	p.holdBackLookalikes(&found)
	byTable := map[change.Name]fault.Findings{}
	for _, finding := range found.Findings {
		byTable[finding.Table] = append(byTable[finding.Table], finding)
	}
	isMissing, problems := p.Missing(), map[change.Name]string{}
	var stops []error
	// A source need not describe a table that it finds fault with.
	for name, findings := range byTable {
		err := findings.Err()
		wanted := isMissing(name) || findCandidate(found, name) != nil
		if err == nil || !wanted || name == (change.Name{}) {
			continue
		}
		// The sink is expected to keep up with a table that it once had.
		if was := p.findDetached(name); !isMissing(name) || was != nil && was.awaited() {
			stops = append(stops, findings.Then(fault.Resume).Err())
		}
		problems[name] = p.job.Spec.ForRemedies().Explain(err).Error()
	}
	found.Tables = slices.DeleteFunc(found.Tables, func(t engine.Candidate) bool { return problems[t.Source.Name] != "" })
	p.problems, p.surveyedAt = problems, now
	return found, errors.Join(append(stops, p.checkExclusions(found))...)
}

// findCandidate returns nil if the survey has not found the table.
func findCandidate(found engine.Preflight, name change.Name) *engine.Candidate {
	return first(found.Tables, func(t *engine.Candidate) bool { return t.Source.Name == name })
}
