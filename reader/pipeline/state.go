package pipeline

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/offsets"
)

// stateFormat is the version of the records below, which are stored in the sink's ledger.
const stateFormat = 1

type versioned struct {
	Format int `json:"format"`
}

var currentFormat = versioned{Format: stateFormat}

// streamState is the stream's ledger entry, apart from its position. Each table that the job has
// met is in one of Live, Run, Suspended and Away.
type streamState struct {
	versioned
	// Live is the tables that are exactly at the entry's position.
	Live lane     `json:"live"`
	Run  *copyRun `json:"run,omitempty"`
	Away []away   `json:"away,omitempty"`
	// Suspended is the tables that wait for another session of the sink.
	Suspended []*suspension `json:"suspended,omitempty"`
	// Vacated is the sink's tables whose rows have since been copied under another name.
	Vacated []change.Table `json:"vacated,omitempty"`
	// Altering is what the sink must do before its tables are as Live describes them.
	Altering []alteration `json:"altering,omitempty"`
	// Litter is shadows that no run will finish.
	Litter []change.Name `json:"litter,omitempty"`

	// Logged is set once a job that only copies has begun to replay the log over its copy.
	Logged bool `json:"logged,omitempty"`

	Runs     int       `json:"runs"`               // copy runs so far
	Units    task.Unit `json:"units"`              // splits so far
	Resynced uint64    `json:"resynced,omitempty"` // the last request that was taken up
	// Mapped counts the unfit values that copies and the stream have written in another form.
	Mapped uint64 `json:"mapped,omitempty"`
}

// lane is tables that move through the log together.
type lane struct {
	Members     []member `json:"members"`
	SourceState []byte   `json:"memo,omitempty"`
}

type member struct {
	transform.Table
	MissingIndexes []missingIndex `json:"missing_indexes,omitempty"`
	// The rest is set only in a copy run.
	Shadow   change.Name     `json:"shadow,omitzero"`  // zero if rows go straight into the table
	Former   *change.Table   `json:"former,omitempty"` // what the job last wrote there
	Reason   string          `json:"reason,omitempty"`
	Boundary source.Boundary `json:"cut,omitempty"`
	// Group is the same, and not zero, for tables whose splits have to be settled together.
	Group int `json:"group,omitempty"`
}

// copyRun is tables that are being copied. They follow the log on their own, from where it was when
// the copy began, until they are level with the live tables and join them.
type copyRun struct {
	lane
	Stage       stage          `json:"stage"`
	Position    offsets.Stored `json:"position,omitzero"`
	ReplayUntil offsets.Stored `json:"replay_until,omitzero"`
	// Chasing is set while a task of its own moves the run's tables through the log. They may then be
	// ahead of the position here.
	Chasing bool `json:"chasing,omitempty"`
	// Copied is kept for the job's status once the splits' entries are gone.
	Copied []task.TableCopy `json:"copied,omitempty"`
	// BehindSince is the Since of a suspension that has become the run.
	BehindSince time.Time `json:"behind_since,omitzero"`
}

// stage is a step of a copy run. Each is stored only when the one before it is wholly done.
type stage string

const (
	copying   stage = "copying"
	keying    stage = "keying"
	settling  stage = "settling"  // only in a run with groups
	replaying stage = "replaying" // the tables may be ahead of the run's position
	indexing  stage = "indexing"  // from here on they are exactly at it
	levelling stage = "levelling" // they catch up with what the live tables did meanwhile
	swapping  stage = "swapping"

	chasing stage = "chasing" // only of a task, which does most of the replaying or levelling
)

// away is a table that the sink has, but that is not being written. If the source has it, it is copied.
type away struct {
	Name    change.Name   `json:"name"` // at the source
	Former  *change.Table `json:"former,omitempty"`
	Omitted []string      `json:"omitted,omitempty"`
	// Implied is as from transform.Table.Implied.
	Implied map[string]string `json:"implied,omitempty"`
	// OID and OmittedByNumber identify the table and its omitted columns, whatever they are called later.
	OID             uint32           `json:"oid,omitempty"`
	OmittedByNumber map[int16]string `json:"omitted_by_number,omitempty"`
	Reason          string           `json:"reason"`
	// Left means that nobody is waiting for it.
	Left bool `json:"left,omitempty"`
}

type alteration struct {
	change.Alteration
	Source change.Name `json:"source"` // the live table's name after it
}

// splitState is the ledger entry of a task of a copy run.
type splitState struct {
	versioned
	Path  []string `json:"path"`
	Stage stage    `json:"stage"` // copying, keying, settling, chasing or indexing
	// Tables are mapped into their shadows, if they have them. To copy, each has its bounds in Ranges.
	Tables []transform.Table `json:"tables"`
	Ranges []bounds          `json:"ranges,omitempty"`
	// Exact asks for a boundary, because the tables' changes cannot be replayed over their copy.
	Exact    bool        `json:"exact,omitempty"`
	Settling *settlement `json:"settling,omitempty"`
	// Chase is, in place of Tables, the state of a stream that has only the run.
	Chase *streamState `json:"chase,omitempty"`

	Done bool `json:"done,omitempty"`
	// Obsolete means that it wrote nothing, because a table had changed.
	Obsolete bool            `json:"obsolete,omitempty"`
	Rows     uint64          `json:"rows,omitempty"`
	Boundary source.Boundary `json:"cut,omitempty"`
	Mapped   uint64          `json:"mapped,omitempty"`
	// MissingIndexes has, for each of Tables, those that the indexing stage left out.
	MissingIndexes [][]missingIndex `json:"missing_indexes,omitempty"`
}

