package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/offsets"
)

// Format 1 held every table definition inside the state, and had other words for many things.
// This file is all that knows of it.

type stateFormat1 struct {
	Live setFormat1 `json:"live"`
	Run  *struct {
		setFormat1
		Stage       string           `json:"stage"`
		Delegated   bool             `json:"chasing"`
		Copied      []task.TableCopy `json:"copied"`
		BehindSince time.Time        `json:"behind_since"`
	} `json:"run"`
	Suspended []struct {
		setFormat1
		Since  time.Time `json:"since"`
		Reason string    `json:"reason"`
	} `json:"suspended"`
	Detached []struct {
		Detached
		Former *change.Table `json:"former"`
		Left   bool          `json:"left"`
	} `json:"away"`
	Vacated     []change.Table      `json:"vacated"`
	Alterations []alterationFormat1 `json:"altering"`
	Abandoned   []change.Name       `json:"litter"`
	Logged      bool                `json:"logged"`
	Runs        int                 `json:"runs"`
	Units       task.Unit           `json:"units"`
	Resynced    uint64              `json:"resynced"`
	Mapped      uint64              `json:"mapped"`
}

type setFormat1 struct {
	Tables []struct {
		transform.Table
		MissingIndexes []MissingIndex  `json:"missing_indexes"`
		Shadow         change.Name     `json:"shadow"`
		Former         *change.Table   `json:"former"`
		Reason         string          `json:"reason"`
		Boundary       source.Boundary `json:"cut"`
		Group          int             `json:"group"`
	} `json:"members"`
	Alterations []alterationFormat1 `json:"altering"`
	Position    offsets.Stored      `json:"position"`
	ReplayUntil offsets.Stored      `json:"replay_until"`
	SourceState []byte              `json:"memo"`
}

type alterationFormat1 struct {
	change.Alteration
	Table change.Name `json:"source"`
}

type taskFormat1 struct {
	Path   []string          `json:"path"`
	Stage  string            `json:"stage"`
	Tables []transform.Table `json:"tables"`
	Ranges []Range           `json:"ranges"`
	Exact  bool              `json:"exact"`
	Repair *struct {
		Tables []struct {
			Group    int             `json:"group"`
			Boundary source.Boundary `json:"cut"`
			Outcome  string          `json:"outcome"`
		} `json:"tables"`
	} `json:"settling"`
	CatchUp        *stateFormat1    `json:"chase"`
	Done           bool             `json:"done"`
	Obsolete       bool             `json:"obsolete"`
	Rows           uint64           `json:"rows"`
	Boundary       source.Boundary  `json:"cut"`
	Mapped         uint64           `json:"mapped"`
	MissingIndexes [][]MissingIndex `json:"missing_indexes"`
}

func stageFormat1(name string) Stage {
	renamed := map[string]Stage{"settling": Repairing, "levelling": CatchingUp}
	return cmp.Or(renamed[name], Stage(name))
}

func sinkTableFormat1(table *change.Table) *SinkTable {
	if table == nil {
		return nil
	}
	return &SinkTable{Table: *table}
}

func (old setFormat1) migrate() Set {
	set := Set{Position: old.Position, ReplayUntil: old.ReplayUntil, SourceState: old.SourceState}
	for _, t := range old.Tables {
		set.Tables = append(set.Tables, Table{
			Definition: define(t.Table), MissingIndexes: t.MissingIndexes,
			Shadow: t.Shadow, Former: sinkTableFormat1(t.Former), Reason: t.Reason, Group: t.Group, Boundary: t.Boundary,
		})
	}
	for _, a := range old.Alterations {
		set.Alterations = append(set.Alterations, alterationOf(a.Table, a.Alteration))
	}
	return set
}

