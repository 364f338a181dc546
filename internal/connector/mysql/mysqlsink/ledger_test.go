package mysqlsink_test

import (
	"testing"

	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func TestLedgerWithoutDefinitionsIsCompleted(t *testing.T) {
	db := newDatabase(t, servers.MySQL)
	id := firstTask()
	claim := func(entry ledger.Entry) ledger.Entry {
		id.Generation++
		writer, found, err := db.Sink(nil).Claim(t.Context(), id)
		rig.Must(t, err)
		defer writer.Close()
		rig.Must(t, writer.Commit(t.Context(), entry))
		return found
	}
	claim(ledger.Entry{State: []byte("old")})
	db.Exec(t, "DROP TABLE _baton_definitions")
	claim(ledger.Entry{Definitions: map[ledger.Version][]byte{1: []byte("new")}})
	if found := claim(ledger.Entry{}); string(found.State) != "old" || string(found.Definitions[1]) != "new" {
		t.Fatalf("the entry is %+v", found)
	}
}
