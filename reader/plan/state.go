package plan

import (
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// State is the stream's ledger entry. Each table that the job has met is in exactly one of Live, Run,
// Suspended and Detached.
type State struct {
	Format int    `json:"format"`
	Log    LogUse `json:"log"`
	// Live is the tables that are exactly at the job's checkpoint.
	Live      Set           `json:"live"`
	Run       *Run          `json:"run,omitempty"`
	Suspended []*Suspension `json:"suspended,omitempty"`
	Detached  []Detached    `json:"detached,omitempty"`
	// Vacated is the sink's tables whose rows have since been copied under another name.
	Vacated []SinkTable `json:"vacated,omitempty"`
	// Abandoned is the shadows that no run will finish.
	Abandoned []change.Name `json:"abandoned_shadows,omitempty"`

	Runs     int       `json:"runs"`               // so far
	Units    task.Unit `json:"units"`              // of the runs' tasks so far
	Resynced uint64    `json:"resynced,omitempty"` // the last request that was taken up
	// Mapped counts the unfit values that copies and the stream have written in another form.
	Mapped uint64 `json:"mapped,omitempty"`

	versions versions
	// repairsAnew is set by the migration of a run that now needs a task which it does not have.
	repairsAnew bool
}

// LogUse is what a job does with the source's log. Its tables have positions only if that is LogFollowed.
type LogUse string

// The uses of the log.
const (
	LogUnused   LogUse = "unused"   // the job only copies, and does so without the log
	LogUnpinned LogUse = "unpinned" // the next run fixes where the job starts in the log
	LogFollowed LogUse = "followed"
)

// Run is tables that are being copied or repaired. They follow the log on their own, from where it
// was when the run began, until they have caught up with the live tables and join them.
type Run struct {
	Set
	Stage Stage `json:"stage"`
	Step  Step  `json:"step,omitempty"`
	// Copied is kept for the job's status once the splits' entries are gone.
	Copied []task.TableCopy `json:"copied,omitempty"`
	// BehindSince is the Since of a suspension that has become the run.
	BehindSince time.Time `json:"behind_since,omitzero"`
}

// Stage is how far a run has come. Each is stored only when the one before it is wholly done.
type Stage string

// The stages, in order. A run leaves out those in which it has nothing to do.
const (
	Copying    Stage = "copying"
	Keying     Stage = "keying"
	Repairing  Stage = "repairing"
	Replaying  Stage = "replaying"   // the tables may be ahead of the run's position
	Indexing   Stage = "indexing"    // from here on they are exactly at it
	CatchingUp Stage = "catching-up" // they get what the live tables got meanwhile
	Swapping   Stage = "swapping"
)

// Step is how far the stage Replaying or CatchingUp has come.
type Step string

// The steps, in order. They start again at Measuring if the tables are not exact after Applying.
const (
	Marking    Step = "marking"    // like Measuring, but the end of the log also becomes that of the replay
	Measuring  Step = "measuring"  // the end of the log tells how far behind the tables are
	Delegated  Step = "delegated"  // a catch-up task moves them, and may be ahead of the run's position
	Overtaking Step = "overtaking" // the live tables get past them
	Applying   Step = "applying"   // the stream brings them to the live tables, which wait
)

// Suspension is tables that wait for another session of the sink. Those with a shadow wait to be swapped.
type Suspension struct {
	Set
	// Since is when the tables last lacked nothing.
	Since time.Time `json:"since"`
	// Reason names the work and who is in its way.
	Reason string `json:"reason"`
}

// Fate is what is to become of a table that is no longer written.
type Fate string

// The fates of a table.
const (
	Recopy Fate = "copy"
	Repair Fate = "repair" // in place if its definition allows, and otherwise by a copy
	Leave  Fate = "leave"  // it stays in the sink as it is, unless the source has it again
)

// Removal is the decision to stop writing a table.
type Removal struct {
	Name   change.Name `json:"name"` // at the source
	Reason string      `json:"reason"`
	Fate   Fate        `json:"fate"`
}

// takesAlong is the removal of another table, which has to be read in the same snapshot.
func (r Removal) takesAlong(other change.Name) Removal {
	return Removal{other, "it has to be copied together with " + r.Name.String(), Repair}
}

// Detached is a table that the sink has, but that is not being written.
type Detached struct {
	Removal
	Former         *SinkTable     `json:"former,omitempty"` // what the job last wrote in the sink
	MissingIndexes []MissingIndex `json:"missing_indexes,omitempty"`
	// Omitted names the columns whose values the sink did not get, the masked ones too.
	Omitted []string `json:"omitted,omitempty"`
	// Implied is as from transform.Table.Implied.
	Implied map[string]string `json:"implied,omitempty"`
	// OID and OmittedByNumber identify the table and its omitted columns, whatever they are called later.
	OID             uint32           `json:"oid,omitempty"`
	OmittedByNumber map[int16]string `json:"omitted_by_number,omitempty"`
}

func (d Detached) awaited() bool { return d.Fate != Leave }

// detach stops writing a table, wherever it is, and those that cannot be repaired without it.
func (s *State) detach(removal Removal) {
	set := s.setOf(removal.Name)
	if set == nil {
		return
	}
	for _, t := range set.remove(removal.Name) {
		d := detached(&t)
		if d.Removal = removal; t.Name != removal.Name {
			d.Removal = removal.takesAlong(t.Name)
		}
		intact := s.isBuilt(set, &t)
		if t.shadowed() {
			s.Abandoned, d.Former = append(s.Abandoned, t.Shadow), t.Former
		}
		if a, pending := set.takeAlteration(t.Name); pending {
			d.Former, intact = &a.Before, false // a crash may have left it half made
		}
		if d.Fate == Repair && !intact {
			d.Fate = Recopy
		}
		s.Detached = append(s.Detached, d)
	}
	s.Suspended = slices.DeleteFunc(s.Suspended, func(u *Suspension) bool { return len(u.Tables) == 0 })
}

func detached(t *Table) Detached {
	return Detached{
		Removal: Removal{Name: t.Name}, Former: &SinkTable{Table: t.Sink()}, MissingIndexes: t.MissingIndexes,
		Omitted: t.Hidden(), Implied: t.Implied(), OID: t.Source.OID, OmittedByNumber: omittedByNumber(&t.Table),
	}
}

// isBuilt reports whether a table's rows go to a finished table of the sink, with its key and indexes.
func (s *State) isBuilt(set *Set, t *Table) bool {
	inRun := s.Run != nil && set == &s.Run.Set
	return !t.shadowed() && (!inRun || t.InPlace)
}

// findDetached returns nil if the table is not detached.
func (s *State) findDetached(name change.Name) *Detached {
	return first(s.Detached, func(d *Detached) bool { return d.Name == name })
}

// vacate remembers a table that stays behind in the sink, in case another comes to take its name.
func (s *State) vacate(table SinkTable) {
	s.occupy(table.Name)
	s.Vacated = append(s.Vacated, table)
}

func (s *State) occupy(sinkName change.Name) {
	s.Vacated = slices.DeleteFunc(s.Vacated, func(t SinkTable) bool { return t.Name == sinkName })
}

// former returns what the job last wrote in the sink's table that a shadow is to replace, which may
// have been another of the source's tables. If there is no record, it is taken to be like the shadow.
func (s *State) former(t *Table) change.Table {
	records := []*SinkTable{t.Former}
	for i := range s.Vacated {
		records = append(records, &s.Vacated[i])
	}
	for _, d := range slices.Backward(s.Detached) {
		records = append(records, d.Former)
	}
	for _, record := range records {
		if record != nil && record.Name == t.Into {
			return record.Table
		}
	}
	return t.Sink()
}

func (s *State) sets() []*Set {
	sets := []*Set{&s.Live}
	if s.Run != nil {
		sets = append(sets, &s.Run.Set)
	}
	for _, u := range s.Suspended {
		sets = append(sets, &u.Set)
	}
	return sets
}

// setOf returns nil for a table that is detached or unknown.
func (s *State) setOf(name change.Name) *Set {
	for _, set := range s.sets() {
		if set.find(name) != nil {
			return set
		}
	}
	return nil
}

// Tables lists the tables that are not detached.
func (s *State) Tables() (tables []Table) {
	for _, set := range s.sets() {
		tables = append(tables, set.Tables...)
	}
	return tables
}

// Awaits reports whether some detached table waits for a run.
func (s *State) Awaits() bool { return slices.ContainsFunc(s.Detached, Detached.awaited) }

// InCopy names the tables that are in the run or wait for one.
func (s *State) InCopy() (names []change.Name) {
	if s.Run != nil {
		for _, t := range s.Run.Tables {
			names = append(names, t.Name)
		}
	}
	for _, d := range s.Detached {
		if d.awaited() {
			names = append(names, d.Name)
		}
	}
	return names
}

// Copying reports whether some table is in a run, waits for one, or is suspended.
func (s *State) Copying() bool {
	return s.Runs == 0 || s.Run != nil || len(s.Suspended) > 0 || s.Awaits()
}

// Position is the job's checkpoint, or nil if it does not follow the log.
func (s *State) Position() offsets.Position { return s.Live.Position.Position }
