package pgsink_test

import (
	"strconv"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func TestPlanForATinyTableIsNotKeptAsItGrows(t *testing.T) {
	db := rig.NewPostgres(t, servers.Shared(t, servers.PostgreSQL))
	db.Exec(t, "CREATE TABLE t(id int PRIMARY KEY, v int) WITH (autovacuum_enabled = off); INSERT INTO t VALUES (0, 0); ANALYZE t")
	integer := change.Type{Kind: change.Int, Size: 4}
	tables := []change.Table{{
		Name: change.Name{Schema: "public", Name: "t"}, Engine: change.MySQL, Key: []int{0},
		Columns: []change.Column{{Name: "id", Type: integer, NotNull: true}, {Name: "v", Type: integer}},
	}}
	ctx, writer := t.Context(), claimStream(t, db)
	rig.Must(t, writer.Use(ctx, tables))
	rows := func(first, count int) (list []change.Row) {
		for id := first; id < first+count; id++ {
			list = append(list, change.Row(nil).AppendString(strconv.Itoa(id)).AppendString("1"))
		}
		return list
	}
	write := func(delta change.Delta) {
		rig.Must(t, writer.Apply(ctx, &change.Batch{Deltas: []*change.Delta{&delta}}))
		rig.Must(t, writer.Commit(ctx, ledger.Entry{}))
	}

	const untilThePlanIsKept, inserted = 10, 50_000
	for range untilThePlanIsKept {
		write(change.Delta{Updates: rows(0, 1)})
	}
	write(change.Delta{Inserts: rows(1, inserted)})
	write(change.Delta{Updates: rows(1, 10)})
	writer.Close() // a session reports its reads at the latest when it ends

	rig.Await(t, db, "SELECT n_tup_upd FROM pg_stat_user_tables WHERE relname = 't'", "20")
	rig.Expect(t, db, "SELECT seq_tup_read + idx_tup_fetch < 1000 FROM pg_stat_user_tables WHERE relname = 't'", "t")
}