type bounds struct {
	Lower         change.Row `json:"lower,omitempty"`
	Upper         change.Row `json:"upper,omitempty"`
	EstimatedRows uint64     `json:"estimated_rows"`
}

func decodeState[T streamState | splitState](stored []byte) (state T, err error) {
	var version versioned
	if err = json.Unmarshal(stored, &version); err == nil && version.Format > stateFormat {
		return state, fault.Stopf("upgrade this reader",
			"the sink's ledger has format %d, and this version of Baton reads up to %d", version.Format, stateFormat)
	}
	if err = json.Unmarshal(stored, &state); err != nil {
		return state, fault.Stopf(fault.StartOver, "the job's entry in the sink's ledger is damaged: %w", err)
	}
	return state, nil
}

func (m *member) shadowed() bool { return m.Shadow != change.Name{} }

// written maps the table to where its rows go now.
func (m *member) written() transform.Table {
	t := m.Table
	if m.shadowed() {
		t.Into = m.Shadow
	}
	return t
}

func (l *lane) written() []transform.Table {
	tables := make([]transform.Table, len(l.Members))
	for i := range l.Members {
		tables[i] = l.Members[i].written()
	}
	return tables
}

func (l *lane) sources() []change.Table {
	tables := make([]change.Table, len(l.Members))
	for i := range l.Members {
		tables[i] = l.Members[i].Source
	}
	return tables
}

// byName indexes the members by their names at the source.
func (l *lane) byName() map[change.Name]*member {
	members := make(map[change.Name]*member, len(l.Members))
	for i := range l.Members {
		members[l.Members[i].Source.Name] = &l.Members[i]
	}
	return members
}

// remove takes a table out of the lane, and returns it if it was there.
func (l *lane) remove(name change.Name) (member, bool) {
	at := slices.IndexFunc(l.Members, func(m member) bool { return m.Source.Name == name })
	if at < 0 {
		return member{}, false
	}
	m := l.Members[at]
	l.Members = slices.Delete(l.Members, at, at+1)
	return m, true
}

// sendAway stops writing a table, wherever it is, and those that cannot be settled without it.
func (s *streamState) sendAway(name change.Name, reason string, left bool) {
	m, found := s.Live.remove(name)
	if !found && s.Run != nil {
		m, found = s.Run.remove(name)
	}
	if !found {
		m, found = s.removeSuspended(name)
	}
	if !found {
		return
	}
	s.putAway(m, reason, left)
	if m.Group != 0 {
		s.Run.Members = slices.DeleteFunc(s.Run.Members, func(other member) bool {
			if other.Group == m.Group {
				s.putAway(other, "it has to be copied together with "+name.String(), false)
			}
			return other.Group == m.Group
		})
	}
}

func (s *streamState) putAway(m member, reason string, left bool) {
	name := m.Source.Name
	if m.shadowed() {
		s.Litter = append(s.Litter, m.Shadow)
	} else {
		m.Former = new(m.Sink())
	}
	s.Altering = slices.DeleteFunc(s.Altering, func(a alteration) bool {
		if a.Source == name {
			m.Former = &a.Before
		}
		return a.Source == name
	})
	s.Away = append(s.Away, away{
		Name: name, Former: m.Former, Omitted: m.Omit, Implied: m.Implied(),
		OID: m.Source.OID, OmittedByNumber: omittedByNumber(&m.Table), Reason: reason, Left: left,
	})
}

// recall removes a table's record from Away, and returns it if there was one.
func (s *streamState) recall(name change.Name) (away, bool) {
	at := slices.IndexFunc(s.Away, func(a away) bool { return a.Name == name })
	if at < 0 {
		return away{}, false
	}
	a := s.Away[at]
	s.Away = slices.Delete(s.Away, at, at+1)
	return a, true
}

// vacate remembers a table that stays behind in the sink, in case another comes to take its name.
func (s *streamState) vacate(table change.Table) {
	s.occupy(table.Name)
	s.Vacated = append(s.Vacated, table)
}

func (s *streamState) occupy(sinkName change.Name) {
	s.Vacated = slices.DeleteFunc(s.Vacated, func(t change.Table) bool { return t.Name == sinkName })
}

// former returns what the job last wrote in the sink's table that a member is to replace, which may
// have been another of the source's tables. If there is no record, it is taken to be like the member.
func (s *streamState) former(m *member) change.Table {
	records := []*change.Table{m.Former}
	for i := range s.Vacated {
		records = append(records, &s.Vacated[i])
	}
	for _, a := range slices.Backward(s.Away) {
		records = append(records, a.Former)
	}
	for _, table := range records {
		if table != nil && table.Name == m.Into {
			return *table
		}
	}
	return m.Sink()
}

func (s *streamState) lanes() []*lane {
	lanes := []*lane{&s.Live}
	if s.Run != nil {
		lanes = append(lanes, &s.Run.lane)
	}
	for _, u := range s.Suspended {
		lanes = append(lanes, &u.lane)
	}
	return lanes
}

// members lists the tables that are not away.
func (s *streamState) members() (members []member) {
	for _, l := range s.lanes() {
		members = append(members, l.Members...)
	}
	return members
}

// copying reports whether some table is being copied, waits to be, or is suspended.
func (s *streamState) copying() bool {
	return s.Runs == 0 || s.Run != nil || len(s.Suspended) > 0 || slices.ContainsFunc(s.Away, func(a away) bool { return !a.Left })
}
