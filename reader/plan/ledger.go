package plan

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/transform"
)

// format is the version of the JSON in which a State and a Task are stored.
const format = 2

// Definition is a table of the source, with what the sink gets of it. The ledger stores it once,
// and states refer to it by its version. So it is never modified, only replaced.
type Definition struct {
	Name change.Name `json:"name"` // at the source
	// Version is zero until the definition is first stored.
	Version         ledger.Version `json:"definition"`
	transform.Table `json:"-"`
}

func define(t transform.Table) Definition { return Definition{Name: t.Source.Name, Table: t} }

// SinkTable is a table as the sink has it. It is stored as a Definition is.
type SinkTable struct {
	Version      ledger.Version `json:"definition"`
	change.Table `json:"-"`
}

// visitor is called for each definition in a state, with a pointer to what is stored under its version.
type visitor func(version *ledger.Version, content any)

func (t *SinkTable) definitions(visit visitor) {
	if t != nil {
		visit(&t.Version, &t.Table)
	}
}

func (s *Set) definitions(visit visitor) {
	for i := range s.Tables {
		t := &s.Tables[i]
		visit(&t.Version, &t.Table)
		t.Former.definitions(visit)
	}
	for i := range s.Alterations {
		s.Alterations[i].Before.definitions(visit)
		s.Alterations[i].After.definitions(visit)
	}
}

func (s *State) definitions(visit visitor) {
	for _, set := range s.sets() {
		set.definitions(visit)
	}
	for i := range s.Detached {
		s.Detached[i].Former.definitions(visit)
	}
	for i := range s.Vacated {
		s.Vacated[i].definitions(visit)
	}
}

// versions knows which definitions the ledger has for a unit.
type versions struct {
	inLedger map[ledger.Version]bool
	last     ledger.Version
}

// load fills in the definitions of a state that was read from an entry.
func (v *versions) load(entry ledger.Entry, each func(visitor)) (err error) {
	v.stored(entry)
	each(func(version *ledger.Version, content any) {
		if *version == 0 || err != nil {
			return // a migration has filled it in
		}
		if err = json.Unmarshal(entry.Definitions[*version], content); err != nil {
			err = damaged(fmt.Errorf("table definition %d: %w", *version, err))
		}
	})
	return err
}

// changes gives new definitions their versions, and returns what to store as ledger.Entry.Definitions.
func (v *versions) changes(each func(visitor)) (changes map[ledger.Version][]byte, err error) {
	each(func(version *ledger.Version, _ any) { v.last = max(v.last, *version) })
	changes = map[ledger.Version][]byte{}
	used := map[ledger.Version]bool{}
	each(func(version *ledger.Version, content any) {
		if *version == 0 {
			v.last++
			*version = v.last
		}
		used[*version] = true
		if !v.inLedger[*version] && err == nil {
			changes[*version], err = json.Marshal(content)
		}
	})
	for version := range v.inLedger {
		if !used[version] {
			changes[version] = nil
		}
	}
	return changes, err
}

func (v *versions) stored(entry ledger.Entry) {
	if v.inLedger == nil {
		v.inLedger = map[ledger.Version]bool{}
	}
	for version, content := range entry.Definitions {
		v.last = max(v.last, version)
		if content == nil || version == ledger.WrapperVersion { // that one is the sink's own
			delete(v.inLedger, version)
		} else {
			v.inLedger[version] = true
		}
	}
}

// Read decodes the entry that the stream has claimed.
func Read(entry ledger.Entry) (State, error) {
	state, err := readState(entry)
	if err == nil {
		err = state.versions.load(entry, state.definitions)
	}
	return state, err
}

// readState decodes the stream's entry, apart from its definitions.
func readState(entry ledger.Entry) (state State, err error) {
	if entry.State == nil {
		return State{Log: LogUnused}, nil
	}
	var old stateFormat1
	migrated, err := decode(entry.State, &state, &old)
	if migrated {
		state = old.migrate(entry.Position)
	}
	if state.Log != LogUnused {
		state.Live.Position.Position = entry.Position
	}
	return state, err
}

// readTask decodes a task's entry, apart from its definitions.
func readTask(entry ledger.Entry) (t Task, err error) {
	var old taskFormat1
	migrated, err := decode(entry.State, &t, &old)
	if migrated {
		t = old.migrate()
	}
	t.Unit = entry.Unit
	return t, err
}

// decode fills in whichever record the stored format calls for, and reports whether that is the old one.
func decode(stored []byte, current, old any) (isOld bool, err error) {
	var header struct {
		Format int `json:"format"`
	}
	switch err = json.Unmarshal(stored, &header); {
	case err != nil:
	case header.Format > format:
		return false, fault.Stopf("upgrade this reader",
			"the sink's ledger has format %d, and this version of Baton reads up to %d", header.Format, format)
	case header.Format == format:
		err = json.Unmarshal(stored, current)
	case header.Format == 1:
		err = json.Unmarshal(stored, old)
	default:
		err = errors.New("it names no format")
	}
	if err != nil {
		return false, damaged(err)
	}
	return header.Format < format, nil
}

func damaged(cause error) error {
	return fault.Stopf(fault.StartOver, "the job's entry in the sink's ledger is damaged: %w", cause)
}

// Unfinished reports whether a stream's entry, which need not have its definitions, says that a copy
// is unfinished. The sink may then lack rows from before the entry's position.
func Unfinished(stream ledger.Entry) (bool, error) {
	state, err := readState(stream)
	return state.Copying(), err
}
