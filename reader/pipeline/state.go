package pipeline

import (
	"encoding/json"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/source"
)

// stateFormat is the version of the records below, which are stored in the sink's ledger.
const stateFormat = 1

// stage is how far a job has come. Each is stored only when the one before it is wholly done.
type stage string

const (
	copying   stage = "copying"
	replaying stage = "replaying" // keys are built; the sink may be ahead of the checkpoint
	streaming stage = "streaming" // indexes are built; the sink is exactly at the checkpoint
)

type versioned struct {
	Format int `json:"format"`
}

// streamState is the stream's ledger entry, apart from its position.
type streamState struct {
	versioned
	Stage       stage              `json:"stage"`
	Tables      []change.Table     `json:"tables"`
	ReplayUntil string             `json:"replay_until,omitempty"`
	Cuts        map[int]source.Cut `json:"cuts,omitempty"`
	Memo        []byte             `json:"memo,omitempty"`
	// Mapped counts the unfit values that the copy and the stream have written in another form.
	Mapped uint64 `json:"mapped,omitempty"`
}

// splitState is a split's ledger entry.
type splitState struct {
	versioned
	Path   []string       `json:"path"`
	Ranges []change.Range `json:"ranges"`
	// Exact asks for a cut, because the table's changes cannot be replayed over its copy.
	Exact  bool       `json:"exact,omitempty"`
	Done   bool       `json:"done,omitempty"`
	Rows   uint64     `json:"rows,omitempty"`
	Cut    source.Cut `json:"cut,omitempty"`
	Mapped uint64     `json:"mapped,omitempty"`
}

var currentFormat = versioned{Format: stateFormat}

func decodeState[T streamState | splitState](stored []byte) (state T, err error) {
	var version versioned
	if err = json.Unmarshal(stored, &version); err == nil && version.Format > stateFormat {
		return state, fault.Stopf("upgrade this reader",
			"the sink's ledger has format %d, and this version of Baton reads up to %d", version.Format, stateFormat)
	}
	if err = json.Unmarshal(stored, &state); err != nil {
		return state, fault.Stopf(fault.Recopy, "the job's entry in the sink's ledger is damaged: %w", err)
	}
	return state, nil
}
