package mysqlsource

import (
	"encoding/json"

	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/offsets"
)

const sourceStateFormat = 1

// sourceState is the content of a checkpoint's SourceState.
type sourceState struct {
	Format int `json:"format"`
	// Server is the server_uuid of the only server on which a file position means anything.
	Server       string `json:"server,omitempty"`
	LogsCascades bool   `json:"logs_cascades,omitempty"`
	// EarlyXAEnd is where the last XA transaction that was prepared before the job began had ended.
	EarlyXAEnd offsets.Stored `json:"settled,omitzero"`
	// Reread lies before every XA transaction that is prepared at the checkpoint, if there is one.
	Reread   offsets.Stored `json:"reread,omitzero"`
	Landmark landmark       `json:"landmark,omitzero"`
	Followed followed       `json:"followed,omitzero"`
	Origin   origin         `json:"origin,omitzero"`
	// Replicated is the origin's gtid_slave_pos, if it is a MariaDB server that does not log what it replicates.
	Replicated *string `json:"replicated,omitempty"`
}

// followed is the DDL just after the checkpoint, if the descriptions of some tables already have it.
type followed struct {
	Until  offsets.Stored `json:"until"`
	Tables []string       `json:"tables,omitempty"` // by their names after it
}

// origin is the server that was last read.
type origin struct {
	Address  string `json:"address"`
	Machine  string `json:"machine"`
	ServerID string `json:"server_id"`
}

func (s *Source) origin(settings variables) origin {
	return origin{Address: s.spec.From.Reveal().Host, Machine: settings["hostname"] + ":" + settings["port"], ServerID: settings["server_id"]}
}

// landmark is where a recent transaction starts in the log. A server finds a GTID by reading from the
// start of its file, which can take seconds; from a landmark, a handoff takes milliseconds.
type landmark struct {
	At offsets.Stored `json:"at"`
	// Transaction is a position with that transaction alone. If it is not found there, the log is another one.
	Transaction offsets.Stored `json:"transaction"`
}

func (l landmark) IsZero() bool { return l.At.Position == nil }

func (m sourceState) encode() ([]byte, error) { return json.Marshal(m) }

func decodeSourceState(data []byte) (m sourceState, err error) {
	err = json.Unmarshal(data, &m)
	if m.Format > sourceStateFormat {
		return m, fault.Stopf("upgrade this reader", "the job's checkpoint has format %d, and this version of Baton reads up to %d", m.Format, sourceStateFormat)
	}
	if err != nil {
		return m, fault.Stopf(fault.Resync, "the job's checkpoint is damaged: %w", err)
	}
	return m, nil
}

// Join implements source.Source. The live tables have followed the log for longer, so their state has every
// prepared transaction that the other has.
func (*Source) Join(live, copied []byte) ([]byte, error) {
	joined, err := decodeSourceState(live)
	if err != nil {
		return nil, err
	}
	added, err := decodeSourceState(copied)
	if err != nil {
		return nil, err
	}
	joined.LogsCascades = added.LogsCascades
	return joined.encode()
}
