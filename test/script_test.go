package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

// script is one SQL file of a case.
type script []statement

// statement is a step, or SQL with the rows that it must return.
type statement struct {
	step, argument string
	sql            string
	want           []string
}

// parseScript ends a statement at a line that ends in a semicolon, outside $$ quotes.
func parseScript(text string) (s script) {
	var sql string
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(line)
		if step, ok := strings.CutPrefix(trimmed, "-- @"); ok {
			step, argument, _ := strings.Cut(strings.TrimSpace(step), " ")
			s = append(s, statement{step: step, argument: argument})
		} else if row, ok := strings.CutPrefix(trimmed, "-- ="); ok {
			s[len(s)-1].want = append(s[len(s)-1].want, strings.TrimSpace(row))
		} else if sql != "" || trimmed != "" && !strings.HasPrefix(trimmed, "--") {
			if sql += line; strings.HasSuffix(trimmed, ";") && strings.Count(sql, "$$")%2 == 0 {
				s, sql = append(s, statement{sql: sql}), ""
			}
		}
	}
	if sql != "" {
		s = append(s, statement{sql: sql})
	}
	return s
}

func (s script) has(step string) bool {
	return slices.ContainsFunc(s, func(s statement) bool { return s.step == step })
}

// player runs the scripts of one case.
type player struct {
	t        *testing.T
	job      *rig.Job
	started  bool
	sessions map[string]*rig.Session
	current  string // "source" or "sink", and perhaps a name after it
	patient  bool   // the next statement is repeated until its rows are right
}

func newPlayer(t *testing.T, job *rig.Job) *player {
	return &player{t: t, job: job, sessions: map[string]*rig.Session{}}
}

func (p *player) start(cluster *rig.Cluster) {
	p.job.Start(cluster)
	p.started = true
}

func (p *player) play(s script, side string) {
	p.current = side
	for _, statement := range s {
		if statement.step != "" {
			p.step(statement.step, statement.argument)
		} else {
			p.execute(statement)
		}
	}
}

func (p *player) step(step, argument string) {
	switch step {
	case "source", "sink":
		p.current = strings.TrimSpace(step + " " + argument)
	case "wait":
		if p.started {
			p.job.Wait()
		}
	case "pause", "resume", "reschedule":
		p.job.Do(step)
	case "kill":
		p.job.Owner().Restart()
	case "state":
		p.job.AwaitState(argument)
	case "grant":
		p.job.Grant()
	case "eventually":
		p.patient = true
	case "differs", "streaming": // these only tell the runner how to treat the case
	default:
		p.t.Fatalf("unknown step %q", step)
	}
}

func (p *player) execute(s statement) {
	if p.sessions[p.current] == nil {
		db := p.job.Source
		if strings.HasPrefix(p.current, "sink") {
			db = p.job.Sink
		}
		p.sessions[p.current] = rig.Connect(p.t, db)
	}
	sql, want := p.expand(s.sql), strings.Join(s.want, "\n")
	check := func() error {
		if got := rig.Format(p.sessions[p.current].Exec(sql)); s.want != nil && got != want {
			return fmt.Errorf("at the %s: %sgot:\n%.2000s\nwant:\n%s", p.current, sql, got, want)
		}
		return nil
	}
	if p.patient {
		rig.Eventually(p.t, check)
	} else {
		rig.Must(p.t, check())
	}
	p.patient = false
}

func (p *player) expand(text string) string {
	if strings.Contains(text, "@tag@") {
		text = strings.ReplaceAll(text, "@tag@", p.job.Status().Tag())
	}
	return strings.NewReplacer("@source_role@", p.job.Source.Role(), "@sink_role@", p.job.Sink.Role()).Replace(text)
}

func (p *player) expandAll(texts []string) (expanded []string) {
	for _, text := range texts {
		expanded = append(expanded, p.expand(text))
	}
	return expanded
}