func (old stateFormat1) migrate(position offsets.Position) State {
	old.Live.Alterations = old.Alterations
	s := State{
		Log: LogUnused, Live: old.Live.migrate(), Abandoned: old.Abandoned,
		Runs: old.Runs, Units: old.Units, Resynced: old.Resynced, Mapped: old.Mapped,
	}
	if position != nil && !old.Logged {
		s.Log = LogFollowed
	}
	if run := old.Run; run != nil {
		s.Run = &Run{Set: run.migrate(), Stage: stageFormat1(run.Stage), Copied: run.Copied, BehindSince: run.BehindSince}
		if s.Log == LogUnused {
			s.Run.endInRepair()
			s.repairsAnew = old.Logged && (s.Run.Stage == Repairing || s.Run.Stage == Replaying)
		}
		s.Run.migrateStep(s.Log, run.Delegated)
	}
	for _, u := range old.Suspended {
		s.Suspended = append(s.Suspended, &Suspension{Set: u.migrate(), Since: u.Since, Reason: u.Reason})
	}
	for _, d := range old.Detached {
		d.Detached.Former, d.Fate = sinkTableFormat1(d.Former), Recopy
		if d.Left {
			d.Fate = Leave
		}
		s.Detached = append(s.Detached, d.Detached)
	}
	for _, table := range old.Vacated {
		s.Vacated = append(s.Vacated, SinkTable{Table: table})
	}
	s.recoverSwapped()
	return s
}

// endInRepair migrates the run of a job that only copies. Format 1 had several ways to bring its splits
// to one instant, one of which was to replay the log. Now a repair does that.
func (r *Run) endInRepair() {
	r.Position, r.ReplayUntil, r.SourceState = offsets.Stored{}, offsets.Stored{}, nil
	for i := range r.Tables {
		r.Tables[i].Group, r.Tables[i].Boundary = 1, nil
	}
}

// migrateStep finds the run's step. Format 1 also took a job without a log through the stages that apply it.
func (r *Run) migrateStep(log LogUse, delegated bool) {
	switch {
	case r.Stage != Replaying && r.Stage != CatchingUp:
	case log != LogFollowed && r.Stage == Replaying:
		r.Stage = Repairing // which has no task left, and so leads on
	case log != LogFollowed:
		r.Stage = Swapping
	case delegated:
		r.Step = Delegated
	case r.ReplayUntil.Position == nil:
		r.Step = Marking
	default:
		r.Step = Measuring
	}
}

// recoverSwapped mends a state that the first release stored when a table took another's name. It then
// went on writing the one table's changes over the other's rows. Only that release gave this reason.
func (s *State) recoverSwapped() {
	for _, t := range s.Tables() {
		at := slices.IndexFunc(s.Detached, func(d Detached) bool { return d.Reason == "it was renamed to "+t.Name.String() })
		// A table with an OID was described by a later release, and so has been copied or proven since.
		if at >= 0 && t.Source.Engine == change.Postgres && t.Source.OID == 0 {
			s.Detached[at].Reason = tookName(t.Name)
			s.detach(Removal{t.Name, "another table took its name", Recopy})
		}
	}
}

func (old taskFormat1) migrate() Task {
	t := Task{Path: old.Path, Stage: stageFormat1(old.Stage), Ranges: old.Ranges, Exact: old.Exact, Done: old.Done, Rows: old.Rows, Mapped: old.Mapped}
	t.ignoresOrders = old.CatchUp == nil
	for i, table := range old.Tables {
		t.Tables = append(t.Tables, Table{Definition: define(table), Boundary: old.Boundary})
		if old.MissingIndexes != nil {
			t.Tables[i].MissingIndexes = old.MissingIndexes[i]
		}
	}
	if repair := old.Repair; repair != nil {
		// Only its results are kept. A repair that is not done starts afresh.
		for i, result := range repair.Tables {
			t.Tables[i].Group, t.Tables[i].Boundary = result.Group, result.Boundary
		}
		for i, result := range repair.Tables {
			if result.Outcome == "outdated" {
				t.GiveUp(Removal{old.Tables[i].Source.Name, source.ErrChanged.Error(), Recopy})
			}
		}
	}
	if old.CatchUp != nil {
		lent := old.CatchUp.migrate(old.CatchUp.Run.Position.Position)
		t.Stage, t.Set, t.Resynced, t.Mapped = lent.Run.Stage, lent.Run.Set, lent.Resynced, lent.Mapped
		for _, d := range lent.Detached {
			t.GivenUp = append(t.GivenUp, d.Removal)
		}
	}
	if old.Obsolete {
		t.GiveUpAll()
	}
	if t.Stage != Copying {
		t.Path = []string{old.Path[0], string(t.Stage)}
	}
	return t
}
