package pgsink_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pgsink"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// pagesWriter returns a writer that uses a new table t(id, v), in a copy of so many bytes.
func pagesWriter(t *testing.T, db rig.Postgres, unit task.Unit, bytes int64) sink.TableWriter {
	t.Helper()
	number := change.Type{Kind: change.Int, Size: 4}
	tables := []change.Table{{
		Name: change.Name{Schema: "public", Name: "t"}, Engine: change.MySQL, Key: []int{0}, CopyBytes: bytes,
		Columns: []change.Column{{Name: "id", Type: number, NotNull: true}, {Name: "v", Type: number}},
	}}
	db.Grant(t, rig.SinkSide)
	url, err := job.ParseURL(db.JobURL(db.Addr()))
	rig.Must(t, err)
	store, id := pgsink.New(&job.Spec{Name: "pages", To: url}), task.ID{Job: uuid.New(), Generation: 1}
	writer, _, err := store.Claim(t.Context(), id)
	rig.Must(t, err)
	t.Cleanup(writer.Close)
	rig.Must(t, writer.Create(t.Context(), tables))
	if unit != task.Stream {
		rig.Must(t, writer.Plan(t.Context(), []ledger.Entry{{Unit: task.Stream}, {Unit: unit}}))
		id.Unit = unit
		writer, _, err = store.Claim(t.Context(), id)
		rig.Must(t, err)
		t.Cleanup(writer.Close)
	}
	rig.Must(t, writer.Use(t.Context(), tables))
	return writer
}

func numberedRows(count int) (rows []change.Row) {
	for id := range count {
		rows = append(rows, change.Row(nil).AppendString(fmt.Sprint(id)).AppendString("0"))
	}
	return rows
}

func commitDelta(t *testing.T, writer sink.TableWriter, delta change.Delta) {
	t.Helper()
	rig.Must(t, writer.Apply(t.Context(), &change.Batch{Deltas: []*change.Delta{&delta}}))
	rig.Must(t, writer.Commit(t.Context(), ledger.Entry{}))
}

func TestEachTransactionUpdatesInTheOppositeDirection(t *testing.T) {
	db := rig.NewPostgres(t, servers.Shared(t, servers.PostgreSQL))
	writer := pagesWriter(t, db, task.Stream, 0)
	db.Exec(t, "ALTER TABLE t ADD PRIMARY KEY (id)")
	commitDelta(t, writer, change.Delta{Inserts: numberedRows(3)})
	for _, want := range []string{"210", "012", "210"} {
		commitDelta(t, writer, change.Delta{Updates: numberedRows(3)})
		rig.Expect(t, db, "SELECT string_agg(id::text, '' ORDER BY ctid) FROM t", want)
	}
}

func TestOnlySplitsOfALargeCopyReadWhatTheyHaveLoaded(t *testing.T) {
	server := servers.New(t, servers.Config{Engine: servers.PostgreSQL, Settings: map[string]string{"log_statement": "all", "max_wal_size": "1GB"}})
	for _, c := range []struct {
		bytes int64
		reads int
	}{{100 << 20, 0}, {10 << 30, 1}} {
		writer := pagesWriter(t, rig.NewPostgres(t, server), 1, c.bytes)
		commitDelta(t, writer, change.Delta{Inserts: numberedRows(1000)})
		reads := strings.Count(server.Log(), "WHERE ctid >=")
		if reads != c.reads {
			t.Errorf("in a copy of %d bytes the table was read %d times, want %d", c.bytes, reads, c.reads)
		}
	}
}
